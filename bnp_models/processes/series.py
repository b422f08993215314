"""The sums behind the laws, written to stay accurate at extreme parameters."""

import math

import numpy as np
from scipy.special import gammaln

from bnp_models._jit import lean

_DIRECT_TERMS = 200  # From here on, Stirling's series is exact to rounding.


@lean
def _log1p_over(step: float, x: float) -> float:
    """log(1 + step / x) / step, which is 1 / x at step = 0."""
    return math.log1p(step / x) / step if step > 0 else 1 / x


@lean
def _stirling_rest(step: float, x: float) -> float:
    """(log Gamma(x + step) - log Gamma(x)) / step - log(x + step) for large x."""
    y, t = x + step, step / x
    # log(1 + t) / t - 1, which would cancel for small t.
    bend = t * (t * (1 / 3 - t * (1 / 4 - t / 5)) - 1 / 2) if t < 1e-3 else math.log1p(t) / t - 1
    corrections = -1 / (12 * x * y) + (x * x + x * y + y * y) / (360 * (x * y) ** 3)
    return bend - _log1p_over(step, x) / 2 + corrections


@lean
def soft_harmonic(start: float, n: int, step: float) -> float:
    """Sum log(1 + step / (start + i)) / step over i < n, in constant time.

    At step = 0 this is the harmonic sum of 1 / (start + i). With step = gamma / M it gives the
    laws for finite and infinite M in one formula, and never adds gamma / M to anything larger.
    """
    total = 0.0
    for i in range(min(n, _DIRECT_TERMS)):
        total += _log1p_over(step, start + i)
    if n > _DIRECT_TERMS:
        low, high = start + _DIRECT_TERMS, start + n
        total += math.log1p((n - _DIRECT_TERMS) / (low + step))
        total += _stirling_rest(step, high) - _stirling_rest(step, low)
    return total


def log_rising(a: float, n: int) -> float:
    """Return the log of (a)_n = a (a + 1) ... (a + n - 1)."""
    if a > 1 + n:  # The difference of two huge log-gammas would lose digits.
        return float(np.log(a + np.arange(n)).sum())
    return math.lgamma(a + n) - math.lgamma(a)


def log_assignments(
    log_used: np.ndarray, log_unused: np.ndarray, multiplicities: np.ndarray
) -> np.ndarray:
    """Sum over the ways of giving blocks distinct items, a product of weights, in logs.

    Item i has weight ``log_used[i, s]`` under a block of kind s, and ``log_unused[i]`` under
    none. Entry m of the result is for m[s] distinguishable blocks of each kind s, up to
    `multiplicities`.
    """
    shape = tuple(int(m) + 1 for m in multiplicities)
    if math.prod(shape) > 2**22:
        raise ValueError("Too many different sizes to sum over exactly; the limit is about 22.")
    table = np.full(shape, -np.inf)
    table[(0,) * len(shape)] = 0.0
    for used, unused in zip(log_used, log_unused, strict=True):
        before, table = table, np.asarray(table + unused)
        for kind, weight in enumerate(used):
            after = np.moveaxis(table, kind, 0)
            after[1:] = np.logaddexp(after[1:], np.moveaxis(before, kind, 0)[:-1] + weight)
    return table + gammaln(np.indices(shape) + 1).sum(0)
