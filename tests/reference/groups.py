"""The hierarchical Dirichlet process by brute force: every seating, and every way to serve it."""

import collections
import functools
import itertools

import numpy as np

from reference.partitions import all_partitions, blocks, canonical, seating_probability


def _seatings(groups, own):
    """Yield each row's table, and the probability of that seating."""
    members = [[i for i, g in enumerate(groups) if g == group] for group in sorted(set(groups))]
    for seatings in itertools.product(*(all_partitions(len(rows)) for rows in members)):
        table, n_tables, p = np.empty(len(groups), int), 0, 1.0
        for rows, seating in zip(members, seatings, strict=True):
            table[rows] = n_tables + np.array(seating)
            n_tables, p = n_tables + max(seating) + 1, p * seating_probability(seating, own, 0)
        yield table, p


@functools.cache
def prior(groups, top, own):
    """Return the probability of each partition of the rows, for a tuple of their groups."""
    law = collections.defaultdict(float)
    for table, p in _seatings(groups, own):
        for dishes in all_partitions(int(table.max()) + 1):
            law[canonical(np.array(dishes)[table])] += p * seating_probability(dishes, top, 0)
    return dict(law)


def probability(z, groups, top, own):
    """Return the probability of one partition. The concentrations may be arrays."""
    total = 0.0
    for table, p in _seatings(groups, own):
        served = set(zip(table, z, strict=True))
        if len(served) == table.max() + 1:  # No table has rows of two clusters.
            total += p * seating_probability(canonical([k for _, k in served]), top, 0)
    return total


def joint(x, groups, marginal, top, own, most=None):
    """Return p(partition, data) for every partition."""
    block = functools.cache(lambda rows: marginal(x[list(rows)]))
    return {
        z: p * np.prod([block(rows) for rows in blocks(z)])
        for z, p in prior(tuple(groups), top, own).items()
        if most is None or max(z) < most
    }
