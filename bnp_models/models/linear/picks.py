"""Sum a row's linear-Gaussian density over all its values of all features.

The row picks one *option* at each *level*. A level is a feature, and its options are the values.
With the effects integrated out, the options are jointly normal, and alike in every column:

    x | picks ~ Normal(sum of their means, noise + variance of their sum).

Continuous factors add to that variance along their principal axes. A row's residual and the
options' means then get one more column for each, with their projection on its loadings.

Picks multiply, so they are extended a level at a time, and after each only the promising ones go
on. Hopeless ones are dropped. If more than `width` remain, the lighter ones are resampled as in
Fearnhead and Clifford's (2003) particle filter, which keeps the sum unbiased.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean, summing
from bnp_models._jit.vector_math import add_multiple, dot, exp, log
from bnp_models.results.queries.laws import NEGLIGIBLE

HOPELESS = 20.0  # Log odds against the best, beyond all that the later levels could make up.
LOG_SURPRISE = -5.0  # The guide's chance that later levels add far more than they usually do.


class Options(NamedTuple):
    """The posterior of the options, and the order of the levels."""

    mean: np.ndarray  # Options by columns.
    covariance: np.ndarray
    bounds: np.ndarray  # Each level's first option, and the one after its last.
    remainder: np.ndarray  # The variance that the levels after each one add, on average.
    is_new: np.ndarray  # Whether an option is a value or feature that no other row has.
    noise: float  # A variance.


class Axes(NamedTuple):
    """The factors, turned to be perpendicular over the columns that each row has."""

    loadings: np.ndarray  # Factors by columns, before turning.
    pattern: np.ndarray  # For each row, which of the following it takes.
    turns: np.ndarray
    strengths: np.ndarray  # The turned loadings' squared lengths.


class Seen(NamedTuple):
    """What is observed of one row."""

    cells: np.ndarray  # 1 or 0 for each column.
    strengths: np.ndarray


class Picks(NamedTuple):
    """Some partial picks."""

    options: np.ndarray  # Picks by levels.
    residual: np.ndarray  # Picks by columns.
    variance: np.ndarray
    log_weight: np.ndarray  # The prior, over the chance of having been kept.


class Seated(NamedTuple):
    """What is found for each row."""

    log_density: np.ndarray
    shares: np.ndarray  # The probability of each option.
    novelty: np.ndarray  # The probability of any new option.
    centre: np.ndarray  # Of one pick, drawn from their posterior.
    variance: np.ndarray  # Of that pick.


@summing
def _distance(
    seen: Seen, first: np.ndarray, second: np.ndarray, variance: float
) -> tuple[float, float]:
    """Return the squared distance that the factors leave, and what they add to log det / 2."""
    total, widening, n = 0.0, 0.0, len(seen.cells)
    for j in range(n):
        total += seen.cells[j] * (first[j] - second[j]) ** 2
    for k, strength in enumerate(seen.strengths):
        total -= (first[n + k] - second[n + k]) ** 2 / (strength + variance)
        widening += log(1 + strength / variance) / 2
    return total, widening


@summing
def _log_normal(n_seen: float, distance: float, variance: float) -> float:
    return -0.5 * (n_seen * log(2 * math.pi * variance) + distance / variance)


@compiled
def _thin(log_promise: np.ndarray, slack: float, width: int, uniform: float) -> np.ndarray:
    """Return the log of the factor that each candidate's weight gains, or -inf to drop it."""
    best, gains = log_promise.max(), np.full(len(log_promise), -math.inf)
    alive = np.flatnonzero(log_promise > best - min(HOPELESS + slack, 590.0))
    weights, threshold, n_sure = np.empty(len(alive)), math.inf, -1
    for a, c in enumerate(alive):
        weights[a], gains[c] = exp(log_promise[c] - best), 0.0
    if len(alive) <= width:
        return gains
    while True:  # Find the weight above which candidates are sure, so that `width` are kept.
        heavy, light = 0, 0.0
        for weight in weights:
            heavy += int(weight > threshold)
            light += weight * (weight <= threshold)
        if heavy <= n_sure or heavy >= width:
            break
        n_sure, threshold = heavy, light / (width - heavy)
    for a, c in enumerate(alive):
        if weights[a] <= threshold:
            uniform += weights[a] / threshold
            gains[c] = math.log(threshold / weights[a]) if uniform >= 1 else -math.inf
            uniform -= uniform >= 1
    return gains


