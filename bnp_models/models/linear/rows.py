"""Gibbs updates of one row at a time, with the effects integrated out.

Take the row out. Then, each in proportion to prior weight times predictive:

- *singles*: redraw its value of each feature that the other rows keep active, in random order;
- *own features*: redraw how many features it holds alone. Their prior is binomial over the unused
  columns, or Poisson if there are infinitely many, so the cost does not depend on K or M;
- *pair*: redraw its values of two random features together, among the values in use.

Take an IBP(gamma, theta) of N rows and K columns. If m other rows hold a feature, this one holds it
with weight m + gamma theta / K, and lacks it with weight N - 1 - m + theta. ``visit.py`` keeps the
predictive current as a row's values change.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models.models.linear.columns import read_back
from bnp_models.models.linear.design import BLANK, NEW, Data, Scales
from bnp_models.models.linear.row_fit import log_density, misfit, shift
from bnp_models.models.linear.visit import (
    MOST_PAIRS,
    Visit,
    choose,
    log_p_with,
    new_visit,
    put_back,
    take_out,
    value_of,
)
from bnp_models.moves.draws import draw_pair, draw_posterior, shuffle
from bnp_models.moves.features.process import Process, discount, n_steps, opening, own_rate
from bnp_models.moves.features.state import Structure

NEGLIGIBLE = 38  # A term whose log is this far below the largest is lost in rounding.


class Moves(NamedTuple):
    """Which updates a sweep makes. `greedy` takes each best choice, and is for searching only."""

    singles: bool = True
    pair_share: float = 1.0  # The chance that a row gets a pair update.
    greedy: bool = False


@lean
def _sweep(rng: np.random.Generator, v: Visit, moves: Moves) -> None:
    n = v.counts[0]
    for row in range(len(v.data.x)):
        take_out(v, row)
        if moves.singles:
            shuffle(rng, v.slots[: n.active])
            _singles(rng, v, row)
            n.own = _own_features(rng, v)
        if n.active > 1 and moves.pair_share and rng.random() < moves.pair_share:
            _pair(rng, v, row)
        put_back(rng, v, row)


@inlined
def _weight(v: Visit, slot: int, t: int) -> float:
    """Return the prior weight of the value with design column `t`, for a row that is out."""
    design, process = v.design, v.process
    if t == NEW:
        return opening(process, design.n_members[slot])
    if t == BLANK:  # An IBP's 0.
        return process.n_rows - 1 - design.sizes[design.members[slot, 1]] + process.start
    return design.sizes[t] - discount(process)


@inlined
def _singles(rng: np.random.Generator, v: Visit, row: int) -> None:
    """Redraw each value in turn."""
    n, values, new = v.counts[0], v.design.column[row], np.int64(NEW)
    current = log_p_with(v, new, new, 1.0, n.new)  # NEW is a column of zeros, so nothing changes.
    for slot in v.slots[: n.active]:
        old = np.int64(values[slot])
        n.new -= old == NEW
        can_open = n.new + n.own * n.effects_each < n.room and _weight(v, slot, new) > 0
        n_choices = v.design.n_members[slot] + can_open
        for k in range(n_choices):
            t = value_of(v, slot, k)
            v.weights[k] = _weight(v, slot, t)
            v.log_p[k] = current if t == old else log_p_with(v, t, old, -1.0, n.new + (t == NEW))
        k = choose(rng, v, n_choices)
        t = value_of(v, slot, k)
        values[slot], current = t, v.log_p[k]
        n.new += t == NEW
        if t != old:
            shift(v.fit, old, -1.0)
            shift(v.fit, t, 1.0)


@inlined
def _own_features(rng: np.random.Generator, v: Visit) -> int:
    """Draw the number of features that the row holds alone."""
    if n_steps(v.process) == 0:
        return 0
    n, new = v.counts[0], np.int64(NEW)
    most = min(len(v.slots) - n.active, (n.room - n.new) // n.effects_each)
    squares = misfit(v.fit, new, new, 1.0)
    log_prior, best, previous, n_choices = 0.0, -np.inf, -np.inf, 0
    for j in range(most + 1):
        fit = log_density(v.fit, v.data, v.scales, squares, n.new + n.effects_each * j)
        v.weights[j], v.log_p[j], n_choices = 1.0, log_prior + fit, j + 1
        best = max(best, v.log_p[j])
        ratio = own_rate(v.process, n.active + j) / (j + 1)
        # Both factors have one peak. Past both, the terms can only fall.
        if ratio <= 0 or (ratio < 0.5 and fit <= previous and v.log_p[j] < best - NEGLIGIBLE):
            break
        log_prior, previous = log_prior + math.log(ratio), fit
    return draw_posterior(rng, v.weights, v.log_p, n_choices, v.greedy)


@inlined
def _pair(rng: np.random.Generator, v: Visit, row: int) -> None:
    """Redraw two values together, which can cross where one at a time cannot."""
    n, design = v.counts[0], v.design
    i, j = draw_pair(rng, n.active)
    first, second, values = v.slots[i], v.slots[j], design.column[row]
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
            v.weights[a * n_second + b] = weight * _weight(v, second, u)
            v.log_p[a * n_second + b] = log_p_with(v, t, u, 1.0, n.new)
    k = draw_posterior(rng, v.weights, v.log_p, n_first * n_second, v.greedy)
    values[first] = design.members[first, k // n_second]
    values[second] = design.members[second, k % n_second]
    shift(v.fit, np.int64(values[first]), 1.0)
    shift(v.fit, np.int64(values[second]), 1.0)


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
    visit = new_visit(data, structure, process, scales, moves.greedy)
    _sweep(rng, visit, moves)
    read_back(visit.design, structure)
