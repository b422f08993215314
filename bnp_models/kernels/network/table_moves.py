"""Split a table or merge two, within one restaurant, by sequential allocation.

The choice of restaurant is that of `bnp_models.kernels.features.table_moves`: it may be a
degenerate one, so this move also opens and closes restaurants.
"""

import math

import numpy as np

from bnp_models.compiling import compiled, lean
from bnp_models.families.vector_math import add_multiple, exp
from bnp_models.kernels.allocation import choose_side, list_members
from bnp_models.kernels.draws import draw_index, draw_pair
from bnp_models.kernels.features.proposals import Saved, active_slots, save, store
from bnp_models.kernels.mixture.state import first_empty
from bnp_models.kernels.network.laplace import Laplace
from bnp_models.kernels.network.proposals import log_joint, refit, settle
from bnp_models.kernels.network.regression import cell_log_odds
from bnp_models.kernels.network.state import Network


@lean
def _log_predictive(block: np.ndarray, own: np.ndarray) -> float:
    """Score a node's links against a side's, both as (seen, expected) by direction and table.

    Each count is treated as Poisson, with the expected count times an Exponential(1) factor.
    """
    total = 0.0
    for way in range(len(own)):
        for table in range(own.shape[1]):
            seen, expected = 1 + block[way, table, 0], 1 + block[way, table, 1]
            total -= math.lgamma(seen) - seen * math.log(expected)
            seen, expected = seen + own[way, table, 0], expected + own[way, table, 1]
            total += math.lgamma(seen) - seen * math.log(expected)
    return total


@compiled
def _allocate(
    rng: np.random.Generator,
    net: Network,
    merged: Laplace,
    slot: int,
    anchors: tuple[int, int],
    labels: np.ndarray,
    replay: bool,
) -> float:
    """Share the anchors' table between them, by how links depart from the `merged` fit.

    A node that follows an anchor gets that anchor's entry of `labels`. Return log q.
    """
    (i, j), z, k = anchors, net.structure.z[slot], max(net.structure.n_values[slot], 1)
    group, cell, n_ways = merged.regression.group, merged.regression.cell, len(net.signs)
    p = cell_log_odds(merged.regression, merged.mode)
    for c in range(len(p)):
        p[c] = 1 / (1 + exp(-p[c]))
    members = np.empty(len(z), np.int64)
    n = list_members(rng, z, i, j, members)
    seat = z.copy()  # The sides are tables k and k + 1. Members who still wait are at z[i].
    blocks, sizes, log_q = np.zeros((2, n_ways, k + 2, 2)), np.zeros(2), 0.0
    for node in members[:n]:
        own = np.zeros((n_ways, k + 2, 2))
        for way in range(n_ways):
            for other in range(len(z)):
                if net.signs[way, node, other] and seat[other] != z[i]:
                    g, h = group[node], group[other]
                    own[way, seat[other], 0] += net.signs[way, node, other] > 0
                    own[way, seat[other], 1] += p[cell[h, g] if way else cell[g, h]]
        side = int(node == j)
        if node != i and node != j:
            evidence = _log_predictive(blocks[1], own) - _log_predictive(blocks[0], own)
            odds = (sizes[1] - net.process.shape) / (sizes[0] - net.process.shape)
            side, log_chance = choose_side(rng, odds, evidence, replay, labels[node] == labels[j])
            log_q += log_chance
            labels[node] = labels[anchors[side]]
        seat[node] = k + side
        sizes[side] += 1
        add_multiple(blocks[side].ravel(), 1.0, own.ravel())
        for way in range(n_ways):  # The other side sees the same pairs from their other end.
            add_multiple(blocks[1 - side, n_ways - 1 - way, k + side], 1.0, own[way, k + 1 - side])
    return log_q


@compiled
def split_or_merge_tables(rng: np.random.Generator, net: Network) -> None:
    """Make one proposal."""
    structure, slots = net.structure, active_slots(net.structure)
    n, pick = len(slots), draw_index(rng, len(slots) + 1)
    slot = slots[pick] if pick < n else first_empty(structure.n_values)
    if slot == len(structure.n_values):
        return
    before, labels = save(structure, slot, slot), structure.z[slot].copy()
    (i, j), fit = draw_pair(rng, len(labels)), refit(net, before)
    bar, merging = log_joint(net, fit), labels[i] != labels[j]
    if merging:
        for node in range(len(labels)):
            if before.first_labels[node] == before.first_labels[j]:
                labels[node] = before.first_labels[i]
    else:
        labels[j] = max(structure.n_values[slot], 1)
        bar += _allocate(rng, net, fit, slot, (i, j), labels, merging)
    store(net, Saved(slot, labels, slot, labels))
    fit = refit(net, before)
    if merging:
        bar -= _allocate(rng, net, fit, slot, (i, j), before.first_labels, merging)
    bar += math.log((len(active_slots(structure)) + 1) / (n + 1))  # The chances of the two picks.
    settle(rng, net, before, fit, bar)
