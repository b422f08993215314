"""Tell whether a table's correlations are those of weak, round groups, and nothing else.

A full covariance can pass such groups off as one, and a chain cannot cross from that account to
the other. So the two are compared before sampling, at equal numbers of parameters: independent
columns around K centres, against one group with K - 1 continuous factors. A tie goes to the latter.
"""

import math

import numpy as np
import pandas as pd
from scipy.special import chdtri, entr, ndtri

FEWEST_ROWS, MOST_ROWS, MOST_GROUPS = 100, 2000, 4
LEAD = 2.0  # In log likelihood, that the groups need.
CHANCE = 1e-3  # Of taking correlations that are noise for real ones.
CLUSTER_COST = 6.0  # For each column: about what the correlated model needs to add a cluster.
STARTS, ROUNDS, CONTROLS = 3, 40, 19


def hides_round_groups(values: np.ndarray) -> bool:
    """Judge rows by columns. Only complete rows count, since any filling would favour one side."""
    values = values[~np.isnan(values).any(1)]
    values = values[:: 1 + len(values) // MOST_ROWS]
    n, size = values.shape
    if n < max(FEWEST_ROWS, 5 * size) or size < 3 or not np.ptp(values, axis=0).all():
        return False
    x = _normal_scores(values)  # Skew is no group.
    if not _are_correlated(x.T @ x / n, n):
        return False
    lead, shares = _lead(x)
    if lead < LEAD or _are_correlated(_within(x, shares), n):
        return False
    raw = _standardised(values)
    narrowing = np.linalg.slogdet(raw.T @ raw / n)[1] - np.linalg.slogdet(_within(raw, shares))[1]
    gain = n * narrowing / 2 - n * entr(shares.mean(0)).sum() + entr(shares).sum()
    if gain > CLUSTER_COST * size * (shares.shape[1] - 1):
        return False
    # Ties favour groups. So the lead must also beat those of tables that have the same ties.
    return all(lead > _lead(_without_groups(x, seed))[0] for seed in range(CONTROLS))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    return _standardised(ndtri((pd.DataFrame(values).rank().to_numpy() - 0.5) / len(values)))


def _lead(x: np.ndarray) -> tuple[float, np.ndarray]:
    """Return how much better the best groups fit than the best factors, and the rows' shares."""
    (n, size), counts = x.shape, range(2, MOST_GROUPS + 1)
    correlations, price = x.T @ x / n, size * math.log(n) / 2
    as_factors = max(_factors(correlations, n, k - 1) - k * price for k in counts)
    fits = [_groups(x, correlations, k, start) for k in counts for start in range(STARTS)]
    log_p, shares = max(fits, key=lambda fit: fit[0] - fit[1].shape[1] * price)
    return log_p - shares.shape[1] * price - as_factors, shares


def _without_groups(x: np.ndarray, seed: int) -> np.ndarray:
    """Rearrange each column's cells by a normal law that gives about the same correlations."""
    n, ordered = len(x), np.sort(x, axis=0)
    kept = ndtri((np.arange(n) + 0.5) / n) @ ordered / n  # Ties weaken correlations.
    latent = x.T @ x / n / np.outer(kept, kept)
    np.fill_diagonal(latent, 1)
    sizes, vectors = np.linalg.eigh(latent)
    drawn = np.random.default_rng(seed).normal(size=x.shape) * np.sqrt(sizes.clip(0)) @ vectors.T
    return np.take_along_axis(ordered, drawn.argsort(0).argsort(0), 0)


def _standardised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(0)) / x.std(0)


def _are_correlated(covariance: np.ndarray, n: int) -> bool:
    """Bartlett's test."""
    size, log_det = len(covariance), np.linalg.slogdet(covariance)[1]
    statistic = (n - (2 * size + 11) / 6) * (np.log(np.diag(covariance)).sum() - log_det)
    return not statistic < chdtri(size * (size - 1) / 2, CHANCE)


def _within(x: np.ndarray, shares: np.ndarray) -> np.ndarray:
    sums = shares.T @ x
    return (x.T @ x - sums.T / shares.sum(0) @ sums) / len(x) + 1e-9 * np.eye(x.shape[1])


def _factors(correlations: np.ndarray, n: int, n_factors: int) -> float:
    """Return the log likelihood of a factor analysis, less the normal's constant."""
    noise = np.full(len(correlations), 0.5)
    for _ in range(ROUNDS):
        root = np.sqrt(noise)
        sizes, vectors = np.linalg.eigh(correlations / np.outer(root, root))
        loadings = root[:, None] * (vectors * np.sqrt(np.maximum(sizes - 1, 0)))[:, -n_factors:]
        noise = np.maximum(1 - (loadings**2).sum(1), 1e-4)
    fitted = loadings @ loadings.T + np.diag(noise)
    return -n / 2 * (np.linalg.slogdet(fitted)[1] + np.trace(np.linalg.solve(fitted, correlations)))


def _groups(
    x: np.ndarray, correlations: np.ndarray, k: int, start: int
) -> tuple[float, np.ndarray]:
    """Fit k centres with one variance for each column, by EM. Also return the rows' shares."""
    leading = np.linalg.eigh(correlations)[1][:, 1 - k :]
    directions = np.random.default_rng(start).normal(size=(leading.shape[1], k))
    log_p = 3 * x @ leading @ (directions - directions.mean(1, keepdims=True))
    shares = np.exp(log_p - log_p.max(1, keepdims=True))
    for _ in range(ROUNDS):
        shares = (shares + 1e-12) / shares.sum(1, keepdims=True)
        sizes = shares.sum(0)
        centres = shares.T @ x / sizes[:, None]
        variances = np.maximum(1 - sizes @ centres**2 / len(x), 1e-4)
        log_p = (
            x @ (centres / variances).T + np.log(sizes / len(x)) - centres**2 @ (0.5 / variances)
        )
        shares = np.exp(log_p - (largest := log_p.max(1, keepdims=True)))
    total = (np.log(shares.sum(1)) + largest[:, 0]).sum()
    total -= len(x) / 2 * (np.log(variances) + 1 / variances).sum()
    return total, (shares + 1e-12) / shares.sum(1, keepdims=True)
