"""The proposal q that writes one restaurant as the common refinement of two.

Each table's effect is treated as a noisy observation of

    intercept + U[a] + V[b],   all Normal(0, effect_sd^2).

The tables are visited in a given order. Each takes a pair (a, b) that no table has yet, new labels
allowed, in proportion to the predictive of a Kalman filter.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple
from bnp_models.moves.draws import draw_weighted


class Tables(NamedTuple):
    """What a likelihood makes of one restaurant's tables."""

    effects: np.ndarray  # Tables by columns.
    variances: np.ndarray  # Of each table's effects.
    effect_sd: float


@lean
def _predict(
    covariance: np.ndarray, mean: np.ndarray, u: int, v: int, effect: np.ndarray, error: np.ndarray
) -> float:
    """Set `error` to the effect minus its prediction, and return the prediction's variance."""
    for j in range(len(effect)):
        error[j] = effect[j] - mean[0, j] - mean[u, j] - mean[v, j]
    shared = covariance[0, u] + covariance[0, v] + covariance[u, v]
    return covariance[0, 0] + covariance[u, u] + covariance[v, v] + 2 * shared


@compiled
def factorise_tables(
    rng: np.random.Generator, tables: Tables, order: np.ndarray, pairs: np.ndarray, replay: bool
) -> float:
    """Draw each table's pair of labels into `pairs`, or `replay` those there. Return log q."""
    effects, (k, n_columns) = tables.effects, tables.effects.shape
    # The filter's state is the intercept, then U[0], V[0], U[1], V[1], ...
    covariance, mean = np.zeros((2 * k + 1, 2 * k + 1)), np.zeros((2 * k + 1, n_columns))
    for i in range(2 * k + 1):
        covariance[i, i] = tables.effect_sd**2
    taken, number = np.zeros((k, k), np.bool_), np.zeros((2, k), np.int64)
    error, gain, weights = np.empty(n_columns), np.empty(2 * k + 1), np.empty(k * k)
    n_a = n_b = 0
    log_q = 0.0
    for table in order:
        noise, n_choices, best = tables.variances[table], (n_a + 1) * (n_b + 1), -np.inf
        for choice in range(n_choices):
            a, b = divmod(choice, n_b + 1)
            weights[choice] = -np.inf
            if not taken[a, b]:
                variance = noise + _predict(
                    covariance, mean, 2 * a + 1, 2 * b + 2, effects[table], error
                )
                weights[choice] = -0.5 * n_columns * math.log(variance)
                for j in range(n_columns):
                    weights[choice] -= 0.5 * error[j] ** 2 / variance
                best = max(best, weights[choice])
        total = 0.0
        for choice in range(n_choices):  # The floor keeps every factorisation possible.
            free = weights[choice] > -np.inf
            weights[choice] = math.exp(max(weights[choice] - best, -300.0)) if free else 0.0
            total += weights[choice]
        if replay:  # Number the given labels in the order that this visit meets them.
            given_a, given_b = pairs[table, 0], pairs[table, 1]
            number[0, given_a] = number[0, given_a] or n_a + 1
            number[1, given_b] = number[1, given_b] or n_b + 1
            a, b = number[0, given_a] - 1, number[1, given_b] - 1
        else:
            a, b = divmod(draw_weighted(rng, weights, n_choices), n_b + 1)
            pairs[table, 0], pairs[table, 1] = a, b
        log_q += math.log(weights[a * (n_b + 1) + b] / total)
        taken[a, b], n_a, n_b = True, max(n_a, a + 1), max(n_b, b + 1)

        u, v, top = 2 * a + 1, 2 * b + 2, 2 * max(n_a, n_b) + 1
        variance = noise + _predict(covariance, mean, u, v, effects[table], error)
        for i in range(top):
            gain[i] = covariance[i, 0] + covariance[i, u] + covariance[i, v]
        for i in range(top):
            add_multiple(mean[i], gain[i] / variance, error)
            add_multiple(covariance[i], -gain[i] / variance, gain[:top])
    return log_q
