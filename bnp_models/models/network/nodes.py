"""Updates of one node at a time, given the weights.

- *Reseat* (Gibbs). In each restaurant where the other nodes fill K >= 2 tables, table k has prior
  weight n_k - d, and a new table (K - 1) d + gamma / M. The new table's weights are the node's own
  if it sits alone, and otherwise come from the prior: Neal's (2000) algorithm 8.
- *Own restaurants* (Metropolis-Hastings). Open or close one in which the node alone sits apart.
  Their prior rate is (M - R) (gamma / M) / (N - 1 - d), so the cost does not depend on M.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import NO, compiled, inlined, lean, summing
from bnp_models.models.network.state import Network, renumber_tables, softplus
from bnp_models.moves.draws import draw_index, draw_posterior, log_uniform, shuffle
from bnp_models.moves.features.process import discount, opening, own_rate
from bnp_models.moves.features.state import count_effects, list_active
from bnp_models.moves.partitions.state import first_empty
from bnp_models.moves.tally import record


class _Work(NamedTuple):
    """Working arrays. Log odds are directions by nodes, for the pairs of the node in hand."""

    sizes: np.ndarray  # Slots by tables.
    log_odds: np.ndarray
    trial: np.ndarray
    prior: np.ndarray  # Of each table that the node may choose.
    log_p: np.ndarray
    slots: np.ndarray
    counts: np.ndarray  # Of the proposals to open or close.


@summing
def _log_likelihood(signs: np.ndarray, node: int, log_odds: np.ndarray) -> float:
    total = 0.0
    for way in range(len(signs)):
        for j in range(signs.shape[1]):
            sign = float(signs[way, node, j])
            total -= abs(sign) * softplus(-sign * log_odds[way, j])
    return total


@inlined
def _add_table(
    net: Network, slot: int, table: int, factor: float, log_odds: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to `log_odds` plus `factor` times what sitting at `table` adds."""
    z, weights = net.structure.z[slot], net.weights[slot]
    for j in range(len(z)):
        out[0, j] = log_odds[0, j] + factor * weights[table, z[j]]
    if len(out) == 2:
        for j in range(len(z)):
            out[1, j] = log_odds[1, j] + factor * weights[z[j], table]


@lean
def _draw_table(rng: np.random.Generator, net: Network, slot: int, table: int) -> None:
    """Draw from the prior the weights between `table` and the tables up to it."""
    weights = net.weights[slot]
    for other in range(table + 1):
        weights[table, other] = weights[other, table] = net.weight_sd * rng.standard_normal()
        if len(net.signs) == 2:
            weights[other, table] = net.weight_sd * rng.standard_normal()


@lean
def _close_table(net: Network, sizes: np.ndarray, slot: int, table: int) -> None:
    """Move the last table into the place of an empty one."""
    z, weights, last = net.structure.z[slot], net.weights[slot], net.structure.n_values[slot] - 1
    for j in range(len(z)):
        z[j] = table if z[j] == last else z[j]
    for other in range(last + 1):
        weights[table, other] = weights[last, other]
    for other in range(last + 1):
        weights[other, table] = weights[other, last]
    sizes[table], sizes[last], net.structure.n_values[slot] = sizes[last], 0, last


@inlined
def _reseat(
    rng: np.random.Generator, net: Network, work: _Work, node: int, slot: int, current: float
) -> float:
    """Redraw one of a node's tables. `current` is its pairs' log likelihood; return the new one."""
    (z, n_values, n_blank), process, sizes = net.structure, net.process, work.sizes[slot]
    k, old = n_values[slot], np.int64(z[slot, node])
    alone = sizes[old] == 1
    if alone and k == 2:
        return current
    n_choices = k
    if not alone and count_effects(n_values, n_blank) < process.most_effects:
        _draw_table(rng, net, slot, k)
        n_choices += 1
    sizes[old] -= 1
    _add_table(net, slot, old, -1.0, work.log_odds, work.log_odds)
    for table in range(n_choices):
        work.prior[table], work.log_p[table] = sizes[table] - discount(process), current
        if sizes[table] == 0:
            work.prior[table] = opening(process, k - alone)
        if table != old:
            _add_table(net, slot, table, 1.0, work.log_odds, work.trial)
            work.log_p[table] = _log_likelihood(net.signs, node, work.trial)
    new = draw_posterior(rng, work.prior, work.log_p, n_choices, NO)
    _add_table(net, slot, new, 1.0, work.log_odds, work.log_odds)
    z[slot, node] = new
    sizes[new] += 1
    n_values[slot] += new == k
    if sizes[old] == 0:
        _close_table(net, sizes, slot, old)
    return work.log_p[new]


