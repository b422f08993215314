"""Updates of all that is continuous: the weights with the bias, then gamma and weight_sd."""

import math

import numpy as np

from bnp_models.compiling import compiled, lean
from bnp_models.families.hyperpriors import log_hyperprior
from bnp_models.kernels.draws import log_uniform, slice_sampler
from bnp_models.kernels.features.design import Design
from bnp_models.kernels.features.prior import log_prior
from bnp_models.kernels.features.proposals import active_slots
from bnp_models.kernels.features.state import Process
from bnp_models.kernels.network.laplace import approximate, draw_coefficients, log_importance
from bnp_models.kernels.network.regression import read_coefficients, write_coefficients
from bnp_models.kernels.network.state import Network, table_sizes

HYPERS = ("gamma", "weight_sd")
ELLIPSES = 3  # For each Laplace approximation, which costs more than they do.


@compiled
def update_weights(rng: np.random.Generator, net: Network) -> None:
    """Update the bias and all weights at once, by elliptical slice sampling around G.

    One at a time they would hardly move: the data fix only sums of them. This is the sampler of
    Murray, Adams and MacKay (2010), with G as its prior and the importance as its likelihood.
    """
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


@lean
def _log_hyper(
    log_value: float,
    h: int,
    prior: np.ndarray,
    sizes: Design,
    process: Process,
    n_weights: int,
    squares: float,
) -> float:
    total, value = log_hyperprior(prior, log_value), math.exp(log_value)
    if h == 1:
        return total - n_weights * log_value - 0.5 * squares / value**2
    process = Process(process.sparse, value, process.shape, process.size, process.most_effects)
    return total + log_prior(sizes, process)


_slice = slice_sampler(_log_hyper)


@compiled
def update_hypers(
    rng: np.random.Generator, net: Network, priors: np.ndarray, learned: np.ndarray
) -> np.ndarray:
    """Slice-sample the `learned` ones of HYPERS, and return both."""
    n_weights, squares = 0, 0.0
    for slot, k in enumerate(net.structure.n_values):
        for a in range(k):
            for b in range(k if len(net.signs) == 2 else a + 1):
                n_weights, squares = n_weights + 1, squares + net.weights[slot, a, b] ** 2
    values, sizes = np.array([net.process.gamma, net.weight_sd]), table_sizes(net)
    for h in learned:
        given = (h, priors[h], sizes, net.process, n_weights, squares)
        values[h] = math.exp(_slice(rng, math.log(values[h]), 2.0, given))
    return values
