"""The probability that Student's t falls in a box, for queries and for the model's `logp`.

A row's cells are taken in turn. Each is a t given the earlier latent values, so its interval has a
known probability, and a value inside it is then chosen. The product of those probabilities, over
evenly spread choices, averages to the box's (Genz, 1992). One cell alone needs no average.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.vector_math import dot
from bnp_models.data.censoring import is_censored
from bnp_models.data.columns import Column
from bnp_models.data.intervals import level_middles, seen_through
from bnp_models.data.recording import MOST_SPIKES
from bnp_models.families.student import from_normal_score, normal_score
from bnp_models.families.warps import warp_ends
from bnp_models.moves.intervals import NO_SPIKE, factor_in_order, spike_share
from bnp_models.moves.normal import quantile_between

NARROW = 0.1  # In scales. The probability of a narrower interval is its width times a density.
# The sum of a box's squared widths, in scales, up to which one path will do, and two.
FINE, FAIR = 0.02, 1.0


class Boxes(NamedTuple):
    """The intervals of some rows after each column's transform, as columns by rows."""

    low: np.ndarray
    high: np.ndarray
    spikes: np.ndarray  # A bit for each spike that the cell could be.
    censored: np.ndarray
    spike_values: np.ndarray  # Columns by levels. On a scale they are latent values.
    shift: np.ndarray  # What covariates add to the latent values. It has been taken off both ends.


def boxes_of(
    columns: Mapping[int, Column], x: np.ndarray, warps: np.ndarray
) -> tuple[Boxes, np.ndarray]:
    """Return the boxes of some columns of `x`, and each row's log factor for its exact cells."""
    low, high, log_factors = *np.full((2, *x.shape), np.nan), np.zeros(x.shape[1])
    spikes, censored = np.zeros(x.shape, np.uint8), np.zeros(x.shape, bool)
    values = np.full((len(x), MOST_SPIKES + 1), np.nan)
    for j, column in columns.items():
        if own := column.recorded.spikes:
            values[j, 1 : 1 + len(own)] = (
                level_middles(column, own) if column.recorded.values else own
            )
        if not np.isnan(x[j]).all():
            low[j], high[j], spikes[j], log_factor = seen_through(column, x[j])
            censored[j] = is_censored(column, x[j])
            log_factors += log_factor
    log_factors += warp_ends(warps, np.array(list(columns)), low, high)
    return Boxes(low, high, spikes, censored, values, np.zeros(x.shape)), log_factors


