"""Sum over the paths of autoregressions, for queries and the model's `logp`. No sampler uses it.

While a row and its lags are known, this is the exact filter of ``../filtering.py``. A cell that is
missing or an interval is also a later row's lag. So it is carried by *particles*, each of which has
its own lags and its own filter, until that cell has dropped out of the lags.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models._jit.vector_math import add_multiple, dot
from bnp_models.families.student import add_measured, outer
from bnp_models.models.hmm.chain import FIRST
from bnp_models.models.hmm.lags.kernels import Regressions, push_row
from bnp_models.moves.intervals import factor_in_order
from bnp_models.moves.normal import draw_between, log_between

N_PARTICLES = 32
FARTHEST = 1e6  # In spreads. A state that explodes is held here.


class _Row(NamedTuple):
    """One row's intervals, and room to weigh it."""

    low: np.ndarray
    high: np.ndarray
    order: np.ndarray  # Its columns: the known ones, the intervals, and then the missing ones.
    white: np.ndarray
    measured: np.ndarray  # Of the known cells, by each particle, as `measure` gives it.


@lean
def _take_row(low: np.ndarray, high: np.ndarray, t: int, row: _Row) -> int:
    """Return the number of known cells."""
    n_known = at = 0
    for kind in range(3):
        for j in range(len(low)):
            row.low[j], row.high[j] = low[j, t], high[j, t]
            if kind == (2 if math.isnan(low[j, t]) else low[j, t] < high[j, t]):
                row.order[at], at, n_known = j, at + 1, n_known + (kind == 0)
    return n_known


@lean
def _weigh(
    rng: np.random.Generator,
    laws: Regressions,
    k: int,
    factor: np.ndarray,
    lags: np.ndarray,
    row: _Row,
    n_known: int,
    drawn: np.ndarray,
) -> tuple[float, float]:
    """Draw a row's other cells in turn, given its known ones, under a `factor` in its order.

    Return the known cells' squared distance, and the intervals' log probability.
    """
    distance, log_inside, stretch = 0.0, 0.0, 1.0
    for i, j in enumerate(row.order):
        if i == n_known and k >= 0 and not math.isinf(laws.df):
            gamma = max(rng.standard_gamma((laws.df + n_known) / 2), 1e-100)
            stretch = math.sqrt((laws.df + distance) / 2 / gamma)
        centre = laws.intercept[k, j] + dot(lags, laws.coefficients[k, j])
        centre += dot(row.white[:i], factor[i])
        low, high = (row.low[j] - centre) / factor[i, i], (row.high[j] - centre) / factor[i, i]
        if i < n_known:
            row.white[i], distance = low, distance + low * low
        elif math.isnan(low):
            row.white[i] = stretch * rng.standard_normal()
        else:
            log_inside += log_between(low / stretch, high / stretch)
            row.white[i] = stretch * draw_between(rng, low / stretch, high / stretch)
        drawn[j] = _held(laws, j, centre + factor[i, i] * row.white[i])
    return distance, log_inside


@lean
def _held(laws: Regressions, j: int, value: float) -> float:
    middle, reach = laws.intercept[-1, j], FARTHEST * laws.factor[-1, j, j]
    return float(min(max(value, middle - reach), middle + reach))


@compiled
def _weigh_particles(
    rng: np.random.Generator,
    laws: Regressions,
    k: int,
    lags: np.ndarray,
    row: _Row,
    n_known: int,
    drawn: np.ndarray,
    log_p: np.ndarray,
) -> None:
    """Add the row's log probability in state k, or -1 for a first row, under each particle."""
    factor, half_log_det = laws.factor[k], 0.0
    if n_known < len(factor):
        scale, factor = outer(factor), np.empty_like(factor)
        factor_in_order(scale, row.order, factor)
    for i in range(n_known):
        half_log_det += math.log(factor[i, i])
    for m in range(len(log_p)):
        distance, log_inside = _weigh(rng, laws, k, factor, lags[m], row, n_known, drawn[m])
        row.measured[0, m], row.measured[1, m], row.measured[2, m] = distance, n_known, half_log_det
        log_p[m] += log_inside
    add_measured(row.measured, n_known, laws.df if k >= 0 else math.inf, log_p)


