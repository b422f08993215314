"""Gibbs updates of the missing cells and the latent values, which later rows depend on.

Given the states, the atoms and the weights, each row's whitened error r_u is linear in the cells,
and the log density is -sum_u weight_u |r_u|^2 / 2. So the cells are jointly normal, with a banded
precision. All the missing ones are drawn at once, which lets a long gap move as a whole. A latent
value is drawn given all the others, and cut to its interval.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean
from bnp_models._jit.vector_math import add_multiple, dot
from bnp_models.models.hmm.lags.kernels import Regressions, copy_lags, regressions_of
from bnp_models.moves.algebra import solve_lower
from bnp_models.moves.blocks import Blocks
from bnp_models.moves.intervals import Intervals, set_cell
from bnp_models.moves.normal import draw_between
from bnp_models.moves.partitions.state import Clusters


class Errors(NamedTuple):
    """The rows' whitened errors, and how they change with a cell."""

    r: np.ndarray  # Rows by columns.
    states: np.ndarray  # Of the rows, with -1 for a first row.
    weights: np.ndarray
    # By the state of row u, whether cell (t, j) is in a first row, u - t and j: the change in r_u.
    slopes: np.ndarray


@compiled
def slopes_of(laws: Regressions) -> np.ndarray:
    """Return those of `Errors`."""
    n_states, size, n_lags = laws.coefficients.shape
    slopes = np.zeros((n_states, 2, 1 + n_lags // size, size, size))
    for k in range(n_states):
        if not laws.factor[k, 0, 0]:
            continue
        own = np.zeros((size, size + n_lags))
        for i in range(size):
            own[i, i] = 1.0
            add_multiple(own[i, size:], -1.0, laws.coefficients[k, i])
        solve_lower(laws.factor[k], own)
        for c in range(size + n_lags):
            lag, j = c // size, c % size
            for i in range(size):
                slopes[k, 0, lag, j, i] = own[i, c]
                for nearer in range(min(lag, 1), lag + 1):  # A first row stands for earlier ones.
                    slopes[k, 1, nearer, j, i] += own[i, c]
    return slopes


@compiled
def errors_of(laws: Regressions, x: np.ndarray, z: np.ndarray) -> Errors:
    """Work them out from a block's `x`."""
    return errors_given(laws, slopes_of(laws), x, z)


@compiled
def errors_given(laws: Regressions, slopes: np.ndarray, x: np.ndarray, z: np.ndarray) -> Errors:
    """Do `errors_of` with the slopes at hand."""
    size, n_lags = laws.coefficients.shape[1:]
    r, states, weights = np.empty((len(z), size)), z.copy(), np.ones(len(z))
    lags = np.zeros(n_lags)
    for t in range(len(z)):
        if math.isnan(x[0, t]):
            states[t] = -1
        else:
            weights[t] = x[-1, t]
            for c in range(n_lags):
                lags[c] = x[c, t]
        k = states[t]
        for i in range(size):
            error = x[n_lags + i, t] - laws.intercept[k, i] - dot(lags, laws.coefficients[k, i])
            r[t, i] = (error - dot(r[t, :i], laws.factor[k, i])) / laws.factor[k, i, i]
    return Errors(r, states, weights, slopes)


@inlined
def _last_reached(e: Errors, t: int) -> int:
    """Return the last row whose error depends on row t."""
    u = t
    while u + 1 < min(t + e.slopes.shape[2], len(e.r)) and e.states[u + 1] >= 0:
        u += 1
    return u


@lean
def _pull(e: Errors, t: int, j: int) -> float:
    """Return minus the log density's slope in a cell."""
    total = 0.0
    for u in range(t, _last_reached(e, t) + 1):
        total += e.weights[u] * dot(e.r[u], e.slopes[e.states[u], int(e.states[t] < 0), u - t, j])
    return total


@lean
def _precision(e: Errors, t: int, j: int, earlier: int, i: int) -> float:
    """Return the precision's entry for cell (t, j) and cell (`earlier`, i)."""
    total = 0.0
    for u in range(t, _last_reached(e, earlier) + 1):
        own = e.slopes[e.states[u]]
        one, other = own[int(e.states[t] < 0), u - t], own[int(e.states[earlier] < 0), u - earlier]
        total += e.weights[u] * dot(one[j], other[i])
    return total


@lean
def _move_cell(e: Errors, cells: np.ndarray, t: int, j: int, change: float) -> None:
    cells[j, t] += change
    for u in range(t, _last_reached(e, t) + 1):
        add_multiple(e.r[u], change, e.slopes[e.states[u], int(e.states[t] < 0), u - t, j])


@lean
def draw_latent_values(
    rng: np.random.Generator, e: Errors, cells: np.ndarray, low: np.ndarray, high: np.ndarray
) -> None:
    """Draw each of the `cells` that has an interval, in turn."""
    for t in range(len(e.r)):
        for j in range(len(cells)):
            if low[j, t] < high[j, t]:
                precision = _precision(e, t, j, t, j)
                mean, sharpness = cells[j, t] - _pull(e, t, j) / precision, math.sqrt(precision)
                ends = (low[j, t] - mean) * sharpness, (high[j, t] - mean) * sharpness
                _move_cell(
                    e, cells, t, j, mean + draw_between(rng, *ends) / sharpness - cells[j, t]
                )


class Gaps(NamedTuple):
    """The missing cells in reading order, and their precision's Cholesky factor L."""

    rows: np.ndarray
    columns: np.ndarray
    first: np.ndarray  # The earliest that each is tied to.
    band: np.ndarray  # L[a, b] is at [a, b - first[a]].
    white: np.ndarray  # L' times the way from the present values to their mean.


@compiled
def gaps_of(e: Errors, low: np.ndarray) -> Gaps:
    """Condition the cells whose `low` is NaN on the others."""
    size, n = len(low), 0
    rows, columns = np.empty(low.size, np.int64), np.empty(low.size, np.int64)
    for t in range(low.shape[1]):
        for j in range(size):
            if math.isnan(low[j, t]):
                rows[n], columns[n], n = t, j, n + 1
    first, band, white = np.zeros(n, np.int64), np.empty((n, size * e.slopes.shape[2])), np.empty(n)
    for a in range(n):
        first[a] = first[max(a - 1, 0)]
        while _last_reached(e, rows[first[a]]) < rows[a]:
            first[a] += 1
        own = band[a]
        for b in range(first[a], a + 1):
            entry, at = _precision(e, rows[a], columns[a], rows[b], columns[b]), b - first[a]
            rest = entry - dot(own[:at], band[b, first[a] - first[b] :])
            own[at] = rest / band[b, b - first[b]] if b < a else math.sqrt(max(rest, 1e-15 * entry))
        at = a - first[a]
        white[a] = (-_pull(e, rows[a], columns[a]) - dot(own[:at], white[first[a] :])) / own[at]
    return Gaps(rows[:n], columns[:n], first, band, white)


@lean
def solve_gaps(gaps: Gaps, values: np.ndarray) -> None:
    """Overwrite `values` with L'^-1 values."""
    for a in range(len(values) - 1, -1, -1):
        at = a - gaps.first[a]
        values[a] /= gaps.band[a, at]
        add_multiple(values[gaps.first[a] :], -values[a], gaps.band[a, :at])


@compiled
def gap_variances(gaps: Gaps) -> np.ndarray:
    """Return the diagonal of (L L')^-1. Takahashi's recursion needs only what is in the band."""
    first, band, last = gaps.first, gaps.band, len(gaps.first) - 1
    inverse, found = np.empty_like(band), np.empty(len(first))
    for a in range(len(first) - 1, -1, -1):
        while first[last] > a:
            last -= 1
        pivot = band[a, a - first[a]]
        for b in range(last, a - 1, -1):
            total = (a == b) / pivot
            for c in range(a + 1, last + 1):
                total -= band[c, a - first[c]] * inverse[max(b, c), min(b, c) - first[max(b, c)]]
            inverse[b, a - first[b]] = total / pivot
        found[a] = inverse[a, a - first[a]]
    return found


@compiled
def draw_gaps(rng: np.random.Generator, e: Errors, cells: np.ndarray, low: np.ndarray) -> None:
    """Draw all the missing `cells` at once."""
    gaps = gaps_of(e, low)
    for a in range(len(gaps.white)):
        gaps.white[a] += rng.standard_normal()
    solve_gaps(gaps, gaps.white)
    for a, change in enumerate(gaps.white):
        _move_cell(e, cells, gaps.rows[a], gaps.columns[a], change)


@compiled
def redraw_cells(
    rng: np.random.Generator, blocks: Blocks, clusters: Clusters, cells: Intervals
) -> None:
    """Make both moves, in the last block. Needs current atoms, and leaves the statistics stale."""
    b = blocks.layout[-1]
    prior, x = blocks.prior[b.prior_from : b.prior_to], blocks.x[b.x_from : b.x_to]
    atoms, size = clusters.atoms[: clusters.z.max() + 1, b.atom_from : b.atom_to], int(prior[0])
    e, own = errors_of(regressions_of(prior, atoms), x, clusters.z), slice(-1 - size, -1)
    draw_gaps(rng, e, blocks.x[own], cells.raw_low[own])
    if len(cells.low):
        draw_latent_values(rng, e, blocks.x[own], cells.low[own], cells.high[own])
        for column in range(len(blocks.x) - 1 - size, len(blocks.x) - 1):
            for t in range(len(clusters.z)):
                if cells.low[column, t] < cells.high[column, t]:
                    set_cell(blocks, cells, column, t, blocks.x[column, t])
    copy_lags(x, size)


def with_open_gaps(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return `low` with each half-line as a gap, for a start.

    A run of such cells may lie far beyond its limit. Drawn one at a time, they hold each other
    back. Drawn as gaps they arrive at once, and the next scan puts each on the right side.
    """
    return np.where(np.isinf(high - low), np.nan, low)


def start_cells(x: np.ndarray, size: int, starts: np.ndarray, otherwise: np.ndarray) -> None:
    """Bridge the gaps in a block's `x` by straight lines, and give it its lags."""
    for cells, usual in zip(x[-1 - size : -1], otherwise, strict=True):
        seen = np.flatnonzero(~np.isnan(cells))
        cells[:] = np.interp(np.arange(len(cells)), seen, cells[seen]) if len(seen) else usual
    x[: -1 - size], x[-1] = np.where(starts, np.nan, 0.0), 1.0
    copy_lags(x, size)
