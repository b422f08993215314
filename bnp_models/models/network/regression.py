"""Given the structure, the model is a logistic regression. This file sets it up.

The coefficients are the bias, less its prior mean, and then the weights of some chosen restaurants.
The other restaurants' weights are offsets of whole cells, and the sociabilities of single pairs.
The state must be folded.
"""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import NO, YES, compiled, lean, summing
from bnp_models._jit.vector_math import dot
from bnp_models.models.network.folding import Prior, coefficient_prior
from bnp_models.models.network.pairs import (
    Pairs,
    count_links,
    log_likelihood,
    n_entries,
    pairs_of,
    position,
)
from bnp_models.models.network.state import Network, softplus


class Regression(NamedTuple):
    """Links by cell, with a design of zeros and ones."""

    slots: np.ndarray  # The chosen restaurants.
    pairs: Pairs
    is_pooled: bool  # Whether a cell's pairs have one probability, as without sociabilities.
    links: np.ndarray  # In each cell.
    observed: np.ndarray  # Pairs in each cell.
    offset: np.ndarray
    terms: np.ndarray  # The coefficients that each cell adds up, in increasing order.
    prior: Prior


@compiled
def _design(net: Network, pairs: Pairs, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the cells' offsets and terms, and the number of coefficients."""
    (z, n_values, _), directed, cell = net.structure, len(net.signs) == 2, pairs.cell
    offset = np.full(cell[-1, -1] + 1, net.bias_mean)
    terms, table = np.zeros((len(offset), 1 + len(slots)), np.int64), np.empty(len(cell), np.int64)
    term, start, n_coefficients = np.zeros(len(z), np.int64), np.zeros(len(z), np.int64), 1
    for t, slot in enumerate(slots):
        term[slot], start[slot] = t + 1, n_coefficients
        n_coefficients += n_entries(n_values[slot], directed)
    for slot, k in enumerate(n_values):
        if k == 0:
            continue
        for g in range(len(cell)):
            table[g] = z[slot, pairs.members[pairs.starts[g]]]
        for g in range(len(cell)):
            for h in range(len(cell) if directed else g + 1):
                a, b = table[g], table[h]
                if term[slot]:
                    terms[cell[g, h], term[slot]] = start[slot] + position(a, b, k, directed)
                else:
                    offset[cell[g, h]] += net.weights[slot, a, b]
    return offset, terms, n_coefficients


@compiled
def regression_on(net: Network, slots: np.ndarray) -> Regression:
    """Return the regression for the bias and the weights of `slots`."""
    pairs = pairs_of(net)
    (offset, terms, size), counts = _design(net, pairs, slots), count_links(pairs)
    prior, is_pooled = coefficient_prior(net, slots, size), net.sociability_sd == 0
    return Regression(slots, pairs, is_pooled, counts[0], counts[1], offset, terms, prior)


@compiled
def present_log_odds(net: Network) -> tuple[Pairs, np.ndarray]:
    """Return the pairs, and what the state's bias and weights add to each cell."""
    pairs = pairs_of(net)
    log_odds = _design(net, pairs, np.empty(0, np.int64))[0]
    for c in range(len(log_odds)):
        log_odds[c] += net.bias[0] - net.bias_mean
    return pairs, log_odds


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
    coefficients = np.full(len(regression.prior.pull), net.bias[0] - net.bias_mean)
    _exchange(net, regression.slots, coefficients, NO)
    return coefficients


@lean
def write_coefficients(net: Network, regression: Regression, coefficients: np.ndarray) -> None:
    """Put coefficients in the state."""
    net.bias[0] = net.bias_mean + coefficients[0]
    _exchange(net, regression.slots, coefficients, YES)


@compiled
def cell_log_odds(regression: Regression, coefficients: np.ndarray) -> np.ndarray:
    """Return each cell's log odds of a link, without the sociabilities."""
    log_odds, terms = regression.offset.copy(), regression.terms
    for c in range(len(terms)):
        for t in range(terms.shape[1]):
            log_odds[c] += coefficients[terms[c, t]]
    return log_odds


@summing
def _pooled_log_likelihood(links: np.ndarray, observed: np.ndarray, log_odds: np.ndarray) -> float:
    total = 0.0
    for c in range(len(links)):
        total += links[c] * log_odds[c] - observed[c] * softplus(log_odds[c])
    return total


@compiled
def log_density(regression: Regression, coefficients: np.ndarray) -> float:
    """Return the log of likelihood times prior, without the normal densities' factors of 2 pi."""
    log_odds, (precision, pull, total) = cell_log_odds(regression, coefficients), regression.prior
    for i, value in enumerate(coefficients):
        total += value * (pull[i] - 0.5 * dot(precision[i], coefficients))
    if regression.is_pooled:
        return total + _pooled_log_likelihood(regression.links, regression.observed, log_odds)
    return total + log_likelihood(regression.pairs, log_odds)
