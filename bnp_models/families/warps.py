"""The transform that takes a column to the whole line, and takes out its skew.

Its one parameter is the *bend* b. The larger that is, the more the right tail is pulled in. With
t = (x - centre) / spread, a real column has

    g(x) = t - r sqrt(1 + t^2),   r = (b - 1) / (b + 1)

which is straight at b = 1, and otherwise b times as steep far left as far right. A column between
two limits has, with s = b * spread,

    g(x) = x / s + log(1 - exp(-(x - low) / s)) - log(1 - exp(-(high - x) / s))

which runs from a straight line to the logit as b grows, or to the logarithm if `high` is infinite.
Either is then shifted and scaled to keep the centre in place with slope one. So the result has the
data's units, and other hyperparameters need not move when the bend does.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, inlined, lean, summing
from bnp_models._jit.vector_math import exp, log
from bnp_models.moves.intervals import Intervals, value_at


class Warp(NamedTuple):
    """One column's transform. A warped family ends with these hyperparameters, in this order."""

    bend: float
    low: float
    high: float
    centre: float
    spread: float


@inlined
def warp_at(values: np.ndarray, at: int, step: int) -> Warp:
    """Read a transform whose numbers lie `step` apart."""
    bend, low, high = values[at], values[at + step], values[at + 2 * step]
    return Warp(bend, low, high, values[at + 3 * step], values[at + 4 * step])


@inlined
def _rise(a: float) -> float:
    """Return 1 - exp(-a), accurately for small a too."""
    a = max(a, 1e-150)
    return a * (1 - a / 2 * (1 - a / 3 * (1 - a / 4))) if a < 1e-3 else 1 - exp(-a)


@inlined
def _bounded(warp: Warp, x: float, capped: bool) -> tuple[float, float]:
    """Return g(x) and s times its slope."""
    inverse = 1 / (warp.bend * warp.spread)
    a = (x - warp.low) * inverse
    below, above = _rise(a), _rise((warp.high - x) * inverse) if capped else 1.0
    return a + log(below / above), 1 / below + 1 / above - 1


@inlined
def _warp_one(warp: Warp, x: float, at_centre: float, slope: float) -> tuple[float, float]:
    """Return a cell's transform and the slope there. The last two are `_bounded` at the centre."""
    if warp.low == -math.inf:
        t, r = (x - warp.centre) / warp.spread, (warp.bend - 1) / (warp.bend + 1)
        root = math.sqrt(1 + t * t)
        return x - r * warp.spread * (root - 1), 1 - r * t / root
    g, own = _bounded(warp, x, warp.high < math.inf)
    return warp.centre + (g - at_centre) * (warp.bend * warp.spread / slope), own * (1 / slope)


@summing
def warp_points(warp: Warp, cells: np.ndarray, out: np.ndarray) -> float:
    """Write the transform of each cell that is not missing. Return the log Jacobian."""
    (at_centre, slope), total = _bounded(warp, warp.centre, warp.high < math.inf), 0.0
    for i in range(len(cells)):
        value, own = _warp_one(warp, cells[i], at_centre, slope)
        missing, log_slope = math.isnan(cells[i]), log(own)
        out[i] = out[i] if missing else value
        total += 0.0 if missing else log_slope
    return total


@lean
def warp_finite(warp: Warp, ends: np.ndarray, out: np.ndarray) -> None:
    """Write the transform of some ends of intervals. An infinite one stays as it is."""
    at_centre, slope = _bounded(warp, warp.centre, warp.high < math.inf)
    for i in range(len(ends)):
        value = _warp_one(warp, ends[i], at_centre, slope)[0]
        out[i] = value if abs(ends[i]) < math.inf else ends[i]


@summing
def _bend_intervals(warp: Warp, cells: Intervals, column: int, out: np.ndarray) -> float:
    """Each latent value keeps its place in its interval, so the Jacobian is that one's width."""
    low, high, place = cells.low[column], cells.high[column], cells.place[column]
    warp_finite(warp, cells.raw_low[column], low)
    warp_finite(warp, cells.raw_high[column], high)
    total, n_points = 0.0, 0
    for i in range(len(out)):
        width, missing = high[i] - low[i], math.isnan(place[i])
        value, log_width = value_at(low[i], high[i], place[i]), log(max(width, 1e-300))
        out[i] = out[i] if missing else value
        total += log_width if 0 < width < math.inf and not missing else 0.0
        n_points += width <= 0
    at_centre, slope = _bounded(warp, warp.centre, warp.high < math.inf)
    if not n_points:
        return total
    for i in range(len(out)):
        if high[i] <= low[i]:
            width = cells.raw_high[column, i] - cells.raw_low[column, i]
            own = _warp_one(warp, cells.raw_low[column, i], at_centre, slope)[1]
            total += log(own * (width if width else 1.0))
    return total


