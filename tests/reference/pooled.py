"""Student-t clusters on transformed cells, and ordinal ones, by quadrature."""

import itertools

import numpy as np
from scipy import special, stats

from reference.mixtures import polya


def _curve(x, bend, low, high, centre, spread):
    if np.isinf(low):
        return np.sinh(np.arcsinh((x - centre) / spread) - np.log(bend) / 2)
    s = bend * spread
    return (x - low) / s + np.log(np.expm1((low - x) / s) / np.expm1((x - high) / s))


def transform(x, bend, low, high, centre, spread):
    """Return one column's transform and its slope, by differences."""
    given, h = (bend, low, high, centre, spread), 1e-5 * spread

    def slope(at):
        return (_curve(at + h, *given) - _curve(at - h, *given)) / (2 * h)

    value = centre + (_curve(x, *given) - _curve(centre, *given)) / slope(centre)
    return value, slope(x) / slope(centre)


def transformed(x, bends, limits):
    """Return a table's transform and its Jacobian. `limits` has each column's low and high."""
    centres, spreads = np.nanmean(x, 0), np.nanstd(x, 0)
    bends = np.broadcast_to(bends, len(limits))
    found = [
        transform(x[:, j], bends[j], *limits[j], centres[j], spreads[j]) for j in range(len(bends))
    ]
    values, slopes = np.array(found).transpose(1, 2, 0)
    return values, np.nanprod(slopes)


def _weights(df, n_rows):
    """Return a grid of the rows' weights, and the prior probability of each point."""
    if np.isinf(df):
        return np.ones((1, n_rows)), np.ones(1)
    nodes, shares = special.roots_legendre(40 if n_rows < 3 else 16)
    grid = np.array(list(itertools.product(range(len(nodes)), repeat=n_rows)))
    return stats.gamma.ppf((nodes + 1) / 2, df / 2, scale=2 / df)[grid], (shares / 2)[grid].prod(1)


def student(mean, kappa, pooling, df, covariance):
    """Complete rows. Given the weights they are matrix-t. `covariance` may be a stack."""

    def marginal(x):
        (n, size), gap = x.shape, x - mean
        dof, (weights, shares) = size + 1 + pooling, _weights(df, n)
        between = 1 / kappa + np.eye(n) / weights[:, None]
        scale = dof * np.asarray(covariance)[..., None, :, :]
        after = scale + gap.T @ np.linalg.solve(between, gap)
        log_p = special.multigammaln((dof + n) / 2, size) - special.multigammaln(dof / 2, size)
        log_p += dof / 2 * np.linalg.slogdet(scale)[1] - (dof + n) / 2 * np.linalg.slogdet(after)[1]
        return np.exp(log_p - size / 2 * np.linalg.slogdet(np.pi * between)[1]) @ shares

    return marginal


def student_with_missing(mean, kappa, pooling, df, covariance, draws=200_000):
    """Any missing cells. The location is integrated exactly, and the rest by Monte Carlo."""
    rng, dof = np.random.default_rng(0), len(covariance) + 1 + pooling
    covariances = stats.invwishart(dof, dof * covariance).rvs(draws, random_state=rng)

    def marginal(x):
        row, column = np.nonzero(~np.isnan(x))
        weights = rng.gamma(df / 2, 2 / df, (draws, len(x))).clip(1e-100)[:, row, None]
        matrices = (1 / kappa + (row[:, None] == row) / weights) * covariances[
            :, column[:, None], column
        ]
        gap = x[row, column] - np.broadcast_to(mean, x.shape[1])[column]
        distance = np.linalg.solve(matrices, gap) @ gap
        return np.mean(np.exp(-(distance + np.linalg.slogdet(2 * np.pi * matrices)[1]) / 2))

    return marginal


def floored_wishart(mean, floor, draws):
    """Draw the shared covariance's default prior in two columns, by rejection."""
    w = stats.wishart(3, np.diag(mean) / 3).rvs(draws, random_state=0)
    return w[(w[:, 0, 0] > floor[0]) & (np.linalg.det(w) / w[:, 0, 0] > floor[1])]


def leaning(concentration, tilt, shares):
    """Return each lean's probability and Dirichlet parameters."""
    leans, shares = np.arange(-3, 4) * 0.75, np.array(shares) / np.sum(shares)
    ranks = stats.uniform(-(3**0.5), 12**0.5).ppf(np.cumsum(shares) - shares / 2)
    expected = special.softmax(np.log(shares) + tilt * np.outer(leans, ranks), axis=1)
    return special.softmax(-(leans**2) / 2), concentration * expected


def ordinal(concentration, tilt, shares):
    chances, weights = leaning(concentration, tilt, shares[:3])
    return lambda v: chances @ [polya(each)(v) for each in weights]
