"""Given the scores and the weights, each column is a regression with a conjugate prior.

Its regressors are a one, the covariates and the scores. Its coefficients are independent normals
whose standard deviations are multiples of its noise, and the noise's variance is inverse-gamma.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from bnp_models.models.mixture.wide.cells import Seen, bend_cells, in_chunks
from bnp_models.moves.hyperpriors import CUT, LogNormalPrior, RootInverseGammaPrior


class Regression(NamedTuple):
    """What all the columns' regressions share."""

    factor: np.ndarray  # Cholesky's, of the coefficients' precision in units of the noise.
    white: np.ndarray  # The weighted regressors, solved by that.
    weights: np.ndarray
    shape: float  # Of the noise's variance, given the cells.
    scale: np.ndarray  # Of its prior, for each column.

    @classmethod
    def on(
        cls,
        regressors: np.ndarray,
        weights: np.ndarray,
        sd: np.ndarray,
        noise: RootInverseGammaPrior,
    ) -> "Regression":
        """Return it, for regressors by rows whose coefficients have the prior `sd`."""
        weighted = regressors * weights
        factor = np.linalg.cholesky(weighted @ regressors.T + np.diag(sd**-2.0))
        white = np.linalg.inv(factor) @ weighted
        return cls(factor, white, weights, noise.shape + len(weights) / 2, np.asarray(noise.scale))

    def fit(self, y: np.ndarray, columns: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """Return some columns' whitened coefficients, and the scale of their noise's variance."""
        white = self.white @ y.T
        left = np.einsum("jn,jn,n->j", y, y, self.weights) - (white**2).sum(0)
        return white, self.scale[columns] + np.maximum(left, 0) / 2


def move_bends(
    rng: np.random.Generator,
    regression: Regression,
    seen: Seen,
    prior: LogNormalPrior,
    chosen: np.ndarray,
    warps: np.ndarray,
    y: np.ndarray,
) -> None:
    """Metropolis on the `chosen` columns' bends, with their coefficients and noise summed out."""
    median, sigma = (np.broadcast_to(each, len(y)) for each in prior)
    for columns in in_chunks(chosen, y.shape[1]):
        # Any width from that of a bend which the cells fix well to that of the prior.
        widths = np.exp(rng.uniform(np.log(0.7 / y.shape[1] ** 0.5), np.log(2), len(columns)))
        old = np.log(warps[columns, 0] / median[columns]) / sigma[columns]
        new = old + widths * rng.standard_normal(len(columns)) / sigma[columns]
        new = np.where(abs(new) < CUT, new, old)
        bends, cells = median[columns] * np.exp(new * sigma[columns]), y[columns]
        before = regression.fit(cells, columns)[1]
        gain = bend_cells(seen, columns, warps, bends, cells) + (old**2 - new**2) / 2
        gain -= regression.shape * np.log(regression.fit(cells, columns)[1] / before)
        kept = -rng.standard_exponential(len(columns)) < gain
        y[columns[kept]], warps[columns[kept], 0] = cells[kept], bends[kept]


def draw_columns(
    rng: np.random.Generator, regression: Regression, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Gibbs: return every column's coefficients, as regressors by columns, and its noise."""
    white, scale = regression.fit(y, slice(None))
    noise_sd = np.sqrt(scale / rng.standard_gamma(regression.shape, len(y)))
    white += noise_sd * rng.standard_normal(white.shape)
    return solve_triangular(regression.factor, white, trans="T", lower=True), noise_sd


def draw_loading_sd(
    rng: np.random.Generator, loadings: np.ndarray, prior: RootInverseGammaPrior
) -> np.ndarray:
    """Gibbs: return each factor's scale, given its loadings in units of the noise."""
    shape = np.full(len(loadings), prior.shape + loadings.shape[1] / 2)
    return np.sqrt((prior.scale + (loadings**2).sum(1) / 2) / rng.standard_gamma(shape))
