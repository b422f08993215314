"""Arithmetic for loops that should use vector instructions.

A loop that calls the C library's exp or log cannot use them. These versions are plain arithmetic,
accurate to rounding, and run several times faster.
"""

import math

import numpy as np

from bnp_models.compiling import inlined, summing

_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # Their sum is log(2).
_ROUNDER = 1.5 * 2.0**52  # Adding this rounds to a whole number and leaves it in the low bits.
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_LOG_SERIES = tuple(2 / n for n in range(21, 0, -2))


@inlined
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """Target += factor * source, over the length of `source`."""
    for j in range(len(source)):
        target[j] += factor * source[j]


@summing
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Return an inner product in double precision, over the length of `first`."""
    total = 0.0
    for j in range(len(first)):
        total += np.float64(first[j]) * np.float64(second[j])
    return total


@inlined
def exp(x: float) -> float:
    """Return e^x; zero below -600, and e^600 above 600."""
    bounded = min(max(x, -600.0), 600.0)
    shifted = bounded * (1 / math.log(2)) + _ROUNDER
    doublings = shifted - _ROUNDER
    rest, total = bounded - doublings * _LOG_2_HIGH - doublings * _LOG_2_LOW, 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return float(total * power) if x > -600 else 0.0


@inlined
def log(x: float) -> float:
    """Return the logarithm of a positive, finite, normal number."""
    bits = np.float64(x).view(np.int64)
    doublings = (bits - _ROOT_HALF_BITS) >> 52
    near_one = float(np.int64(bits - (doublings << 52)).view(np.float64))
    ratio, total = (near_one - 1) / (near_one + 1), 0.0
    for coefficient in _LOG_SERIES:  # log(m) = 2 artanh((m - 1) / (m + 1))
        total = total * (ratio * ratio) + coefficient
    return float(np.int32(doublings)) * math.log(2) + total * ratio
