"""A row's predictive as a function of its weight, and with that weight summed out."""

import math

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.vector_math import exp, log


@inlined
def log_kernel(weight: float, kappa: float, dof: float, distance: float, n_seen: float) -> float:
    """The part of a row's predictive, a t with `dof` degrees of freedom, that has its weight."""
    inverse = weight * kappa / (weight + kappa)
    return n_seen / 2 * log(inverse) - (dof + n_seen) / 2 * log(1 + distance * inverse)


@compiled
def over_weights(
    df: float, kappa: float, dof: float, distance: float, n_seen: float
) -> tuple[np.ndarray, float]:
    """Integrate `log_kernel` over the weight's prior, by the trapezoid rule in its logarithm.

    Return the nodes above their shares, and the log of the integral. No exact move uses this.
    """
    if math.isinf(df):
        return np.ones((2, 1)), log_kernel(1.0, kappa, dof, distance, n_seen)
    a, shape = df / 2, (df + n_seen) / 2
    step = min(0.9 / math.sqrt(shape), 0.5)
    high = math.log((shape + 6 * math.sqrt(shape) + 12) / a)
    low = math.log(min(shape / (a + distance * (dof + n_seen) / 2), 1.0))
    low = max(low - 6 / math.sqrt(shape) - 15 / shape, -600.0)
    table, largest, total = np.empty((2, int((high - low) / step) + 2)), -math.inf, 0.0
    nodes, shares = table[0], table[1]
    for j in range(len(nodes)):
        t = low + step * j
        nodes[j] = exp(t)
        shares[j] = a * (t - nodes[j] + 1) + log_kernel(nodes[j], kappa, dof, distance, n_seen)
    for share in shares:
        largest = max(largest, share)
    for j in range(len(nodes)):
        shares[j] = exp(shares[j] - largest)
    for share in shares:
        total += share
    return table, largest + math.log(total * step) + a * (math.log(a) - 1) - math.lgamma(a)


@lean
def _polygammas(x: float) -> tuple[float, float]:
    """Return the mean and the variance of the logarithm of a Gamma(x) variable."""
    mean = variance = 0.0
    while x < 6:
        mean, variance, x = mean - 1 / x, variance + 1 / x**2, x + 1
    u = 1 / x
    mean += log(x) - u / 2 - u**2 / 12 + u**4 / 120
    return mean, variance + u + u**2 / 2 + u**3 / 6 - u**5 / 30


@lean
def nearest_student(table: np.ndarray, offset: float, dof: float) -> tuple[float, float]:
    """Return the squared scale and degrees of freedom of one t, in place of a mixture of them.

    Given its weight, a cell is normal with variance (1 / weight + offset) / chi-square(dof). The
    t that is returned has the same mean and variance of the logarithm of that.
    """
    total = first = second = 0.0
    for j in range(table.shape[1]):
        share, term = table[1, j], log(1 / table[0, j] + offset)
        total, first, second = total + share, first + share * term, second + share * term**2
    (mean, variance), half = _polygammas(dof / 2), dof / 2
    wanted = variance + max(second / total - (first / total) ** 2, 0.0)
    own_mean, own_variance = mean, variance
    for _ in range(40):  # One over the variance rises by about one with each half.
        if abs(own_variance - wanted) < 1e-6 * wanted:
            break
        half += 1 / wanted - 1 / own_variance
        own_mean, own_variance = _polygammas(half)
    return math.exp(first / total - mean + own_mean) / (2 * half), 2 * half
