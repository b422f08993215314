"""Laplace's approximation G to a regression's posterior.

It only ever proposes, so its error costs efficiency and not exactness. For that it must not depend
on the coefficients that the state holds, and so Newton's method always starts afresh. Its first
steps give each node its group's mean sociability, so that only the last few visit every pair.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined
from bnp_models._jit.vector_math import add_multiple, dot, exp
from bnp_models.models.network.pairs import Pairs, link_moments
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
NEARLY = 25.0  # After a step as short as this, pooled steps have done what they can.
JITTER = 1e-10  # Keeps the curvature positive definite in rounding, however wide the priors.


class Laplace(NamedTuple):
    """Normal(mode, (L L')^-1)."""

    regression: Regression
    mode: np.ndarray
    factor: np.ndarray  # L
    half_log_det: float
    proposed: np.ndarray  # Room for a draw, while a move decides whether to keep it.


@inlined
def safe_share(change: float) -> float:
    """Return how much of a Newton step is sure to climb, if no log odds move by over `change`.

    A logistic curvature grows by at most the factor e^x when the log odds move by x.
    """
    return 1.0 if change <= 1 else (1 + math.log(change)) / change


@compiled
def _mean_sociabilities(pairs: Pairs) -> np.ndarray:
    """Return about what the sociabilities add to a pair of each cell."""
    cell, n_ways = pairs.cell, len(pairs.signs)
    means, added = np.zeros((n_ways, len(cell))), np.empty(cell[-1, -1] + 1)
    for way in range(n_ways):
        for node, g in enumerate(pairs.group):
            means[way, g] += pairs.sociability[way, node] / (pairs.starts[g + 1] - pairs.starts[g])
    for g in range(len(cell)):
        for h in range(len(cell)):
            added[cell[g, h]] = means[0, g] + means[-1, h]
    return added


@compiled
def _pooled_moments(observed: np.ndarray, log_odds: np.ndarray, added: np.ndarray) -> np.ndarray:
    """Return `link_moments` as if all the pairs of a cell had the same sociabilities."""
    moments = np.empty((2, len(observed)))
    for c in range(len(observed)):
        p = 1 / (1 + exp(-log_odds[c] - added[c]))
        moments[0, c], moments[1, c] = observed[c] * p, observed[c] * p * (1 - p)
    return moments


@compiled
def _derivatives(
    regression: Regression, at: np.ndarray, moments: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log density's gradient, as a column, and its curvature's lower triangle."""
    (precision, pull, _), terms = regression.prior, regression.terms
    gradient, curvature = np.zeros((len(at), 1)), precision.copy()
    for c in range(len(terms)):
        excess, variance = regression.links[c] - moments[0, c], moments[1, c]
        for t in range(terms.shape[1]):
            gradient[terms[c, t], 0] += excess
            for u in range(t + 1):
                curvature[terms[c, t], terms[c, u]] += variance
    for i in range(len(at)):
        gradient[i, 0] += pull[i] - dot(precision[i], at)
        curvature[i, i] *= 1 + JITTER
    return gradient, curvature


@compiled
def approximate(net: Network, slots: np.ndarray) -> Laplace:
    """Approximate the posterior of the bias and the weights of `slots`, given all else."""
    regression, links, observed, offset = regression_on(net, slots), 0.5, 1.0, 0.0
    added = _mean_sociabilities(regression.pairs)
    for c in range(len(added)):
        links += regression.links[c]
        observed += regression.observed[c]
        offset += regression.observed[c] * (regression.offset[c] + added[c])
    mode, by_pair = np.zeros(len(regression.prior.pull)), False
    mode[0] = math.log(links / (observed - links)) - offset / observed
    log_odds = cell_log_odds(regression, mode)
    for _ in range(MOST_STEPS):
        if by_pair:
            moments = link_moments(regression.pairs, log_odds)
        else:
            moments = _pooled_moments(regression.observed, log_odds, added)
        step, factor = _derivatives(regression, mode, moments)
        half_log_det = cholesky(factor)
        solve_lower(factor, step)
        length, largest = sum_of_squares(step), 0.0
        solve_upper(factor, step)
        change = cell_log_odds(regression, step.ravel())
        for c in range(len(change)):
            change[c] -= regression.offset[c]
            largest = max(largest, abs(change[c]))
        add_multiple(mode, safe_share(largest), step.ravel())
        add_multiple(log_odds, safe_share(largest), change)
        if length < CLOSE_ENOUGH and (by_pair or regression.is_pooled):
            break
        by_pair |= length < NEARLY and not regression.is_pooled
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
