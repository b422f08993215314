"""Arithmetic for loops that should use vector instructions.

A loop that calls the C library's exp or log cannot use them. These versions are plain arithmetic,
accurate to rounding, and run several times faster.
"""

import math

import numpy as np

from bnp_models._jit import inlined, summing

_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # Their sum is log(2).
_ROUNDER = 1.5 * 2.0**52  # Adding this rounds to a whole number and leaves it in the low bits.
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(14))
_LOG_SERIES = tuple(2 / n for n in range(1, 29, 2))


@inlined
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """Target += factor * source, over the length of `source`."""
    for j in range(len(source)):
        target[j] += factor * source[j]


@summing
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Return an inner product in double precision, over the length of `first`."""
    found = 0.0
    for j in range(len(first)):
        found += np.float64(first[j]) * np.float64(second[j])
    return found


@summing
def total(values: np.ndarray) -> float:
    """Return a sum."""
    found = 0.0
    for j in range(len(values)):
        found += values[j]
    return found


@inlined
def _series(c: tuple[float, ...], x: float) -> float:
    """Sum 14 terms of a power series in pairs (Estrin), so that few steps wait for each other."""
    square = x * x
    fourth = square * square
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * square
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * square
    high = (c[8] + c[9] * x) + (c[10] + c[11] * x) * square + (c[12] + c[13] * x) * fourth
    return low + (middle + high * fourth) * fourth


@inlined
def exp(x: float) -> float:
    """Return e^x; zero below -600, and e^600 above 600."""
    bounded = min(max(x, -600.0), 600.0)
    shifted = bounded * (1 / math.log(2)) + _ROUNDER
    doublings = shifted - _ROUNDER
    series = _series(_EXP_SERIES, bounded - doublings * _LOG_2_HIGH - doublings * _LOG_2_LOW)
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return float(series * power) if x > -600 else 0.0


@inlined
def log(x: float) -> float:
    """Return the logarithm of a positive, finite, normal number."""
    bits = np.float64(x).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> 52
    near_one = float(np.int64(bits - (doublings << 52)).view(np.float64))
    ratio = (near_one - 1) / (near_one + 1)
    series = _series(_LOG_SERIES, ratio * ratio)  # log(m) = 2 artanh((m - 1) / (m + 1))
    return float(np.int32(doublings)) * math.log(2) + series * ratio
