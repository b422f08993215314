"""Updates of the weights with the bias, and of the hyperparameters."""

import math

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.models.network.folding import fold, unfold
from bnp_models.models.network.laplace import approximate, draw_coefficients, log_importance
from bnp_models.models.network.regression import read_coefficients, write_coefficients
from bnp_models.models.network.state import Network
from bnp_models.moves.algebra import sum_of_squares
from bnp_models.moves.draws import log_uniform, slice_sampler
from bnp_models.moves.features.gamma import update_gamma
from bnp_models.moves.features.state import active_slots
from bnp_models.moves.hyperpriors import log_hyperprior

HYPERS = ("gamma", "weight_sd", "sociability_sd")
GAMMA, WEIGHT_SD, SOCIABILITY_SD = range(3)
ELLIPSES = 3  # For each Laplace approximation, which costs more than they do.


@compiled
def update_weights(rng: np.random.Generator, net: Network) -> None:
    """Update the bias and all weights at once, by elliptical slice sampling around G.

    One at a time they would hardly move: the data fix only sums of them. This is the sampler of
    Murray, Adams and MacKay (2010), with G as its prior and the importance as its likelihood.
    The coordinates are folded, so the sociabilities of each table's nodes move too.
    """
    fold(net)
    fit = approximate(net, active_slots(net.structure))
    current, mode = read_coefficients(net, fit.regression), fit.mode
    height = log_importance(fit, current)
    for _ in range(ELLIPSES):
        level, other = height + log_uniform(rng), draw_coefficients(rng, fit)
        if not math.isfinite(level):
            raise FloatingPointError("The sampler's weights overflowed. Check the priors' scales.")
        angle, proposal = 2 * math.pi * rng.random(), current.copy()
        low, high = angle - 2 * math.pi, angle
        while True:
            kept, taken = math.cos(angle) - 1, math.sin(angle)
            for i in range(len(mode)):
                change = kept * (current[i] - mode[i]) + taken * (other[i] - mode[i])
                proposal[i] = current[i] + change
            height = log_importance(fit, proposal)
            if height >= level:
                break
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
        current = proposal
    write_coefficients(net, fit.regression, current)
    unfold(net)


@lean
def _log_sd(log_value: float, prior: np.record, count: int, squares: float) -> float:
    total = log_hyperprior(prior, log_value) - count * log_value
    return total - 0.5 * squares / math.exp(log_value) ** 2


_slice = slice_sampler(_log_sd)


@compiled
def update_hypers(
    rng: np.random.Generator, net: Network, priors: np.ndarray, learned: np.ndarray
) -> np.ndarray:
    """Slice-sample the `learned` ones of HYPERS, and return them all."""
    n_weights, squares = 0, 0.0
    for slot, k in enumerate(net.structure.n_values):
        for a in range(k):
            for b in range(k if len(net.signs) == 2 else a + 1):
                n_weights, squares = n_weights + 1, squares + net.weights[slot, a, b] ** 2
    values = np.array([net.process.gamma, net.weight_sd, net.sociability_sd])
    for h in learned:
        if h == GAMMA:
            values[h] = update_gamma(rng, net.structure, net.process, priors[h])
        else:
            given = (priors[h], n_weights, squares)
            if h == SOCIABILITY_SD:
                given = (priors[h], net.sociability.size, sum_of_squares(net.sociability))
            values[h] = math.exp(_slice(rng, math.log(values[h]), 2.0, given))
    return values
