"""One row's predictive given all the others, kept current by rank-one updates.

A row with design vector b, and `n_private` effects that no other row has, is

    Normal(W'b, noise_sd^2 (1 + b'Sb) + n_private effect_sd^2)

in each column. Taking a row out or putting it back costs O(T^2 + T D), whatever N is.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean, summing
from bnp_models._jit.vector_math import add_multiple
from bnp_models.models.linear.design import (
    BLANK,
    NEW,
    ONES,
    Data,
    Design,
    Scales,
    factorise,
)
from bnp_models.models.linear.row_factors import (
    RowFactors,
    draw_scores,
    log_gain,
    look_at,
    new_row_factors,
)
from bnp_models.moves.algebra import solve_lower, solve_upper

NUMBERS = np.dtype((np.record, [("leverage", float), ("n_missing", np.int64), ("top", np.int64)]))


class Predictive(NamedTuple):
    """The posterior of the effects, and its projection on one row."""

    covariance: np.ndarray  # S
    mean: np.ndarray  # W
    spread: np.ndarray  # S b
    residual: np.ndarray  # x - W'b
    seen: np.ndarray  # 1 for each of the row's observed cells, 0 for a missing one.
    numbers: np.ndarray  # One record: b'Sb, the missing cells, and the end of the used columns.
    factors: RowFactors


@compiled
def new_predictive(design: Design, data: Data) -> Predictive:
    """Allocate one. `refresh` fills it."""
    width, n_columns = design.cross.shape
    return Predictive(
        np.zeros((width, width)),
        np.zeros((width, n_columns)),
        np.zeros(width),
        np.zeros(n_columns),
        np.zeros(n_columns),
        np.zeros(1, NUMBERS),
        new_row_factors(data),
    )


@compiled
def refresh(fit: Predictive, design: Design, data: Data, scales: Scales) -> None:
    """Compute S and W from the sums, when columns come or go and to stop rounding drift."""
    if len(fit.residual) == 0:
        return
    used, factor, mean, _ = factorise(design, data.intercept, scales)
    inverse = np.eye(len(used))
    solve_lower(factor, inverse)
    solve_upper(factor, inverse)
    solve_upper(factor, mean)
    for t in range(fit.numbers[0].top):
        fit.covariance[t, : fit.numbers[0].top] = 0.0
        fit.mean[t, :] = 0.0
    fit.numbers[0].top = NEW + 1
    for i, t in enumerate(used):
        fit.numbers[0].top = max(fit.numbers[0].top, t + 1)
        add_multiple(fit.mean[t], 1.0, mean[i])
        for j, other in enumerate(used):
            fit.covariance[t, other] = inverse[i, j]


@inlined
def shift(fit: Predictive, t: int, sign: float) -> None:
    """Add column `t` to b, or with sign -1 take it out."""
    if len(fit.residual) and t != BLANK and t != NEW:
        fit.numbers[0].leverage += 2 * sign * fit.spread[t] + fit.covariance[t, t]
        add_multiple(fit.spread, sign, fit.covariance[t, : fit.numbers[0].top])
        add_multiple(fit.residual, -sign, fit.mean[t])


@inlined
def project(fit: Predictive, x: np.ndarray, held: np.ndarray) -> None:
    """Set b to the columns `held`."""
    fit.numbers[0].leverage = 0.0
    for t in range(fit.numbers[0].top):
        fit.spread[t] = 0.0
    for j in range(len(x)):
        fit.residual[j] = x[j]
    for t in held:
        shift(fit, t, 1.0)


@inlined
def absorb(fit: Predictive, sign: float) -> None:
    """Add the projected row to S and W, or with sign -1 take it out (Sherman-Morrison).

    The projection stays current.
    """
    top, gain = fit.numbers[0].top, 1 / (1 + sign * fit.numbers[0].leverage)
    for t in range(top):
        add_multiple(fit.covariance[t], -sign * gain * fit.spread[t], fit.spread[:top])
        add_multiple(fit.mean[t], sign * gain * fit.spread[t], fit.residual)
    for t in range(top):
        fit.spread[t] *= gain
    for j in range(len(fit.residual)):
        fit.residual[j] *= gain
    fit.numbers[0].leverage *= gain


@inlined
def _slack(data: Data, scales: Scales) -> float:
    """Variance, in units of the noise's, of what the intercept's prior says about one cell."""
    n_rows = len(data.x)
    return (
        (n_rows * data.intercept_sd / scales.noise_sd) ** 2 + n_rows if data.intercept else np.inf
    )


@inlined
def _target(design: Design, data: Data, j: int) -> float:
    """The value of a cell that would put its column's mean at zero, its prior mean."""
    return -design.cross[ONES, j] if data.intercept else 0.0


