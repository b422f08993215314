"""Two columns that are seen through intervals: atoms by Monte Carlo, and cells by quadrature.

A cell is (low, high) on the latent scale, with equal ends for an exact value and None if it is
missing. A cell of the second column may also be its spike.
"""

import numpy as np
from scipy import special, stats

NODES, WEIGHTS = special.roots_legendre(12)


def draw_atoms(mean, kappa, pooling, df, covariance, draws):
    """Student-t clusters, with one weight for each of up to five rows."""
    rng, dof = np.random.default_rng(0), 3 + pooling
    scale = stats.invwishart(dof, dof * np.asarray(covariance)).rvs(draws, random_state=rng)
    return _with_the_rest(rng, mean, kappa, scale, rng.gamma(df / 2, 2 / df, (5, draws)))


def draw_independent_atoms(mean, kappa, shape, scale, draws):
    rng = np.random.default_rng(0)
    variances = np.asarray(scale) / rng.gamma(shape, size=(draws, 2))
    return _with_the_rest(rng, mean, kappa, variances[:, None] * np.eye(2), np.ones((5, draws)))


def _with_the_rest(rng, mean, kappa, scale, weights):
    noise = np.einsum("nij,nj->ni", np.linalg.cholesky(scale), rng.normal(size=(len(scale), 2)))
    return mean + noise / kappa**0.5, scale, weights, rng.random(len(scale))


def likelihood(atoms, row, first, second, could_be_spike):
    """Return one row's probability under each atom, and the part of it that is not the spike's."""
    location, scale, weights, spike = atoms
    sd = np.sqrt(scale[:, 0, 0] / weights[row])
    slope = scale[:, 0, 1] / scale[:, 0, 0]
    rest = np.sqrt((scale[:, 1, 1] - slope * scale[:, 0, 1]) / weights[row])
    if first is None:
        mass, z, shares = 1.0, np.zeros((1, 1)), np.ones(1)
        rest = np.sqrt(scale[:, 1, 1] / weights[row])
    elif first[0] == first[1]:
        z, shares = ((first[0] - location[:, 0]) / sd)[None], np.ones(1)
        mass = stats.norm.pdf(z[0]) / sd
    else:
        below, above = (special.ndtr((end - location[:, 0]) / sd) for end in first)
        mass, shares = above - below, WEIGHTS / 2
        z = special.ndtri((below + mass * (NODES[:, None] + 1) / 2).clip(1e-15, 1 - 1e-15))
    if second is None:
        return mass + 0 * sd, mass + 0 * sd
    below, above = (special.ndtr((end - location[:, 1] - slope * sd * z) / rest) for end in second)
    ordinary = mass * (1 - spike) * (shares @ (above - below))
    return ordinary + mass * spike * could_be_spike, ordinary


def marginal(table):
    """Return the function of a cluster's rows, from a `likelihood` of each row."""
    return lambda rows: np.prod([table[int(row)] for row in np.ravel(rows)], axis=0).mean()
