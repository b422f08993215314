"""Updates of the numbers that all slots share, such as a concentration or the atoms' mean.

Each is a slice update along a line, by the doubling procedure of Neal (2003, figures 4 to 6). Its
cost grows with the logarithm of the error in the first width, and it is exact along any line. So
``tuning.py``, which chooses the lines, can only cost time.

The atoms of empty slots are integrated out, or they would pin down the parameters of their prior.
So they are stale afterwards, and the caller must redraw them.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled
from bnp_models.models.own.moves.atoms import Frame, add_by_slot, shift
from bnp_models.models.own.moves.target import (
    ATOM_PRIOR,
    LIKELIHOOD,
    REST,
    State,
    Target,
    gather,
    sizes_of,
    summed,
)
from bnp_models.moves.draws import log_uniform

MOST_DOUBLINGS = 40
ONLY = np.int64(0)  # The feature of a partition.

LINE = np.dtype(
    [
        ("changes", np.int64),  # A bit for each part of the density.
        ("share", np.float64),  # Of the sweeps, in which it is used.
        ("pull", np.int64),  # Its place in `Lines.pulls`, or -1.
        # A ridge, as in ``intercept + scale * raw[z]``, also moves one number of every atom.
        ("partner", np.int64),  # That number, as a flat index of (coordinate, column), or -1.
        ("scales", np.int64),  # Whether the shared number is its log scale, or else its origin.
        ("log_unit", np.int64),  # Of an origin: the shared number that is the log scale, or -1.
    ]
)


class Lines(NamedTuple):
    """Ways to change the shared numbers. They are fixed after tuning."""

    records: np.ndarray  # Of LINE.
    slopes: np.ndarray  # Lines by shared numbers. A step of 1 is a slice's first width.
    # Some lines by rows by a frame's directions by columns. An atom makes up for the change by
    # moving its rows' total pull over their total gain, as an intercept does for a slope.
    pulls: np.ndarray


class Path(NamedTuple):
    """One line through the present state."""

    shared: np.ndarray  # At the start.
    slope: np.ndarray
    atoms: np.ndarray  # At the start, and flat. It is empty if they stay.
    atom_slope: np.ndarray
    counted: np.ndarray  # 0 for each term of the prior of an atom in use, and -1 for the others.
    changes: int
    n_scaled: int  # The numbers that shrink by exp(-step), where others would move by the step.


@compiled
def _log_density(target: Target, state: State, path: Path, step: float) -> float:
    """Move to `step` along a path, and return the log density there, up to a constant."""
    for at, start in enumerate(path.shared):
        state.shared[at] = start + step * path.slope[at]
    atoms, total = state.atoms.reshape(-1), np.zeros(1)
    for at, start in enumerate(path.atoms):
        change = step * path.atom_slope[at]
        atoms[at] = start * math.exp(change) if path.n_scaled else start + change
    if path.changes >> ATOM_PRIOR & 1:
        gather(target, state, ATOM_PRIOR, path.counted, total)
    for part in (LIKELIHOOD, REST):
        if path.changes >> part & 1:
            total[0] += summed(target, state, part)
    return total[0] - step * path.n_scaled


@compiled
def update_shared(
    rng: np.random.Generator, target: Target, state: State, frame: Frame, lines: Lines
) -> None:
    """Make a slice update along each line."""
    n_features, n_slots, n_coordinates, n_columns = state.atoms.shape
    used, counted = np.zeros(n_features * n_slots, np.int64), target.owners.cell.copy()
    for f in range(n_features):
        for slot, size in enumerate(sizes_of(target, state, f)[target.first_label :]):
            used[f * n_slots + slot] = size > 0
    for at, cell in enumerate(counted):
        counted[at] = used[cell // n_columns] - 1
    for number, line in enumerate(lines.records):
        if rng.random() >= line.share:
            continue
        moves_atoms, n_scaled = line.pull >= 0 or line.partner >= 0, 0
        slope = np.zeros((moves_atoms * len(used), n_coordinates, n_columns))
        if line.pull >= 0:
            pull = add_by_slot(target, state, ONLY, lines.pulls[line.pull])
            gain = add_by_slot(target, state, ONLY, frame.gain)
            for slot, own in enumerate(slope):
                for direction in range(n_coordinates):
                    for column in range(n_columns):
                        step = pull[slot, direction, column] / (1 + gain[slot, direction, column])
                        shift(own, frame.axes, direction, column, step, own)
        if line.partner >= 0:
            unit = math.exp(state.shared[line.log_unit]) if line.log_unit >= 0 else 1.0
            direction, column = divmod(line.partner, n_columns)
            for slot in range(len(used)):
                slope[slot, direction, column] = -used[slot] / unit
                n_scaled += used[slot] * line.scales
        atoms, flat = state.atoms.reshape(-1)[: slope.size].copy(), slope.reshape(-1)
        shared = state.shared.copy(), lines.slopes[number]
        _slice(rng, target, state, Path(*shared, atoms, flat, counted, line.changes, n_scaled))


@compiled
def _slice(rng: np.random.Generator, target: Target, state: State, path: Path) -> None:
    level, low = _log_density(target, state, path, 0.0) + log_uniform(rng), -rng.random()
    high = low + 1
    at_low, at_high = (
        _log_density(target, state, path, low),
        _log_density(target, state, path, high),
    )
    for _ in range(MOST_DOUBLINGS):
        if not (at_low >= level or at_high >= level):
            break
        if rng.random() < 0.5:
            low -= high - low
            at_low = _log_density(target, state, path, low)
        else:
            high += high - low
            at_high = _log_density(target, state, path, high)
    left, right = low, high
    while True:
        step = left + (right - left) * rng.random()
        inside = _log_density(target, state, path, step) >= level or abs(step) < 1e-300
        if inside and _reversible(target, state, path, level, step, low, high):
            return
        left, right = (step, right) if step < 0 else (left, step)


@compiled
def _reversible(
    target: Target, state: State, path: Path, level: float, step: float, low: float, high: float
) -> bool:
    """Tell whether doubling from `step` could have led to the same bracket. If so, stay there."""
    parted = False
    while high - low > 1.1:
        middle = (low + high) / 2
        parted |= (middle > 0) != (middle > step)
        low, high = (low, middle) if step < middle else (middle, high)
        if parted and not (
            _log_density(target, state, path, low) >= level
            or _log_density(target, state, path, high) >= level
        ):
            return False
    if parted:
        _log_density(target, state, path, step)
    return True
