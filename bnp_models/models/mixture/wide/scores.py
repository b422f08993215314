"""What a row's cells say of its scores, its weight and its cluster.

With e the cells less their intercept and covariates, and N = diag(noise_sd^2), they matter through

    information H = A N^-1 A',   pull b = A N^-1 e,   squares q = e' N^-1 e.

Take a cluster with location m and precision P, and let g = b + P m. Given the row's weight w,

    u ~ Normal((H + P)^-1 g, (H + P)^-1 / w),

and with u summed out the row has the squared distance q + m' P m - g' (H + P)^-1 g.
"""

from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.moves.algebra import cholesky, solve_lower, solve_upper


class Evidence(NamedTuple):
    """Some rows' cells. Rows that have the same ones share their information."""

    information: np.ndarray
    pattern: np.ndarray  # Which `information` each row has.
    pull: np.ndarray  # Rows by factors.
    squares: np.ndarray
    n_cells: np.ndarray


class Bells(NamedTuple):
    """Some clusters' laws of the scores."""

    location: np.ndarray
    precision: np.ndarray
    half_log_det: np.ndarray  # Of the covariance.

    @classmethod
    def of(cls, location: np.ndarray, factor: np.ndarray) -> "Bells":
        """Return them, given the covariances' Cholesky factors."""
        inverse, pivots = np.linalg.inv(factor), np.diagonal(factor, axis1=1, axis2=2)
        return cls(location, inverse.mT @ inverse, np.log(pivots).sum(1))

    @property
    def pull(self) -> np.ndarray:
        """P m."""
        return np.einsum("kij,kj->ki", self.precision, self.location)


def unpacked(packed: np.ndarray, size: int) -> np.ndarray:
    """Return Cholesky factors from their lower halves, as atoms hold them."""
    found = np.zeros((len(packed), size, size))
    found[:, *np.tril_indices(size)] = packed
    return found


def information_of(precisions: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Return H for each row of `precisions`, which has one for each cell, or 0 if missing."""
    size, (n, n_columns) = len(loadings), precisions.shape
    if n < size:
        return (precisions[:, None] * loadings) @ loadings.T
    found, step = np.zeros((n, size * size)), 1 + 2**20 // size**2
    for some in (slice(start, start + step) for start in range(0, n_columns, step)):
        products = loadings[:, None, some] * loadings[:, some]
        found += precisions[:, some] @ products.reshape(size * size, -1).T
    return found.reshape(n, size, size)


@lean
def _factor(information: np.ndarray, precision: np.ndarray, out: np.ndarray) -> float:
    for i in range(len(out)):
        for j in range(i + 1):
            out[i, j] = information[i, j] + precision[i, j]
    return cholesky(out)


@compiled
def _solve(
    information: np.ndarray,
    pattern: np.ndarray,
    precision: np.ndarray,
    cluster: np.ndarray,
    right: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """For each row g of `right`, let L L' = H + P, and return |L^-1 g|^2 and log det L.

    If there is `noise`, g becomes L'^-1 (L^-1 g + noise). Neighbours with one L are done together.
    """
    (n, size), first = right.shape, 0
    found, factor = np.zeros((2, n)), np.empty((size, size))
    while first < n:
        stop = first + 1
        while stop < n and pattern[stop] == pattern[first] and cluster[stop] == cluster[first]:
            stop += 1
        half_log_det = _factor(information[pattern[first]], precision[cluster[first]], factor)
        white = np.empty((size, stop - first))
        for i in range(stop - first):
            found[1, first + i] = half_log_det
            for j in range(size):
                white[j, i] = right[first + i, j]
        solve_lower(factor, white)
        for j in range(size):
            for i in range(stop - first):
                found[0, first + i] += white[j, i] ** 2
        if len(noise):
            for i in range(stop - first):
                for j in range(size):
                    white[j, i] += noise[first + i, j]
            solve_upper(factor, white)
            for i in range(stop - first):
                for j in range(size):
                    right[first + i, j] = white[j, i]
        first = stop
    return found


def solve(
    evidence: Evidence,
    bells: Bells,
    rows: np.ndarray,
    clusters: np.ndarray,
    right: np.ndarray,
    noise: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return both answers of `_solve`, for pairs of a row and a cluster in any order."""
    order = np.argsort(clusters * len(evidence.information) + evidence.pattern[rows], kind="stable")
    own, given = right[order], right[:0] if noise is None else noise[order]
    each = evidence.information, evidence.pattern[rows[order]], bells.precision, clusters[order]
    found, solved = np.empty((2, len(rows))), np.empty_like(own)
    found[:, order] = _solve(*map(np.ascontiguousarray, (*each, own, given)))
    solved[order] = own
    return found, solved


def measure(evidence: Evidence, bells: Bells) -> np.ndarray:
    """Return each row's squared distance and half log determinant, as 2 by clusters by rows."""
    pulls, (n, size) = bells.pull, evidence.pull.shape
    found, common = np.empty((2, len(pulls), n)), evidence.pattern == 0
    if n_common := np.count_nonzero(common) * (np.count_nonzero(common) > 4 * size):
        # Products of large matrices are several times quicker than as many solves.
        factors = np.linalg.cholesky(evidence.information[0] + bells.precision)
        pull = evidence.pull[common].T
        found[1][:, common] = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(1)[:, None]
        for out, inverse, own in zip(found[0], np.linalg.inv(factors), pulls, strict=True):
            white = inverse @ pull + (inverse @ own)[:, None]
            out[common] = np.einsum("in,in->n", white, white)
    if len(order := np.argsort(evidence.pattern, kind="stable")[n_common:]):
        given = evidence.information, evidence.pattern[order], bells.precision
        each, pull = list(map(np.ascontiguousarray, given)), evidence.pull[order]
        for k, own in enumerate(pulls):
            found[:, k, order] = _solve(*each, np.full(len(order), k), pull + own, pull[:0])
    lengths = np.einsum("ki,ki->k", pulls, bells.location)[:, None]
    found[0] = np.maximum(evidence.squares + lengths - found[0], 0)
    found[1] += bells.half_log_det[:, None]
    return found


def scores_at(
    evidence: Evidence, bells: Bells, rows: np.ndarray, clusters: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return rows' scores in clusters. They are the means if `noise` is 0, and draws if it is
    normal with the variance 1 / w.
    """
    right = evidence.pull[rows] + bells.pull[clusters]
    return solve(evidence, bells, rows, clusters, right, noise)[1]
