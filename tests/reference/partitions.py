"""Every partition of a few rows, and its probability by the seating rule."""

import itertools
import math


def all_partitions(n, most=None):
    found = [(0,)]
    for _ in range(n - 1):
        found = [(*z, k) for z in found for k in range(min(max(z) + 2, most or n))]
    return found


def canonical(labels):
    seen = {}
    return tuple(seen.setdefault(int(label), len(seen)) for label in labels)


def blocks(z):
    return [tuple(i for i, k in enumerate(z) if k == label) for label in range(max(z) + 1)]


def seating_probability(z, c, d):
    p = 1.0
    for i in range(1, len(z)):
        size = z[:i].count(z[i])
        p = p * (size - d if size else c + len(set(z[:i])) * d) / (i + c)
    return p


def in_slots(law, log_factors):
    """Share each partition's weight among its labellings, each times its rows' factors."""
    (n_slots, n_rows), found = log_factors.shape, {}
    for z, p in law.items():
        labellings = list(itertools.permutations(range(n_slots), max(z) + 1))
        for slots in labellings:
            labels = tuple(slots[k] for k in z)
            found[labels] = p / len(labellings) * math.exp(log_factors[labels, range(n_rows)].sum())
    return found
