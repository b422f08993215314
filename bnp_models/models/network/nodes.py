"""Updates of one node at a time, given the weights.

- *Reseat* (Gibbs). In each restaurant where the other nodes fill K >= 2 tables, table k has prior
  weight n_k - d, and a new table (K - 1) d + gamma / M. The new table's weights are the node's own
  if it sits alone, and otherwise come from the prior: Neal's (2000) algorithm 8.
- *Own restaurants* (Metropolis-Hastings). Open or close one in which the node alone sits apart.
  Their prior rate is (M - R) (gamma / M) / (N - 1 - d), so the cost does not depend on M.
- *Sociability* (slice sampling). Redraw it in each direction.

In the first two, the node's sociability *gives way*: it loses a share of what the change adds to
the node's links on average, so that the degree does not decide its seat. That is a shift which the
reverse change undoes, so only the sociability's prior enters the odds.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import NO, compiled, inlined, lean
from bnp_models.models.network.pairs import row_log_likelihood
from bnp_models.models.network.state import SLICE_WIDTH, Network, renumber_tables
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
    fit: np.ndarray  # The log likelihood in `log_p`.
    neighbours: np.ndarray  # Directions by nodes. A row's first `degree` entries are in use.
    degree: np.ndarray
    share: np.ndarray  # By how much the sociability gives way, for each neighbour.
    seen: np.ndarray  # Directions by tables: `share` times the neighbours there.
    given: np.ndarray  # How far it gave way in the last `_add_table`.
    slots: np.ndarray
    counts: np.ndarray  # Of the proposals to open or close.


@lean
def _log_likelihood(signs: np.ndarray, node: int, log_odds: np.ndarray) -> float:
    total = 0.0
    for way in range(len(signs)):
        total += row_log_likelihood(signs[way, node], log_odds[way], 0.0)
    return total


@lean
def _list_neighbours(net: Network, work: _Work, node: int) -> None:
    for way in range(len(net.signs)):
        degree = 0
        for j in range(net.signs.shape[1]):
            work.neighbours[way, degree] = j
            degree += net.signs[way, node, j] > 0
        ratio = net.information[way, node] * net.sociability_sd**2
        work.degree[way], work.share[way] = degree, ratio / (1 + ratio) / max(degree, 1)


@lean
def _count_neighbours(net: Network, work: _Work, slot: int) -> None:
    for way in range(len(net.signs)):
        for table in range(max(net.structure.n_values[slot], 1)):
            work.seen[way, table] = 0.0
        for j in work.neighbours[way, : work.degree[way]]:
            work.seen[way, net.structure.z[slot, j]] += work.share[way]


@lean
def _add_table(
    net: Network, work: _Work, slot: int, table: int, factor: float, common: float, out: np.ndarray
) -> None:
    """Set `out` to the log odds plus `common` and `factor` times `table`'s weights, given way."""
    z, weights = net.structure.z[slot], net.weights[slot]
    for way in range(len(out)):
        given = common * work.share[way] * work.degree[way]
        for other in range(max(net.structure.n_values[slot], 1)):
            weight = weights[other, table] if way else weights[table, other]
            given += factor * weight * work.seen[way, other]
        work.given[way], shift = given, common - given
        if way:
            for j in range(len(z)):
                out[1, j] = work.log_odds[1, j] + factor * weights[z[j], table] + shift
        else:
            for j in range(len(z)):
                out[0, j] = work.log_odds[0, j] + factor * weights[table, z[j]] + shift


@lean
def _log_giving_way(net: Network, work: _Work, node: int) -> float:
    """Return the change in the sociability's log prior, should it give way."""
    total = 0.0
    for way, given in enumerate(work.given):
        if given:
            total += given * (net.sociability[way, node] - given / 2) / net.sociability_sd**2
    return total


@lean
def _give_way(net: Network, work: _Work, node: int) -> None:
    for way, given in enumerate(work.given):
        net.sociability[way, node] -= given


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
    _count_neighbours(net, work, slot)
    _add_table(net, work, slot, old, -1.0, 0.0, work.log_odds)
    staying = -_log_giving_way(net, work, node)
    _give_way(net, work, node)
    for table in range(n_choices):
        work.prior[table] = sizes[table] - discount(process)
        if sizes[table] == 0:
            work.prior[table] = opening(process, k - alone)
        work.fit[table], work.log_p[table] = current, current + staying
        if table != old:
            _add_table(net, work, slot, table, 1.0, 0.0, work.trial)
            work.fit[table] = _log_likelihood(net.signs, node, work.trial)
            work.log_p[table] = work.fit[table] + _log_giving_way(net, work, node)
    new = draw_posterior(rng, work.prior, work.log_p, n_choices, NO)
    _add_table(net, work, slot, new, 1.0, 0.0, work.log_odds)
    _give_way(net, work, node)
    z[slot, node] = new
    sizes[new] += 1
    n_values[slot] += new == k
    if sizes[old] == 0:
        _close_table(net, sizes, slot, old)
    return work.fit[new]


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
    _count_neighbours(net, work, slot)
    _add_table(net, work, slot, np.int64(own), sign, shift, work.trial)
    log_ratio = sign * math.log(own_rate(process, n_active) / (n_own + 1))
    log_ratio -= shift * (net.bias[0] - net.bias_mean + shift / 2) / net.bias_sd**2
    log_ratio += _log_likelihood(net.signs, node, work.trial) - current
    log_ratio += _log_giving_way(net, work, node)
    if record(work.counts, log_ratio > log_uniform(rng)):
        net.bias[0] += shift
        _give_way(net, work, node)
        for j in range(z.shape[1]):
            z[slot, j] = birth and j == node
        n_values[slot] = 2 * birth
        work.sizes[slot, 0], work.sizes[slot, 1] = z.shape[1] - 1, 1