@inlined
def _open_or_close(
    rng: np.random.Generator, net: Network, work: _Work, node: int, n_active: int, current: float
) -> None:
    """Propose one more, or one fewer, restaurant of the node's own.

    The weight within its big table is added to every other pair. The bias gives way by as much,
    so that only this node's pairs change.
    """
    (z, n_values, n_blank), process, n_own = net.structure, net.process, 0
    for slot in range(len(n_values)):
        if n_values[slot] == 2 and work.sizes[slot, z[slot, node]] == 1:
            work.slots[n_own] = slot
            n_own += 1
    birth = rng.random() < 0.5
    if birth:
        slot, own, sign = first_empty(n_values), 1, 1.0
        if slot == len(z) or count_effects(n_values, n_blank) + 2 > process.most_effects:
            return
        for table in range(2):
            _draw_table(rng, net, slot, table)
    elif n_own:
        slot, sign = work.slots[draw_index(rng, n_own)], -1.0
        own, n_active, n_own = z[slot, node], n_active - 1, n_own - 1
    else:
        return
    shift = -sign * net.weights[slot, 1 - own, 1 - own]
    _add_table(net, slot, own, sign, work.log_odds, work.trial)
    for way in range(len(net.signs)):
        for j in range(z.shape[1]):
            work.trial[way, j] += shift
    log_ratio = sign * math.log(own_rate(process, n_active) / (n_own + 1))
    log_ratio -= shift * (net.bias[0] - net.bias_mean + shift / 2) / net.bias_sd**2
    log_ratio += _log_likelihood(net.signs, node, work.trial) - current
    if record(work.counts, log_ratio > log_uniform(rng)):
        net.bias[0] += shift
        for j in range(z.shape[1]):
            z[slot, j] = birth and j == node
        n_values[slot] = 2 * birth
        work.sizes[slot, 0], work.sizes[slot, 1] = z.shape[1] - 1, 1


@lean
def _sweep(rng: np.random.Generator, net: Network, work: _Work, reseat: bool, own: bool) -> None:
    z, n_values, _ = net.structure
    for slot in range(len(z)):
        for table in z[slot]:
            work.sizes[slot, table] += 1
    for node in range(z.shape[1]):
        slots = work.slots[: list_active(n_values, work.slots)]
        for way in range(len(net.signs)):
            for j in range(z.shape[1]):
                work.log_odds[way, j] = net.bias[0]
        for slot in slots:
            _add_table(net, slot, np.int64(z[slot, node]), 1.0, work.log_odds, work.log_odds)
        current = _log_likelihood(net.signs, node, work.log_odds)
        shuffle(rng, slots)
        for slot in slots[: len(slots) * reseat]:
            current = _reseat(rng, net, work, node, slot, current)
        if own:
            _open_or_close(rng, net, work, node, len(slots), current)


@compiled
def sweep_nodes(
    rng: np.random.Generator, net: Network, reseat: bool, own: bool, counts: np.ndarray
) -> None:
    """Visit every node once, with either or both of the updates."""
    (n_slots, width, _), pairs = net.weights.shape, net.signs.shape[:2]
    sizes, slots = np.zeros((n_slots, width), np.int64), np.empty(n_slots, np.int64)
    work = _Work(
        sizes, np.empty(pairs), np.empty(pairs), np.empty(width), np.empty(width), slots, counts
    )
    _sweep(rng, net, work, reseat, own)
    for slot in range(n_slots):
        if net.structure.n_values[slot]:
            renumber_tables(net, slot)
