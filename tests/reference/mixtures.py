"""Marginal likelihoods of one cluster, from SciPy's distributions, and mixture posteriors."""

import functools

import numpy as np
from scipy import stats

from reference.partitions import all_partitions, blocks, seating_probability


def joint(x, marginal, c, d, most=None):
    """Return p(partition, data) for every partition."""
    block = functools.cache(lambda rows: marginal(x[list(rows)]))
    return {
        z: seating_probability(z, c, d) * np.prod([block(rows) for rows in blocks(z)], axis=0)
        for z in all_partitions(len(x))
        if most is None or max(z) < most
    }


def by_column(*marginals):
    def marginal(x):
        columns = [column[~np.isnan(column)] for column in x.T]
        each = marginals * len(columns) if len(marginals) == 1 else marginals
        return np.prod([m(v) if len(v) else 1.0 for m, v in zip(each, columns, strict=True)])

    return marginal


def known_variance(mean, sd, noise_sd):
    def marginal(v):
        covariance = sd**2 + noise_sd**2 * np.eye(len(v))
        return stats.multivariate_normal(np.full(len(v), mean), covariance).pdf(v)

    return marginal


def inverse_gamma(mean, kappa, shape, scale):
    def marginal(v):
        matrix = scale / shape * (1 / kappa + np.eye(len(v)))
        return stats.multivariate_t(np.full(len(v), mean), matrix, df=2 * shape).pdf(v)

    return marginal


def polya(weights):
    def marginal(v):
        urn, p = np.array(weights, float), 1.0
        for level in v.astype(int):
            p *= urn[level] / urn.sum()
            urn[level] += 1
        return p

    return marginal


def poisson(shape, rate):
    def marginal(v):
        before = np.cumsum(v) - v
        rates = rate + np.arange(len(v))
        return stats.nbinom.pmf(v, shape + before, rates / (rates + 1)).prod()

    return marginal


def negative_binomial(shape, rate, dispersion):
    def marginal(v):
        nodes, weights = _legendre()
        q, w = (nodes + 1) / 2, weights / 2
        prior = stats.beta.pdf(q, shape, 1 + dispersion * rate)
        return np.sum(w * prior * stats.nbinom.pmf(v[:, None], dispersion, 1 - q).prod(0))

    return marginal


@functools.cache
def _legendre():
    return np.polynomial.legendre.leggauss(600)


def inverse_wishart(mean, kappa, dof, scale):
    """Complete rows, by the chain rule."""

    def marginal(x):
        size, p = x.shape[1], 1.0
        m, k, nu = np.broadcast_to(mean, size), kappa, dof
        psi = scale if np.ndim(scale) == 2 else scale * np.eye(size)
        for row in x:
            df = nu - size + 1
            p *= stats.multivariate_t(m, psi * (k + 1) / (k * df), df=df).pdf(row)
            psi = psi + k / (k + 1) * np.outer(row - m, row - m)
            m, k, nu = (k * m + row) / (k + 1), k + 1, nu + 1
        return p

    return marginal


def inverse_wishart_with_missing(mean, kappa, dof, scale, draws=100_000):
    """Any missing cells. The centre is integrated exactly, the covariance by Monte Carlo."""
    covariances = stats.invwishart(dof, scale).rvs(draws, random_state=0)

    def marginal(x):
        row, column = np.nonzero(~np.isnan(x))
        if not len(row):
            return 1.0
        between = 1 / kappa + (row[:, None] == row)
        matrices = between * covariances[:, column[:, None], column]
        gap = x[row, column] - np.broadcast_to(mean, x.shape[1])[column]
        distance = np.linalg.solve(matrices, gap) @ gap
        return np.mean(np.exp(-distance / 2) / np.sqrt(np.linalg.det(2 * np.pi * matrices)))

    return marginal


def log_normal_grid(median, sigma, n=41):
    """Nodes and weights for integrating over a log-normal prior."""
    steps = np.linspace(-5, 5, n)
    weights = stats.norm.pdf(steps)
    return list(zip(median * np.exp(sigma * steps), weights / weights.sum(), strict=True))


def gamma_grid(shape, rate, n=61):
    values = np.exp(np.linspace(-10, 3.5, n)) * shape / rate
    weights = stats.gamma.pdf(values, shape, scale=1 / rate) * values
    return list(zip(values, weights / weights.sum(), strict=True))


def integrate(grid, joint_at):
    """Return the posterior over states, and the posterior mean of the log hyperparameter."""
    total, log_mean = {}, 0.0
    for value, weight in grid:
        for state, p in joint_at(value).items():
            total[state] = total.get(state, 0.0) + weight * p
            log_mean += weight * p * np.log(value)
    evidence = sum(total.values())
    return {state: p / evidence for state, p in total.items()}, log_mean / evidence
