"""Compiled parts of BP-means: each row's best features, and the least squares that follow."""

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple, dot
from bnp_models.mad_bayes.subsets import best_subsets

MOST_EXHAUSTIVE = 10  # Up to this many features, a row tries every subset of them.


@lean
def _good_subset(pull: np.ndarray, overlap: np.ndarray, z: np.ndarray) -> None:
    """From `z`, flip the best one or two features until no flip helps. `pull` is overwritten."""
    for k in range(len(z)):
        add_multiple(pull, -z[k], overlap[k])  # It is now A times the residual.
    for _ in range(10 * len(z)):
        first, second, least = -1, -1, 0.0
        for j in range(len(z)):
            alone = overlap[j, j] - 2 * (1 - 2 * z[j]) * pull[j]
            if alone < least - 1e-12 * overlap[j, j]:
                first, least = j, alone
        if first < 0:  # No single flip helps, so try pairs.
            for j in range(len(z)):
                sign = 1 - 2 * z[j]
                for k in range(j):
                    both = overlap[j, j] + overlap[k, k] - 2 * sign * pull[j]
                    both += 2 * (1 - 2 * z[k]) * (sign * overlap[j, k] - pull[k])
                    if both < least - 1e-12 * overlap[j, j]:
                        first, second, least = j, k, both
        if first < 0:
            return
        for k in (first, second):
            if k >= 0:
                add_multiple(pull, 2 * z[k] - 1, overlap[k])
                z[k] = 1 - z[k]


@compiled
def solve_independent(gram: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve ``gram @ a = right`` on the columns that the earlier ones do not span.

    Return which those are, and the solution, with zeros for the others.
    """
    gram, a, kept = gram.copy(), right.copy(), np.zeros(len(gram), np.bool_)
    floors = np.empty(len(gram))
    for k in range(len(gram)):
        floors[k] = 1e-10 * gram[k, k]
    for k in range(len(gram)):
        kept[k] = gram[k, k] > floors[k]
        if not kept[k]:
            continue
        for i in range(k + 1, len(gram)):
            factor = -gram[i, k] / gram[k, k]
            add_multiple(gram[i], factor, gram[k])
            add_multiple(a[i], factor, a[k])
    for k in range(len(gram) - 1, -1, -1):
        for i in range(k + 1, len(gram)):
            add_multiple(a[k], -gram[k, i], a[i])
        for j in range(a.shape[1]):
            a[k, j] = a[k, j] / gram[k, k] if kept[k] else 0.0
    return kept, a


@compiled
def encode(x: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return the features that explain each row best, or nearly so if there are many."""
    n = len(features)
    z, overlap, pull = np.zeros((len(x), n), np.int8), np.empty((n, n)), np.empty(n)
    for j in range(n):
        for k in range(n):
            overlap[j, k] = dot(features[j], features[k])
    if n <= MOST_EXHAUSTIVE:
        best_subsets(x, features, overlap, z)
        return z
    inverse = overlap.copy()  # Start from a rounded ridge regression towards one half.
    for k in range(n):
        inverse[k, k] *= 1.01
    inverse = solve_independent(inverse, np.eye(n))[1]
    for row in range(len(x)):
        for k in range(n):
            pull[k] = dot(x[row], features[k])
        for k in range(n):
            z[row, k] = dot(inverse[k], pull) > 0.5
        _good_subset(pull, overlap, z[row])
    return z


@compiled
def totals(
    x: np.ndarray, z: np.ndarray, features: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """Return Z'Z, Z'R and the sum of squares of the residuals R, and which rows they leave out.

    Those are the rows whose squared residual is over `reach`.
    """
    n, squares = len(features), 0.0
    gram, cross = np.zeros((n, n)), np.zeros((n, x.shape[1]))
    far, residual = np.zeros(len(x), np.bool_), np.empty(x.shape[1])
    held = np.empty(n + 1, np.int64)
    for row in range(len(x)):
        n_held = 0
        for k in range(n):
            held[n_held] = k
            n_held += z[row, k]
        for j in range(len(residual)):
            residual[j] = x[row, j]
        for i in range(n_held):
            add_multiple(residual, -1.0, features[held[i]])
        own = dot(residual, residual)
        far[row] = own > reach
        if not far[row]:
            squares += own
            for i in range(n_held):
                add_multiple(cross[held[i]], 1.0, residual)
                for other in range(n_held):
                    gram[held[i], held[other]] += 1
    return gram, cross, squares, far


@compiled
def take_or_open(
    residuals: np.ndarray, z: np.ndarray, features: np.ndarray, first: int, n: int, penalty: float
) -> int:
    """Offer features `first` to `n` - 1 to each row, while its residual exceeds the penalty.

    A row takes those that shrink it. If it is still too large it opens a feature, as long as
    `features` has room. Return the new `n`, or -1 if room ran out; with no room at all, none opens.
    """
    may_open = n < len(features)
    for row in range(len(residuals)):
        residual = residuals[row]
        for k in range(first, n):
            helps = 2 * dot(residual, features[k]) > dot(features[k], features[k])
            if helps and dot(residual, residual) > penalty:
                add_multiple(residual, -1.0, features[k])
                z[row, k] = 1
        if may_open and dot(residual, residual) > penalty:
            if n == len(features):
                return -1
            add_multiple(features[n], 1.0, residual)
            z[row, n], n = 1, n + 1
    return n
