"""Multi-view clustering by brute force.

A state is the sorted tuple of its views, and a view is (its columns, its partition).
"""

import collections
import functools
import itertools
import math

import numpy as np
from scipy import stats

from reference.features import column_weights
from reference.partitions import blocks, canonical


def state_of(z, view):
    slots = {int(slot) for slot in view} - {-1}
    columns = {slot: tuple(j for j, own in enumerate(view) if own == slot) for slot in slots}
    return tuple(sorted((columns[slot], canonical(z[:, slot])) for slot in slots))


@functools.cache
def _groupings(n_columns, n_restaurants):
    """Return the law of the columns' grouping, by Pólya's urn. Group 0 is the background."""
    law = {(): 1.0}
    for j in range(n_columns):
        law, before = collections.Counter(), law
        for groups, p in before.items():
            used = max(groups, default=0)
            for group in range(used + 1):
                law[*groups, group] += p * (groups.count(group) + 1) / (j + n_restaurants + 1)
            law[*groups, used + 1] += p * max(n_restaurants - used, 0) / (j + n_restaurants + 1)
    return law


@functools.cache
def prior(n, n_columns, gamma, discount, size):
    weights = dict(column_weights(n, gamma, discount, size, True))
    weights.pop((0,) * n, None)
    total, groupings = sum(weights.values()), collections.Counter()
    count = stats.poisson(total) if size == math.inf else stats.binom(size, total)
    for k, p_k in enumerate(count.pmf(np.arange(int(min(size, 40 + 3 * count.mean())) + 1))):
        for groups, p in _groupings(n_columns, k).items():
            groupings[groups] += p_k * p
    law = {}
    for groups, p in groupings.items():
        members = [
            tuple(np.flatnonzero(np.equal(groups, g + 1)).tolist()) for g in range(max(groups))
        ]
        for chosen in itertools.product(weights, repeat=len(members)) if p else ():
            state = tuple(sorted(zip(members, chosen, strict=True)))
            law[state] = p * math.prod(weights[z] / total for z in chosen)
    return law


def partition_of(state, column, n):
    return next((z for columns, z in state if column in columns), (0,) * n)


def joint(x, marginals, law):
    """Return p(state, data). `marginals` has each column's likelihood of one cluster's cells."""

    @functools.cache
    def likelihood(j, z):
        cells = [x[list(rows), j] for rows in blocks(z)]
        return math.prod(marginals[j](v[v == v]) for v in cells if np.any(v == v))

    columns = range(x.shape[1])
    return {
        state: p * math.prod(likelihood(j, partition_of(state, j, len(x))) for j in columns)
        for state, p in law.items()
    }
