"""Cholesky factors, triangular solves and sums of squares, for small matrices inside kernels."""

import math

import numpy as np

from bnp_models._jit import lean, summing
from bnp_models._jit.vector_math import add_multiple, dot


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
def invert(factor: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Write the whole of (L L')^-1, from the lower half of L. `out` may be `factor`."""
    size = len(factor)
    for i in range(size):
        for j in range(size):
            scratch[i, j] = (i == j) / factor[i, i]
        for k in range(i):
            add_multiple(scratch[i], -factor[i, k] / factor[i, i], scratch[k, : k + 1])
    for i in range(size):
        for j in range(i + 1):
            out[i, j] = 0.0
        for k in range(i, size):
            add_multiple(out[i], scratch[k, i], scratch[k, : i + 1])
        for j in range(i):
            out[j, i] = out[i, j]


@lean
def solve_lower(factor: np.ndarray, right: np.ndarray) -> None:
    """Overwrite `right` with L^-1 right."""
    for i in range(len(factor)):
        for k in range(i):
            add_multiple(right[i], -factor[i, k], right[k])
        for j in range(right.shape[1]):
            right[i, j] /= factor[i, i]


@lean
def solve_upper(factor: np.ndarray, right: np.ndarray) -> None:
    """Overwrite `right` with L'^-1 right."""
    for i in range(len(factor) - 1, -1, -1):
        for k in range(i + 1, len(factor)):
            add_multiple(right[i], -factor[k, i], right[k])
        for j in range(right.shape[1]):
            right[i, j] /= factor[i, i]


@summing
def sum_of_squares(matrix: np.ndarray) -> float:
    """Return the sum of the squared entries."""
    total = 0.0
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            total += matrix[i, j] * matrix[i, j]
    return total
