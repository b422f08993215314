"""Symbolic building blocks for the families' priors and likelihoods.

Every law covers a batch along its first axis: slots for a prior, rows for a likelihood. Its log
density is members by columns, or members by 1 if the columns are joint. Cells that are NaN are
skipped.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.tensor import TensorVariable

from bnp_models.data.columns import Column
from bnp_models.data.wild import drawn_in
from bnp_models.families.family import TINY, Law
from bnp_models.families.warps import Warp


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


def _measure(
    value: TensorVariable, mean: TensorVariable, scale: TensorVariable
) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
    """Return the observed cells' squared distance, their number, and half their scale's log det."""
    seen = ~pt.isnan(value)
    # Give each missing cell unit variance, no correlation and no residual.
    both = seen[:, :, None] & seen[:, None, :]
    factor = pt.linalg.cholesky(pt.where(both, scale, pt.eye(value.shape[-1])))
    residual = pt.where(seen, pt.where(seen, value, 0.0) - mean, 0.0)
    white = pt.linalg.solve_triangular(factor, residual, lower=True, b_ndim=1)
    return (white**2).sum(-1), seen.sum(-1).astype("float64"), _half_log_det(factor)


def _noise(mean: TensorVariable, scale: TensorVariable) -> TensorVariable:
    return (pt.linalg.cholesky(scale) * pm.Normal.dist(pt.zeros_like(mean), 1.0)[:, None]).sum(-1)


def mv_normal(mean: TensorVariable, covariance: TensorVariable) -> Law:
    """Return the multivariate normal. Missing cells are integrated out."""

    def logp(value: TensorVariable) -> TensorVariable:
        distance, n_seen, half_log_det = _measure(value, mean, covariance)
        return (-0.5 * (distance + np.log(2 * np.pi) * n_seen) - half_log_det)[:, None]

    return Law(mean + _noise(mean, covariance), logp, mean)


def mv_student(mean: TensorVariable, scale: TensorVariable, df: TensorVariable) -> Law:
    """Return the multivariate t, or the normal if `df` is infinite. Missing cells are skipped."""
    normal = pt.isinf(df)
    half = pt.where(normal, 1.0, df) / 2

    def logp(value: TensorVariable) -> TensorVariable:
        distance, n_seen, half_log_det = _measure(value, mean, scale)
        constant = pt.gammaln(half + n_seen / 2) - pt.gammaln(half) - n_seen / 2 * pt.log(half)
        kernel = constant - (half + n_seen / 2) * pt.log1p(distance / 2 / half)
        rest = np.log(2 * np.pi) * n_seen / 2 + half_log_det
        return (pt.where(normal, -distance / 2, kernel) - rest)[:, None]

    weight = pt.where(normal, 1.0, pt.maximum(pm.Gamma.dist(half, half), TINY))
    return Law(mean + _noise(mean, scale) / pt.sqrt(weight)[:, None], logp, mean)


def unpacked(packed: TensorVariable, spread: TensorVariable) -> TensorVariable:
    """Return L L', from the lower half of L with L[i] in units of ``spread[i]``."""
    i = np.arange(spread.type.shape[-1])
    at = i[:, None] * (i[:, None] + 1) // 2 + np.minimum(i, i[:, None])
    factor = packed.astype("float64")[:, at] * np.tri(len(i)) * spread[:, :, None]
    return factor @ factor.mT


def packed_factor(law: Law, size: int) -> Law:
    """Return the law of the lower half of a covariance's Cholesky factor."""
    i, j = np.tril_indices(size)

    def logp(value: TensorVariable) -> TensorVariable:
        pivots = value.astype("float64")[:, np.flatnonzero(i == j)]
        log_jacobian = size * np.log(2) + pt.log(pivots) @ np.arange(size, 0.0, -1)
        return law.logp(unpacked(value, pt.ones((1, size)))) + log_jacobian[:, None]

    # To factorise a constant that is diagonal, PyTensor would call a C compiler.
    typical = pt.sqrt(law.typical[:, i, i]) * (i == j)
    return Law(pt.linalg.cholesky(law.draw)[:, i, j], logp, typical)


