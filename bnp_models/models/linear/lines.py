"""Sum a row's linear-Gaussian density over all its values of all features.

The row picks one *line* at each *level*. A level is a feature, and its lines are the values. With
the effects integrated out, the lines are jointly normal, and alike in every column:

    x | picks ~ Normal(sum of their means, noise + variance of their sum).

Continuous factors add to that variance along their principal axes. A row's residual and the lines'
means then get one more column for each, with their projection on its loadings.

Picks multiply, so they are extended a level at a time, and after each only the promising ones go
on. Hopeless ones are dropped. If more than `width` remain, the lighter ones are resampled as in
Fearnhead and Clifford's (2003) particle filter, which keeps the sum unbiased.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models.compiling import compiled, lean, summing
from bnp_models.families.vector_math import add_multiple, dot, exp, log

HOPELESS = 20.0  # Log odds against the best, beyond all that the later levels could make up.
LOG_SURPRISE = -5.0  # The guide's chance that later levels add far more than they usually do.


class Lines(NamedTuple):
    """The posterior of the lines, and the order of the levels."""

    mean: np.ndarray  # Lines by columns.
    covariance: np.ndarray
    bounds: np.ndarray  # Each level's first line, and the one after its last.
    remainder: np.ndarray  # The variance that the levels after each one add, on average.
    is_new: np.ndarray  # Whether a line is a value or feature that no other row has.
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

    lines: np.ndarray  # Picks by levels.
    residual: np.ndarray  # Picks by columns.
    variance: np.ndarray
    log_weight: np.ndarray  # The prior, over the chance of having been kept.


class Seated(NamedTuple):
    """What is found for each row."""

    log_density: np.ndarray
    shares: np.ndarray  # The probability of each line.
    novelty: np.ndarray  # The probability of any new line.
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
    lines: Lines,
    level: int,
    log_prior: np.ndarray,
    seen: Seen,
    variance: np.ndarray,
    log_promise: np.ndarray,
) -> None:
    """Fill in the variance and the promise of each pick (row) with each line of a level."""
    first, remainder, n_seen = lines.bounds[level, 0], lines.remainder[level], 0.0
    for flag in seen.cells:
        n_seen += flag
    for p in range(len(variance)):
        for k in range(variance.shape[1]):
            line, log_promise[p, k] = first + k, -math.inf
            if log_prior[line] == -math.inf:
                continue
            total = picks.variance[p] + lines.covariance[line, line]
            for before in range(level):
                total += 2 * lines.covariance[line, picks.lines[p, before]]
            variance[p, k] = max(total, lines.noise)
            expected = variance[p, k] + remainder
            distance, widening = _distance(seen, picks.residual[p], lines.mean[line], expected)
            guide = _log_normal(n_seen, distance, expected)
            if remainder and distance > n_seen * expected:
                guide = max(guide, LOG_SURPRISE + _log_normal(n_seen, distance, distance / n_seen))
            log_promise[p, k] = picks.log_weight[p] + log_prior[line] + guide - widening


@compiled
def _extend(
    picks: Picks,
    lines: Lines,
    level: int,
    log_prior: np.ndarray,
    seen: Seen,
    width: int,
    uniform: float,
) -> Picks:
    """Give every pick each line of the next level, and keep the promising ones."""
    first, n_lines = lines.bounds[level, 0], lines.bounds[level, 1] - lines.bounds[level, 0]
    variance = np.empty((len(picks.variance), n_lines))
    log_promise, mean = np.empty_like(variance), lines.mean
    _judge(picks, lines, level, log_prior, seen, variance, log_promise)
    slack = seen.cells.sum() / 2 * math.log1p(lines.remainder[level] / lines.noise)
    gains = _thin(log_promise.ravel(), slack, width, uniform)
    kept = np.flatnonzero(gains > -math.inf)
    longer = _new_picks(len(kept), level + 1, mean.shape[1])
    for i, c in enumerate(kept):
        p, k = divmod(c, n_lines)
        for before in range(level):
            longer.lines[i, before] = picks.lines[p, before]
        for j in range(mean.shape[1]):
            longer.residual[i, j] = picks.residual[p, j] - mean[first + k, j]
        longer.lines[i, level], longer.variance[i] = first + k, variance[p, k]
        longer.log_weight[i] = picks.log_weight[p] + log_prior[first + k] + gains[c]
    return longer


@compiled
def _new_picks(n: int, n_levels: int, n_columns: int) -> Picks:
    lines = np.empty((n, n_levels), np.int64)
    return Picks(lines, np.empty((n, n_columns)), np.empty(n), np.zeros(n))


@compiled
def _without(lines: Lines, own: np.ndarray, x: np.ndarray) -> Lines:
    """Take out of the posterior a row of the data, with cells `x` and lines `own`."""
    mean, covariance = lines.mean.copy(), lines.covariance.copy()
    pull, misfit, rest = np.zeros(len(mean)), -x, lines.noise
    for line in own:
        add_multiple(pull, 1.0, covariance[line])
        add_multiple(misfit, 1.0, mean[line])
    for line in own:
        rest -= float(pull[line])
    rest = max(rest, 1e-15 * lines.noise)
    for line in range(len(mean)):
        add_multiple(mean[line], pull[line] / rest, misfit)
        add_multiple(covariance[line], pull[line] / rest, pull)
    return Lines(mean, covariance, lines.bounds, lines.remainder, lines.is_new, lines.noise)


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
def _record(picks: Picks, lines: Lines, seen: Seen, out: Seated, i: int, u: float) -> None:
    weights, nothing = picks.log_weight.copy(), np.zeros(lines.mean.shape[1])
    for p in range(len(weights)):
        distance, widening = _distance(seen, picks.residual[p], nothing, picks.variance[p])
        weights[p] += _log_normal(seen.cells.sum(), distance, picks.variance[p]) - widening
    largest, chosen = weights.max(), 0
    for p in range(len(weights)):
        weights[p] = exp(weights[p] - largest)
    total = weights.sum()
    for p in range(len(weights)):
        chosen, u, novel = p if u >= 0 else chosen, u - weights[p] / total, False
        for line in picks.lines[p]:
            out.shares[i, line] += weights[p] / total
            novel |= lines.is_new[line]
        out.novelty[i] += novel * weights[p] / total
    for line in picks.lines[chosen]:
        add_multiple(out.centre[i], 1.0, lines.mean[line, : len(seen.cells)])
    out.log_density[i], out.variance[i] = largest + math.log(total), picks.variance[chosen]


@compiled
def seat_rows(
    lines: Lines,
    axes: Axes,
    x: np.ndarray,
    log_prior: np.ndarray,
    own_lines: np.ndarray,
    own_cells: np.ndarray,
    width: int,
    uniforms: np.ndarray,
    choices: np.ndarray,
) -> Seated:
    """Sum over the picks of each row of `x`.

    New rows share one line of `log_prior`, and `own_lines` is empty. Rows of the data have one
    each, with their present lines and their cells, completed. `uniforms` has a number for each
    level, and `choices` one for each row.
    """
    (n, n_columns), zeros = x.shape, np.zeros(len(x))
    shares = np.zeros((n, len(lines.mean)))
    out = Seated(zeros, shares, zeros.copy(), np.zeros(x.shape), zeros.copy())
    for i in range(n):
        given = _without(lines, own_lines[i], own_cells[i]) if len(own_lines) else lines
        picks, turn = _new_picks(1, 0, n_columns), axes.turns[axes.pattern[i]]
        seen = Seen(np.empty(n_columns), axes.strengths[axes.pattern[i]])
        for j in range(n_columns):
            seen.cells[j] = not math.isnan(x[i, j])
            picks.residual[0, j] = x[i, j] if seen.cells[j] else 0.0
        if len(turn):
            residual = _projected(picks.residual, seen.cells, axes.loadings, turn)
            picks = Picks(picks.lines, residual, picks.variance, picks.log_weight)
            given = Lines(_projected(given.mean, seen.cells, axes.loadings, turn), *given[1:])
        picks.variance[0], prior = lines.noise, log_prior[i % len(log_prior)]
        for level, uniform in enumerate(uniforms):
            picks = _extend(picks, given, level, prior, seen, width, uniform)
        _record(picks, given, seen, out, i, choices[i])
    return out