@compiled
def _resample(
    rng: np.random.Generator, shares: np.ndarray, lags: np.ndarray, drawn: np.ndarray, first: bool
) -> np.ndarray:
    """Give each particle the state and the cells of one pair in `shares`. Return the new lags."""
    found, before, n = np.empty_like(lags), shares.ravel().copy(), len(lags)
    at, reached, offset = 0, before[0], rng.random()
    shares[:, :] = 0.0
    for m in range(n):
        while reached <= (m + offset) / n and at < len(before) - 1:
            at, reached = at + 1, reached + before[at + 1]
        k, parent = at // n, at % n
        shares[k, m] = 1 / n
        for c in range(lags.shape[1]):
            found[m, c] = lags[parent, c]
        push_row(found[m], drawn[k, parent], first)
    return found


@compiled
def forward(
    rng: np.random.Generator,
    laws: Regressions,
    low: np.ndarray,
    high: np.ndarray,
    table: np.ndarray,
    matrix: np.ndarray,
    starts: np.ndarray,
) -> np.ndarray:
    """Return each row's log probability given the earlier ones.

    `table` is rows by states. It brings any other columns' log likelihoods, and gets the filter.
    """
    n_states, (size, n_lags), n = table.shape[1], laws.coefficients.shape[1:], N_PARTICLES
    found, lags, drawn = np.empty(len(table)), np.zeros((n, n_lags)), np.empty((n_states, n, size))
    shares, log_p = np.zeros((n_states, n)), np.empty((n_states, n))
    row = _Row(
        np.empty(size), np.empty(size), np.empty(size, np.int64), np.empty(size), np.empty((3, n))
    )
    doubt = 0  # For how many more rows the particles' lags differ.
    for t in range(len(table)):
        n_known, doubt = _take_row(low, high, t, row), 0 if starts[t] else doubt
        live = n if doubt or n_known < size else 1
        predicted, largest, total = (
            _predict(shares, matrix, starts[t], doubt > 0, live),
            -math.inf,
            0.0,
        )
        for k in range(n_states):
            log_p[k, :live] = table[t, k]
            if table[t, k] > -math.inf:
                own = -1 if starts[t] else k
                _weigh_particles(rng, laws, own, lags, row, n_known, drawn[k], log_p[k, :live])
                largest = max(largest, log_p[k, :live].max())
        for k in range(n_states):
            for m in range(live):
                shares[k, m] = predicted[k, m] * math.exp(max(log_p[k, m] - largest, -450.0))
                total += shares[k, m]
        for k in range(n_states):
            table[t, k] = 0.0
            for m in range(live):
                shares[k, m] = shares[k, m] / total if shares[k, m] > 1e-150 * total else 0.0
                table[t, k] += shares[k, m]
        found[t] = largest + math.log(total)
        if n_known < size:
            lags, doubt = _resample(rng, shares, lags, drawn, starts[t]), n_lags // size
            continue
        for m in range(n):
            push_row(lags[m], row.low, starts[t])
        doubt = max(doubt - 1, 0)
        for k in range(0 if doubt else n_states):
            shares[k, 0] = table[t, k]
    return found


@compiled
def _predict(
    shares: np.ndarray, matrix: np.ndarray, is_first: bool, differ: bool, live: int
) -> np.ndarray:
    """Return the probability of each state and particle. Unless they `differ`, one has it all."""
    found = np.zeros((len(shares), live))
    for k in range(len(shares)):
        total = matrix[FIRST, k] if is_first else 0.0
        for j in range(0 if is_first else len(shares)):
            if differ:
                add_multiple(found[k], matrix[j, k], shares[j])
            else:
                total += matrix[j, k] * shares[j, 0]
        for m in range(live):
            found[k, m] += total / live
    return found


@compiled
def unroll(laws: Regressions, z: np.ndarray, noise: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Return the rows after `lags` in states `z`, or -1 for a first row, with this `noise`."""
    x = np.empty_like(noise)
    for t, k in enumerate(z):
        for j in range(x.shape[1]):
            centre = laws.intercept[k, j] + dot(lags, laws.coefficients[k, j])
            x[t, j] = _held(laws, j, centre + dot(noise[t], laws.factor[k, j]))
        push_row(lags, x[t], k < 0)
    return x