def spread_choices(rng: np.random.Generator, n_paths: int, n_columns: int) -> np.ndarray:
    """Return uniforms in mirrored pairs, with one in each of `n_paths` strata of every column."""
    strata = rng.random((n_paths // 2, n_columns)).argsort(0)
    u = (strata + rng.uniform(0.001, 1, strata.shape)) / n_paths
    u = np.where(rng.random(u.shape) < 0.5, u, 1 - u)
    return np.stack([u, 1 - u], axis=1).reshape(n_paths, n_columns)


class Bells(NamedTuple):
    """One cluster's law of the latent values: a line for each column."""

    centre: np.ndarray
    scale: np.ndarray  # The column's line in the lower half of its block's matrix.
    dof: np.ndarray
    constants: np.ndarray  # The log constant of the t of a block's first cell, its second, ...
    shares: np.ndarray  # The probability of no spike, and of each.


class Paths(NamedTuple):
    """The latent values that were chosen in one block of one row."""

    order: np.ndarray  # Exact cells come first, and the widest intervals last but for missing ones.
    factor: np.ndarray  # Of the scale, in that order.
    white: np.ndarray  # Paths by cells, whitened.
    spiked: np.ndarray  # Whether the path takes the cell from a spike.
    weights: np.ndarray  # They sum to one.
    counts: np.ndarray  # Of the paths, of the cells with an interval, and of those in `factor`.


@compiled
def new_bells(n_columns: int, widest: int) -> Bells:
    """Allocate them, with no spikes."""
    shares = np.zeros((n_columns, MOST_SPIKES + 1))
    for j in range(n_columns):
        shares[j, NO_SPIKE] = 1.0
    centre, scale = np.empty(n_columns), np.empty((n_columns, widest))
    return Bells(centre, scale, np.empty(n_columns), np.empty(n_columns), shares)


@compiled
def new_paths(n_paths: int, widest: int) -> Paths:
    """Allocate them."""
    order, factor = np.zeros(widest, np.int64), np.empty((widest, widest))
    white, spiked = np.empty((n_paths, widest)), np.empty((n_paths, widest), np.bool_)
    return Paths(order, factor, white, spiked, np.empty(n_paths), np.zeros(3, np.int64))


@lean
def set_dof(bells: Bells, paths: Paths, first: int, size: int, dof: float) -> None:
    """Finish a block whose centre and scale have been written."""
    dof, paths.counts[2] = min(dof, 1e7), 0
    ratio = math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2)
    for i in range(size):
        bells.dof[first + i] = dof
        bells.constants[first + i] = ratio - math.log((dof + i) * math.pi) / 2
        ratio = math.log((dof + i) / 2) - ratio


@lean
def _arrange(
    bells: Bells, boxes: Boxes, first: int, size: int, row: int, whole: bool, paths: Paths
) -> int:
    """Order a row's cells and factorise, unless the last row's factor serves. Count those seen."""
    n, n_seen, alike = 0, 0, size > 1
    for wanted in range(4):
        n_seen = n
        for j in range(size):
            low, high = boxes.low[first + j, row], boxes.high[first + j, row]
            wide = high - low == math.inf or boxes.spikes[first + j, row] > 0
            if (3 if math.isnan(low) else 2 if wide else int(low < high)) == wanted:
                alike &= paths.order[n] == j
                paths.order[n], n = j, n + 1
    needed = size if whole else n_seen
    if not alike or paths.counts[2] < needed:
        factor_in_order(bells.scale[first : first + size], paths.order[:needed], paths.factor)
        paths.counts[2] = needed
    return n_seen


@inlined
def _inside(a: float, b: float, dof: float, constant: float, u: float) -> tuple[float, float]:
    """Return a t's log probability of an interval or its log density at a point, and a value."""
    if b - a < NARROW:
        t = a + u * (b - a)
        log_width = math.log(b - a) if a < b else 0.0
        return constant - (dof + 1) / 2 * math.log1p(t * t / dof) + log_width, t
    log_p, z = quantile_between(normal_score(a, dof), normal_score(b, dof), u)
    return log_p, min(max(from_normal_score(z, dof), a), b)


@lean
def _walk(
    bells: Bells, boxes: Boxes, first: int, row: int, choices: np.ndarray, m: int, paths: Paths
) -> float:
    """Choose the values of path m, at the medians if there are no `choices`. Return log weight."""
    white, dof, distance, total = paths.white[m], bells.dof[first], 0.0, 0.0
    for i in range(paths.counts[1]):
        column, stretch = first + paths.order[i], math.sqrt((dof + distance) / (dof + i))
        mean, scale = (
            bells.centre[column] + dot(white[:i], paths.factor[i]),
            paths.factor[i, i] * stretch,
        )
        a, b = (boxes.low[column, row] - mean) / scale, (boxes.high[column, row] - mean) / scale
        u, constant = choices[m, column] if len(choices) else 0.5, bells.constants[first + i]
        log_p, t = _inside(a, b, dof + i, constant, u)
        log_p -= math.log(scale) if a == b else 0.0
        paths.spiked[m, i], bits = False, np.int64(boxes.spikes[column, row])
        if bits:
            shares = bells.shares[column]
            free = spike_share(shares, bits)
            either = free + shares[NO_SPIKE] * math.exp(log_p)
            paths.spiked[m, i], log_p = u * either <= free, math.log(either / shares[NO_SPIKE])
            if paths.spiked[m, i]:
                t = _inside(-math.inf, math.inf, dof + i, constant, u * either / free)[1]
            else:
                t = _inside(a, b, dof + i, constant, (u * either - free) / (either - free))[1]
        white[i], total = t * stretch, total + log_p
        distance += white[i] ** 2
    return total


@lean
def weigh_box(
    bells: Bells,
    boxes: Boxes,
    first: int,
    size: int,
    row: int,
    choices: np.ndarray,
    whole: bool,
    paths: Paths,
) -> float:
    """Return the log probability of a row's cells in one block, and leave its `paths`.

    If the `whole` block is wanted, they also serve for its missing and censored cells.
    """
    n_seen = paths.counts[1] = _arrange(bells, boxes, first, size, row, whole, paths)
    total = roughness = 0.0
    for i, j in enumerate(paths.order[:size]):
        low, high, bits = (
            boxes.low[first + j, row],
            boxes.high[first + j, row],
            boxes.spikes[first + j, row],
        )
        shares = bells.shares[first + j]
        if i < n_seen:
            total += math.log(shares[NO_SPIKE]) if shares[NO_SPIKE] < 1 else 0.0
            is_asked = whole and boxes.censored[first + j, row]
            roughness += (
                FAIR if bits or is_asked else min((high - low) / paths.factor[i, i], 1) ** 2
            )
        elif bits:
            total += math.log(spike_share(shares, bits))
    alone = n_seen < 2 and not (whole and (size > 1 or boxes.censored[first, row]))
    n = (
        1
        if alone or roughness < FINE or not len(choices)
        else 2
        if roughness < FAIR
        else len(choices)
    )
    weights, largest, paths.counts[0] = paths.weights[:n], -math.inf, n
    for m in range(n):
        weights[m] = _walk(bells, boxes, first, row, choices[: n * (n > 1)], m, paths)
        largest = max(largest, weights[m])
    mass = 0.0
    for m in range(n):
        weights[m] = math.exp(weights[m] - largest)
        mass += weights[m]
    for m in range(n):
        weights[m] /= mass
    return total + largest + math.log(mass / n)


@inlined
def value_on(bells: Bells, first: int, paths: Paths, m: int, i: int) -> float:
    """Return path m's value of its i-th cell, or the centre of a missing one given the others."""
    known = min(i + 1, paths.counts[1])
    return bells.centre[first + paths.order[i]] + dot(paths.white[m, :known], paths.factor[i])
