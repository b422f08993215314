"""Moves on whole restaurants of the sparse product. `proposals` gives the ratios.

Row updates happily explain two crossed factors by one restaurant with a table for each
combination, and never get out. These moves merge restaurants, factorise them, and do both at once.
The proposal q is always computed from the merged state.
"""

import math

import numpy as np

from bnp_models.compiling import NO, YES, compiled
from bnp_models.kernels.draws import draw_index, draw_pair, log_uniform, shuffle
from bnp_models.kernels.features.factorisation import factorise_tables
from bnp_models.kernels.features.proposals import (
    Posterior,
    Saved,
    active_slots,
    log_joint,
    mean_effects,
    save,
    settle,
    store,
)
from bnp_models.kernels.features.state import count_effects
from bnp_models.kernels.features.table_moves import split_or_merge_tables
from bnp_models.kernels.mixture.state import first_empty

MOST_TABLES = 40  # In a refinement. Larger ones are refused in both directions, which is exact.


@compiled
def _merge(rng: np.random.Generator, posterior: Posterior, slots: np.ndarray) -> Saved:
    """Replace a random ordered pair by its common refinement, and return the pair."""
    structure, (i, j) = posterior.structure, draw_pair(rng, len(slots))
    before, refined = save(structure, slots[i], slots[j]), np.empty_like(structure.z[0])
    for row in range(len(refined)):
        refined[row] = before.first_labels[row] * structure.n_values[slots[j]]
        refined[row] += before.second_labels[row]
    store(posterior, Saved(slots[i], refined, slots[j], np.zeros_like(refined)))
    return before


@compiled
def _factorise(
    rng: np.random.Generator, posterior: Posterior, two: Saved, replay: bool, draw: bool
) -> float:
    """Work on the restaurant in ``two.first``, with one order of its tables.

    Return log q of the labels in `two` if `replay` is set. If `draw` is set, put a new
    factorisation in the two slots, and subtract its log q.
    """
    structure = posterior.structure
    z, n_tables = structure.z[two.first], structure.n_values[two.first]
    start = 1 + count_effects(structure.n_values[: two.first], posterior.process.sparse)
    effects, order = mean_effects(posterior)[start : start + n_tables], np.arange(n_tables)
    shuffle(rng, order)
    sizes, pairs = np.zeros(n_tables), np.empty((n_tables, 2), np.int64)
    for row, table in enumerate(z):
        sizes[table] += 1
        pairs[table, 0], pairs[table, 1] = two.first_labels[row], two.second_labels[row]
    log_q = 0.0
    if replay:
        log_q += factorise_tables(rng, effects, sizes, order, posterior.scales, pairs, replay)
    if draw:
        log_q -= factorise_tables(rng, effects, sizes, order, posterior.scales, pairs, not draw)
        first, second = np.empty_like(z), np.empty_like(z)
        for row, table in enumerate(z):
            first[row], second[row] = pairs[table, 0], pairs[table, 1]
        store(posterior, Saved(two.first, first, two.second, second))
    return log_q


@compiled
def _settle_factors(
    rng: np.random.Generator, posterior: Posterior, before: Saved, current: float, log_ratio: float
) -> float:
    n_values = posterior.structure.n_values
    degenerate = n_values[before.first] == 0 or n_values[before.second] == 0
    proposed = -np.inf if degenerate else log_joint(posterior)
    return settle(posterior, before, current, proposed, log_uniform(rng) - log_ratio)


@compiled
def merge_or_factorise(rng: np.random.Generator, posterior: Posterior, current: float) -> float:
    """Replace two restaurants by their common refinement, or one by two that refine to it."""
    structure, slots = posterior.structure, active_slots(posterior.structure)
    n, empty = len(slots), first_empty(structure.n_values)
    if rng.random() < 0.5:
        if n < 2:
            return current
        before, bar = _merge(rng, posterior, slots), log_uniform(rng) - math.log(n)
        proposed = -np.inf
        if structure.n_values[before.first] <= MOST_TABLES:
            proposed = log_joint(posterior)
        if proposed - current > bar:  # Otherwise q <= 1 cannot rescue it.
            bar -= _factorise(rng, posterior, before, YES, NO)
        return settle(posterior, before, current, proposed, bar)
    if n == 0 or empty == len(structure.n_values):
        return current
    before = save(structure, slots[draw_index(rng, n)], empty)
    if structure.n_values[before.first] > MOST_TABLES:
        return current
    log_ratio = _factorise(rng, posterior, before, NO, YES) - math.log(n + 1)
    return _settle_factors(rng, posterior, before, current, log_ratio)


@compiled
def refactor(rng: np.random.Generator, posterior: Posterior, current: float) -> float:
    """Factorise the common refinement of two restaurants afresh: ratio (J' / J) q(old) / q(new)."""
    slots = active_slots(posterior.structure)
    if len(slots) < 2:
        return current
    before = _merge(rng, posterior, slots)
    if posterior.structure.n_values[before.first] > MOST_TABLES:
        store(posterior, before)
        return current
    log_ratio = _factorise(rng, posterior, before, YES, YES)
    return _settle_factors(rng, posterior, before, current, log_ratio)


@compiled
def restructure_restaurants(rng: np.random.Generator, posterior: Posterior, n_rounds: int) -> None:
    """Propose each move `n_rounds` times."""
    current = log_joint(posterior)
    for _ in range(n_rounds):
        current = merge_or_factorise(rng, posterior, current)
        current = refactor(rng, posterior, current)
        current = split_or_merge_tables(rng, posterior, current)
