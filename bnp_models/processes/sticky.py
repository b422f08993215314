"""Paths of the sticky hierarchical Dirichlet process (Fox, Sudderth, Jordan and Willsky, 2011)."""

import math

import numpy as np

from bnp_models._jit import compiled


def in_order(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows one sequence after another, and which of those begin a sequence."""
    order = np.argsort(sequences, kind="stable")
    return order, np.append(True, np.diff(sequences[order]) != 0)


def top_weights(lengths: np.ndarray) -> np.ndarray:
    """Break a stick at each ``1 - exp(-length)`` of what is left, and return the pieces."""
    return -np.expm1(-lengths) * np.exp(-np.append(0, np.cumsum(lengths)[:-1]))


@compiled
def walk(
    rng: np.random.Generator, starts: np.ndarray, lengths: np.ndarray, a: float, s: float
) -> np.ndarray:
    """Draw a path, with states numbered as they appear. ``len(lengths)`` is any beyond those.

    A step draws afresh from the `top_weights` with weight `a`, stays with weight `s`, or repeats
    an earlier step from its state with weight 1 each.
    """
    z, n_seen = np.empty(len(starts), np.int64), 0
    counts = np.zeros((len(lengths) + 1, len(lengths) + 1))
    for t in range(len(z)):
        j, k = 0 if starts[t] else z[t - 1], 0
        u = -1.0 if starts[t] else rng.random() * (a + s + counts[j].sum()) - a
        if u < 0:
            while k < min(n_seen, len(lengths)) and rng.random() < math.exp(-lengths[k]):
                k += 1
        else:
            while k < n_seen - 1 and u >= counts[j, k] + s * (j == k):
                u, k = u - counts[j, k] - s * (j == k), k + 1
        z[t], n_seen = k, max(n_seen, k + 1)
        counts[j, k] += not starts[t]
    return z
