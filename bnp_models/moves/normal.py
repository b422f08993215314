"""The standard normal law between two ends, either of which may be infinite."""

import math

import numpy as np

from bnp_models._jit import inlined, lean
from bnp_models._jit.vector_math import exp

FAR = 30.0  # Beyond this the tail's probability is near underflow, and it is all but exponential.


@inlined
def upper_tail(z: float) -> float:
    """Return P(Z > z)."""
    return math.erfc(z * 0.5**0.5) / 2 if abs(z) < math.inf else 1.0 * (z < 0)


@lean
def log_between(a: float, b: float) -> float:
    """Return log P(a < Z < b)."""
    if b < -a:  # Upper tails keep their digits.
        a, b = -b, -a
    if a < FAR:
        return math.log(max(upper_tail(a) - upper_tail(b), 1e-300))
    rate = a + 1 / a
    inside = max(-math.expm1((a - b) * (a + b) / 2 - math.log((b + 1 / b) / rate)), 1e-300)
    return math.log(inside / rate) - (a * a + math.log(2 * math.pi)) / 2


@lean
def draw_between(rng: np.random.Generator, a: float, b: float) -> float:
    """Draw Z given a < Z < b, by rejection from the best of three envelopes (Robert, 1995)."""
    sign = 1.0
    if b < -a:
        a, b, sign = -b, -a, -1.0
    nearest = max(a, 0.0)
    while True:
        if not (b - nearest) * (b + nearest) > 3:  # The density varies little.
            z = a + (b - a) * rng.random()
            if not rng.random() > exp((nearest - z) * (nearest + z) / 2):
                return sign * z
        elif a < 0.3:
            z = rng.standard_normal()
            z = abs(z) if a >= 0 else z
            if a <= z <= b:
                return sign * z
        else:
            rate = (a + math.sqrt(a * a + 4)) / 2
            z = a + rng.standard_exponential() / rate
            if z <= b and rng.random() < exp(-((z - rate) ** 2) / 2):
                return sign * z


@lean
def quantile_between(a: float, b: float, u: float) -> tuple[float, float]:
    """Return `log_between`, and the quantile `u` there to within 5e-4. Only queries use it."""
    sign = 1.0
    if b < -a:
        a, b, u, sign = -b, -a, 1 - u, -1.0
    if a >= FAR:
        return log_between(a, b), sign * (a - math.log1p(u * math.expm1(-a * (b - a))) / a)
    above = upper_tail(a)
    inside = max(above - upper_tail(b), 1e-300)
    tail = above - u * inside
    # Abramowitz and Stegun, 26.2.23.
    t = math.sqrt(-2 * math.log(max(min(tail, 1 - tail), 1e-300)))
    t -= (2.515517 + (0.802853 + 0.010328 * t) * t) / (
        1 + (1.432788 + (0.189269 + 0.001308 * t) * t) * t
    )
    return math.log(inside), sign * min(max(t if tail < 0.5 else -t, a), b)