@lean
def _judge(
    picks: Picks,
    options: Options,
    level: int,
    log_prior: np.ndarray,
    seen: Seen,
    variance: np.ndarray,
    log_promise: np.ndarray,
) -> None:
    """Fill in the variance and the promise of each pick (row) with each option of a level."""
    first, remainder, n_seen = options.bounds[level, 0], options.remainder[level], 0.0
    for flag in seen.cells:
        n_seen += flag
    for p in range(len(variance)):
        for k in range(variance.shape[1]):
            option, log_promise[p, k] = first + k, -math.inf
            if log_prior[option] == -math.inf:
                continue
            total = picks.variance[p] + options.covariance[option, option]
            for before in range(level):
                total += 2 * options.covariance[option, picks.options[p, before]]
            variance[p, k] = max(total, options.noise)
            expected = variance[p, k] + remainder
            distance, widening = _distance(seen, picks.residual[p], options.mean[option], expected)
            guide = _log_normal(n_seen, distance, expected)
            if remainder and distance > n_seen * expected:
                guide = max(guide, LOG_SURPRISE + _log_normal(n_seen, distance, distance / n_seen))
            log_promise[p, k] = picks.log_weight[p] + log_prior[option] + guide - widening


@compiled
def _extend(
    picks: Picks,
    options: Options,
    level: int,
    log_prior: np.ndarray,
    seen: Seen,
    width: int,
    uniform: float,
) -> Picks:
    """Give every pick each option of the next level, and keep the promising ones."""
    first, n_options = options.bounds[level, 0], options.bounds[level, 1] - options.bounds[level, 0]
    variance = np.empty((len(picks.variance), n_options))
    log_promise, mean = np.empty_like(variance), options.mean
    _judge(picks, options, level, log_prior, seen, variance, log_promise)
    slack = seen.cells.sum() / 2 * math.log1p(options.remainder[level] / options.noise)
    gains = _thin(log_promise.ravel(), slack, width, uniform)
    kept = np.flatnonzero(gains > -math.inf)
    longer = _new_picks(len(kept), level + 1, mean.shape[1])
    for i, c in enumerate(kept):
        p, k = divmod(c, n_options)
        for before in range(level):
            longer.options[i, before] = picks.options[p, before]
        for j in range(mean.shape[1]):
            longer.residual[i, j] = picks.residual[p, j] - mean[first + k, j]
        longer.options[i, level], longer.variance[i] = first + k, variance[p, k]
        longer.log_weight[i] = picks.log_weight[p] + log_prior[first + k] + gains[c]
    return longer


@compiled
def _new_picks(n: int, n_levels: int, n_columns: int) -> Picks:
    options = np.empty((n, n_levels), np.int64)
    return Picks(options, np.empty((n, n_columns)), np.empty(n), np.zeros(n))


@compiled
def _without(options: Options, own: np.ndarray, x: np.ndarray) -> Options:
    """Take out of the posterior a row of the data, with cells `x` and options `own`."""
    mean, covariance = options.mean.copy(), options.covariance.copy()
    pull, misfit, rest = np.zeros(len(mean)), -x, options.noise
    for option in own:
        add_multiple(pull, 1.0, covariance[option])
        add_multiple(misfit, 1.0, mean[option])
    for option in own:
        rest -= float(pull[option])
    rest = max(rest, 1e-15 * options.noise)
    for option in range(len(mean)):
        add_multiple(mean[option], pull[option] / rest, misfit)
        add_multiple(covariance[option], pull[option] / rest, pull)
    return Options(
        mean, covariance, options.bounds, options.remainder, options.is_new, options.noise
    )


@compiled
def _projected(
    vectors: np.ndarray, seen: np.ndarray, loadings: np.ndarray, turn: np.ndarray
) -> np.ndarray:
    """Append to each vector its observed part's products with the turned loadings."""
    n = len(seen)
    longer, observed = np.zeros((len(vectors), n + len(turn))), np.empty(n)
    for i, vector in enumerate(vectors):
        for j in range(n):
            longer[i, j], observed[j] = vector[j], seen[j] * vector[j]
        for k in range(len(turn)):
            add_multiple(longer[i, n:], dot(observed, loadings[k]), turn[k])
    return longer