@lean
def _redraw_sociability(
    rng: np.random.Generator, net: Network, node: int, way: int, log_odds: np.ndarray, fit: float
) -> float:
    """Update a sociability and its row of `log_odds`, whose log likelihood is `fit`. Return it."""
    signs, old, sd = net.signs[way, node], net.sociability[way, node], net.sociability_sd
    level = fit - 0.5 * (old / sd) ** 2 + log_uniform(rng)
    if not math.isfinite(level):
        raise FloatingPointError("The sampler's weights overflowed. Check the priors' scales.")
    width = SLICE_WIDTH * sd / math.sqrt(1 + net.information[way, node] * sd**2)
    low = -width * rng.random()
    high = low + width
    while True:
        shift = low + (high - low) * rng.random()
        fit = row_log_likelihood(signs, log_odds, shift)
        if fit - 0.5 * ((old + shift) / sd) ** 2 >= level:
            break
        low, high = (shift, high) if shift < 0 else (low, shift)
    net.sociability[way, node] = old + shift
    for j in range(len(log_odds)):
        log_odds[j] += shift
    return fit


@lean
def _set_log_odds(net: Network, node: int, slots: np.ndarray, log_odds: np.ndarray) -> None:
    for way in range(len(log_odds)):
        own, partners = net.bias[0] + net.sociability[way, node], net.sociability[-1 - way]
        for j in range(len(partners)):
            log_odds[way, j] = own + partners[j]
    for slot in slots:
        z, weights = net.structure.z[slot], net.weights[slot]
        table = z[node]
        for j in range(len(z)):
            log_odds[0, j] += weights[table, z[j]]
        if len(log_odds) == 2:
            for j in range(len(z)):
                log_odds[1, j] += weights[z[j], table]


@lean
def _sweep(
    rng: np.random.Generator, net: Network, work: _Work, reseat: bool, own: bool, sociability: bool
) -> None:
    z, n_values, _ = net.structure
    for slot in range(len(z)):
        for table in z[slot]:
            work.sizes[slot, table] += 1
    for node in range(z.shape[1]):
        slots = work.slots[: list_active(n_values, work.slots)]
        _set_log_odds(net, node, slots, work.log_odds)
        if net.sociability_sd:
            _list_neighbours(net, work, node)
        current = 0.0
        for way in range(len(net.signs)):
            fit = row_log_likelihood(net.signs[way, node], work.log_odds[way], 0.0)
            if sociability and net.sociability_sd:
                fit = _redraw_sociability(rng, net, node, way, work.log_odds[way], fit)
            current += fit
        shuffle(rng, slots)
        for slot in slots[: len(slots) * reseat]:
            current = _reseat(rng, net, work, node, slot, current)
        if own:
            _open_or_close(rng, net, work, node, len(slots), current)


@compiled
def sweep_nodes(
    rng: np.random.Generator,
    net: Network,
    reseat: bool,
    own: bool,
    sociability: bool,
    counts: np.ndarray,
) -> None:
    """Visit every node once, with any of the three updates."""
    (n_slots, width, _), (n_ways, n_nodes) = net.weights.shape, net.sociability.shape
    work = _Work(
        sizes=np.zeros((n_slots, width), np.int64),
        log_odds=np.empty((n_ways, n_nodes)),
        trial=np.empty((n_ways, n_nodes)),
        prior=np.empty(width),
        log_p=np.empty(width),
        fit=np.empty(width),
        neighbours=np.empty((n_ways, n_nodes), np.int64),
        degree=np.zeros(n_ways, np.int64),
        share=np.zeros(n_ways),
        seen=np.zeros((n_ways, width)),
        given=np.zeros(n_ways),
        slots=np.empty(n_slots, np.int64),
        counts=counts,
    )
    _sweep(rng, net, work, reseat, own, sociability)
    for slot in range(n_slots):
        if net.structure.n_values[slot]:
            renumber_tables(net, slot)
