"""Merge two restaurants into their common refinement, factorise one, or do both at once.

If W[t, u] = U[a_t, a_u] + V[b_t, b_u], then row t of W is a vector for a_t plus a vector for b_t.
So the proposal q of the linear model serves here, with the merged fit's rows as the effects.
"""

import math

import numpy as np

from bnp_models.compiling import NO, YES, compiled
from bnp_models.kernels.draws import draw_index, draw_pair, shuffle
from bnp_models.kernels.features.factorisation import factorise_tables
from bnp_models.kernels.features.proposals import Saved, active_slots, save, store
from bnp_models.kernels.features.state import Scales
from bnp_models.kernels.mixture.state import first_empty
from bnp_models.kernels.network.laplace import Laplace
from bnp_models.kernels.network.proposals import log_joint, refit, settle
from bnp_models.kernels.network.regression import position
from bnp_models.kernels.network.state import Network

MOST_TABLES = 12  # In a refinement. Larger ones are refused in both directions, which is exact.
INFORMATION = 0.1  # About what one pair says of its log odds: p (1 - p).
SLACK = 0.02  # The variance by which a weight may miss being additive, however sure it is.


@compiled
def _merge(net: Network, two: Saved) -> bool:
    """Put the common refinement in the first slot, unless it is too large. Tell which."""
    refined, width = two.first_labels.copy(), net.structure.n_values[two.second]
    for node in range(len(refined)):
        refined[node] = two.first_labels[node] * width + two.second_labels[node]
    store(net, Saved(two.first, refined, two.second, np.zeros_like(refined)))
    if net.structure.n_values[two.first] <= MOST_TABLES:
        return True
    store(net, two)
    return False


@compiled
def factorise(
    rng: np.random.Generator, net: Network, merged: Laplace, two: Saved, replay: bool, draw: bool
) -> float:
    """Work on the restaurant in ``two.first``, with one order of its tables.

    Return log q of the labels in `two` if `replay` is set. If `draw` is set, put a new
    factorisation in the two slots, and subtract its log q.
    """
    z, k, n_ways = net.structure.z[two.first], net.structure.n_values[two.first], len(net.signs)
    effects, precision = np.empty((k, n_ways * k)), np.full(k, 1 / net.weight_sd**2)
    order, pairs = np.arange(k), np.empty((k, 2), np.int64)
    shuffle(rng, order)
    for node, table in enumerate(z):
        precision[table] += INFORMATION * len(z) / k
        pairs[table, 0], pairs[table, 1] = two.first_labels[node], two.second_labels[node]
    for t in range(k):
        precision[t] = 1 / (1 / precision[t] + SLACK)
        for u in range(k):
            effects[t, u] = merged.mode[1 + position(t, u, k, n_ways == 2)]
            effects[t, (n_ways - 1) * k + u] = merged.mode[1 + position(u, t, k, n_ways == 2)]
    log_q, scales = 0.0, Scales(1.0, net.weight_sd)
    if replay:
        log_q += factorise_tables(rng, effects, precision, order, scales, pairs, replay)
    if draw:
        log_q -= factorise_tables(rng, effects, precision, order, scales, pairs, not draw)
        first, second = np.empty_like(z), np.empty_like(z)
        for node, table in enumerate(z):
            first[node], second[node] = pairs[table, 0], pairs[table, 1]
        store(net, Saved(two.first, first, two.second, second))
    return log_q


@compiled
def _settle_factors(rng: np.random.Generator, net: Network, before: Saved, bar: float) -> None:
    if net.structure.n_values[before.first] and net.structure.n_values[before.second]:
        settle(rng, net, before, refit(net, before), bar)
    else:
        store(net, before)


@compiled
def _merge_pair(rng: np.random.Generator, net: Network, factorise_again: bool) -> None:
    slots = active_slots(net.structure)
    if len(slots) < 2:
        return
    i, j = draw_pair(rng, len(slots))
    before = save(net.structure, slots[i], slots[j])
    bar = log_joint(net, refit(net, before))
    if not _merge(net, before):
        return
    merged = refit(net, before)
    bar -= factorise(rng, net, merged, before, YES, factorise_again)
    if factorise_again:
        _settle_factors(rng, net, before, bar)
    else:
        settle(rng, net, before, merged, bar - math.log(len(slots)))


@compiled
def merge_or_factorise(rng: np.random.Generator, net: Network) -> None:
    """Replace two restaurants by their common refinement, or one by two that refine to it."""
    if rng.random() < 0.5:
        _merge_pair(rng, net, NO)
        return
    n_values, slots = net.structure.n_values, active_slots(net.structure)
    if len(slots) in (0, len(n_values)):
        return
    before = save(net.structure, slots[draw_index(rng, len(slots))], first_empty(n_values))
    if n_values[before.first] <= MOST_TABLES:
        merged = refit(net, before)
        bar = log_joint(net, merged) + math.log(len(slots) + 1)
        _settle_factors(rng, net, before, bar - factorise(rng, net, merged, before, NO, YES))


@compiled
def refactor(rng: np.random.Generator, net: Network) -> None:
    """Factorise the common refinement of two restaurants afresh: ratio (J' / J) q(old) / q(new)."""
    _merge_pair(rng, net, YES)
