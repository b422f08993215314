"""How well some features explain the data, with the continuous terms fitted afresh.

The search needs this to weigh a feature against a factor. It is an approximation, which no draw
depends on. The effects are integrated out exactly. The factors are the leading principal axes of
what the features leave, priced by the variational bound of Nakajima, Sugiyama, Babacan and Tomioka
(2013). A row's doubt about its values counts in their favour, as it does in the posterior.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import svds
from scipy.stats import gmean

from bnp_models.models.linear.design import Scales
from bnp_models.models.linear.joint import Posterior
from bnp_models.models.linear.terms import Terms, regression
from bnp_models.moves.features.process import log_prior
from bnp_models.moves.features.state import Structure, active_slots, value_sizes
from bnp_models.moves.hyperpriors import CUT, Hyperprior

SPARE_AXES = 4  # Beyond the factors', in which to look for features.
LARGEST_GRAM = 200
UNIT_ROUNDS = 6
FILLING_ROUNDS = 10


class Fit(NamedTuple):
    """The continuous terms that suit some features. All but `units` are in those units."""

    log_evidence: float
    scales: Scales
    units: np.ndarray
    effect_squares: float  # The sum over the features' effects.
    n_effects: int  # How many numbers in that sum the data determine.
    covariate_effects: np.ndarray
    loadings: np.ndarray  # Of the factors that pay for themselves.
    scores: np.ndarray
    components: np.ndarray  # Rows by the leading axes of the residuals.
    errors: np.ndarray  # The residuals, shrunk along the factors to the size of the noise.


def leading_axes(matrix: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest squared singular values, and their right vectors as rows."""
    if min(matrix.shape) > max(LARGEST_GRAM, 2 * n) and n and matrix.any():
        _, values, axes = svds(matrix, n, tol=1e-4, rng=0)
        return values[::-1] ** 2, axes[::-1]
    wide = len(matrix) < matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix @ matrix.T if wide else matrix.T @ matrix)
    top = np.flatnonzero(squares > 1e-14 * squares[-1])[::-1][:n]
    axes = vectors[:, top].T
    return squares[top], axes @ matrix / np.sqrt(squares[top])[:, None] if wide else axes


