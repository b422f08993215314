"""Gibbs updates of one row at a time, with the effects integrated out.

Take the row out. Then, each in proportion to prior weight times predictive:

- *singles*: redraw its value of each feature that the other rows keep active, in random order;
- *own features*: redraw how many features it holds alone. Their prior is binomial over the unused
  columns, or Poisson if there are infinitely many, so the cost does not depend on K or M;
- *pair*: redraw its values of two random features together, among the values in use.

The row's missing cells and factor scores are summed out of all three, and then redrawn.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models.compiling import compiled, inlined, lean
from bnp_models.models.linear.columns import close_private, open_private, read_back
from bnp_models.models.linear.design import (
    BLANK,
    NEW,
    Data,
    Design,
    Scales,
    add_row,
    build,
    list_held,
)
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
    shift,
)
from bnp_models.moves.draws import draw_pair, draw_posterior, draw_weighted, shuffle
from bnp_models.moves.features.process import Process, discount, n_steps, opening, own_rate
from bnp_models.moves.features.state import (
    Structure,
    count_effects,
    list_active,
)

ROWS_PER_REFRESH = 500
MOST_PAIRS = 400  # A pair of features with more combinations than this is skipped.


class Moves(NamedTuple):
    """Which updates a sweep makes. `greedy` takes each best choice, and is for searching only."""

    singles: bool = True
    pair_share: float = 1.0  # The chance that a row gets a pair update.
    greedy: bool = False


class _Visit(NamedTuple):
    """All that the updates of one row need."""

    design: Design
    fit: Predictive
    data: Data
    scales: Scales
    process: Process
    weights: np.ndarray  # Of the choices under the prior.
    log_p: np.ndarray  # Their predictives.
    greedy: bool


@inlined
def _weight(v: _Visit, slot: int, t: int) -> float:
    """Return the prior weight of column `t` for a row that has been taken out."""
    design, process = v.design, v.process
    if t == NEW:
        return opening(process, design.n_members[slot])
    if t == BLANK:
        return process.n_rows - 1 - design.sizes[design.members[slot, 1]] + process.start
    return design.sizes[t] - discount(process)


@inlined
def _singles(
    rng: np.random.Generator, v: _Visit, row: int, slots: np.ndarray, n_private: int, room: int
) -> int:
    """Redraw each value in turn. Return the new number of private effects, at most `room`."""
    design, fit, new = v.design, v.fit, np.int64(NEW)
    current = log_density(fit, v.data, v.scales, misfit(fit, new, new, 1.0), n_private)
    for slot in slots:
        old, n_members = np.int64(design.column[row, slot]), design.n_members[slot]
        n_private -= old == NEW
        n_choices = n_members + (n_private < room and _weight(v, slot, new) > 0)
        for k in range(n_choices):
            t = np.int64(design.members[slot, k]) if k < n_members else new
            v.weights[k], v.log_p[k] = _weight(v, slot, t), current
            if t != old:
                squares, private = misfit(fit, t, old, -1.0), n_private + (k == n_members)
                v.log_p[k] = log_density(fit, v.data, v.scales, squares, private)
        if v.data.x.shape[1]:
            k = draw_posterior(rng, v.weights, v.log_p, n_choices, v.greedy)
        else:
            k = draw_weighted(rng, v.weights, n_choices)
        t = np.int64(design.members[slot, k]) if k < n_members else new
        design.column[row, slot], current = t, v.log_p[k]
        n_private += k == n_members
        if t != old:
            shift(fit, old, -1.0)
            shift(fit, t, 1.0)
    return n_private


@inlined
def _own_features(
    rng: np.random.Generator, v: _Visit, n_active: int, n_private: int, room: int
) -> int:
    """Draw the number of features that the row holds alone."""
    if n_steps(v.process) == 0:
        return 0
    each = 2 - v.design.n_blank  # Effects per feature.
    most = min(len(v.design.n_members) - n_active, (room - n_private) // each)
    squares = misfit(v.fit, np.int64(NEW), np.int64(NEW), 1.0)
    log_prior, best, previous, n_choices = 0.0, -np.inf, -np.inf, 0
    for j in range(most + 1):
        fit = log_density(v.fit, v.data, v.scales, squares, n_private + each * j)
        v.weights[j], v.log_p[j], n_choices = 1.0, log_prior + fit, j + 1
        best = max(best, v.log_p[j])
        ratio = own_rate(v.process, n_active + j) / (j + 1)
        # Both factors have one peak. Past both, the remaining terms are lost in rounding.
        if ratio <= 0 or (ratio < 0.5 and fit <= previous and v.log_p[j] < best - 38):
            break
        log_prior, previous = log_prior + math.log(ratio), fit
    return draw_posterior(rng, v.weights, v.log_p, n_choices, v.greedy)


@inlined
def _pair(rng: np.random.Generator, v: _Visit, row: int, slots: np.ndarray, n_private: int) -> None:
    """Redraw two values together, which can cross where one at a time cannot."""
    design, (i, j) = v.design, draw_pair(rng, len(slots))
    first, second, values = slots[i], slots[j], design.column[row]
    n_first, n_second = design.n_members[first], design.n_members[second]
    if values[first] == NEW or values[second] == NEW or n_first * n_second > MOST_PAIRS:
        return
    shift(v.fit, np.int64(values[first]), -1.0)
    shift(v.fit, np.int64(values[second]), -1.0)
    for a in range(n_first):
        t = np.int64(design.members[first, a])
        weight = _weight(v, first, t)
        for b in range(n_second):
            u = np.int64(design.members[second, b])
            k, squares = a * n_second + b, misfit(v.fit, t, u, 1.0)
            v.weights[k] = weight * _weight(v, second, u)
            v.log_p[k] = log_density(v.fit, v.data, v.scales, squares, n_private)
    k = draw_posterior(rng, v.weights, v.log_p, n_first * n_second, v.greedy)
    values[first] = design.members[first, k // n_second]
    values[second] = design.members[second, k % n_second]
    shift(v.fit, np.int64(values[first]), 1.0)
    shift(v.fit, np.int64(values[second]), 1.0)


@lean
def _sweep(
    rng: np.random.Generator, v: _Visit, moves: Moves, slots: np.ndarray, held: np.ndarray
) -> None:
    design, fit, data, scales, n_blank = v.design, v.fit, v.data, v.scales, v.design.n_blank
    n_active = list_active(design.n_members, slots)
    room = v.process.most_effects - count_effects(design.n_members, n_blank)
    for row in range(len(data.x)):
        x, n_held = data.x[row], list_held(design, row, slots[:n_active], held)
        add_row(design, x, held[:n_held], -1.0)
        n_private, n_own = close_private(design, row, slots[:n_active])
        if n_private or n_own or row % ROWS_PER_REFRESH == 0:
            n_active = list_active(design.n_members, slots)
            room = v.process.most_effects - count_effects(design.n_members, n_blank)
            refresh(fit, design, data, scales)
            project(fit, x, held[: list_held(design, row, slots[:n_active], held)])
        else:
            project(fit, x, held[:n_held])
            absorb(fit, -1.0)
        forget_missing(fit, design, data, row)
        forget_scores(fit, design, data, scales, row)

        own_effects = (2 - n_blank) * n_own
        n_private += own_effects
        if moves.singles:
            shuffle(rng, slots[:n_active])
            n_private = _singles(rng, v, row, slots[:n_active], n_private, room) - own_effects
            n_own = _own_features(rng, v, n_active, n_private, room)
            n_private += (2 - n_blank) * n_own
        if n_active > 1 and moves.pair_share and rng.random() < moves.pair_share:
            _pair(rng, v, row, slots[:n_active], n_private)

        if len(data.loadings):
            redraw_scores(rng, fit, data, scales, row, n_private)
        draw_missing(rng, fit, design, data, scales, row, n_private)
        if n_private:
            open_private(design, row, n_own)
            n_active, room = list_active(design.n_members, slots), room - n_private
        n_held = list_held(design, row, slots[:n_active], held)
        add_row(design, x, held[:n_held], 1.0)
        if n_private:
            refresh(fit, design, data, scales)
        else:
            absorb(fit, 1.0)


@compiled
def sweep_rows(
    rng: np.random.Generator,
    data: Data,
    structure: Structure,
    process: Process,
    scales: Scales,
    moves: Moves,
) -> None:
    """Visit every row once."""
    design, n_slots = build(data, structure, process.most_effects), len(structure.z)
    most = max(MOST_PAIRS, n_slots + 1, design.members.shape[1] + 1)
    fit, weights, log_p = new_predictive(design, data), np.empty(most), np.empty(most)
    visit = _Visit(design, fit, data, scales, process, weights, log_p, moves.greedy)
    _sweep(rng, visit, moves, np.empty(n_slots, np.int64), np.empty(n_slots + 2, np.int64))
    read_back(design, structure)