@compiled
def _weigh(picks: Picks, seen: Seen) -> tuple[np.ndarray, float]:
    """Return the probabilities of whole picks, and the row's log density."""
    weights, nothing = picks.log_weight.copy(), np.zeros(picks.residual.shape[1])
    for p in range(len(weights)):
        distance, widening = _distance(seen, picks.residual[p], nothing, picks.variance[p])
        weights[p] += _log_normal(seen.cells.sum(), distance, picks.variance[p]) - widening
    largest = weights.max()
    for p in range(len(weights)):
        weights[p] = exp(weights[p] - largest)
    total = weights.sum()
    for p in range(len(weights)):
        weights[p] /= total
    return weights, largest + math.log(total)


@compiled
def _with_parts(
    parts: np.ndarray, n: int, picks: Picks, weights: np.ndarray, seen: Seen, axes: Axes, i: int
) -> tuple[np.ndarray, int]:
    """Add to the `n` parts a normal for each pick and each missing cell of row `i`."""
    n_columns, turn = len(seen.cells), axes.turns[axes.pattern[i]]
    if len(parts) < n + len(weights) * n_columns:
        shorter, parts = parts, np.empty(2 * (n + len(weights) * n_columns), parts.dtype)
        for at in range(n):
            parts[at] = shorter[at]
    for j in range(n_columns):
        if seen.cells[j]:
            continue
        loadings = np.zeros(len(turn))
        for k in range(len(turn)):
            add_multiple(loadings, axes.loadings[k, j], turn[k])
        for p, weight in enumerate(weights):
            if weight > NEGLIGIBLE:
                part, n, centre, stretch = parts[n], n + 1, -picks.residual[p, j], 1.0
                for k, loading in enumerate(loadings):
                    pull = loading / (seen.strengths[k] + picks.variance[p])
                    centre += pull * picks.residual[p, n_columns + k]
                    stretch += pull * loading
                part.cell, part.share, part.centre = i * n_columns + j, weight, centre
                part.scale, part.dof = math.sqrt(picks.variance[p] * stretch), math.inf
    return parts, n


@compiled
def _record(
    picks: Picks, weights: np.ndarray, options: Options, out: Seated, i: int, u: float
) -> None:
    chosen = 0
    for p in range(len(weights)):
        chosen, u, novel = p if u >= 0 else chosen, u - weights[p], False
        for option in picks.options[p]:
            out.shares[i, option] += weights[p]
            novel |= options.is_new[option]
        out.novelty[i] += novel * weights[p]
    for option in picks.options[chosen]:
        add_multiple(out.centre[i], 1.0, options.mean[option, : out.centre.shape[1]])
    out.variance[i] = picks.variance[chosen]


@compiled
def seat_rows(
    options: Options,
    axes: Axes,
    x: np.ndarray,
    log_prior: np.ndarray,
    own_options: np.ndarray,
    own_cells: np.ndarray,
    width: int,
    uniforms: np.ndarray,
    choices: np.ndarray,
    parts: np.ndarray,
) -> tuple[Seated, np.ndarray]:
    """Sum over the picks of each row of `x`. If `parts` has any room, also give the cells' laws.

    New rows share one option of `log_prior`, and `own_options` is empty. Rows of the data have one
    each, with their present options and their cells, completed. `uniforms` has a number for each
    level, and `choices` one for each row.
    """
    (n, n_columns), zeros = x.shape, np.zeros(len(x))
    shares = np.zeros((n, len(options.mean)))
    out = Seated(zeros, shares, zeros.copy(), np.zeros(x.shape), zeros.copy())
    n_parts = 0
    for i in range(n):
        given = _without(options, own_options[i], own_cells[i]) if len(own_options) else options
        picks, turn = _new_picks(1, 0, n_columns), axes.turns[axes.pattern[i]]
        seen = Seen(np.empty(n_columns), axes.strengths[axes.pattern[i]])
        for j in range(n_columns):
            seen.cells[j] = not math.isnan(x[i, j])
            picks.residual[0, j] = x[i, j] if seen.cells[j] else 0.0
        if len(turn):
            residual = _projected(picks.residual, seen.cells, axes.loadings, turn)
            picks = Picks(picks.options, residual, picks.variance, picks.log_weight)
            given = Options(_projected(given.mean, seen.cells, axes.loadings, turn), *given[1:])
        picks.variance[0], prior = options.noise, log_prior[i % len(log_prior)]
        for level, uniform in enumerate(uniforms):
            picks = _extend(picks, given, level, prior, seen, width, uniform)
        weights, out.log_density[i] = _weigh(picks, seen)
        _record(picks, weights, given, out, i, choices[i])
        if len(parts):
            parts, n_parts = _with_parts(parts, n_parts, picks, weights, seen, axes, i)
    return out, parts[:n_parts]
