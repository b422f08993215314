"""The continuous terms of the likelihood: covariates and factors, and each column's unit.

Given the factors' scores, the model is a regression on the regressors H: ones, the features'
values, the covariates and the scores. Its coefficients G have independent normal priors, so they
are drawn together. Scores given loadings and loadings given scores would mix slowly, so each factor
then gets three moves that change both, beside a *rescale* of its loadings' prior:

- *shear*: add a combination of the other regressors to its scores, and take it off their
  coefficients;
- *stretch*: multiply its scores by a number, and divide its loadings and their scale by it;
- *resize*: multiply its loadings and their scale by a number, with its scores summed out.

The first two leave the fit as it is, and free a strong factor. The third frees an unneeded one.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple, dot
from bnp_models.models.linear.joint import Posterior
from bnp_models.moves.algebra import cholesky, solve_lower, solve_upper
from bnp_models.moves.draws import log_uniform, slice_sampler
from bnp_models.moves.features.state import active_slots, count_effects
from bnp_models.moves.hyperpriors import log_hyperprior

MOVES = ("shear", "stretch", "rescale", "resize")
SHEAR, STRETCH, RESCALE, RESIZE = range(4)
WEAK = 0.1  # Loadings this short, in the noise's units, need no shear, and would make it singular.


class Terms(NamedTuple):
    """Covariates first, and then factors. Their product has been taken off the cells."""

    regressors: np.ndarray  # Terms by rows: centred covariates, and scores.
    coefficients: np.ndarray  # Terms by columns: effects, and loadings.
    sd: np.ndarray  # Of each term's coefficients under the prior.
    n_covariates: int
    units: np.ndarray  # Each column's own noise, by which it has been divided. Otherwise ones.

    def without_factors(self) -> "Terms":
        """Return the covariates and the units, as views."""
        q = self.n_covariates
        return Terms(self.regressors[:q], self.coefficients[:q], self.sd[:q], q, self.units)


class Regression(NamedTuple):
    """All the regressors H, with the terms last."""

    regressors: np.ndarray
    sd: np.ndarray
    gram: np.ndarray
    coefficients: np.ndarray
    noise_sd: float


@lean
def add_terms(x: np.ndarray, terms: Terms, sign: float) -> None:
    """Put the terms back into the cells, or with sign -1 take them off."""
    for row in range(len(x)):
        for t in range(len(terms.regressors)):
            add_multiple(x[row], sign * terms.regressors[t, row], terms.coefficients[t])


@compiled
def regression(posterior: Posterior, terms: Terms) -> Regression:
    """Lay out the regressors, with the features' in slot order. The coefficients start at zero."""
    data, structure, _, scales = posterior
    (n_rows, n_columns), start, n_blank = data.x.shape, int(data.intercept), structure.n_blank
    n = start + count_effects(structure.n_values, n_blank) + len(terms.regressors)
    regressors, sd, gram = np.zeros((n, n_rows)), np.full(n, scales.effect_sd), np.empty((n, n))
    for slot in active_slots(structure):
        for value in range(n_blank, structure.n_values[slot]):
            share = 0.0
            for label in structure.z[slot]:
                share += label == value
            share *= data.intercept / n_rows
            for row in range(n_rows):
                regressors[start, row] = (structure.z[slot, row] == value) - share
            start += 1
    if data.intercept:
        regressors[0, :], sd[0] = 1.0, data.intercept_sd
    for t in range(len(terms.regressors)):
        add_multiple(regressors[start + t], 1.0, terms.regressors[t])
        sd[start + t] = terms.sd[t]
    found = Regression(regressors, sd, gram, np.zeros((n, n_columns)), scales.noise_sd)
    for t in range(n):
        _fill_gram(found, t, t + 1)
    return found


@lean
def _fill_gram(fit: Regression, t: int, stop: int) -> None:
    for other in range(stop):
        fit.gram[t, other] = fit.gram[other, t] = dot(fit.regressors[t], fit.regressors[other])


@lean
def _multiply(values: np.ndarray, factor: float) -> None:
    for i in range(len(values)):
        values[i] *= factor


@lean
def _log_scale(
    log_value: float, prior: np.record, count: float, squares: float, rest: float
) -> float:
    """The log density of a scale s, given `count` normals of variance `rest` + s^2."""
    variance = rest + math.exp(2 * log_value)
    return log_hyperprior(prior, log_value) - (count * math.log(variance) + squares / variance) / 2


_slice = slice_sampler(_log_scale)


@lean
def _draw_scale(
    rng: np.random.Generator, now: float, prior: np.record, count: int, squares: float, rest: float
) -> float:
    width = 3.0 if rest else min(3.0, 6 / math.sqrt(count))
    return math.exp(_slice(rng, math.log(now), width, (prior, float(count), squares, rest)))


