"""Sum a row's factor scores out of its predictive, and then redraw them.

The cells in `Data` have the present scores f times the loadings L taken off. Moving the scores by
d takes off d L more, and the row's log density changes by

    d'b - d'P d / 2,   P = I + (p + q) L L',   b = p L residual + q L (cells - target) - f,

over the observed columns. Here p is the precision of the row's predictive, and q that of the weak
pull of the intercept's prior towards `target`. Each choice of features has its own p and residual.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.vector_math import add_multiple, dot
from bnp_models.models.linear.design import Data


class RowFactors(NamedTuple):
    """The factors as one row sees them."""

    loadings: np.ndarray  # L, with zeros in the row's missing columns.
    overlap: np.ndarray  # L L'
    pull: np.ndarray  # The part of b that is the same for every choice.
    along: np.ndarray  # L residual, for the latest choice.
    work: np.ndarray  # P = U diag(pivots) U', with a last row for b.
    slanted: np.ndarray  # One flag: whether L L' has anything off its diagonal.


@compiled
def new_row_factors(data: Data) -> RowFactors:
    """Allocate one. `look_at` fills it."""
    n = len(data.loadings)
    square, work = np.zeros((n, n)), np.zeros((n + 1, n))
    return RowFactors(data.loadings.copy(), square, np.zeros(n), np.zeros(n), work, np.ones(1, "?"))


@lean
def look_at(factors: RowFactors, data: Data, row: int, sums: np.ndarray, q: float) -> None:
    """Turn to a row. `sums` holds each column's sum over the other rows."""
    loadings, overlap = factors.loadings, factors.overlap
    if row == 0 or data.incomplete[row] or data.incomplete[row - 1]:
        factors.slanted[0] = False
        for k in range(len(loadings)):
            for j in range(loadings.shape[1]):
                loadings[k, j] = 0.0 if data.missing[row, j] else data.loadings[k, j]
            overlap[k, k] = dot(loadings[k], loadings[k])
            for other in range(k):
                overlap[k, other] = dot(loadings[k], loadings[other])
                rounding = 1e-26 * overlap[k, k] * overlap[other, other]
                factors.slanted[0] |= overlap[k, other] ** 2 > rounding
    for k in range(len(loadings)):
        weak = q * (dot(loadings[k], data.x[row]) + dot(loadings[k], sums))
        factors.pull[k] = weak - data.scores[k, row]


@lean
def _eliminate(work: np.ndarray, overlap: np.ndarray, precision: float) -> None:
    """Factor P and carry b along, without the square roots that would take most of the time."""
    n = len(overlap)
    for k in range(n):
        for other in range(k):
            work[k, other] = precision * overlap[k, other]
    for k in range(n):
        work[k, k] = max(work[k, k], 1.0)
        for i in range(k + 1, n + 1):
            multiple = work[i, k] / work[k, k]
            for other in range(k + 1, min(i + 1, n)):
                work[i, other] -= multiple * work[other, k]


@inlined
def log_gain(factors: RowFactors, p: float, q: float) -> float:
    """Return what summing over d adds to the log density: (b'P^-1 b - log det P) / 2."""
    work, n, total, determinant = factors.work, len(factors.pull), 0.0, 1.0
    for k in range(n):
        work[k, k] = 1 + (p + q) * factors.overlap[k, k]
        work[n, k] = p * factors.along[k] + factors.pull[k]
    if factors.slanted[0]:
        _eliminate(work, factors.overlap, p + q)
    for k in range(n):
        total, determinant = total + work[n, k] ** 2 / work[k, k], determinant * work[k, k]
        if determinant > 1e200:
            total, determinant = total - math.log(determinant), 1.0
    return (total - math.log(determinant)) / 2


@lean
def draw_scores(
    rng: np.random.Generator, factors: RowFactors, data: Data, row: int, residual: np.ndarray
) -> None:
    """Draw d for the choice that `log_gain` saw last, and take d L off the cells and `residual`."""
    work, n = factors.work, len(factors.pull)
    for k in range(n - 1, -1, -1):
        total = work[n, k] + math.sqrt(work[k, k]) * rng.standard_normal()
        if factors.slanted[0]:
            for later in range(k + 1, n):
                total -= work[later, k] * work[n, later]
        change = work[n, k] = total / work[k, k]
        data.scores[k, row] += change
        add_multiple(data.x[row], -change, factors.loadings[k])
        add_multiple(residual, -change, factors.loadings[k])