@inlined
def forget_missing(fit: Predictive, design: Design, data: Data, row: int) -> None:
    """Integrate out the missing cells of a row that has been taken out.

    All that is left of such a cell is a very weak observation, through its column's mean.
    """
    fit.numbers[0].n_missing = 0
    if not data.incomplete[row]:
        return
    for j in range(len(fit.residual)):
        fit.seen[j] = not data.missing[row, j]
        if data.missing[row, j]:
            fit.residual[j] += _target(design, data, j) - data.x[row, j]
            fit.numbers[0].n_missing += 1


@inlined
def forget_scores(fit: Predictive, design: Design, data: Data, scales: Scales, row: int) -> None:
    """Integrate out the factor scores of a row that has been taken out."""
    if len(data.loadings):
        weak = 1 / (scales.noise_sd**2 * _slack(data, scales))
        look_at(fit.factors, data, row, design.cross[ONES], weak)


@lean
def redraw_scores(
    rng: np.random.Generator, fit: Predictive, data: Data, scales: Scales, row: int, n_private: int
) -> None:
    """Redraw the scores that `forget_scores` integrated out."""
    log_density(fit, data, scales, misfit(fit, np.int64(NEW), np.int64(NEW), 1.0), n_private)
    draw_scores(rng, fit.factors, data, row, fit.residual)


@inlined
def draw_missing(
    rng: np.random.Generator,
    fit: Predictive,
    design: Design,
    data: Data,
    scales: Scales,
    row: int,
    n_private: int,
) -> None:
    """Redraw the cells that `forget_missing` integrated out."""
    if not data.incomplete[row]:
        return
    variance = 1 + fit.numbers[0].leverage + n_private * (scales.effect_sd / scales.noise_sd) ** 2
    trust = 1 / (1 + variance / _slack(data, scales))
    for j in range(len(fit.residual)):
        if data.missing[row, j]:
            noise = scales.noise_sd * math.sqrt(variance * trust) * rng.standard_normal()
            target = _target(design, data, j)
            data.x[row, j] = target - trust * fit.residual[j] + noise
            fit.residual[j] += data.x[row, j] - target


@summing
def misfit(fit: Predictive, t: int, other: int, sign: float) -> tuple[float, float, float]:
    """Return b'Sb and the observed and missing squared residuals, with b changed.

    Column `t` is added to b. So is `other`, or with sign -1 it is taken out.
    """
    if len(fit.residual) == 0:
        return 0.0, 0.0, 0.0
    covariance, first, second = fit.covariance, fit.mean[t], fit.mean[other]
    leverage = fit.numbers[0].leverage + covariance[t, t] + covariance[other, other]
    leverage += 2 * (fit.spread[t] + sign * (fit.spread[other] + covariance[t, other]))
    observed = missing = 0.0
    if fit.numbers[0].n_missing:
        for j in range(len(first)):
            square = (fit.residual[j] - first[j] - sign * second[j]) ** 2
            observed += fit.seen[j] * square
            missing += (1 - fit.seen[j]) * square
    else:
        for j in range(len(first)):
            observed += (fit.residual[j] - first[j] - sign * second[j]) ** 2
    for k in range(len(fit.factors.along)):
        total, loadings = 0.0, fit.factors.loadings[k]
        for j in range(len(first)):
            total += loadings[j] * (fit.residual[j] - first[j] - sign * second[j])
        fit.factors.along[k] = total
    return leverage, observed, missing


@inlined
def log_density(
    fit: Predictive, data: Data, scales: Scales, squares: tuple[float, float, float], n_private: int
) -> float:
    """Return the row's log predictive from its latest `misfit`, up to a constant."""
    if len(fit.residual) == 0:
        return 0.0
    (leverage, observed, missing), n_missing = squares, fit.numbers[0].n_missing
    noise = scales.noise_sd**2
    variance = 1 + leverage + n_private * scales.effect_sd**2 / noise
    total = (len(fit.residual) - n_missing) * math.log(variance) + observed / (noise * variance)
    if n_missing:
        slack = _slack(data, scales)
        total += n_missing * math.log1p(variance / slack) + missing / (noise * (variance + slack))
    if len(data.loadings):
        weak = 1 / (noise * _slack(data, scales))
        total -= 2 * log_gain(fit.factors, 1 / (noise * variance), weak)
    return -0.5 * total
