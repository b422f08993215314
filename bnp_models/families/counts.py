"""Arithmetic for counts so large that differences of lgamma cancel, and where it ends."""

import math

import numpy as np

from bnp_models._jit import lean
from bnp_models.data.columns import Column

SMALL = 64  # Counts below this repeat, so their terms are computed once per call.
# The sampler subtracts terms of size T log T. Up to this T, rounding moves a weight by about 1%.
LARGEST_TOTAL = 1e12
_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


@lean
def _stirling_error(x: float) -> float:
    """Return lgamma(x) less Stirling's formula for it."""
    if x < 30:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - _HALF_LOG_TAU
    square = x * x
    return (1 / 12 - (1 / 360 - (1 / 1260 - 1 / (1680 * square)) / square) / square) / x


@lean
def _deviance(x: float, mean: float) -> float:
    """Return x log(x / mean) + mean - x, also where the two are close."""
    v = (x - mean) / (x + mean)
    if abs(v) > 0.1:
        return x * math.log(x / mean) + mean - x
    series = 0.0
    for power in range(17, 1, -2):
        series = (series + 1 / power) * v * v
    return (x - mean + 2 * x * series) * v


@lean
def log_beta_term(a: float, b: float, odds: float) -> float:
    """Return the log of q^a (1 - q)^b / B(a, b), for q with these odds.

    In this saddle-point form, no term is much larger than the result.
    """
    n = a + b
    peak = 0.5 * math.log(a * (b / n)) - _HALF_LOG_TAU
    peak += _stirling_error(n) - _stirling_error(a) - _stirling_error(b)
    return peak - _deviance(a, n / (1 + 1 / odds)) - _deviance(b, n / (1 + odds))


@lean
def log_negative_binomial(count: float, r: float, odds: float) -> float:
    """Return the log probability of `count`, where the mean is `r` times `odds`."""
    if count == 0:
        return -r * math.log1p(odds)
    return log_beta_term(count, r, odds) - math.log(count)


def refuse_totals(columns: tuple[Column, ...], totals: np.ndarray, model: str) -> None:
    """Refuse a column whose terms in the sampler's weights are too large to cancel."""
    for column, total in zip(columns, totals, strict=True):
        if total > LARGEST_TOTAL:
            raise ValueError(
                f"Column {column.name!r} has counts too large for {model} to weigh accurately "
                f"({total:.2g} in all, and the limit is {LARGEST_TOTAL:.0e}). Use the default, "
                f"bnp.BetaNegativeBinomial(), or set types={{{column.name!r}: 'real'}}."
            )
