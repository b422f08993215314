"""Take a row out of the linear model and put it back: the bookkeeping around ``rows.py``.

While it is out, its missing cells and factor scores are summed out. Then they are redrawn.
"""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined
from bnp_models.models.linear.columns import close_private, open_private
from bnp_models.models.linear.design import NEW, Data, Design, Scales, add_row, build, list_held
from bnp_models.models.linear.row_fit import (
    Predictive,
    absorb,
    draw_missing,
    forget_missing,
    forget_scores,
    log_density,
    misfit,
    new_predictive,
    project,
    redraw_scores,
    refresh,
)
from bnp_models.moves.draws import draw_posterior, draw_weighted
from bnp_models.moves.features.process import Process
from bnp_models.moves.features.state import Structure, count_effects, list_active

ROWS_PER_REFRESH = 500
MOST_PAIRS = 400  # A pair of features with more combinations than this is skipped.
_COUNTED = (
    "active",  # Features that the other rows keep in use.
    "room",  # Effects that storage has left, beside theirs.
    "new",  # Values of those features that only this row has.
    "own",  # Features that only this row holds.
    "effects_each",  # Of such a feature: one, or two if the other rows' value has an effect.
)
COUNTS = np.dtype((np.record, [(name, np.int64) for name in _COUNTED]))


class Visit(NamedTuple):
    """All that the updates of one row need."""

    design: Design
    fit: Predictive
    data: Data
    scales: Scales
    process: Process
    counts: np.ndarray  # One COUNTS record.
    slots: np.ndarray  # It begins with those of the active features.
    held: np.ndarray  # Room for a row's design columns.
    weights: np.ndarray  # Of the choices under the prior.
    log_p: np.ndarray  # Their predictives.
    greedy: bool


@compiled
def new_visit(
    data: Data, structure: Structure, process: Process, scales: Scales, greedy: bool
) -> Visit:
    """Tabulate a structure, and allocate the rest."""
    design, n_slots = build(data, structure, process.most_effects), len(structure.z)
    fit = new_predictive(design, data)
    most = max(MOST_PAIRS, n_slots + 1, design.members.shape[1] + 1)
    counts, weights, log_p = np.zeros(1, COUNTS), np.empty(most), np.empty(most)
    slots, held = np.empty(n_slots, np.int64), np.empty(n_slots + 2, np.int64)
    v = Visit(design, fit, data, scales, process, counts, slots, held, weights, log_p, greedy)
    counts[0].effects_each = 2 - design.n_blank
    _recount(v)
    return v


@inlined
def _recount(v: Visit) -> None:
    n, design = v.counts[0], v.design
    n.active = list_active(design.n_members, v.slots)
    n.room = v.process.most_effects - count_effects(design.n_members, design.n_blank)


@inlined
def take_out(v: Visit, row: int) -> None:
    """Leave the posterior of the effects given the other rows, projected on this one."""
    design, fit, x, n = v.design, v.fit, v.data.x[row], v.counts[0]
    n_held = list_held(design, row, v.slots[: n.active], v.held)
    add_row(design, x, v.held[:n_held], -1.0)
    n.new, n.own = close_private(design, row, v.slots[: n.active])
    if n.new or n.own or row % ROWS_PER_REFRESH == 0:
        _recount(v)
        refresh(fit, design, v.data, v.scales)
        project(fit, x, v.held[: list_held(design, row, v.slots[: n.active], v.held)])
    else:
        project(fit, x, v.held[:n_held])
        absorb(fit, -1.0)
    forget_missing(fit, design, v.data, row)
    forget_scores(fit, design, v.data, v.scales, row)


@inlined
def put_back(rng: np.random.Generator, v: Visit, row: int) -> None:
    """Undo `take_out`, with the row's new values."""
    design, fit, n = v.design, v.fit, v.counts[0]
    n_private = n.new + n.own * n.effects_each
    if len(v.data.loadings):
        redraw_scores(rng, fit, v.data, v.scales, row, n_private)
    draw_missing(rng, fit, design, v.data, v.scales, row, n_private)
    if n_private:
        open_private(design, row, n.own)
        _recount(v)
    n_held = list_held(design, row, v.slots[: n.active], v.held)
    add_row(design, v.data.x[row], v.held[:n_held], 1.0)
    if n_private:
        refresh(fit, design, v.data, v.scales)
    else:
        absorb(fit, 1.0)


@inlined
def value_of(v: Visit, slot: int, k: int) -> int:
    """Return the design column of a feature's k-th value. After the last comes NEW."""
    return np.int64(v.design.members[slot, k] if k < v.design.n_members[slot] else NEW)  # type: ignore[return-value]


@inlined
def log_p_with(v: Visit, t: int, other: int, sign: float, n_new: int) -> float:
    """Return the row's log predictive with column `t` added, and `other` added or taken out."""
    n_private = n_new + v.counts[0].own * v.counts[0].effects_each
    return log_density(v.fit, v.data, v.scales, misfit(v.fit, t, other, sign), n_private)


@inlined
def choose(rng: np.random.Generator, v: Visit, n_choices: int) -> int:
    """Draw a choice in proportion to weight times predictive, or to weight if there is no data."""
    if v.data.x.shape[1]:
        return draw_posterior(rng, v.weights, v.log_p, n_choices, v.greedy)
    return draw_weighted(rng, v.weights, n_choices)
