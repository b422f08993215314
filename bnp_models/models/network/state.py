"""The arrays that the network moves work on, and the prior of their structure."""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined
from bnp_models._jit.vector_math import exp, log
from bnp_models.moves.features.process import Process, log_prior
from bnp_models.moves.features.state import Structure, set_feature, value_sizes

SLICE_WIDTH = 6.0  # In rough standard deviations. It is wide enough to need no stepping out.


class Network(NamedTuple):
    """A graph, the chain's state, and the priors."""

    signs: np.ndarray  # See `as_signs`.
    information: np.ndarray  # See `information_in`.
    structure: Structure
    weights: np.ndarray  # Slots by tables by tables. Entries not in use mean nothing.
    bias: np.ndarray  # One number.
    sociability: np.ndarray  # Directions by nodes: sending, and then receiving.
    process: Process
    weight_sd: float
    sociability_sd: float  # If it is zero, so are the sociabilities.
    bias_mean: float
    bias_sd: float
    folding: float  # See ``folding.py``.


def as_signs(links: np.ndarray, directed: bool) -> np.ndarray:
    """Code a link as 1, its absence as -1, and NaN as 0.

    The result is directions by nodes by nodes: ``[0, i]`` holds the pairs from node i, and in a
    directed graph ``[1, i]`` holds those to it.
    """
    signs = np.nan_to_num(2 * links - 1).astype(np.int8)
    return np.array([signs, signs.T][: 1 + directed], order="C")


def information_in(signs: np.ndarray) -> np.ndarray:
    """Return roughly the precision that each node's links give its sociability in each direction.

    Moves may take their step sizes from it, because it depends on the data alone.
    """
    links, absent = (signs > 0).sum(2), (signs < 0).sum(2)
    return np.asarray(links * absent / np.maximum(links + absent, 1))


def new_weights(n_nodes: int, n_slots: int, most_tables: int) -> np.ndarray:
    """Return storage in which any one restaurant could have all the tables."""
    width = min(n_nodes, most_tables)
    return np.zeros((n_slots, width, width))


@inlined
def softplus(x: float) -> float:
    """Return log(1 + e^x), which is minus the log probability of no link at log odds x."""
    return max(x, 0.0) + log(1 + exp(-abs(x)))


@compiled
def renumber_tables(net: Network, slot: int) -> None:
    """Put a restaurant's tables in order of first appearance, each with its weights."""
    z, weights, k = net.structure.z[slot], net.weights[slot], net.structure.n_values[slot]
    labels, number, old = z.copy(), np.empty(k, np.int64), np.empty((k, k))
    set_feature(net.structure, slot, labels)
    for node in range(len(z)):
        number[labels[node]] = z[node]
    for a in range(k):
        for b in range(k):
            old[a, b] = weights[a, b]
    for a in range(k):
        for b in range(k):
            weights[number[a], number[b]] = old[a, b]


@compiled
def log_structure(net: Network) -> float:
    """Return the log prior density of the set of restaurants."""
    return log_prior(net.process, value_sizes(net.structure))
