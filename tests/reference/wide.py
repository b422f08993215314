"""The wide mixture's densities, from full covariance matrices and quadrature."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

HEAVIEST = 4


def weight_rule(df, n=400):
    """Nodes and log masses of the cut gamma prior of a row's weight."""
    edges = np.exp(np.linspace(np.log(1e-6), np.log(HEAVIEST), n + 1))
    masses = np.diff(stats.gamma(df / 2, scale=2 / df).cdf(edges))
    return np.sqrt(edges[1:] * edges[:-1]), np.log(masses / masses.sum() + 1e-300)


def by_weight(y, mean, scale, df):
    """The joint log density of a row's seen cells, and each node of its weight."""
    (weights, log_masses), seen = weight_rule(df), ~np.isnan(y)
    if not seen.any():
        return weights, log_masses
    normal = stats.multivariate_normal(np.zeros(seen.sum()), scale[np.ix_(seen, seen)])
    scaled = (y - mean)[seen] * np.sqrt(weights)[:, None]
    return weights, log_masses + normal.logpdf(scaled) + seen.sum() / 2 * np.log(weights)


def log_density(y, mean, scale, df):
    return logsumexp(by_weight(y, mean, scale, df)[1])


def simulate(rng, n, mean, scale, df):
    weights = rng.gamma(df / 2, 2 / df, 2 * n)
    weights = weights[weights < HEAVIEST][:n]
    return mean + rng.multivariate_normal(0 * mean, scale, n) / np.sqrt(weights)[:, None]


def bent(x, bend, centre, spread):
    """The transform of a column that has no limits, and its slope."""
    t, r = (x - centre) / spread, (bend - 1) / (bend + 1)
    return x - r * spread * (np.hypot(1, t) - 1), 1 - r * t / np.hypot(1, t)


def column_law(regressors, weights, sd, shape, scale):
    """A column's values given the scores, with its coefficients and noise integrated out."""
    matrix = (regressors.T * sd**2) @ regressors + np.diag(1 / weights)
    return stats.multivariate_t(np.zeros(len(weights)), matrix * scale / shape, df=2 * shape)


def log_cluster(x, weights, covariance, kappa, dof):
    """Rows of scores with these weights, under a normal-inverse-Wishart with mean zero."""
    total, mean, scale, size = 0.0, np.zeros(x.shape[1]), dof * covariance, x.shape[1]
    for row, weight in zip(x, weights, strict=True):
        stretch = 1 / weight + 1 / kappa
        law = stats.multivariate_t(mean, scale * stretch / (dof - size + 1), df=dof - size + 1)
        total, scale = total + law.logpdf(row), scale + np.outer(row - mean, row - mean) / stretch
        mean, kappa, dof = (kappa * mean + weight * row) / (kappa + weight), kappa + weight, dof + 1
    return total


def sheared(x, weights, labels, covariances, kappa, design, precision, pull):
    """The mean and covariance of (S, locations), from one big least-squares problem."""
    (n, size), n_clusters = pull.shape, len(covariances)
    joint = np.zeros(((n + n_clusters) * size,) * 2)
    right = np.append(pull, np.zeros(n_clusters * size))
    priors = [*precision, *(kappa * np.linalg.inv(covariances))]
    for at, block in enumerate(priors):
        joint[at * size : (at + 1) * size, at * size : (at + 1) * size] = block
    for row, weight, k, known in zip(x.T, weights, labels, design.T, strict=True):
        mapping = np.kron(np.append(known, np.eye(n_clusters)[k]), np.eye(size))
        joint += weight * mapping.T @ np.linalg.inv(covariances[k]) @ mapping
        right += weight * mapping.T @ np.linalg.solve(covariances[k], row)
    return np.linalg.solve(joint, right), np.linalg.inv(joint)
