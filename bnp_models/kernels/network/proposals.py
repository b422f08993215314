"""Metropolis-Hastings on one or two whole restaurants.

A move proposes labels, and then draws the bias and those restaurants' weights from the Laplace
approximation G for the new labels. The way back would draw the old ones from the old G. So the
ratios are those of `bnp_models.kernels.features.proposals`, with

    J = prior of the structure x likelihood x prior of the coefficients / G.

Weights are written only on acceptance, so putting the labels back undoes a proposal.
"""

import numpy as np

from bnp_models.compiling import compiled
from bnp_models.kernels.draws import log_uniform
from bnp_models.kernels.features.proposals import Saved, store
from bnp_models.kernels.features.state import count_effects
from bnp_models.kernels.network.laplace import (
    Laplace,
    approximate,
    draw_coefficients,
    log_importance,
)
from bnp_models.kernels.network.regression import read_coefficients, write_coefficients
from bnp_models.kernels.network.state import Network, log_structure


@compiled
def refit(net: Network, two: Saved) -> Laplace:
    """Return G for what the two slots hold now."""
    slots, n = np.empty(2, np.int64), 0
    for slot, k in enumerate(net.structure.n_values):
        if k and slot in (two.first, two.second):
            slots[n] = slot
            n += 1
    return approximate(net, slots[:n])


@compiled
def log_joint(net: Network, fit: Laplace) -> float:
    """Return log J of the state as it is."""
    return log_structure(net) + log_importance(fit, read_coefficients(net, fit.regression))


@compiled
def settle(rng: np.random.Generator, net: Network, before: Saved, fit: Laplace, bar: float) -> None:
    """Draw coefficients from `fit`, and accept with probability J' / exp(`bar`), or else undo."""
    drawn = draw_coefficients(rng, fit)
    fits = count_effects(net.structure.n_values, net.process.sparse) <= net.process.most_effects
    if fits and log_structure(net) + log_importance(fit, drawn) - bar > log_uniform(rng):
        write_coefficients(net, fit.regression, drawn)
    else:
        store(net, before)
