"""Sums over all pairs of nodes, in which each pair has its own sociabilities.

Nodes that share a table in every restaurant form a *group*, and the pairs between two groups form
a *cell*. The bias and the weights add one number to the log odds of a whole cell. Each sum takes a
group's nodes together, so that its inner loop runs along a row and vectorises.
"""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean, summing
from bnp_models._jit.vector_math import exp
from bnp_models.models.network.state import Network, softplus


class Pairs(NamedTuple):
    """A graph's pairs, by cell."""

    signs: np.ndarray
    sociability: np.ndarray  # The state's own array.
    group: np.ndarray  # Of each node.
    members: np.ndarray  # The nodes, group after group.
    starts: np.ndarray  # Where each group begins in `members`, and where the last one ends.
    cell: np.ndarray  # Groups by groups.


@inlined
def position(a: int, b: int, k: int, directed: bool) -> int:
    """Return where entry (a, b) of a k x k matrix, symmetric if undirected, lies in a list."""
    return a * k + b if directed else max(a, b) * (max(a, b) + 1) // 2 + min(a, b)


@inlined
def n_entries(k: int, directed: bool) -> int:
    """Return the length of that list."""
    return k * k if directed else k * (k + 1) // 2


@compiled
def _groups(net: Network) -> tuple[np.ndarray, int]:
    """Return the common refinement of all the restaurants, and its number of blocks."""
    z, n_values, _ = net.structure
    group, n_groups = np.zeros(z.shape[1], np.int64), 1
    for slot in range(len(z)):
        if n_values[slot]:
            number, n_groups = np.zeros((n_groups, n_values[slot]), np.int64), 0
            for node in range(len(group)):
                if number[group[node], z[slot, node]] == 0:
                    n_groups += 1
                    number[group[node], z[slot, node]] = n_groups
                group[node] = number[group[node], z[slot, node]] - 1
    return group, n_groups


@compiled
def pairs_of(net: Network) -> Pairs:
    """Sort the pairs into the cells of the present labels."""
    group, n_groups = _groups(net)
    starts, members = np.zeros(n_groups + 1, np.int64), np.empty(len(group), np.int64)
    cell, placed = np.empty((n_groups, n_groups), np.int64), np.zeros(n_groups, np.int64)
    for g in group:
        starts[g + 1] += 1
    for g in range(n_groups):
        starts[g + 1] += starts[g]
        for h in range(n_groups):
            cell[g, h] = position(g, h, n_groups, len(net.signs) == 2)
    for node, g in enumerate(group):
        members[starts[g] + placed[g]] = node
        placed[g] += 1
    return Pairs(net.signs, net.sociability, group, members, starts, cell)


@inlined
def _end(pairs: Pairs, node: int) -> int:
    """Return where a node's row ends, so that an undirected pair is in only one row."""
    return len(pairs.group) if len(pairs.signs) == 2 else node


@lean
def _collect(pairs: Pairs, g: int, by_node: np.ndarray, by_cell: np.ndarray) -> None:
    """Move two sums over the rows of group `g` into the cells."""
    for j in range(_end(pairs, pairs.members[pairs.starts[g + 1] - 1])):
        c = pairs.cell[g, pairs.group[j]]
        by_cell[0, c] += by_node[0, j]
        by_cell[1, c] += by_node[1, j]
        by_node[0, j] = by_node[1, j] = 0.0


@lean
def _add_counts(signs: np.ndarray, links: np.ndarray, observed: np.ndarray) -> None:
    for j in range(len(signs)):
        links[j] += 1.0 if signs[j] > 0 else 0.0
        observed[j] += 1.0 if signs[j] != 0 else 0.0


@compiled
def count_links(pairs: Pairs) -> np.ndarray:
    """Return each cell's numbers of links and of observed pairs, as two rows."""
    by_node, by_cell = np.zeros((2, len(pairs.group))), np.zeros((2, pairs.cell[-1, -1] + 1))
    for g in range(len(pairs.cell)):
        for node in pairs.members[pairs.starts[g] : pairs.starts[g + 1]]:
            signs = pairs.signs[0, node, : _end(pairs, node)]
            _add_counts(signs, by_node[0], by_node[1])
        _collect(pairs, g, by_node, by_cell)
    return by_cell


@lean
def _add_moments(
    signs: np.ndarray, own: float, odds: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    for j in range(len(signs)):
        absent = 1 / (1 + own * odds[j])
        p = 1 - absent if signs[j] != 0 else 0.0
        mean[j] += p
        variance[j] += p * absent


@lean
def _towards_each_node(pairs: Pairs, g: int, log_odds: np.ndarray, out: np.ndarray) -> None:
    """Write the log odds of links from group `g`, without the sender's sociability."""
    for j in range(len(out)):
        out[j] = log_odds[pairs.cell[g, pairs.group[j]]] + pairs.sociability[-1, j]


@compiled
def link_moments(pairs: Pairs, log_odds: np.ndarray) -> np.ndarray:
    """Return the mean and variance of each cell's number of links, given the cells' `log_odds`."""
    by_node, by_cell = np.zeros((2, len(pairs.group))), np.zeros((2, len(log_odds)))
    odds = np.empty(len(pairs.group))
    for g in range(len(pairs.cell)):
        _towards_each_node(pairs, g, log_odds, odds)
        for j in range(len(odds)):
            odds[j] = exp(odds[j])
        for node in pairs.members[pairs.starts[g] : pairs.starts[g + 1]]:
            own = exp(pairs.sociability[0, node])
            signs = pairs.signs[0, node, : _end(pairs, node)]
            _add_moments(signs, own, odds, by_node[0], by_node[1])
        _collect(pairs, g, by_node, by_cell)
    return by_cell


@summing
def row_log_likelihood(signs: np.ndarray, log_odds: np.ndarray, shift: float) -> float:
    """Return the log likelihood of one row of signs, with `shift` added to all its log odds."""
    total = 0.0
    for j in range(len(signs)):
        sign = float(signs[j])
        total -= abs(sign) * softplus(-sign * (log_odds[j] + shift))
    return total


@compiled
def log_likelihood(pairs: Pairs, log_odds: np.ndarray) -> float:
    """Return the log likelihood of the whole graph, given the cells' `log_odds`."""
    total, row = 0.0, np.empty(len(pairs.group))
    for g in range(len(pairs.cell)):
        _towards_each_node(pairs, g, log_odds, row)
        for node in pairs.members[pairs.starts[g] : pairs.starts[g + 1]]:
            signs = pairs.signs[0, node, : _end(pairs, node)]
            total += row_log_likelihood(signs, row, pairs.sociability[0, node])
    return total