def plain_spread(x: np.ndarray, design: np.ndarray, n_factors: int) -> float:
    """Return the spread of the cells apart from their trends. `design` has what is known.

    It is the geometric mean of the standard deviations along the principal axes, with all but the
    first `n_factors` pooled. A few strong trends hardly raise it.
    """
    (n_rows, n_columns), missing = x.shape, np.isnan(x)
    x, solver = np.where(missing, np.nanmean(x, axis=0), x), np.linalg.pinv(design)
    for _ in range(FILLING_ROUNDS if missing.any() else 1):
        left = x - design @ (solver @ x)
        squares, axes = leading_axes(left, min(n_factors, (n_rows - design.shape[1]) // 2))
        x = np.where(missing, x - left + left @ axes.T @ axes, x)
    total, n_rest = np.vdot(left, left), n_columns - len(squares)
    rest = max(total - squares.sum(), 1e-12 * total) / n_rest
    return float(gmean([*squares, rest], weights=[*np.ones(len(squares)), n_rest]) / n_rows) ** 0.5


def signal_variances(squares: np.ndarray, n_rows: int, n_columns: int) -> np.ndarray:
    """Return the variances beyond the noise's, for squared singular values. The noise's is 1."""
    aspect = n_columns / n_rows
    excess = squares / n_rows - 1 - aspect
    clear = excess > 2 * aspect**0.5
    return np.where(clear, excess + np.sqrt(np.abs(excess**2 - 4 * aspect)), 0) / 2


def _factor_gains(squares: np.ndarray, n_rows: int, n_columns: int) -> np.ndarray:
    """Return the log evidence that a factor adds, for squared singular values over the noise's."""
    signal, aspect = signal_variances(squares, n_rows, n_columns), n_columns / n_rows
    gains = n_rows * (signal - np.log1p(signal)) - n_columns * np.log1p(signal / aspect)
    return np.maximum(gains / 2, 0)


def _log_doubt(structure: Structure, effects: np.ndarray, errors: np.ndarray) -> float:
    """Return minus the log probability of the rows' values, each given the row's other values."""
    total, start, rows = 0.0, 0, np.arange(len(errors))
    for slot in active_slots(structure):
        z, stop = structure.z[slot], start + structure.n_values[slot] - structure.n_blank
        own = np.vstack([np.zeros((structure.n_blank, errors.shape[1])), effects[start:stop]])
        overlap = own @ own.T
        logits = errors @ own.T + overlap[z] - overlap.diagonal() / 2
        logits += np.log(np.bincount(z) + 0.5)
        total, start = total + (np.logaddexp.reduce(logits, axis=1) - logits[rows, z]).sum(), stop
    return total


def _possible(prior: Hyperprior, values: np.ndarray) -> np.ndarray:
    """Keep noises a little inside the range of their log-normal prior."""
    reach = np.exp(0.99 * CUT * prior[1])
    return np.asarray(np.clip(values, prior[0] / reach, prior[0] * reach))


def best_fit(
    whole: np.ndarray, posterior: Posterior, terms: Terms, priors: Mapping[str, Hyperprior]
) -> Fit:
    """Fit the terms to the cells `whole`, which have nothing taken off and are not divided.

    The noise, or each column's, is fitted too if it has one of the `priors`.
    """
    data, structure, process, (noise_sd, effect_sd) = posterior
    (n_rows, n_columns), q = whole.shape, terms.n_covariates
    n_factors = min(len(terms.regressors) - q, n_columns - 1, max(n_rows - 3, 0))
    regressors, sd, *_ = regression(posterior, terms.without_factors())
    # Over the rows, each column has the variance of the noise, plus `spreads` along `basis`.
    turn, roots, basis = np.linalg.svd(regressors * sd[:, None], full_matrices=False)
    spreads, units = roots[:, None] ** 2, terms.units.copy()
    free = "noise_sd" in priors
    for rounds_left in range(UNIT_ROUNDS if "column_sd" in priors else 1)[::-1]:
        x = whole / units
        along = basis @ x
        left = x - basis.T @ ((1 - noise_sd / np.sqrt(spreads + noise_sd**2)) * along)
        squares, axes = leading_axes(left, n_factors + SPARE_AXES)
        total, top = np.vdot(left, left), squares[:n_factors]
        kept = np.arange(len(top) + 1)  # The noise is tried for each number of factors.
        rest = np.maximum(total - np.append(0, top.cumsum()), 1e-12 * total + 1e-300)
        noises = rest / ((n_rows - kept) * (n_columns - kept))
        noises = (
            _possible(priors["noise_sd"], noises**0.5) ** 2 if free else np.full(1, noise_sd**2)
        )
        gains = _factor_gains(top / noises[:, None], n_rows, n_columns)
        costs = n_rows * np.log(noises) + np.log1p(spreads / noises).sum(0)
        evidence = gains.sum(1) - (n_columns * costs + total / noises) / 2
        best = evidence.argmax()
        noise, n = noises[best], np.count_nonzero(gains[best])
        variances, used = top[:n] / n_rows, axes[:n]
        loadings = np.sqrt(variances - noise)[:, None] * used
        if rounds_left:  # Lawley's iteration for the unique variances.
            unique = (left**2).mean(0) - (loadings**2).sum(0)
            # Each factor also fits a cell's worth of noise, which matters with few rows.
            unique = np.maximum(unique * n_rows / (n_rows - n - data.intercept), 0.01)
            units = _possible(priors["column_sd"], units * np.sqrt(unique))

    # Along a factor the effects are judged against its variance, and not against the noise.
    on_axes = along @ used.T
    refund = np.log1p(spreads / noise) - np.log1p(spreads / variances)
    refund += on_axes**2 * (noise / (spreads + noise) / variances - 1 / (spreads + variances))
    weights = along / (spreads + noise)
    weights += (on_axes / (spreads + variances) - on_axes / (spreads + noise)) @ used
    coefficients = sd[:, None] * (turn * roots) @ weights
    errors = x - regressors.T @ coefficients

    def whitened(values: np.ndarray) -> np.ndarray:
        return values - (values @ used.T * (1 - np.sqrt(noise / variances))) @ used

    effects, white = coefficients[int(data.intercept) : len(regressors) - q], whitened(errors)
    found = evidence[best] + refund.sum() / 2 - n_rows * np.log(units).sum()
    found += log_prior(process, value_sizes(structure))
    # With no intercept, the features stand in for the mean of what they miss, which blurs it.
    components, level = left @ axes.T, 1 - basis.T @ (basis.sum(1) * (roots > 1e-9 * noise_sd))
    components -= np.outer(level, level @ components) / (level @ level + 1e-9)
    return Fit(
        found + _log_doubt(structure, whitened(effects) / np.sqrt(noise), white / np.sqrt(noise)),
        Scales(float(np.sqrt(noise)), effect_sd),
        units,
        np.vdot(effects, effects),
        n_columns * np.maximum(structure.n_values - 1, 0).sum(),
        coefficients[len(regressors) - q :],
        loadings,
        loadings @ errors.T / variances[:, None],
        components,
        white,
    )
