"""Where the covariates' effects start. Nothing here is exact.

Least squares is wrong when the clusters' shares go with the covariates, as when a batch lacks a
cluster. Each batch's clusters would then be found apart, and no exact move would line them up.
So quick normal mixtures find such clusters, and then try joining them in pairs.

Those mixtures let the clusters' shares follow the covariates. So they prefer the fewest clusters
and the smallest effects, and gain nothing by laying each batch's largest cluster over the others'.
"""

from typing import NamedTuple

import numpy as np

MOST_ROWS = 1000
COUNTS = (2, 3, 4, 6, 9, 13, 18)  # Of the clusters that are tried.
STARTS, STEPS, TRIAL_STEPS = 3, 15, 3
ROWS_PER_CLUSTER = 8
RAREST = 1e-3  # Of a cluster's share, at any covariates.
DESCENTS = 6  # The best fits that are joined further, each twice.
MOST_PAIRS = 40  # That one round tries to join.
APART = 0.5  # In standard deviations, between the mean covariates of a pair that is worth trying.


class Fit(NamedTuple):
    """A normal mixture with one covariance, below the covariates."""

    merit: float  # Minus half the BIC, with a price on large effects.
    effects: np.ndarray
    shares: np.ndarray  # Rows by clusters.


def likeliest_effects(rng: np.random.Generator, x: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return the effects under which the rows of `x` cluster best."""
    rows = rng.permutation(len(x))[: max(MOST_ROWS, 20 * design.shape[1])]
    x, design = x[rows], design[rows] - design[rows].mean(0)
    missing, widths = np.isnan(x), np.where(design.std(0) > 0, design.std(0), 1)
    middle = np.where(missing, 0, x).sum(0) / np.maximum((~missing).sum(0), 1)
    x, design = np.where(missing, 0, x - middle), design / widths
    plain = np.linalg.lstsq(design, x)[0]
    for _ in range(10 * missing.any()):
        plain = np.linalg.lstsq(design, x := np.where(missing, design @ plain, x))[0]
    spread = np.maximum((left := x - design @ plain).std(0), 1e-6 * x.std(0)) + 1e-150
    x, fits = x / spread, [_fit(x / spread, design, np.ones((len(x), 1)), 1)]
    for count in (k for k in COUNTS if k * ROWS_PER_CLUSTER <= len(x) - design.shape[1]):
        for _ in range(STARTS):
            unshifted = _fit(x, design[:, :0], _seeded(rng, x / (x.std(0) + 1e-150), count), STEPS)
            starts = unshifted.shares, _seeded(rng, left / spread, count)
            fits += [_fit(x, design, shares, STEPS) for shares in starts]
    fits.sort(key=lambda each: -each.merit)
    ends = [_joined(rng, x, design, each) for each in fits[:DESCENTS] * 2]
    return max(ends, key=lambda each: each.merit).effects * spread / widths[:, None]


def _seeded(rng: np.random.Generator, x: np.ndarray, count: int) -> np.ndarray:
    """Seat each row with the nearest of some seeds that lie far apart."""
    distances, chances = list[np.ndarray](), np.ones(len(x))
    for _ in range(count):
        distances.append(((x - x[rng.choice(len(x), p=chances / chances.sum())]) ** 2).sum(1))
        chances = np.min(distances, axis=0) ** 2 + 1e-12
    return np.eye(count)[np.argmin(distances, axis=0)]


def _joined(rng: np.random.Generator, x: np.ndarray, design: np.ndarray, fit: Fit) -> Fit:
    """Join random pairs of clusters that differ in their covariates, for as long as that pays."""
    usual = fit.shares.T @ design / (fit.shares.sum(0)[:, None] + 1e-9)
    pairs = np.argwhere(np.triu(abs(usual[:, None] - usual).max(2) > APART))
    for a, b in rng.permutation(pairs)[:MOST_PAIRS]:
        shares = np.delete(fit.shares, b, axis=1)
        shares[:, a] += fit.shares[:, b]
        if (trial := _fit(x, design, shares, TRIAL_STEPS)).merit > fit.merit:
            return _joined(rng, x, design, _fit(x, design, trial.shares, STEPS))
    return fit


def _fit(x: np.ndarray, design: np.ndarray, shares: np.ndarray, steps: int) -> Fit:
    """Improve each row's `shares` of the clusters by EM."""
    (n, size), count = x.shape, shares.shape[1]
    regress = np.linalg.solve(design.T @ design + 1e-3 * np.eye(design.shape[1]), design.T)
    for _ in range(steps):
        sizes = shares.sum(0) + 1e-9
        means, usual = shares.T @ x / sizes[:, None], shares.T @ design / sizes[:, None]
        gram = design.T @ design - (usual.T * sizes) @ usual + 1e-3 * np.eye(design.shape[1])
        effects = np.linalg.solve(gram, design.T @ x - (usual.T * sizes) @ means)
        left, centres = x - design @ effects, means - usual @ effects
        covariance = (left.T @ left - (centres.T * sizes) @ centres) / n + 1e-4 * np.eye(size)
        whitener = np.linalg.inv(np.linalg.cholesky(covariance)).T
        chances = np.maximum(sizes / n + design @ (regress @ shares), RAREST)
        left, centres = left @ whitener, centres @ whitener
        log_p = (
            left @ centres.T - (centres**2).sum(1) / 2 + np.log(chances / chances.sum(1)[:, None])
        )
        shares = np.exp(log_p - (largest := log_p.max(1, keepdims=True)))
        shares /= (totals := shares.sum(1, keepdims=True))
    fit = (
        (largest + np.log(totals)).sum()
        - (left**2).sum() / 2
        + n * np.log(whitener.diagonal()).sum()
    )
    fit -= np.log1p(n * effects**2 / covariance.diagonal()).sum() / 2  # A prior like 1 / |effect|.
    return Fit(fit - count * (size + 1 + design.shape[1]) / 2 * np.log(n), effects, shares)
