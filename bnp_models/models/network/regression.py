"""Given the structure, the model is a logistic regression. This file sets it up.

Nodes that share a table in every restaurant form a *group*, and the pairs between two groups form
a *cell* with one link probability. The coefficients are the bias, less its prior mean, and then the
weights of some chosen restaurants. The other restaurants' weights are offsets.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import NO, YES, compiled, inlined, lean, summing
from bnp_models.models.network.state import Network, softplus


class Regression(NamedTuple):
    """Binomial counts, with a design of zeros and ones."""

    slots: np.ndarray  # The chosen restaurants.
    group: np.ndarray  # Of each node.
    cell: np.ndarray  # Groups by groups.
    links: np.ndarray  # In each cell.
    pairs: np.ndarray  # Observed in each cell.
    offset: np.ndarray
    terms: np.ndarray  # The coefficients that each cell adds up, in increasing order.
    prior_sd: np.ndarray  # Of each coefficient.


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
def regression_on(net: Network, slots: np.ndarray) -> Regression:
    """Return the regression for the bias and the weights of `slots`."""
    (z, n_values, _), directed = net.structure, len(net.signs) == 2
    group, n_groups = _groups(net)
    n_cells, member = n_entries(n_groups, directed), np.empty(n_groups, np.int64)
    cell, links, pairs = (
        np.empty((n_groups, n_groups), np.int64),
        np.zeros(n_cells),
        np.zeros(n_cells),
    )
    for g in range(n_groups):
        for h in range(n_groups):
            cell[g, h] = position(g, h, n_groups, directed)
    for i in range(len(group)):
        member[group[i]] = i
        for j in range(len(group) if directed else i):
            links[cell[group[i], group[j]]] += net.signs[0, i, j] > 0
            pairs[cell[group[i], group[j]]] += net.signs[0, i, j] != 0
    offset, terms = np.full(n_cells, net.bias_mean), np.zeros((n_cells, 1 + len(slots)), np.int64)
    term, start, n_coefficients = np.zeros(len(z), np.int64), np.zeros(len(z), np.int64), 1
    for t, slot in enumerate(slots):
        term[slot], start[slot] = t + 1, n_coefficients
        n_coefficients += n_entries(n_values[slot], directed)
    for slot, k in enumerate(n_values):
        if k == 0:
            continue
        for g in range(n_groups):
            for h in range(n_groups if directed else g + 1):
                a, b = np.int64(z[slot, member[g]]), np.int64(z[slot, member[h]])
                if term[slot]:
                    terms[cell[g, h], term[slot]] = start[slot] + position(a, b, k, directed)
                else:
                    offset[cell[g, h]] += net.weights[slot, a, b]
    prior_sd = np.full(n_coefficients, net.weight_sd)
    prior_sd[0] = net.bias_sd
    return Regression(slots, group, cell, links, pairs, offset, terms, prior_sd)


@lean
def _exchange(net: Network, slots: np.ndarray, coefficients: np.ndarray, write: bool) -> None:
    directed, start = len(net.signs) == 2, 1
    for slot in slots:
        k = net.structure.n_values[slot]
        for a in range(k):
            for b in range(k):
                if write:
                    net.weights[slot, a, b] = coefficients[start + position(a, b, k, directed)]
                else:
                    coefficients[start + position(a, b, k, directed)] = net.weights[slot, a, b]
        start += n_entries(k, directed)


@compiled
def read_coefficients(net: Network, regression: Regression) -> np.ndarray:
    """Return the coefficients that the state holds."""
    coefficients = np.full(len(regression.prior_sd), net.bias[0] - net.bias_mean)
    _exchange(net, regression.slots, coefficients, NO)
    return coefficients


@lean
def write_coefficients(net: Network, regression: Regression, coefficients: np.ndarray) -> None:
    """Put coefficients in the state."""
    net.bias[0] = net.bias_mean + coefficients[0]
    _exchange(net, regression.slots, coefficients, YES)


@compiled
def cell_log_odds(regression: Regression, coefficients: np.ndarray) -> np.ndarray:
    """Return each cell's log odds of a link."""
    log_odds, terms = regression.offset.copy(), regression.terms
    for c in range(len(terms)):
        for t in range(terms.shape[1]):
            log_odds[c] += coefficients[terms[c, t]]
    return log_odds


@summing
def _log_likelihood(links: np.ndarray, pairs: np.ndarray, log_odds: np.ndarray) -> float:
    total = 0.0
    for c in range(len(links)):
        total += links[c] * log_odds[c] - pairs[c] * softplus(log_odds[c])
    return total


@compiled
def log_density(regression: Regression, coefficients: np.ndarray) -> float:
    """Return the log of likelihood times prior, without the normal densities' factors of 2 pi."""
    log_odds = cell_log_odds(regression, coefficients)
    total = _log_likelihood(regression.links, regression.pairs, log_odds)
    for i, sd in enumerate(regression.prior_sd):
        total -= 0.5 * (coefficients[i] / sd) ** 2 + math.log(sd)
    return total
