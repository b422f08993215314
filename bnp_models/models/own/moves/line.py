"""Slice sampling along a line, by the doubling procedure of Neal (2003, figures 4 to 6).

Its cost grows with the logarithm of the error in the first width, so it needs no tuning.
"""

import functools
from collections.abc import Callable

import numpy as np

MOST_DOUBLINGS = 40


def slice_step(rng: np.random.Generator, log_density: Callable[[float], float]) -> float:
    """Return a step from 0 that leaves the density invariant."""
    log_density = functools.cache(log_density)
    level = log_density(0.0) - rng.standard_exponential()

    def inside(step: float) -> bool:
        return log_density(step) >= level

    low = -rng.random()
    high = low + 1
    for _ in range(MOST_DOUBLINGS):
        if not (inside(low) or inside(high)):
            break
        low, high = (2 * low - high, high) if rng.random() < 0.5 else (low, 2 * high - low)
    bracket = low, high
    while True:
        step = low + (high - low) * rng.random()
        if step == 0 or (inside(step) and _reversible(inside, step, *bracket)):
            return step
        low, high = (step, high) if step < 0 else (low, step)


def _reversible(inside: Callable[[float], bool], step: float, low: float, high: float) -> bool:
    """Tell whether doubling from `step` could have led to the same bracket."""
    parted = False
    while high - low > 1.1:
        middle = (low + high) / 2
        parted |= (middle > 0) != (middle > step)
        low, high = (low, middle) if step < middle else (middle, high)
        if parted and not (inside(low) or inside(high)):
            return False
    return True
