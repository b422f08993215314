"""The normal-inverse-Wishart law, which both families with a full covariance update and draw.

Statistics begin with the rows' total weight, their sum from an origin, and the lower half of their
sum of outer products. Only the lower half of a matrix is ever read or written.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import dot, log, total
from bnp_models.moves.algebra import cholesky

BATCH = 1024  # Rows that are sorted by cluster together.


class Belief(NamedTuple):
    """covariance ~ InverseWishart(dof, scale), and centre ~ Normal(mean, covariance / kappa)."""

    mean: np.ndarray
    kappa: float
    dof: float
    scale: np.ndarray


@lean
def _add_cluster(
    origin: np.ndarray, x: np.ndarray, rows: np.ndarray, cells: np.ndarray, own: np.ndarray
) -> None:
    """Add rows to the statistics of one cluster, through the scratch `cells`."""
    size, n = len(origin), len(rows)
    weights, scaled, at = cells[size, :n], cells[size + 1, :n], 1 + size
    for i in range(n):
        weights[i] = x[size, rows[i]] if len(x) > size else 1.0
    own[0] += total(weights)
    if len(x) > size:
        for i in range(n):
            scaled[i] = log(weights[i])
        own[-2] += n
        own[-1] += total(scaled)
    for j in range(size):
        column, offsets, centre = x[j], cells[j], origin[j]
        for i in range(n):
            offsets[i] = column[rows[i]] - centre
        for i in range(n):
            scaled[i] = weights[i] * offsets[i]
        own[1 + j] += total(scaled)
        for k in range(j + 1):
            own[at + k] += dot(scaled, cells[k])
        at += j + 1


@compiled
def add_sorted(
    origin: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    """Add each row to the statistics of its cluster. Sorting them lets the sums vectorise.

    If `x` has a column of weights, the statistics end with the rows' number and log weights.
    """
    most = min(len(rows), BATCH)
    cells = np.empty((len(origin) + 2, most + 8))  # Rows 8 kB apart would collide in the cache.
    ends, order = np.empty(len(stats) + 1, np.int64), np.empty(most, np.uint64)
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        for k in range(len(ends)):
            ends[k] = 0
        for row in batch:
            ends[z[row] + 1] += 1
        for k in range(len(stats)):
            ends[k + 1] += ends[k]
        for row in batch:
            order[ends[z[row]]] = row
            ends[z[row]] += 1
        for k in range(len(stats)):
            own = order[ends[k - 1] if k else 0 : ends[k]]
            if len(own):
                _add_cluster(origin, x, own, cells, stats[k])


@compiled
def updated(
    prior: Belief, stretch: float, origin: np.ndarray, stats: np.ndarray, n_rows: float
) -> Belief:
    """Return the posterior, in new arrays. The prior's scale is ``stretch * prior.scale``."""
    size, weight, kappa = len(origin), stats[0] if n_rows else 0.0, prior.kappa
    per_row, pull = 1 / weight if weight > 0 else 0.0, weight / (kappa + weight)
    gap, scale, at = np.zeros(size), np.empty((size, size)), 1 + size
    for i in range(size):
        if weight > 0:
            gap[i] = stats[1 + i] * per_row + (origin[i] - prior.mean[i])
        average, pulled = stats[1 + i] * per_row, kappa * pull * gap[i]
        for j in range(i + 1):
            scatter = stats[at + j] - average * stats[1 + j] if weight > 0 else 0.0
            scale[i, j] = stretch * prior.scale[i, j] + scatter + pulled * gap[j]
        at += i + 1
    for i in range(size):
        gap[i] = prior.mean[i] + pull * gap[i]
    return Belief(gap, kappa + weight, prior.dof + n_rows, scale)


@lean
def log_normaliser(belief: Belief) -> float:
    """Return what a marginal likelihood is the growth of. It overwrites the scale."""
    size, dof = len(belief.mean), belief.dof
    value = -dof * cholesky(belief.scale)
    value -= size / 2 * (math.log(belief.kappa) + dof * math.log(math.pi))
    for j in range(size):
        value += math.lgamma((dof - j) / 2)
    return value


@lean
def draw_in_place(rng: np.random.Generator, belief: Belief) -> None:
    """Overwrite the mean with a centre, and the scale with its covariance's Cholesky factor."""
    mean, kappa, dof, root = belief
    size = len(mean)
    cholesky(root)
    # Bartlett: with B lower triangular and B'B ~ Wishart(dof, I), root / B is the Cholesky
    # factor of the covariance. Columns are solved from the right.
    for j in range(size - 1, -1, -1):
        for k in range(j + 1, size):
            entry = rng.standard_normal()
            for i in range(k, size):
                root[i, j] -= root[i, k] * entry
        pivot = math.sqrt(max(2 * rng.standard_gamma((dof - size + 1 + j) / 2), 1e-12))
        for i in range(j, size):
            root[i, j] /= pivot
    for j in range(size):
        noise = rng.standard_normal() / math.sqrt(kappa)
        for i in range(j, size):
            mean[i] += root[i, j] * noise