@compiled
def _draw_coefficients(
    rng: np.random.Generator, fit: Regression, x: np.ndarray, units: np.ndarray, priors: np.ndarray
) -> None:
    """Update the units that have `priors`, with the coefficients summed out. Then draw those."""
    factor, white, squares = fit.gram.copy(), fit.coefficients, np.zeros(len(priors))
    for t in range(len(factor)):
        factor[t, t] += (fit.noise_sd / fit.sd[t]) ** 2
    for row in range(len(x)):
        for t in range(len(factor)):
            add_multiple(white[t], fit.regressors[t, row], x[row])
        for j in range(len(priors)):
            squares[j] += x[row, j] ** 2
    cholesky(factor)
    solve_lower(factor, white)
    change = np.ones(len(units))
    for j in range(len(priors)):
        for t in range(len(factor)):
            squares[j] -= white[t, j] ** 2
        old, left = units[j], max(squares[j], 0.0) * units[j] ** 2
        units[j] = _draw_scale(rng, old, priors[j], len(x), left, 0.0)
        change[j] = old / units[j]
    for row in range(len(x)):
        for j in range(len(priors)):
            x[row, j] *= change[j]
    for t in range(len(factor)):
        for j in range(len(units)):
            white[t, j] = white[t, j] * change[j] + fit.noise_sd * rng.standard_normal()
    solve_upper(factor, white)


@compiled
def _shear(rng: np.random.Generator, fit: Regression, k: int) -> None:
    loadings, n = fit.coefficients[k], len(fit.regressors)
    if dot(loadings, loadings) < (WEAK * fit.noise_sd) ** 2:
        return
    factor, amounts = fit.gram.copy(), np.empty((n, 1))
    for t in range(n):
        factor[t, t] += dot(loadings, loadings) / fit.sd[t] ** 2
        amounts[t, 0] = dot(loadings, fit.coefficients[t]) / fit.sd[t] ** 2 - fit.gram[t, k]
        factor[t, k] = factor[k, t] = t == k  # Its own regressor takes no part.
    cholesky(factor)
    solve_lower(factor, amounts)
    for t in range(n):
        amounts[t, 0] += rng.standard_normal()
    solve_upper(factor, amounts)
    for t in range(n):
        if t != k:
            add_multiple(fit.regressors[k], amounts[t, 0], fit.regressors[t])
            add_multiple(fit.coefficients[t], -amounts[t, 0], loadings)


@lean
def _stretch(rng: np.random.Generator, fit: Regression, k: int, prior: np.record) -> None:
    """Propose the scores' length from their prior, which leaves the ratio of the scale's prior."""
    scores = fit.regressors[k]
    by = math.sqrt(2 * rng.standard_gamma(len(scores) / 2) / dot(scores, scores))
    old, new = math.log(fit.sd[k]), math.log(fit.sd[k] / by)
    if log_uniform(rng) < log_hyperprior(prior, new) - log_hyperprior(prior, old):
        _multiply(scores, by)
        _multiply(fit.coefficients[k], 1 / by)
        fit.sd[k] /= by


@lean
def _resize(
    rng: np.random.Generator, fit: Regression, k: int, prior: np.record, x: np.ndarray
) -> None:
    """Along the loadings, what the other regressors leave has variance noise^2 + |loadings|^2."""
    loadings, left = fit.coefficients[k], fit.regressors[k]
    length = math.sqrt(dot(loadings, loadings))
    for row in range(len(x)):
        left[row] = dot(x[row], loadings) / length
    for t in range(len(fit.regressors)):
        if t != k:
            add_multiple(left, -dot(fit.coefficients[t], loadings) / length, fit.regressors[t])
    old, per_length = fit.sd[k], fit.sd[k] / length
    squares, rest = dot(left, left) * per_length**2, (fit.noise_sd * per_length) ** 2
    fit.sd[k] = _draw_scale(rng, old, prior, len(x), squares, rest)
    _multiply(loadings, fit.sd[k] / old)
    length *= fit.sd[k] / old
    variance = fit.noise_sd**2 + length**2
    for row in range(len(x)):
        noise = fit.noise_sd * math.sqrt(variance) * rng.standard_normal()
        left[row] = (length * left[row] + noise) / variance


@compiled
def update_terms(
    rng: np.random.Generator,
    posterior: Posterior,
    terms: Terms,
    unit_priors: np.ndarray,
    factor_priors: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    """Update the terms, with the `chosen` moves for each factor. Return the other coefficients.

    They are the intercept, if there is one, and then the effects in slot order.
    """
    x, fit = posterior.data.x, regression(posterior, terms)
    first = len(fit.regressors) - len(terms.regressors)
    add_terms(x, terms, 1.0)
    _draw_coefficients(rng, fit, x, terms.units, unit_priors)
    for k in range(first + terms.n_covariates, len(fit.regressors)):
        prior, loadings = factor_priors[k - first - terms.n_covariates], fit.coefficients[k]
        for move in chosen:  # A shear must come first, as the others leave the Gram matrix stale.
            if move == SHEAR:
                _shear(rng, fit, k)
            elif move == STRETCH:
                _stretch(rng, fit, k, prior)
            elif move == RESIZE:
                _resize(rng, fit, k, prior, x)
            else:
                squares = dot(loadings, loadings)
                fit.sd[k] = _draw_scale(rng, fit.sd[k], prior, len(loadings), squares, 0.0)
        _fill_gram(fit, k, len(fit.regressors))
    for t in range(len(terms.regressors)):
        terms.regressors[t, :], terms.coefficients[t, :], terms.sd[t] = 0.0, 0.0, fit.sd[first + t]
        add_multiple(terms.regressors[t], 1.0, fit.regressors[first + t])
        add_multiple(terms.coefficients[t], 1.0, fit.coefficients[first + t])
    add_terms(x, terms, -1.0)
    return fit.coefficients[:first]
