"""The multivariate Student t with missing cells. Infinite degrees of freedom give the normal.

Matrices are small and these loops run thousands of times a second, so they beat calls to LAPACK.
"""

import math

import numpy as np

from bnp_models.compiling import compiled, inlined, lean
from bnp_models.families.vector_math import dot, log


@lean
def cholesky(matrix: np.ndarray) -> float:
    """Overwrite the lower triangle with its Cholesky factor, and return log det(matrix) / 2."""
    half_log_det = 0.0
    for j in range(len(matrix)):
        floor = 1e-15 * matrix[j, j]  # Rounding must not make a collinear pivot negative.
        done = matrix[j, :j]
        pivot = matrix[j, j] = math.sqrt(max(matrix[j, j] - dot(done, done), floor))
        for i in range(j + 1, len(matrix)):
            matrix[i, j] = (matrix[i, j] - dot(done, matrix[i])) / pivot
        half_log_det += math.log(pivot)
    return half_log_det


@lean
def _log_constant(dof: float, size: int) -> float:
    if math.isinf(dof):
        return -0.5 * size * math.log(2 * math.pi)
    return math.lgamma((dof + size) / 2) - math.lgamma(dof / 2) - size / 2 * math.log(dof * math.pi)


@inlined
def _log_kernel(dof: float, size: int, distance: float) -> float:
    return -distance / 2 if math.isinf(dof) else -(dof + size) / 2 * log(1 + distance / dof)


@compiled
def _whiten(
    centre: np.ndarray, scale: np.ndarray, x: np.ndarray, row: int
) -> tuple[np.ndarray, int, np.ndarray, np.ndarray]:
    """Put a row's observed columns first, factorise `scale` in that order, and whiten them."""
    size = len(centre)
    order, n_seen, n_missing = np.empty(size, np.int64), 0, 0
    for j in range(size):
        if math.isnan(x[j, row]):
            n_missing += 1
            order[size - n_missing] = j
        else:
            order[n_seen] = j
            n_seen += 1
    factor, white = np.empty((size, size)), np.empty(size)
    for i in range(size):
        for j in range(i + 1):
            factor[i, j] = scale[max(order[i], order[j]), min(order[i], order[j])]
    cholesky(factor)
    for i in range(n_seen):
        total = x[order[i], row] - centre[order[i]]
        for j in range(i):
            total -= factor[i, j] * white[j]
        white[i] = total / factor[i, i]
    return order, n_seen, factor, white


@compiled
def add_student(
    centre: np.ndarray,
    scale: np.ndarray,
    dof: float,
    x: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the log density of each row's observed cells. Only `scale`'s lower half is read."""
    size, n = len(centre), len(out)
    factor = scale.copy()
    constant = _log_constant(dof, size) - cholesky(factor)
    # Forward substitution with rows innermost, so that the loops vectorise.
    white, distance = np.empty((size, n)), np.zeros(n)
    for j in range(size):
        for i in range(n):
            white[j, i] = x[j, i] - centre[j]
        for k in range(j):
            entry = factor[j, k]
            for i in range(n):
                white[j, i] -= entry * white[k, i]
        inverse = 1 / factor[j, j]
        for i in range(n):
            white[j, i] *= inverse
            distance[i] += white[j, i] ** 2
    for i in range(n):
        value = constant + _log_kernel(dof, size, distance[i])
        out[i] += 0.0 if math.isnan(distance[i]) else value
    for i in range(n):
        if not math.isnan(distance[i]):
            continue
        _, n_seen, part, seen = _whiten(centre, scale, x, i)
        total = 0.0
        for j in range(n_seen):
            total += seen[j] ** 2
            out[i] -= math.log(part[j, j])
        out[i] += _log_constant(dof, n_seen) + _log_kernel(dof, n_seen, total)


@compiled
def fill_student(
    rng: np.random.Generator,
    centre: np.ndarray,
    scale: np.ndarray,
    dof: float,
    x: np.ndarray,
    row: int,
    filled: np.ndarray,
) -> None:
    """Draw a row's missing cells given its observed ones."""
    order, n_seen, factor, white = _whiten(centre, scale, x, row)
    stretch = 1.0
    if not math.isinf(dof):
        total = dof
        for j in range(n_seen):
            total += white[j] ** 2
        stretch = math.sqrt(total / max(2 * rng.standard_gamma((dof + n_seen) / 2), 1e-12))
    for i in range(n_seen, len(centre)):
        white[i] = stretch * rng.standard_normal()
        value = centre[order[i]]
        for j in range(i + 1):
            value += factor[i, j] * white[j]
        filled[order[i], row] = value
