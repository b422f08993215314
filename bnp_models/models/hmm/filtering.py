"""Sums over all the paths of a finite Markov chain, and draws of one.

`p` is rows by states: each row's likelihoods, up to a factor of its own. `matrix` has the
transition probabilities, and then the line `FIRST`. The forward pass leaves in `p` the filter

    alpha_t(k) = P(z_t = k | rows up to t), in proportion to p_t(k) sum_j alpha_{t-1}(j) matrix_jk.
"""

import math

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.vector_math import exp
from bnp_models.models.hmm.chain import FIRST
from bnp_models.moves.draws import pick_cumulative

# A smaller share counts as zero. The likeliest state then still gives every other `RAREST`, which
# is far more, and no product is small enough to slow the processor.
NEGLIGIBLE = 1e-150


@lean
def exponentiate(log_p: np.ndarray, p: np.ndarray, largest: np.ndarray) -> None:
    """Fill `p` from logs that are states by rows, less each row's `largest`. It overwrites them."""
    n, n_states = p.shape
    for t in range(n):
        largest[t] = log_p[0, t]
    for k in range(1, n_states):
        for t in range(n):
            largest[t] = max(largest[t], log_p[k, t])
    for k in range(n_states):
        own = log_p[k]
        for t in range(n):
            own[t] = exp(own[t] - largest[t]) if own[t] - largest[t] > -450 else 0.0
        for t in range(n):
            p[t, k] = own[t]


@inlined
def predict_state(
    alpha: np.ndarray, matrix: np.ndarray, starts: np.ndarray, t: int, out: np.ndarray
) -> None:
    """Write P(z_t = k | the rows before t)."""
    for k in range(len(out)):
        out[k] = matrix[FIRST, k] if starts[t] else 0.0
    if not starts[t]:
        for j in range(len(out)):
            share = alpha[t - 1, j]
            if share:
                for k in range(len(out)):
                    out[k] += share * matrix[j, k]


@inlined
def observe(p: np.ndarray, t: int, predicted: np.ndarray) -> float:
    """Turn row t's likelihoods into its filter. Return their mean under the `predicted` states."""
    total = 0.0
    for k in range(len(predicted)):
        total += predicted[k] * p[t, k]
    if not 0 < total < math.inf:
        raise FloatingPointError("The sampler's weights overflowed. Check the priors' scales.")
    inverse = 1 / total
    for k in range(len(predicted)):
        share = predicted[k] * p[t, k] * inverse
        p[t, k] = share if share > NEGLIGIBLE else 0.0
    return total


@compiled
def forward(p: np.ndarray, matrix: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Filter in place. Return each row's likelihood given the earlier rows of its sequence."""
    predicted, found = np.empty(p.shape[1]), np.empty(len(p))
    for t in range(len(p)):
        predict_state(p, matrix, starts, t, predicted)
        found[t] = observe(p, t, predicted)
    return found


@compiled
def draw_backward(
    rng: np.random.Generator, alpha: np.ndarray, matrix: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Draw a whole path given all the rows, from the last to the first."""
    n, n_states = alpha.shape
    path, cumulative = np.empty(n, np.int64), np.empty(n_states)
    for t in range(n - 1, -1, -1):
        is_last, total = t == n - 1 or starts[t + 1], 0.0
        following = 0 if is_last else path[t + 1]
        for j in range(n_states):
            total += alpha[t, j] * (1.0 if is_last else matrix[j, following])
            cumulative[j] = total
        path[t] = pick_cumulative(rng.random(), cumulative, n_states - 1, total)
    return path


@compiled
def smooth(alpha: np.ndarray, matrix: np.ndarray, starts: np.ndarray) -> None:
    """Turn the filter into P(z_t = k | all the rows), in place."""
    n, n_states = alpha.shape
    predicted = np.empty(n_states)
    for t in range(n - 1, 0, -1):
        if not starts[t]:
            predict_state(alpha, matrix, starts, t, predicted)
            for j in range(n_states):
                total = 0.0
                for k in range(n_states):
                    total += matrix[j, k] * (alpha[t, k] / predicted[k])
                alpha[t - 1, j] *= total
