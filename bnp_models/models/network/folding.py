"""Coordinates in which sociabilities make up for what a move does to the degrees.

Adding x_a + x_b to each weight W[a, b], and taking x_a from the sociability of every node at table
a, changes no log odds. A move that held the sociabilities still could not follow that ridge, and so
could never close a restaurant that describes degrees.

Let m(W) be the tables' *main effects*: the mean of each row of W, less the mean of that over the
nodes. `fold` moves the share f / (1 + f) of them from the weights into the sociabilities, where f
is ``net.folding``, and `unfold` takes f m(W) back. Between the two the likelihood has its usual
form, and the moves are the usual ones under the prior that `coefficient_prior` gives. That includes
the Jacobian, 1 + f for each free main effect. Any f that these moves do not change is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import dot
from bnp_models.models.network.pairs import n_entries, position
from bnp_models.models.network.state import Network

MOST_FOLDING = 1e3  # Unfolding multiplies rounding errors by this.


class Prior(NamedTuple):
    """The log density ``constant + pull'x - x' precision x / 2``, without its factors of 2 pi."""

    precision: np.ndarray
    pull: np.ndarray
    constant: float


def usual_folding(information: np.ndarray, sociability_sd: float) -> float:
    """Return what its links say of a typical sociability, over what the prior says."""
    return min(float(information.mean()) * sociability_sd**2, MOST_FOLDING)


@compiled
def _shares(net: Network, slot: int) -> np.ndarray:
    """Return the tables' shares of the partners in each direction, and then of the nodes.

    Partners count by their information. Since that is fixed, two structures with the same log odds
    have the same main effects.
    """
    z, n_ways = net.structure.z[slot], len(net.signs)
    shares = np.zeros((n_ways + 1, net.structure.n_values[slot]))
    for way in range(n_ways + 1):
        whole = 0.0
        for node in range(len(z)):
            weight = 1.0 if way == n_ways else 0.5 + net.information[n_ways - 1 - way, node]
            shares[way, z[node]] += weight
            whole += weight
        for table in range(shares.shape[1]):
            shares[way, table] /= whole
    return shares


@compiled
def _shift(
    z: np.ndarray, shares: np.ndarray, factor: float, weights: np.ndarray, sociability: np.ndarray
) -> None:
    """Add `factor` times its main effects to a restaurant's weights, and take them from nodes."""
    n_ways, k = len(shares) - 1, shares.shape[1]
    main = np.zeros((n_ways, k))
    for way in range(n_ways):
        for a in range(k):
            for b in range(k):
                main[way, a] += factor * shares[way, b] * (weights[b, a] if way else weights[a, b])
        centre = dot(shares[-1], main[way])
        for a in range(k):
            main[way, a] -= centre
        for node in range(len(z)):
            sociability[way, node] -= main[way, z[node]]
    for a in range(k):
        for b in range(k):
            weights[a, b] += main[0, a] + main[-1, b]


@compiled
def _shift_all(net: Network, factor: float) -> None:
    for slot, k in enumerate(net.structure.n_values):
        if k and factor:
            z = net.structure.z[slot]
            _shift(z, _shares(net, slot), factor, net.weights[slot], net.sociability)


@compiled
def fold(net: Network) -> None:
    """Change the state to folded coordinates."""
    _shift_all(net, -net.folding / (1 + net.folding))


@compiled
def unfold(net: Network) -> None:
    """Change it back."""
    _shift_all(net, net.folding)


@compiled
def _unfolded_units(net: Network, slot: int, nodes: np.ndarray) -> np.ndarray:
    """Return the true weights that one of each folded weight makes, as rows.

    Write the sociabilities that it makes in the rows of `nodes`.
    """
    k, shares, directed = net.structure.n_values[slot], _shares(net, slot), len(net.signs) == 2
    weights, unit = np.empty((n_entries(k, directed), n_entries(k, directed))), np.zeros((k, k))
    for a in range(k):
        for b in range(k if directed else a + 1):
            row, unit[b, a] = position(a, b, k, directed), 0.0 if directed else 1.0
            unit[a, b] = 1.0
            _shift(net.structure.z[slot], shares, net.folding, unit, nodes[row])
            for c in range(k):
                for d in range(k):
                    weights[row, position(c, d, k, directed)], unit[c, d] = unit[c, d], 0.0
    return weights


@lean
def _is_among(slot: int, slots: np.ndarray) -> bool:
    found = False
    for each in slots:
        found |= each == slot
    return found


@compiled
def coefficient_prior(net: Network, slots: np.ndarray, size: int) -> Prior:
    """Return the prior of the bias, the weights of `slots` and the sociabilities, when folded.

    It is a function of the `size` coefficients, with the rest of the folded state given.
    """
    (z, n_values, _), sd = net.structure, net.sociability_sd
    precision, pull = np.zeros((size, size)), np.zeros(size)
    for i in range(size):
        precision[i, i] = 1 / (net.weight_sd if i else net.bias_sd) ** 2
    constant, rest = -(size - 1) * math.log(net.weight_sd), net.sociability.copy()
    if net.folding:
        for slot, k in enumerate(n_values):
            if k and not _is_among(slot, slots):
                _shift(
                    z[slot], _shares(net, slot), net.folding, net.weights[slot, :k, :k].copy(), rest
                )
        nodes, start = np.zeros((size, len(rest), z.shape[1])), 1
        for slot in slots:
            constant += len(rest) * (n_values[slot] - 1) * math.log(1 + net.folding)
            weights = _unfolded_units(net, slot, nodes[start:])
            for i in range(len(weights)):
                for j in range(i + 1):
                    precision[start + i, start + j] = dot(weights[i], weights[j]) / net.weight_sd**2
            start += len(weights)
        flat = nodes.reshape(size, rest.size)
        for i in range(1, size):
            pull[i] = -dot(flat[i], rest.ravel()) / sd**2
            for j in range(1, i + 1):
                precision[j, i] = precision[i, j] = precision[i, j] + dot(flat[i], flat[j]) / sd**2
    if sd:
        constant -= 0.5 * dot(rest.ravel(), rest.ravel()) / sd**2
    return Prior(precision, pull, constant)
