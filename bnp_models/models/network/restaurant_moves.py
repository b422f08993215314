"""What the moves on restaurants need of this likelihood.

A move proposes labels, and then draws the bias and those restaurants' weights from the Laplace
approximation G for the new labels. The way back would draw the old ones from the old G. So

    J = prior of the structure x likelihood x prior of the coefficients / G.

Weights are written only on acceptance, so putting the labels back undoes a proposal. All this
happens in folded coordinates, so the true sociabilities move with the weights.
"""

import math

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple, exp
from bnp_models.models.network.folding import fold, unfold
from bnp_models.models.network.laplace import (
    Laplace,
    approximate,
    draw_coefficients,
    log_importance,
)
from bnp_models.models.network.pairs import position
from bnp_models.models.network.regression import (
    cell_log_odds,
    read_coefficients,
    write_coefficients,
)
from bnp_models.models.network.state import Network, log_structure
from bnp_models.moves.allocation import choose_side, list_members
from bnp_models.moves.features.factorisation import Tables
from bnp_models.moves.features.process import discount
from bnp_models.moves.features.restaurants import Likelihood, restaurant_moves
from bnp_models.moves.features.state import Two, count_effects

MOST_TABLES = 12
INFORMATION = 0.1  # About what one pair says of its log odds: p (1 - p).
SLACK = 0.02  # The variance by which a weight may miss being additive, however sure it is.


@compiled
def refit(net: Network, two: Two) -> Laplace:
    """Return G for what the two slots hold now."""
    slots, n = np.empty(2, np.int64), 0
    for slot, k in enumerate(net.structure.n_values):
        if k and slot in (two.slot, two.other):
            slots[n] = slot
            n += 1
    return approximate(net, slots[:n])


@compiled
def _log_current(net: Network, fit: Laplace, known: float) -> float:
    return log_structure(net) + log_importance(fit, read_coefficients(net, fit.regression))


@compiled
def _log_proposed(rng: np.random.Generator, net: Network, fit: Laplace) -> float:
    if count_effects(net.structure.n_values, net.structure.n_blank) > net.process.most_effects:
        return -math.inf
    for i, value in enumerate(draw_coefficients(rng, fit)):
        fit.proposed[i] = value
    return log_structure(net) + log_importance(fit, fit.proposed)


@compiled
def tables(net: Network, merged: Laplace, slot: int) -> Tables:
    """Return the rows of a restaurant's fitted weights as its tables' effects.

    If W[t, u] = U[a_t, a_u] + V[b_t, b_u], then row t is a vector for a_t plus a vector for b_t.
    Column u counts in proportion to its nodes. Otherwise the noisy weights of one odd node, alone
    at a table, would make every row miss being additive.
    """
    z, k, n_ways = net.structure.z[slot], net.structure.n_values[slot], len(net.signs)
    effects, variances, sizes = np.empty((k, n_ways * k)), np.empty(k), np.zeros(k)
    for table in z:
        sizes[table] += 1
    for u in range(k):
        variances[u] = 1 / (1 / net.weight_sd**2 + INFORMATION * sizes[u] * len(z) / k) + SLACK
        scale = math.sqrt(min(sizes[u] * k / len(z), 1.0))
        for t in range(k):
            sent, received = position(t, u, k, n_ways == 2), position(u, t, k, n_ways == 2)
            effects[t, u] = scale * merged.mode[1 + sent]
            effects[t, (n_ways - 1) * k + u] = scale * merged.mode[1 + received]
    return Tables(effects, variances, net.weight_sd)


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
    group, cell, n_ways = (
        merged.regression.pairs.group,
        merged.regression.pairs.cell,
        len(net.signs),
    )
    odds_in, sociable = cell_log_odds(merged.regression, merged.mode), net.sociability.copy()
    for each in (odds_in, sociable.ravel()):
        for c in range(len(each)):
            each[c] = exp(each[c])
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
                    both = min(sociable[way, node] * sociable[n_ways - 1 - way, other], 1e300)
                    absent = 1 / (1 + both * odds_in[cell[h, g] if way else cell[g, h]])
                    own[way, seat[other], 1] += 1 - absent
        side = int(node == j)
        if node != i and node != j:
            evidence = _log_predictive(blocks[1], own) - _log_predictive(blocks[0], own)
            odds = (sizes[1] - discount(net.process)) / (sizes[0] - discount(net.process))
            side, log_chance = choose_side(rng, odds, evidence, replay, labels[node] == labels[j])
            log_q += log_chance
            labels[node] = labels[anchors[side]]
        seat[node] = k + side
        sizes[side] += 1
        add_multiple(blocks[side].ravel(), 1.0, own.ravel())
        for way in range(n_ways):  # The other side sees the same pairs from their other end.
            add_multiple(blocks[1 - side, n_ways - 1 - way, k + side], 1.0, own[way, k + 1 - side])
    return log_q


_restructure = restaurant_moves(
    Likelihood(
        refit=refit,
        log_current=_log_current,
        log_proposed=_log_proposed,
        adopt=compiled(lambda net, fit: write_coefficients(net, fit.regression, fit.proposed)),
        allocate=_allocate,
        tables=tables,
        most_tables=MOST_TABLES,
    )
)


@compiled
def restructure(
    rng: np.random.Generator, net: Network, tally: np.ndarray, chosen: np.ndarray
) -> None:
    """Make the `chosen` moves in turn."""
    fold(net)
    _restructure(rng, net, math.nan, tally, chosen)
    unfold(net)
