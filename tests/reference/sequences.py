"""The sticky HDP-HMM by enumeration, and autoregressions by the matrix t."""

import itertools
import math
from collections import Counter

import numpy as np
from scipy import special, stats

from reference.partitions import all_partitions, blocks


def path_probability(z, starts, gamma, a, s):
    """Sum over which steps draw afresh. Those, and the first states, are a CRP's customers."""
    total = 0.0
    for fresh in itertools.product(*([True] if first else [True, False] for first in starts)):
        p, steps, left, seated = 1.0, Counter(), Counter(), Counter()
        for t, k in enumerate(z):
            if not starts[t]:
                j = z[t - 1]
                p = p * (a if fresh[t] else s * (j == k) + steps[j, k]) / (a + s + left[j])
                steps[j, k], left[j] = steps[j, k] + 1, left[j] + 1
            if fresh[t]:
                p = p * (seated[k] or gamma) / (gamma + seated.total())
                seated[k] += 1
        total = total + p
    return total


def joint(x, starts, marginal, gamma, a, s, most=math.inf):
    """Return p(path, data) for every path."""
    return {
        z: path_probability(z, starts, gamma, a, s)
        * math.prod(marginal(x[list(rows)]) for rows in blocks(z))
        for z in all_partitions(len(x))
        if max(z) < most
    }


def autoregression(
    x, starts, rows, weights, lags, mean, kappa, pooling, covariance, spread, shrinkage
):
    """Return p(some rows | their lags), for a batch of tables `x` and of `weights`."""
    if not (rows := [t for t in rows if not starts[t]]):
        return 1.0
    first = np.maximum.accumulate(np.where(starts, np.arange(len(starts)), 0))
    before = [x[:, [max(t - lag, first[t]) for t in rows]] for lag in range(1, lags + 1)]
    across = np.eye(len(rows)) / weights[:, rows, None] + 1 / kappa
    for lag, cells in enumerate(before, start=1):
        scaled = (cells - mean) / (lag * spread)
        across = across + scaled @ scaled.mT / shrinkage
    errors, (n, size) = x[:, rows] - before[0], (len(rows), x.shape[2])
    dof = size + 1 + pooling
    after = dof * covariance + errors.mT @ np.linalg.solve(across, errors)
    log_p = special.multigammaln((dof + n) / 2, size) - special.multigammaln(dof / 2, size)
    log_p += dof / 2 * np.linalg.slogdet(dof * covariance)[1] - n * size / 2 * np.log(np.pi)
    return np.exp(
        log_p
        - size / 2 * np.linalg.slogdet(across)[1]
        - (dof + n) / 2 * np.linalg.slogdet(after)[1]
    )


def lagged_terms(low, high, starts, chain, df, n=100_000, **hypers):
    """Return tables drawn within their limits, and each path's importance weights for them."""
    rng, x, factor = np.random.default_rng(0), np.tile(low, (n, 1, 1)), np.ones(n)
    for t, j in np.argwhere(low != high):
        if np.isnan(low[t, j]):
            x[:, t, j] = (drawn := stats.t(2, 0, 1.5)).rvs(n, random_state=rng)
            factor /= drawn.pdf(x[:, t, j])
        else:
            x[:, t, j] = rng.uniform(low[t, j], high[t, j], n)
            factor *= high[t, j] - low[t, j]
    factor *= stats.norm.pdf(x[:, starts], hypers["mean"], hypers["spread"]).prod((1, 2))
    weights = rng.gamma(df / 2, 2 / df, x.shape[:2]) if df < np.inf else np.ones(x.shape[:2])
    paths = list(all_partitions(len(low)))
    own = {
        rows: autoregression(x, starts, rows, weights, **hypers)
        for rows in {b for z in paths for b in blocks(z)}
    }
    return x, {
        z: path_probability(z, starts, *chain) * factor * math.prod(own[b] for b in blocks(z))
        for z in paths
    }
