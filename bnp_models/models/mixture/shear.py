"""Move what covariates explain out of the clustered values, with the locations summed out.

Row n has the values x_n ~ Normal(location_k, covariance_k / w_n), and the covariates c_n. The
*shear* x_n - c_n S is normal in the matrix S, and stays so when each location is integrated over
its prior, Normal(0, covariance_k / kappa). Given the locations, a covariate that goes with the
clusters could hardly move.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

MOST_UNKNOWNS = 240  # That are drawn together.


class Clustered(NamedTuple):
    """Some values, less the mean of their locations' prior, and the clusters that they lie in."""

    x: np.ndarray  # Columns by rows.
    weights: np.ndarray
    labels: np.ndarray  # Places in `precision`.
    precision: np.ndarray
    kappa: float


def draw_shear(
    rng: np.random.Generator,
    clustered: Clustered,
    design: np.ndarray,
    precision: np.ndarray,
    pull: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return S, and then the clusters' locations given it.

    `design` is covariates by rows. All else that S changes has the log density
    ``pull[i] @ S[i] - S[i] @ precision[i] @ S[i] / 2`` for each covariate i.
    """
    (x, weights, labels, bells, kappa), (n, size) = clustered, pull.shape
    both = np.vstack([design, x])
    sums, totals = (
        np.empty((len(bells), n + size)),
        kappa + np.bincount(labels, weights, len(bells)),
    )
    scatter = np.empty((len(bells), n, n + size))
    for k in range(len(bells)):
        own = both[:, labels == k]
        weighted = own * weights[labels == k]
        sums[k] = weighted.sum(1)
        scatter[k] = weighted[:n] @ own.T - np.outer(sums[k, :n], sums[k]) / totals[k]
    shear, step = np.zeros((n, size)), max(MOST_UNKNOWNS // size, 1)
    for some in (np.arange(n)[start : start + step] for start in range(0, n, step)):
        joint = np.einsum("kij,kab->iajb", scatter[:, some][..., some], bells)
        joint[np.arange(len(some)), :, np.arange(len(some))] += precision[some]
        left = scatter[:, some, n:] - scatter[:, some, :n] @ shear
        factor = np.linalg.cholesky(joint.reshape(len(some) * size, -1))
        white = solve_triangular(factor, (pull[some] + (left @ bells).sum(0)).ravel(), lower=True)
        white += rng.standard_normal(len(white))
        shear[some] = solve_triangular(factor, white, trans="T", lower=True).reshape(-1, size)
    noise = rng.standard_normal((len(bells), size, 1))
    spread = np.linalg.solve(np.linalg.cholesky(bells).mT, noise)[..., 0] * np.sqrt(totals)[:, None]
    return shear, (sums[:, n:] - sums[:, :n] @ shear + spread) / totals[:, None]
