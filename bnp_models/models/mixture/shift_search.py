"""Where the covariates' effects start. Nothing here is exact.

Least squares is wrong when the clusters' shares go with the covariates, as when a batch lacks a
cluster. Each batch's clusters would then be found apart, and no exact move would line them up.
"""

import numpy as np
from scipy.special import logsumexp

MOST_ROWS = 1500
COUNTS = (2, 3, 4, 5, 6, 8, 11, 15)  # Of the clusters that are tried.
STARTS, STEPS = 6, 15
ROWS_PER_CLUSTER = 8


def likeliest_effects(rng: np.random.Generator, x: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return the effects of the best, by BIC, of some normal mixtures with one covariance."""
    rows = rng.permutation(len(x))[: max(MOST_ROWS, 20 * design.shape[1])]
    x, design = x[rows], design[rows] - design[rows].mean(0)
    missing = np.isnan(x)
    middle = np.where(missing, 0, x).sum(0) / np.maximum((~missing).sum(0), 1)
    x = np.where(missing, 0, x - middle)
    plain = np.linalg.lstsq(design, x)[0]
    for _ in range(10 * missing.any()):
        plain = np.linalg.lstsq(design, x := np.where(missing, design @ plain, x))[0]
    spread = np.maximum((x - design @ plain).std(0), 1e-6 * x.std(0)) + 1e-150
    x, plain = x / spread, plain / spread
    best, effects = _fit(x, design, np.ones((len(x), 1)))
    for count in (k for k in COUNTS if k * ROWS_PER_CLUSTER <= len(x) - design.shape[1]):
        for start in range(STARTS):
            shares = _seeded(
                rng, x - design @ (effects if start % 2 else plain), design, count, start
            )
            best, effects = max((best, effects), _fit(x, design, shares), key=lambda each: each[0])
    return effects * spread


def _seeded(
    rng: np.random.Generator, left: np.ndarray, design: np.ndarray, count: int, start: int
) -> np.ndarray:
    """Seat the rows with seeds that lie far apart. Most starts take all from like covariates."""
    gaps = ((design - design[rng.integers(len(design))]) ** 2 / (design.var(0) + 1e-300)).sum(1)
    chances = 1.0 * (gaps <= np.quantile(gaps, 0.25 if start > 1 else 1))
    distances = [((left - left[rng.choice(np.flatnonzero(chances))]) ** 2).sum(1)]
    for _ in range(count - 1):
        weights = chances * np.min(distances, axis=0) + 1e-12
        distances.append(
            ((left - left[rng.choice(len(left), p=weights / weights.sum())]) ** 2).sum(1)
        )
    return np.eye(count)[np.argmin(distances, axis=0)]


def _fit(x: np.ndarray, design: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """Improve each row's `shares` of the clusters by EM. Return minus half the BIC, and effects."""
    (n, size), count = x.shape, shares.shape[1]
    for _ in range(STEPS if count > 1 else 1):
        sizes = shares.sum(0) + 1e-9
        means, usual = shares.T @ x / sizes[:, None], shares.T @ design / sizes[:, None]
        gram = (
            design.T @ design - (usual.T * sizes) @ usual + 1e-6 * np.diag(design.var(0) + 1e-300)
        )
        effects = np.linalg.solve(gram, design.T @ x - (usual.T * sizes) @ means)
        left, centres = x - design @ effects, means - usual @ effects
        covariance = (left.T @ left - (centres.T * sizes) @ centres) / n + 1e-4 * np.eye(size)
        whitener = np.linalg.inv(np.linalg.cholesky(covariance)).T
        left, centres = left @ whitener, centres @ whitener
        log_p = left @ centres.T - (centres**2).sum(1) / 2 + np.log(sizes / n)
        shares = np.exp(log_p - (totals := logsumexp(log_p, axis=1, keepdims=True)))
    fit = totals.sum() - (left**2).sum() / 2 + n * np.log(whitener.diagonal()).sum()
    return fit - count * (size + 1) / 2 * np.log(n), effects
