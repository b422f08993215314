"""Updates of the numbers that all slots share, such as a concentration or the atoms' mean.

The atoms of empty slots are integrated out, or they would pin down the parameters of their prior.
So they are stale afterwards, and the caller must redraw them.

In ``intercept + scale * raw[z]`` the data fix the sum and not its parts, which therefore cannot
move one at a time. Such ridges are found by trial, and get a move in which the atoms make up for
the change. The move is exact along any line, so a wrong finding could only cost time.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnp_models.models.own.moves.line import slice_step
from bnp_models.models.own.moves.relabel import same_density
from bnp_models.models.own.moves.target import State, Target


class Line(NamedTuple):
    """A way to change one shared number, alone or with one number of every atom."""

    number: int  # Its position among the shared numbers.
    partner: tuple[int, ...] | None = None  # The atoms' coordinate and column.
    scales: bool = False  # Whether the shared number is the partner's log scale, or its origin.
    log_unit: int | None = None  # Of an origin: the shared number that is the partner's log scale.


def moved(state: State, line: Line, step: float) -> State:
    """Return the state at `step` along a line."""
    trial = state._replace(shared=state.shared.copy())
    trial.shared[line.number] += step
    if line.partner is None:
        return trial
    trial = trial._replace(atoms=state.atoms.copy())
    partner = trial.atoms[:, :, line.partner[0], line.partner[1]]
    if line.scales:
        partner *= np.exp(-step)
    else:
        unit = 1.0 if line.log_unit is None else np.exp(state.shared[line.log_unit])
        partner -= step / unit
    return trial


def update_shared(
    rng: np.random.Generator, target: Target, state: State, lines: Sequence[Line]
) -> None:
    """Make a slice update along each line."""
    used = target.in_use(state)
    counted = used.ravel()[target.owners.cell // state.atoms.shape[3]]
    for line in lines:

        def log_density(step: float, line: Line = line) -> float:
            trial = moved(state, line, step)
            likelihood, prior = target.density.terms(trial)
            log_jacobian = -step * used.sum() if line.scales else 0.0
            rest = target.density.rest(trial) + log_jacobian
            return likelihood.sum() + prior[counted].sum() + rest

        empty = state.atoms[~used]
        state.assign(moved(state, line, slice_step(rng, log_density)))
        state.atoms[~used] = empty


def find_lines(target: Target, state: State) -> list[Line]:
    """Return a line for each shared number, and the ridges. `state` must have no ties in it."""
    before, indices = target.likelihood(state), range(len(state.shared))

    def level(line: Line) -> bool:
        return same_density(target.likelihood(moved(state, line, 0.3)), before)

    lines = [Line(index) for index in indices]
    felt = [line.number for line in lines if not level(line)]
    for partner in itertools.product(*map(range, state.atoms.shape[2:])):
        scalings = [line for i in felt if level(line := Line(i, partner, scales=True))]
        units = [None, *(line.number for line in scalings)]
        origins = [Line(i, partner, log_unit=unit) for i in felt for unit in units if unit != i]
        lines += [*scalings, *filter(level, origins)]
    return lines
