"""The Markov chain of the states, with its transition matrix integrated out.

Given the top-level weights b, a step from state j goes to state k with weight

    a b_k + s [j = k] + n_jk

where n_jk counts the earlier such steps. A step that takes the first term is *fresh*. The fresh
steps and the sequences' first states are draws from b, and so the customers of a CRP.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.moves.draws import log_uniform, slice_sampler
from bnp_models.moves.hyperpriors import log_hyperprior
from bnp_models.moves.partitions.groups import log_rising

HYPERS = ("concentration", "transition_concentration", "stickiness")  # gamma, a and s
FIRST = -1  # The line of a matrix that a sequence's first state comes from.
RAREST = 1e-100  # No transition is less likely, so that filtering cannot underflow.


class Chain(NamedTuple):
    """The rows are in order, one sequence after another."""

    starts: np.ndarray  # Whether each row begins a sequence.
    counts: np.ndarray  # n_jk by slots, and then the line `FIRST`.
    b: np.ndarray  # By slots, with 0 in the empty ones.
    log_rest: np.ndarray  # One number: the log of what b leaves to all other states.
    hypers: np.ndarray  # The values of `HYPERS`.


def new_chain(starts: np.ndarray, n_slots: int) -> Chain:
    """Allocate one."""
    counts = np.zeros((n_slots + 1, n_slots), np.int64)
    return Chain(starts, counts, np.zeros(n_slots), np.zeros(1), np.ones(len(HYPERS)))


CHAIN = numba.typeof(new_chain(np.empty(0, bool), 0))


@lean
def count_steps(chain: Chain, z: np.ndarray) -> None:
    """Recompute the counts from the path."""
    chain.counts[:, :] = 0
    for t in range(len(z)):
        chain.counts[FIRST if chain.starts[t] else z[t - 1], z[t]] += 1


@lean
def log_path(counts: np.ndarray, b: np.ndarray, a: float, s: float) -> float:
    """Return log p(path | b)."""
    total = 0.0
    for j in range(len(b)):
        if b[j]:
            n_j = 0
            for k in range(len(b)):
                if counts[j, k]:
                    total += log_rising(a * b[k] + s * (j == k), counts[j, k])
                    n_j += counts[j, k]
            total += counts[FIRST, j] * math.log(b[j]) - log_rising(a + s, n_j)
    return total


@lean
def _log_gamma(rng: np.random.Generator, shape: float) -> float:
    """Draw the log of a Gamma(shape, 1), which for a small shape would itself underflow."""
    if shape >= 1:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1)) + log_uniform(rng) / max(shape, 1e-300)


@compiled
def draw_matrix(rng: np.random.Generator, chain: Chain, states: np.ndarray) -> np.ndarray:
    """Gibbs: draw the transition probabilities among some slots, and then the line `FIRST`.

    A line sums to less than 1, by the chance of a step to any other state.
    """
    a, s, n = chain.hypers[1], chain.hypers[2], len(states)
    matrix, logs = np.empty((n + 1, n)), np.empty(n + 1)
    for i, j in enumerate(states):
        matrix[FIRST, i] = max(chain.b[j], RAREST)
        largest = logs[n] = _log_gamma(rng, a * math.exp(chain.log_rest[0]))
        for at, k in enumerate(states):
            logs[at] = _log_gamma(rng, a * chain.b[k] + s * (j == k) + chain.counts[j, k])
            largest = max(largest, logs[at])
        total = 0.0
        for at in range(n + 1):
            logs[at] = math.exp(max(logs[at] - largest, -300.0))
            total += logs[at]
        for at in range(n):
            matrix[i, at] = max(logs[at] / total, RAREST)
    return matrix


@lean
def _count_fresh(rng: np.random.Generator, chain: Chain, k: int) -> int:
    """Draw how many of the steps to state k were fresh."""
    share, fresh = chain.hypers[1] * chain.b[k], chain.counts[FIRST, k]
    for j in range(len(chain.b)):
        stay = chain.hypers[2] * (j == k)
        for earlier in range(chain.counts[j, k]):
            fresh += rng.random() * (share + stay + earlier) <= share or not stay + earlier
    return int(fresh)


@lean
def _log_concentration(log_value: float, prior: np.record, n_states: int, n_fresh: int) -> float:
    gamma = math.exp(log_value)
    total = log_hyperprior(prior, log_value) + (n_states - 1) * log_value
    return total - log_rising(gamma + 1, n_fresh - 1)


@lean
def _log_scaled(shift: float, chain: Chain, priors: np.ndarray, of_a: bool, of_s: bool) -> float:
    """The log density, with the log of a, of s or of both moved by `shift`."""
    a, s = chain.hypers[1] * math.exp(shift * of_a), chain.hypers[2] * math.exp(shift * of_s)
    total = log_hyperprior(priors[1], math.log(a)) if of_a else 0.0
    total += log_hyperprior(priors[2], math.log(s)) if of_s else 0.0
    return total + log_path(chain.counts, chain.b, a, s) if total > -math.inf else total


_slice_concentration, _slice_scaled = slice_sampler(_log_concentration), slice_sampler(_log_scaled)


class Learning(NamedTuple):
    """Which of `HYPERS` the sampler updates."""

    is_learned: np.ndarray
    priors: np.ndarray


@lean
def draw_top_level(
    rng: np.random.Generator, chain: Chain, sizes: np.ndarray, learning: Learning
) -> None:
    """Gibbs: draw which steps were fresh, and given those the concentration and then b."""
    b, n_states, n_fresh = chain.b, 0, 0
    for k in range(len(b)):
        b[k] = _count_fresh(rng, chain, k) if sizes[k] else 0
        n_states, n_fresh = n_states + (sizes[k] > 0), n_fresh + int(b[k])
    if learning.is_learned[0]:
        given = learning.priors[0], n_states, n_fresh
        chain.hypers[0] = math.exp(_slice_concentration(rng, math.log(chain.hypers[0]), 2.0, given))
    log_rest = _log_gamma(rng, chain.hypers[0])
    total = math.exp(log_rest)
    for k in range(len(b)):
        b[k] = rng.standard_gamma(b[k]) if sizes[k] else 0.0
        total += b[k]
    for k in range(len(b)):
        b[k] /= total
    chain.log_rest[0] = log_rest - math.log(total)


@lean
def learn_transitions(rng: np.random.Generator, chain: Chain, learning: Learning) -> None:
    """Slice a, s, and then both together, given the path and b."""
    for of_a, of_s in ((True, False), (False, True), (True, True)):
        if (learning.is_learned[1] or not of_a) and (learning.is_learned[2] or not of_s):
            factor = math.exp(_slice_scaled(rng, 0.0, 3.0, (chain, learning.priors, of_a, of_s)))
            chain.hypers[1] *= factor if of_a else 1.0
            chain.hypers[2] *= factor if of_s else 1.0
