"""Feature allocations and products of restaurants by brute force.

A state is the sorted tuple of its non-empty columns.
"""

import collections
import functools
import itertools
import math

import numpy as np
from scipy import integrate, stats

from reference.partitions import all_partitions, canonical, seating_probability


def state_of(z, sparse):
    columns = (canonical(c) if sparse else tuple(map(int, c)) for c in np.asarray(z).T)
    return tuple(sorted(column for column in columns if any(column)))


@functools.cache
def column_weights(n, gamma, shape, size, sparse):
    """Return each column's probability, or for an infinite model its expected number."""
    if sparse:
        if size < math.inf:
            c = gamma / size - shape
            return {z: seating_probability(z, c, shape) for z in all_partitions(n)}
        return {z: _urn_rate(z, gamma, shape) for z in all_partitions(n)[1:]}
    columns = list(itertools.product((0, 1), repeat=n))
    if size < math.inf:
        law = stats.betabinom(n, shape * gamma / size, shape)
        return {z: law.pmf(sum(z)) / math.comb(n, sum(z)) for z in columns}
    return {z: _levy_rate(sum(z), n, gamma, shape) for z in columns[1:]}


def _urn_rate(z, gamma, d):
    first = z.index(1)
    rate = gamma / (first - d)
    for i in range(first + 1, len(z)):
        size = z[:i].count(z[i])
        rate *= (size - d if size else (len(set(z[:i])) - 1) * d) / (i - d)
    return rate


def _levy_rate(size, n, gamma, theta):
    exponents = size - 1, n - size + theta - 1
    return gamma * theta * integrate.quad(lambda q: 1, 0, 1, weight="alg", wvar=exponents)[0]


def prior(n, gamma, shape, size, sparse, most):
    """Return the probability of every state with at most `most` features."""
    weights = dict(column_weights(n, gamma, shape, size, sparse))
    empty, law = weights.pop((0,) * n, None), {}
    for count in range(int(min(most, size)) + 1):
        if size < math.inf:
            shared = math.perm(int(size), count) * empty ** (size - count)
        else:
            shared = math.exp(-sum(weights.values()))
        for state in itertools.combinations_with_replacement(sorted(weights), count):
            repeats = collections.Counter(state).values()
            law[state] = shared * math.prod(weights[c] for c in state)
            law[state] /= math.prod(map(math.factorial, repeats))
    return law


def overlaps(states, n, sparse):
    """Return B B' for each state: how many effects each pair of rows shares."""
    shared = np.zeros((len(states), n, n))
    for s, state in enumerate(states):
        for column in map(np.array, state):
            shared[s] += (column[:, None] == column) if sparse else np.outer(column, column)
    return shared


def likelihoods(x, shared, noise_sd, effect_sd, intercept=None):
    """Return p(x | state) from dense covariances. `intercept` is its prior (mean, sd), if any."""
    n, mean = len(x), 0.0
    covariance = effect_sd**2 * shared
    if intercept is not None:
        centring, mean = np.eye(n) - 1 / n, intercept[0]
        covariance = centring @ covariance @ centring + intercept[1] ** 2
    covariance, p = covariance + noise_sd**2 * np.eye(n), 1.0
    for column in (x - mean).T:
        seen = ~np.isnan(column)
        part = covariance[:, seen][:, :, seen]
        distance = np.linalg.solve(part, column[seen]) @ column[seen]
        p = p * np.exp(-distance / 2) / np.sqrt(np.linalg.det(2 * np.pi * part))
    return p


def joint(x, law, sparse, noise_sd, effect_sd, intercept=None):
    shared = _cached_overlaps(tuple(law), len(x), sparse)
    p = likelihoods(x, shared, noise_sd, effect_sd, intercept) * list(law.values())
    return dict(zip(law, p, strict=True))


_cached_overlaps = functools.lru_cache(8)(overlaps)


def pooled(states, law, most):
    """Lump the states with more than `most` features, so that a truncated law is complete."""
    law = law | {"more": max(1 - sum(law.values()), 0)}
    return [state if len(state) <= most else "more" for state in states], law


def cell_covariances(shared, noise_sd, effect_sd, loadings, intercept_sd=None, n_fitted=None):
    """Return the covariance of all cells, in reading order, with the factors' scores summed out."""
    (n, d), rows = (shared.shape[-1], loadings.shape[1]), effect_sd**2 * shared
    if intercept_sd is not None:
        fitted = np.arange(n) < (n_fitted or n)
        centring = np.eye(n) - fitted / fitted.sum()
        rows = centring @ rows @ centring.T + intercept_sd**2
    return np.kron(rows, np.eye(d)) + np.kron(
        np.eye(n), loadings.T @ loadings + noise_sd**2 * np.eye(d)
    )


def cell_densities(x, covariances):
    """Return the density of the observed cells under each of some covariances."""
    seen = ~np.isnan(cells := x.ravel())
    part = covariances[:, seen][:, :, seen]
    distance = np.linalg.solve(part, cells[seen]) @ cells[seen]
    return np.exp(-distance / 2) / np.sqrt(np.linalg.det(2 * np.pi * part))


def score_laws(x, covariances, loadings):
    """Return the mean and covariance of the scores, in reading order, under each covariance."""
    seen = ~np.isnan(cells := x.ravel())
    cross = np.kron(np.eye(len(x)), loadings)[:, seen]
    gain = cross @ np.linalg.inv(covariances[:, seen][:, :, seen])
    return gain @ cells[seen], np.eye(len(cross)) - gain @ cross.T


def missing_cell_moments(x, covariances):
    """Return the mean and mean square of each missing cell, under each of some covariances."""
    seen = ~np.isnan(cells := x.ravel())
    cross = covariances[:, ~seen][:, :, seen]
    gain = cross @ np.linalg.inv(covariances[:, seen][:, :, seen])
    means = gain @ cells[seen]
    return means, means**2 + covariances.diagonal(0, 1, 2)[:, ~seen] - (gain * cross).sum(2)


@functools.cache
def _column_without(column, row, sparse):
    rest = column[:row] + column[row + 1 :]
    return canonical(rest) if sparse else rest


def without_row(state, row, sparse):
    """Return the state of the other rows."""
    return tuple(sorted(filter(any, (_column_without(z, row, sparse) for z in state))))


def draw_effects(rng, x, state, sparse, noise_sd, effect_sd, intercept, size):
    """Draw the intercept and then each value's effect, given a state: draws by those by columns."""
    held = [np.equal(z, value) for z in state for value in range(not sparse, max(z) + 1)]
    design = np.transpose(held) - (intercept is not None) * np.mean(held, axis=1)
    design = np.column_stack([np.full(len(x), intercept is not None), design])
    centre, sd = intercept or (0.0, 1.0)
    precisions, columns = np.diag([sd**-2, *[effect_sd**-2] * len(held)]), []
    for column in (x - centre).T:
        seen = ~np.isnan(column)
        covariance = np.linalg.inv(precisions + design[seen].T @ design[seen] / noise_sd**2)
        mean = covariance @ design[seen].T @ column[seen] / noise_sd**2
        columns.append(rng.multivariate_normal(mean, covariance, size))
    drawn = np.stack(columns, axis=2)
    return centre + drawn[:, 0], drawn[:, 1:]
