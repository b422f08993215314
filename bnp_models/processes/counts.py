"""What the IBP and the sparse product share: how features come into use.

Each has `size` columns (K or M, perhaps infinite) and a total `mass`. At step i = 0, 1, ..., a
column not yet in use opens with odds (mass / size) : (start + i).

    process   mass            start    steps
    IBP       theta * gamma   theta    N
    sparse    gamma           1 - d    N - 1

So a column stays unused with probability exp(-(mass / size) * exposure), where the *exposure* is
``soft_harmonic(start, steps, mass / size)``.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from bnp_models._jit import compiled, lean

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen

type CountLaw = rv_frozen


def mean_count(mass: float, size: float, exposure: float) -> float:
    """Return the mean number of columns in use."""
    return mass * exposure if math.isinf(size) else -size * math.expm1(-mass / size * exposure)


def count_law(mass: float, size: float, exposure: float) -> CountLaw:
    """Return the law of the number of columns in use."""
    from scipy import stats

    mean = mean_count(mass, size, exposure)
    # SciPy's binomial takes 64-bit integers, and beyond them it equals the Poisson to rounding.
    return stats.poisson(mean) if size > 2**62 else stats.binom(int(size), mean / size)


@lean
def log_placements(n_used: int, mass: float, size: float, exposure: float) -> float:
    """Log of C(size, n_used) (mass / size)^n_used P(unused)^(size - n_used), or of its limit."""
    if n_used > size:
        return -math.inf
    total = -mass * (1 - n_used / size) * exposure
    for i in range(n_used):
        total += math.log(mass * (1 - i / size) / (i + 1))
    return total


def opening_steps(
    rng: np.random.Generator, mass: float, start: float, steps: int, size: float = math.inf
) -> np.ndarray:
    """Run the steps, and return the one at which each column opened, in order."""
    if math.isinf(size) and steps > 10**7:
        return _thinned_steps(rng, mass, start, steps)
    counts = np.zeros(steps, np.int64)
    _open_columns(rng, counts, mass, start, size)
    return np.repeat(np.arange(steps), counts)


@compiled
def _open_columns(
    rng: np.random.Generator, counts: np.ndarray, mass: float, start: float, size: float
) -> None:
    unused = size
    for i in range(len(counts)):
        if math.isinf(size):
            counts[i] = rng.poisson(mass / (start + i))
            continue
        # A binomial, drawn by skipping to each success: accurate even for 1e15 trials.
        hazard = math.log1p(mass / size / (start + i))
        tried = np.ceil(rng.standard_exponential() / hazard)
        while tried <= unused:
            counts[i] += 1
            tried += np.ceil(rng.standard_exponential() / hazard)
        unused -= counts[i]


def _thinned_steps(rng: np.random.Generator, mass: float, start: float, steps: int) -> np.ndarray:
    """Draw the same Poisson counts without visiting every step, by thinning."""
    span = math.log1p((steps - 1) / start)
    later = np.ceil(start * np.expm1(span * (1 - rng.random(rng.poisson(mass * span)))))
    kept = rng.random(len(later)) * np.log1p(1 / (start + later - 1)) < 1 / (start + later)
    return np.concatenate([np.zeros(rng.poisson(mass / start)), np.sort(later[kept])])
