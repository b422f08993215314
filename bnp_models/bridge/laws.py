"""Symbolic building blocks for the families' priors and likelihoods.

Every law covers a batch along its first axis: slots for a prior, rows for a likelihood. Its log
density has a line for each member, with an entry per column, or one entry if they are joint. Cells
that are NaN are skipped.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.tensor import TensorVariable

from bnp_models.families.family import TINY, Law


def summed(law: Law) -> Law:
    """Return a law with its log density added up over the columns."""
    return law._replace(logp=lambda value: law.logp(value).sum(-1))


def _over_observed(
    logp: Callable[[TensorVariable], TensorVariable],
) -> Callable[[TensorVariable], TensorVariable]:
    def masked(value: TensorVariable) -> TensorVariable:
        missing = pt.isnan(value)
        return pt.where(missing, 0.0, logp(pt.where(missing, 0.0, value)))

    return masked


def standard(name: str, **parameters: TensorVariable) -> Law:
    """Return one of PyMC's univariate distributions, independent across columns."""
    rv = getattr(pm, name).dist(**parameters)
    # PyMC's logp would round a count's value to the variable's integer type anyway.
    logp = _over_observed(lambda value: pm.logp(rv, value.astype(rv.dtype)))
    return Law(rv.astype("float64"), logp, support_point(rv).astype("float64"))


def beta_prime(a: TensorVariable, b: TensorVariable, scale: TensorVariable) -> Law:
    """Return the law of ``scale * q / (1 - q)`` for q ~ Beta(a, b)."""

    def logp(value: TensorVariable) -> TensorVariable:
        odds = value / scale
        log_beta = pt.gammaln(a) + pt.gammaln(b) - pt.gammaln(a + b)
        density = (a - 1) * pt.log(odds) - (a + b) * pt.log1p(odds) - log_beta - pt.log(scale)
        return pt.where(value > 0, density, -np.inf)

    draw = scale * pm.Gamma.dist(a, 1.0) / pm.Gamma.dist(b, 1.0)
    return Law(pt.maximum(draw, TINY), logp, scale * a / b)


def _half_log_det(factor: TensorVariable) -> TensorVariable:
    return pt.log(pt.diagonal(factor, axis1=-2, axis2=-1)).sum(-1)


def mv_normal(mean: TensorVariable, covariance: TensorVariable) -> Law:
    """Return the multivariate normal. Missing cells are integrated out."""

    def logp(value: TensorVariable) -> TensorVariable:
        seen = ~pt.isnan(value)
        # Give each missing cell unit variance, no correlation and no residual.
        both = seen[:, :, None] & seen[:, None, :]
        factor = pt.linalg.cholesky(pt.where(both, covariance, pt.eye(value.shape[-1])))
        residual = pt.where(seen, pt.where(seen, value, 0.0) - mean, 0.0)
        white = pt.linalg.solve_triangular(factor, residual, lower=True, b_ndim=1)
        constant = 0.5 * np.log(2 * np.pi) * seen.sum(-1)
        return (-0.5 * (white**2).sum(-1) - _half_log_det(factor) - constant)[:, None]

    noise = pm.Normal.dist(pt.zeros_like(mean), 1.0)
    return Law(mean + (pt.linalg.cholesky(covariance) * noise[:, None, :]).sum(-1), logp, mean)


def inverse_wishart(dof: TensorVariable, scale: TensorVariable) -> Law:
    """Return the inverse Wishart. PyMC's Wishart would round the degrees of freedom."""
    size = scale.type.shape[-1]
    root, halves = pt.linalg.cholesky(scale), (dof[:, None] - np.arange(size)) / 2

    def logp(value: TensorVariable) -> TensorVariable:
        factor = pt.linalg.cholesky(value)
        trace = (pt.linalg.solve_triangular(factor, root, lower=True) ** 2).sum((-2, -1))
        log_gamma = pt.gammaln(halves).sum(-1) + size * (size - 1) / 4 * np.log(np.pi)
        return (
            dof * (_half_log_det(root) - size / 2 * np.log(2))
            - (dof + size + 1) * _half_log_det(factor)
            - trace / 2
            - log_gamma
        )[:, None]

    # Bartlett's lower-triangular factor of a Wishart with identity scale.
    diagonal = pt.sqrt(pm.Gamma.dist(halves, 0.5))[:, :, None] * np.eye(size)
    bartlett = diagonal + pm.Normal.dist(pt.zeros_like(scale), 1.0) * np.tri(size, k=-1)
    half = pt.linalg.solve_triangular(bartlett, root.mT, lower=True)
    return Law(half.mT @ half, logp, scale)


def _column_of_level(n_levels: Sequence[int]) -> np.ndarray:
    return np.repeat(np.arange(len(n_levels)), n_levels)


def dirichlets(concentration: TensorVariable, n_levels: Sequence[int]) -> Law:
    """Return one symmetric Dirichlet per column, with the columns' levels laid end to end."""
    column, sizes = _column_of_level(n_levels), np.array(n_levels, float)
    weights = concentration[:, column]

    def logp(value: TensorVariable) -> TensorVariable:
        constant = pt.gammaln(concentration * sizes) - sizes * pt.gammaln(concentration)
        return constant + ((weights - 1) * pt.log(value)) @ np.eye(len(sizes))[column]

    gammas = pt.maximum(pm.Gamma.dist(weights, 1.0), TINY)
    totals = gammas @ np.eye(len(sizes))[column]
    return Law(gammas / totals[:, column], logp, pt.ones_like(weights) / sizes[column])


def categoricals(frequencies: TensorVariable, n_levels: Sequence[int]) -> Law:
    """Return one categorical per column, from frequencies laid out as in `dirichlets`."""
    column, sizes = _column_of_level(n_levels), np.array(n_levels)
    starts = np.cumsum(sizes) - sizes

    def logp(value: TensorVariable) -> TensorVariable:
        level = pt.clip(value, 0, sizes - 1).astype("int64")
        density = pt.log(frequencies[pt.arange(value.shape[0])[:, None], starts + level])
        return pt.where(pt.eq(level, value), density, -np.inf)

    # Column j's levels cut the interval from j to j + 1.
    uniform = pm.Uniform.dist(pt.zeros_like(frequencies[:, starts]), 1.0)
    passed = pt.cumsum(frequencies, axis=-1) - column < uniform[:, column]
    draw = pt.minimum(passed.astype("float64") @ np.eye(len(sizes))[column], sizes - 1.0)
    return Law(draw, _over_observed(logp), pt.zeros_like(uniform))
