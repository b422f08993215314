"""Mixtures of finite mixtures, by trying every number of components and every labelling."""

import collections
import functools
import itertools
import math

import numpy as np

from reference.partitions import blocks, canonical


def prior(n, p, g):
    """Return p(k, partition), where p[k - 1] is the probability of k components."""
    law = collections.Counter()
    for k in np.flatnonzero(p) + 1:
        for z in itertools.product(range(k), repeat=n):
            steps = ((z[:i].count(z[i]) + g) / (i + k * g) for i in range(n))  # Pólya's urn.
            law[k, canonical(z)] += p[k - 1] * math.prod(steps)
    return law


def joint(x, marginal, p, g):
    """Return p(k, partition, data)."""
    block = functools.cache(lambda rows: marginal(x[list(rows)]))
    return {
        (k, z): w * math.prod(map(block, blocks(z))) for (k, z), w in prior(len(x), p, g).items()
    }


def _posterior(weights, part):
    law, total = collections.Counter(), sum(weights.values())
    for state, weight in weights.items():
        law[state[part]] += weight / total
    return law


components, partitions = (functools.partial(_posterior, part=part) for part in (0, 1))
