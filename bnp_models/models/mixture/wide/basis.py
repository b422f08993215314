"""Change the factors' basis, which no cell can see.

Scores u become M u, loadings A become M'^-1 A, and the clusters and their shared covariance follow
the scores. Each of those holds the others still, so only such a move can stretch a factor. All
that changes is two priors and their Jacobians. With r factors, D columns, the loadings in units of
the noise and their scales summed out, the target is

    |M|^(r + 1 - D) Wishart(M covariance M') prod_k (scale_k + |loadings_k|^2 / 2)^-(shape + D / 2)
"""

import math

import numpy as np

from bnp_models.moves.hyperpriors import RootInverseGammaPrior, WishartPrior

STRETCH = 0.6  # The spread of a proposal's logarithm.


def draw_basis(
    rng: np.random.Generator,
    loadings: np.ndarray,
    covariance: np.ndarray,
    loading: RootInverseGammaPrior,
    shared: WishartPrior,
) -> np.ndarray:
    """Metropolis: for each factor, stretch it or add a multiple of another. Return M."""
    (size, n_columns), gram = loadings.shape, loadings @ loadings.T
    scale = np.broadcast_to(loading.scale, size)

    def log_target(basis: np.ndarray) -> float:
        own, inverse = basis @ covariance @ basis.T, np.linalg.inv(basis)
        if (np.linalg.cholesky(own).diagonal() ** 2 <= shared.floor).any():
            return -math.inf
        squares = (gram @ inverse * inverse).sum(0)
        total = (size + 1 - n_columns) * np.linalg.slogdet(basis)[1]
        total -= (size + 1) / 2 * (own.diagonal() / shared.mean).sum()
        return float(total - (loading.shape + n_columns / 2) * np.log(scale + squares / 2).sum())

    now = log_target(basis := np.eye(size))
    for k in range(size):
        new, step = basis.copy(), rng.standard_normal()
        if (other := k if rng.random() < 0.5 else rng.integers(size)) == k:
            new[k] *= math.exp(STRETCH * step)
        else:
            width = min(2 * math.sqrt(scale[other] / scale[k] / n_columns), STRETCH)
            new[k] += width * step * basis[other]
        if -rng.standard_exponential() < (proposed := log_target(new)) - now:
            basis, now = new, proposed
    return basis
