"""A likelihood that adds up the atoms that a row's labels pick, under any of the three priors.

    y_i ~ Normal(sum of the picked atoms, NOISE),    atom ~ Normal(its slot's mean, 1)

A labelling is a tuple of columns, one for each feature.
"""

import collections
import itertools
import math

import numpy as np
from scipy import stats

from reference import features
from reference.partitions import all_partitions, canonical, seating_probability

NOISE = 0.6


def crp(n, c, d, slots, ordered=False):
    """Return the probability of each labelling."""
    if ordered:
        return {(z,): seating_probability(z, c, d) for z in all_partitions(n)}
    return {
        (z,): seating_probability(canonical(z), c, d) / math.perm(slots, len(set(z)))
        for z in itertools.product(range(slots), repeat=n)
    }


def matrices(n, gamma, shape, size, sparse, slots, most_tables=math.inf):
    """Share each state's probability equally among the ways to lay it in the slots."""
    law = features.prior(n, gamma, shape, size, sparse, slots)
    columns = all_partitions(n) if sparse else itertools.product((0, 1), repeat=n)
    states = {
        z: features.state_of(np.transpose(z), sparse)
        for z in itertools.product(columns, repeat=slots)
    }
    ways = collections.Counter(states.values())
    return {
        z: law[state] / ways[state]
        for z, state in states.items()
        if sum(max(column) + 1 for column in state) <= most_tables
    }


def design(z, labels):
    """Return rows by atoms: whether a row picks an atom. `labels` are those that have one."""
    return (np.transpose(z)[:, :, None] == np.asarray(labels)).reshape(len(z[0]), -1) * 1.0


def evidence(y, z, labels, means, sd=1.0):
    picks = design(z, labels)
    covariance = sd**2 * picks @ picks.T + NOISE**2 * np.eye(len(y))
    law = stats.multivariate_normal(picks @ np.broadcast_to(means, picks.shape[1]), covariance)
    return np.prod(law.pdf(np.transpose(y)))


def joint(y, law, labels, means=0.0, sd=1.0):
    return {z: p * evidence(y, z, labels, means, sd) for z, p in law.items()}


def atom_posterior(y, z, labels, means=0.0):
    """Return the mean and covariance of all atoms."""
    picks = design(z, labels)
    covariance = np.linalg.inv(np.eye(picks.shape[1]) + picks.T @ picks / NOISE**2)
    return covariance @ (means + picks.T @ y / NOISE**2), covariance


def lumped(law, key):
    totals = collections.defaultdict(float)
    for z, p in law.items():
        totals[key(z)] += p
    return {state: p / sum(totals.values()) for state, p in totals.items()}
