"""Small random draws that every kernel needs."""

import math

import numpy as np

from bnp_models._jit import Kernel, closure, inlined, lean
from bnp_models._jit.vector_math import exp


@inlined
def draw_index(rng: np.random.Generator, n: int) -> int:
    """Draw uniformly from 0 .. n - 1."""
    return int(rng.random() * n)


@inlined
def draw_pair(rng: np.random.Generator, n: int) -> tuple[int, int]:
    """Draw an ordered pair of different indices."""
    first, second = draw_index(rng, n), draw_index(rng, n - 1)
    return first, second + (second >= first)


@lean
def shuffle(rng: np.random.Generator, items: np.ndarray) -> None:
    """Put `items` in uniformly random order."""
    for i in range(len(items) - 1, 0, -1):
        j = draw_index(rng, i + 1)
        items[i], items[j] = items[j], items[i]


@inlined
def _threshold(u: float, total: float) -> float:
    if not 0 < total < math.inf:
        raise FloatingPointError("The sampler's weights overflowed. Check the priors' scales.")
    return u * total


@inlined
def pick_cumulative(u: float, cumulative: np.ndarray, n: int, total: float) -> int:
    """Pick one of 0 .. n by a uniform `u`, given `n` running sums of the weights and the whole."""
    threshold, chosen = _threshold(u, total), 0
    for k in range(n):
        chosen += cumulative[k] <= threshold
    return chosen


@inlined
def draw_weighted(rng: np.random.Generator, weights: np.ndarray, n: int) -> int:
    """Draw one of the first `n` indices in proportion to its weight."""
    total = 0.0
    for k in range(n):
        total += weights[k]
    threshold, chosen, cumulative = _threshold(rng.random(), total), 0, 0.0
    for k in range(n - 1):
        cumulative += weights[k]
        chosen += cumulative <= threshold
    return chosen


@inlined
def draw_posterior(
    rng: np.random.Generator, weights: np.ndarray, log_p: np.ndarray, n: int, greedy: bool
) -> int:
    """Draw in proportion to ``weights * exp(log_p)``. A `greedy` search takes the largest."""
    largest, best = -math.inf, 0
    for k in range(n):
        largest = max(largest, log_p[k] if weights[k] > 0 else -math.inf)
    for k in range(n):
        weights[k] *= exp(log_p[k] - largest)
    if not greedy:
        return draw_weighted(rng, weights, n)
    for k in range(n):
        best = k if weights[k] > weights[best] else best
    return best


@lean
def log_uniform(rng: np.random.Generator) -> float:
    """Draw the threshold that a Metropolis-Hastings log ratio must exceed."""
    return math.log(1 - rng.random())


def slice_sampler(log_density: Kernel) -> Kernel:
    """Compile Neal's (2003) slice sampler, with stepping out, for ``log_density(x, *given)``."""

    def update(rng: np.random.Generator, x: float, width: float, given: tuple) -> float:
        level = log_density(x, *given) + log_uniform(rng)
        if not math.isfinite(level):
            raise FloatingPointError("A hyperparameter started at a value its prior rules out.")
        low = x - width * rng.random()
        high = low + width
        while log_density(low, *given) > level:
            low -= width
        while log_density(high, *given) > level:
            high += width
        while True:
            proposal = low + (high - low) * rng.random()
            if log_density(proposal, *given) >= level:
                return proposal
            if proposal < x:
                low = proposal
            else:
                high = proposal

    return closure(update)