@lean
def bend_column(
    prior: np.ndarray, at: int, step: int, cells: Intervals, column: int, out: np.ndarray
) -> float:
    """Write the transform of each observed cell, less any shift. Return the log Jacobian."""
    warp, is_latent = warp_at(prior, at, step), cells.latent[column]
    if is_latent:
        log_jacobian = _bend_intervals(warp, cells, column, out)
    else:
        log_jacobian = warp_points(warp, cells.raw_low[column], out)
    if len(cells.shift):
        shift, seen = cells.shift[column], (cells.place if is_latent else cells.raw_low)[column]
        for i in range(len(out)):
            out[i] -= 0.0 if math.isnan(seen[i]) else shift[i]
            if is_latent:
                cells.low[column, i] -= shift[i]
                cells.high[column, i] -= shift[i]
    return log_jacobian


@lean
def bend_table(
    warps: np.ndarray, columns: np.ndarray, cells: Intervals, x: np.ndarray, filled: np.ndarray
) -> None:
    """Apply `bend_column` to some columns of a table's `Blocks`."""
    for j, column in enumerate(columns):
        bend_column(warps[j], np.int64(0), np.int64(1), cells, column, filled[column])
        for i in range(x.shape[1]):
            x[column, i] = math.nan if math.isnan(x[column, i]) else filled[column, i]


@compiled
def warp_ends(
    warps: np.ndarray, columns: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Transform some columns' intervals in place. Return each row's log Jacobian at its points."""
    log_slopes, ends = np.zeros(low.shape[1]), np.empty(low.shape[1])
    for column in columns:
        warp = warp_at(warps[column], 0, 1)
        at_centre, slope = _bounded(warp, warp.centre, True)
        for i in range(len(ends)):
            if low[column, i] == high[column, i]:
                log_slopes[i] += log(_warp_one(warp, low[column, i], at_centre, slope)[1])
        for line in (low[column], high[column]):
            warp_finite(warp, line, ends)
            for i in range(len(ends)):
                line[i] = ends[i]
    return log_slopes


@lean
def slope_at(warp: Warp, x: float) -> float:
    """Return the transform's slope."""
    at_centre, slope = _bounded(warp, warp.centre, warp.high < math.inf)
    return _warp_one(warp, x, at_centre, slope)[1]


@lean
def warp_cell(warp: Warp, x: float) -> float:
    """Return the transform of one value, which is infinite beyond the limits."""
    if x <= warp.low or x >= warp.high:
        return -math.inf if x <= warp.low else math.inf
    at_centre, slope = _bounded(warp, warp.centre, True) if warp.low > -math.inf else (0.0, 1.0)
    return _warp_one(warp, x, at_centre, slope)[0]


@inlined
def _softplus(x: float) -> float:
    small = exp(-abs(x))
    rounded = 1 + small  # The ratio below undoes its rounding, as log1p would.
    return max(x, 0.0) + (log(rounded) * small / (rounded - 1) if rounded > 1 else small)


@inlined
def _unbend(warp: Warp, y: float) -> float:
    r = (warp.bend - 1) / (warp.bend + 1)
    v = (y - warp.centre) / warp.spread - r
    return warp.centre + warp.spread * (v + r * math.sqrt(v * v + 1 - r * r)) / (1 - r * r)


@inlined
def _unbound(warp: Warp, y: float, at_centre: float, slope: float) -> float:
    s = warp.bend * warp.spread
    g, width = at_centre + (y - warp.centre) * slope / s, (warp.high - warp.low) / s
    nearer = min(g, width - g)  # From the nearer limit, so that nothing cancels.
    inside = s * (_softplus(nearer) - _softplus(nearer - width))
    return warp.high - inside if g > width / 2 else warp.low + inside


@lean
def unwarp(warp: Warp, y: float) -> float:
    """Return the cell whose transform is `y`."""
    if warp.low == -math.inf:
        return _unbend(warp, y)
    at_centre, slope = _bounded(warp, warp.centre, True)
    return _unbound(warp, y, at_centre, slope)


@lean
def unwarp_all(warp: Warp, y: np.ndarray) -> None:
    """Apply `unwarp` in place, in loops that vectorise."""
    if warp.low == -math.inf:
        for i in range(len(y)):
            y[i] = _unbend(warp, y[i])
    else:
        at_centre, slope = _bounded(warp, warp.centre, True)
        for i in range(len(y)):
            y[i] = _unbound(warp, y[i], at_centre, slope)


@compiled
def warp_columns(
    warps: np.ndarray, columns: np.ndarray, x: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Transform the observed cells in some `columns` of `x`. Return each row's log Jacobian."""
    log_slopes = np.zeros(x.shape[1])
    for j, column in enumerate(columns):
        warp = warp_at(warps[j], 0, 1)
        at_centre, slope = _bounded(warp, warp.centre, True)
        for i in range(x.shape[1]):
            if not math.isnan(x[column, i]):
                out[column, i], own = _warp_one(warp, x[column, i], at_centre, slope)
                log_slopes[i] += log(own)
    return log_slopes


@compiled
def unwarp_columns(warps: np.ndarray, columns: np.ndarray, x: np.ndarray) -> None:
    """Undo `warp_columns`, in place."""
    for j, column in enumerate(columns):
        unwarp_all(warp_at(warps[j], 0, 1), x[column])
