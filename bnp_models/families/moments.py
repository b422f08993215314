"""Sufficient statistics that several one-column families share."""

import math

import numpy as np

from bnp_models._jit import lean


@lean
def add_totals(
    prior: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    """Keep the number of observed cells and their sum."""
    for row in rows:
        if not math.isnan(x[0, row]):
            stats[z[row], 0] += 1.0
            stats[z[row], 1] += x[0, row]


@lean
def add_moments(
    prior: np.ndarray, x: np.ndarray, rows: np.ndarray, z: np.ndarray, stats: np.ndarray
) -> None:
    """Keep the number of observed cells, and their sum and sum of squares from the origin."""
    origin, cells = prior[-1], x[0]
    for row in rows:  # Unsigned indices spare Numba its test for negative ones.
        offset, k = cells[np.uint64(row)] - origin, np.uint64(z[np.uint64(row)])
        if not math.isnan(offset):
            stats[k, 0] += 1.0
            stats[k, 1] += offset
            stats[k, 2] += offset * offset


@lean
def retally_moments(
    prior: np.ndarray, x: np.ndarray, column: int, z: np.ndarray, stats: np.ndarray
) -> None:
    """Renew the two sums of `add_moments`."""
    for k in range(len(stats)):
        stats[k, 1] = stats[k, 2] = 0.0
    for row, k in enumerate(z):
        offset = x[0, row] - prior[-1]
        if not math.isnan(offset):
            stats[k, 1] += offset
            stats[k, 2] += offset * offset


@lean
def summarise(stats: np.ndarray, origin: float, mean: float) -> tuple[float, float, float]:
    """Return the number of cells, their average minus `mean`, and their scatter."""
    n = stats[0]
    if n == 0:
        return 0.0, 0.0, 0.0
    average = stats[1] / n
    return n, average + (origin - mean), max(stats[2] - n * average**2, 0.0)


@lean
def add_normal(mean: float, variance: float, x: np.ndarray, out: np.ndarray) -> None:
    """Add the normal log density of each observed cell."""
    constant, half_precision = -0.5 * math.log(2 * math.pi * variance), 0.5 / variance
    for i in range(len(out)):
        value = constant - half_precision * (x[0, i] - mean) ** 2
        out[i] += 0.0 if math.isnan(value) else value


@lean
def log_beta(a: float, b: float) -> float:
    """Log of the beta function."""
    small, large = min(a, b), max(a, b)
    if large < 1e6:
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    # Stirling's series for lgamma(a + b) - lgamma(large), whose two terms would cancel.
    rise = (large - 0.5) * math.log1p(small / large) + small * (math.log(a + b) - 1)
    return math.lgamma(small) - rise + small / (a + b) / (12 * large)


@lean
def set_law(out: np.ndarray, centre: float, scale: float, dof: float) -> None:
    """Give every row of a lone column the same law."""
    for i in range(out.shape[2]):
        out[0, 0, i], out[1, 0, i], out[2, 0, i] = centre, scale, dof