def unwarped(law: Law, warp: Warp) -> Law:
    """Return the law of cells whose transform has this law. ``families/warps.py`` defines it."""
    bend, centre, spread = warp.bend, warp.centre, warp.spread
    bounded, capped = ~pt.isinf(warp.low), ~pt.isinf(warp.high)
    # Branches that are not taken get finite stand-ins, or they would spoil the gradient.
    low, high = pt.where(bounded, warp.low, centre - spread), pt.where(capped, warp.high, centre)
    r, s = (bend - 1) / (bend + 1), bend * spread

    def with_slope(x: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
        a, b = (x - low) / s, pt.where(capped, (high - x) / s, 700.0)
        below, above = (-pt.expm1(-pt.maximum(each, 1e-150)) for each in (a, b))
        return a + pt.log(below / above), 1 / below + 1 / above - 1

    at_centre, slope = with_slope(centre)

    def logp(value: TensorVariable) -> TensorVariable:
        missing = pt.isnan(value)
        x = pt.where(missing, centre, value)  # The slope is one there.
        t, (g, own) = (x - centre) / spread, with_slope(pt.where(bounded, x, centre))
        root = pt.sqrt(1 + t**2)
        y = pt.where(bounded, centre + (g - at_centre) * s / slope, x - r * spread * (root - 1))
        log_slope = pt.log(pt.where(bounded, own / slope, 1 - r * t / root))
        log_slope = pt.where((x < warp.low) | (x > warp.high), -np.inf, log_slope)
        terms = law.logp(pt.where(missing, np.nan, y))
        return terms + (log_slope.sum(-1, keepdims=True) if terms.broadcastable[-1] else log_slope)

    def inverse(y: TensorVariable) -> TensorVariable:
        v, g = (y - centre) / spread - r, at_centre + (y - centre) * slope / s
        skewed = centre + spread * (v + r * pt.sqrt(v**2 + 1 - r**2)) / (1 - r**2)
        inside = low + s * (pt.softplus(g) - pt.softplus(g - (warp.high - low) / s))
        return pt.where(bounded, pt.minimum(inside, warp.high), skewed)

    return Law(inverse(law.draw), logp, inverse(law.typical))


def through_knots(
    columns: Sequence[Column], x: TensorVariable, inverse: bool = False
) -> tuple[TensorVariable, TensorVariable]:
    """Return a table under the maps of ``data/wild.py``, and their slopes."""
    slopes = pt.ones_like(x)
    for j, column in enumerate(columns):
        if column.knots:
            cells, slope = drawn_in(column, x[:, j], inverse, pt)
            x, slopes = x[:, j].set(cells), slopes[:, j].set(slope)
    return x, slopes


def with_wild_cells(law: Law, columns: Sequence[Column]) -> Law:
    """Return the law of cells that have this law once the wild ones are drawn in."""
    if not any(column.knots for column in columns):
        return law

    def logp(value: TensorVariable) -> TensorVariable:
        cells, slopes = through_knots(columns, value)
        return (law.logp(cells).sum(-1) + pt.log(slopes).sum(-1))[:, None]

    draw, typical = (through_knots(columns, each, True)[0] for each in (law.draw, law.typical))
    return Law(draw, logp, typical)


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


def _dirichlet_terms(
    weights: TensorVariable, value: TensorVariable, member: np.ndarray
) -> TensorVariable:
    terms = ((weights - 1) * pt.log(value) - pt.gammaln(weights)) @ member
    return terms + pt.gammaln(weights @ member)


def _dirichlet_draws(weights: TensorVariable, member: np.ndarray) -> TensorVariable:
    gammas = pt.maximum(pm.Gamma.dist(weights, 1.0), TINY)
    return gammas / (gammas @ member)[:, member.argmax(1)]


def dirichlets(concentration: TensorVariable, n_levels: Sequence[int]) -> Law:
    """Return one symmetric Dirichlet per column, with the columns' levels laid end to end."""
    column = _column_of_level(n_levels)
    weights, member = concentration[:, column], np.eye(len(n_levels))[column]
    return Law(
        _dirichlet_draws(weights, member),
        lambda value: _dirichlet_terms(weights, value, member),
        pt.ones_like(weights) / member.sum(0)[column],
    )


def tilted_dirichlets(
    concentration: TensorVariable,
    shares: TensorVariable,
    tilts: TensorVariable,
    chances: np.ndarray,
    n_levels: Sequence[int],
) -> Law:
    """Return the mixtures of ``families/ordered_dirichlet.py``. `tilts` has one more axis first."""
    column = _column_of_level(n_levels)
    member = np.eye(len(n_levels))[column]
    shares = shares / (shares @ member)[:, column]
    ranks = np.sqrt(12) * (pt.cumsum(shares, axis=-1) - column - shares / 2 - 0.5)
    expected = shares * pt.exp(tilts[..., column] * ranks)
    weights = expected * (concentration / (expected @ member))[..., column]

    def logp(value: TensorVariable) -> TensorVariable:
        terms = _dirichlet_terms(weights, value, member) + np.log(chances)[:, None, None]
        return pt.logsumexp(terms, axis=0)

    uniform = pm.Uniform.dist(pt.zeros_like(concentration), 1.0)[:, column]
    ends = np.cumsum(chances)[:, None, None]
    chosen = (weights * ((uniform < ends) & (uniform >= ends - chances[:, None, None]))).sum(0)
    return Law(_dirichlet_draws(chosen, member), logp, shares)


def categoricals(frequencies: TensorVariable, levels: Sequence[np.ndarray]) -> Law:
    """Return one categorical per column on its `levels`, from frequencies as in `dirichlets`."""
    sizes, cells = np.array([len(each) for each in levels]), pt.constant(np.concatenate(levels))
    column, starts = _column_of_level(sizes.tolist()), np.cumsum(sizes) - sizes

    def logp(value: TensorVariable) -> TensorVariable:
        own = pt.eq(value[:, column], cells) * frequencies
        return pt.log(own @ np.eye(len(sizes))[column] + pt.isnan(value))

    # Column j's levels cut the interval from j to j + 1.
    uniform = pm.Uniform.dist(pt.zeros_like(frequencies[:, starts]), 1.0)
    passed = pt.cumsum(frequencies, axis=-1) - column < uniform[:, column]
    level = pt.minimum(passed.astype("float64") @ np.eye(len(sizes))[column], sizes - 1.0)
    return Law(cells[starts + level.astype("int64")], logp, cells[starts] + pt.zeros_like(uniform))
