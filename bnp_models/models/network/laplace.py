"""Laplace's approximation G to a regression's posterior.

It only ever proposes, so its error costs efficiency and not exactness. For that it must not depend
on the coefficients that the state holds, and so Newton's method always starts afresh.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled
from bnp_models._jit.vector_math import add_multiple, exp
from bnp_models.models.network.regression import (
    Regression,
    cell_log_odds,
    log_density,
    regression_on,
)
from bnp_models.models.network.state import Network
from bnp_models.moves.algebra import cholesky, solve_lower, solve_upper, sum_of_squares

MOST_STEPS = 30
CLOSE_ENOUGH = 0.25  # The squared length of a Newton step, in standard deviations.
JITTER = 1e-10  # Keeps the curvature positive definite in rounding, however wide the priors.


class Laplace(NamedTuple):
    """Normal(mode, (L L')^-1)."""

    regression: Regression
    mode: np.ndarray
    factor: np.ndarray  # L
    half_log_det: float
    proposed: np.ndarray  # Room for a draw, while a move decides whether to keep it.


@compiled
def _derivatives(regression: Regression, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density's gradient, as a column, and its curvature's lower triangle."""
    p, terms = cell_log_odds(regression, at), regression.terms
    for c in range(len(p)):
        p[c] = 1 / (1 + exp(-p[c]))
    gradient, curvature = np.zeros((len(at), 1)), np.zeros((len(at), len(at)))
    for c in range(len(p)):
        expected = regression.pairs[c] * p[c]
        for t in range(terms.shape[1]):
            gradient[terms[c, t], 0] += regression.links[c] - expected
            for u in range(t + 1):
                curvature[terms[c, t], terms[c, u]] += expected * (1 - p[c])
    for i, sd in enumerate(regression.prior_sd):
        gradient[i, 0] -= at[i] / sd**2
        curvature[i, i] += 1 / sd**2 + JITTER * curvature[i, i]
    return gradient, curvature


@compiled
def approximate(net: Network, slots: np.ndarray) -> Laplace:
    """Approximate the posterior of the bias and the weights of `slots`, given all else."""
    regression, links, pairs, offset = regression_on(net, slots), 0.5, 1.0, 0.0
    for c in range(len(regression.pairs)):
        links += regression.links[c]
        pairs += regression.pairs[c]
        offset += regression.pairs[c] * regression.offset[c]
    mode = np.zeros(len(regression.prior_sd))
    mode[0] = math.log(links / (pairs - links)) - offset / pairs
    height = log_density(regression, mode)
    for _ in range(MOST_STEPS):
        step, factor = _derivatives(regression, mode)
        half_log_det = cholesky(factor)
        solve_lower(factor, step)
        length, share = sum_of_squares(step), 1.0
        solve_upper(factor, step)
        add_multiple(mode, share, step.ravel())
        if length < CLOSE_ENOUGH:
            break
        previous = height
        for _ in range(MOST_STEPS):  # Go back by halves if the step overshot.
            height = log_density(regression, mode)
            if height >= previous:
                break
            share /= 2
            add_multiple(mode, -share, step.ravel())
    return Laplace(regression, mode, factor, half_log_det, np.empty_like(mode))


@compiled
def draw_coefficients(rng: np.random.Generator, fit: Laplace) -> np.ndarray:
    """Draw from G."""
    noise, drawn = np.empty((len(fit.mode), 1)), fit.mode.copy()
    for i in range(len(noise)):
        noise[i, 0] = rng.standard_normal()
    solve_upper(fit.factor, noise)
    add_multiple(drawn, 1.0, noise.ravel())
    return drawn


@compiled
def log_importance(fit: Laplace, coefficients: np.ndarray) -> float:
    """Return log(likelihood x prior / G). Were G exact, this would be the log evidence anywhere."""
    white = np.zeros(len(coefficients))
    for i in range(len(white)):
        add_multiple(white, coefficients[i] - fit.mode[i], fit.factor[i, : i + 1])
    total = log_density(fit.regression, coefficients) - fit.half_log_det
    for value in white:
        total += 0.5 * value**2
    return total
