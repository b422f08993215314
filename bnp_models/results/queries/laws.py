"""The law of a missing cell is a mixture. Here are its moments and its quantiles.

Each *part* of the mixture belongs to one cluster, or one set of features, in one draw. It has three
numbers:

- A continuous cell, after its column's transform, is Student's t with `centre`, `scale` and `dof`
  degrees of freedom, which may be infinite.
- A count is beta-negative-binomial with the mean `centre`. In the terms of
  ``families/beta_negative_binomial.py``, `scale` is r and `dof` is the first shape of q.
- A part whose `dof` is 0 is the one value `centre`, in the cell's own units: a spike, or a value
  within a censored cell's limits.
"""

import math
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean, summing
from bnp_models._jit.vector_math import exp, log
from bnp_models.families.moments import log_beta
from bnp_models.families.student import normal_score
from bnp_models.families.warps import Warp, unwarp, unwarp_all, warp_at, warp_cell
from bnp_models.moves.normal import upper_tail

_FIELDS = [("cell", "i8"), ("draw", "i8")]  # Cells are numbered along the rows.
_FIELDS += [(name, "f8") for name in ("share", "centre", "scale", "dof")]
PART = np.dtype((np.record, _FIELDS), align=True)
NEGLIGIBLE = 1e-7  # A smaller share of a draw gets no part.
STRAIGHT = Warp(1.0, -math.inf, math.inf, 0.0, 1.0)
LONGEST_WALK = 400  # Quantiles of counts up to here are exact.

# The trapezoid rule on t = 1.5 sinh(u) suits the normal and heavy tails alike.
_U = 0.33 * np.arange(-15.5, 16)
_NODES, _WIDTHS = 1.5 * np.sinh(_U), np.cosh(_U)


class Laws(NamedTuple):
    """The missing cells of some rows, under one draw."""

    parts: np.ndarray
    levels: np.ndarray  # The probabilities of every column's levels, side by side for each row.
    warps: np.ndarray  # A `Warp` for each column.


NO_LAWS = Laws(np.empty(0, PART), np.empty((0, 0)), np.empty((0, 5)))


class Bounds(NamedTuple):
    """What is known of each column."""

    is_count: np.ndarray
    ends: np.ndarray  # Of its range. A cell beyond one is rounded to it.
    steps: np.ndarray  # Of its grid from the lower end, or 0.
    fences: np.ndarray  # Tails are followed at least this far. See `_limits`.


@lean
def _limits(bounds: Bounds, j: int, warp: Warp, centre: float, width: float) -> tuple[float, float]:
    """Return how far a cell's tails count. With no ends, a t on a bent scale may have no mean."""
    if bounds.ends[j, 1] - bounds.ends[j, 0] < math.inf:
        return bounds.ends[j, 0], bounds.ends[j, 1]
    low, high = unwarp(warp, centre - 1.7 * width), unwarp(warp, centre + 1.7 * width)
    below, above = (
        min(2 * low - high, bounds.fences[j, 0]),
        max(2 * high - low, bounds.fences[j, 1]),
    )
    return max(below, bounds.ends[j, 0]), min(above, bounds.ends[j, 1])


@summing
def _by_quadrature(
    part: np.record, warp: Warp, origin: float, low: float, high: float, x: np.ndarray
) -> tuple[float, float, float]:
    """Return the mean and mean square from `origin`, within limits, and the mean beyond those."""
    centre, scale, dof = part.centre, part.scale, min(part.dof, 1e7)
    for n in range(len(x)):
        x[n] = centre + scale * _NODES[n]
    unwarp_all(warp, x)
    total = first = second = beyond = 0.0
    for n in range(len(x)):
        weight = _WIDTHS[n] * exp(-(dof + 1) / 2 * log(1 + _NODES[n] ** 2 / dof))
        tame = min(max(x[n], low), high)
        total, beyond = total + weight, beyond + weight * (x[n] - tame)
        first, second = first + weight * (tame - origin), second + weight * (tame - origin) ** 2
    return first / total, second / total, beyond / total


@lean
def _count_moments(part: np.record) -> tuple[float, float]:
    """Return a count's mean and variance, with its far tail pulled in.

    Its rate is Gamma(r) Gamma(a) / G, where G is Gamma(b). In a new cluster b is near 1, and the
    moments then come from values that are never seen. So G counts as at least b / 100.
    """
    r, a, b = part.scale, part.dof, 1 + part.scale * part.dof / part.centre
    first, second = 1 / (b - 1), 1 / ((b - 1) * (b - 2))  # The moments of 1 / G.
    if b < 12:
        least, step = b / 100, math.log(100 * (b + 40) / b) / 48
        below = math.exp(b * math.log(least) - math.lgamma(b + 1) - least * b / (b + 1))
        first, second, constant = below / least, below / least**2, math.lgamma(b)
        for n in range(48):
            g = least * exp((n + 0.5) * step)
            weight = step * exp(b * log(g) - g - constant)
            first, second = first + weight / g, second + weight / g**2
    mean = r * a * first
    return mean, mean + mean**2 * ((1 + 1 / r) * (1 + 1 / a) * second / first**2 - 1)


@compiled
def _typical(parts: np.ndarray, n_cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each cell's total share, and a centre and a width that no rare part can sway."""
    sums = np.zeros((4, n_cells))
    total, centre, width, lead = sums[0], sums[1], sums[2], sums[3]
    for part in parts:
        c = part.cell
        total[c], lead[c] = total[c] + part.share, lead[c] + part.share**4
        centre[c] += part.share**4 / lead[c] * (part.centre - centre[c])
    for part in parts:
        reach = abs(part.centre - centre[part.cell]) + part.scale
        width[part.cell] += part.share * log(max(reach, 1e-300))
    for c in range(n_cells):
        width[c] = exp(width[c] / total[c])
    return total, centre, width


@compiled
def moments(parts: np.ndarray, warps: np.ndarray, bounds: Bounds, n_cells: int) -> np.ndarray:
    """Return each cell's mean and variance, and what its far tails would add to the mean."""
    sums, x = np.zeros((n_cells, 3)), np.empty(len(_NODES))
    total, centre, width = _typical(parts, n_cells)
    found = np.full((3, n_cells), np.nan)
    origin, low, high = found[0], found[1], found[2]
    for part in parts:
        c, j = part.cell, part.cell % len(warps)
        warp, beyond = warp_at(warps[j], 0, 1), 0.0
        if math.isnan(origin[c]):
            origin[c] = min(max(unwarp(warp, centre[c]), bounds.ends[j, 0]), bounds.ends[j, 1])
            low[c], high[c] = _limits(bounds, j, warp, centre[c], width[c])
        first = part.centre - origin[c]
        is_plain = warp.bend == 1 and warp.low == low[c] == -math.inf
        if part.dof == 0:
            floor, step = bounds.ends[j, 0], bounds.steps[j]
            value = floor + np.rint((part.centre - floor) / step) * step if step else part.centre
            first = min(max(value, floor), bounds.ends[j, 1]) - origin[c]
            second = first**2
        elif bounds.is_count[j]:
            mean, variance = _count_moments(part)
            first, beyond = mean - origin[c], part.centre - mean
            second = first**2 + variance
        elif is_plain and part.dof > 2.5:
            second = first**2 + part.scale**2 / (1 - 2 / part.dof)
        else:
            first, second, beyond = _by_quadrature(part, warp, origin[c], low[c], high[c], x)
        for k, value in enumerate((first, second, beyond)):
            sums[c, k] += part.share / total[c] * value
    for c in range(n_cells):
        if total[c]:
            found[0, c] += sums[c, 0]
            found[1, c], found[2, c] = max(sums[c, 1] - sums[c, 0] ** 2, 0.0), sums[c, 2]
    return found


@lean
def _incomplete_beta(a: float, b: float, x: float) -> float:
    """Return I_x(a, b) by its power series, for x up to a half."""
    total, term, n = 0.0, 1.0, 0
    while term > 1e-10:
        total, term, n = total + term, term * x * (a + b + n) / (a + 1 + n), n + 1
    return total * x**a * (1 - x) ** b / a * math.exp(-log_beta(a, b))


@lean
def student_cdf(t: float, dof: float) -> float:
    """Return P(T <= t)."""
    if dof < 5:
        x = dof / (dof + t * t)
        if x < 0.5:
            both = _incomplete_beta(dof / 2, 0.5, x)
        else:
            both = 1 - _incomplete_beta(0.5, dof / 2, 1 - x)
        return both / 2 if t < 0 else 1 - both / 2
    return upper_tail(-normal_score(t, dof) if dof < 1e7 else -t)


@compiled
def cdf(
    parts: np.ndarray, starts: np.ndarray, warps: np.ndarray, at: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return P(cell <= value), for the cells with ``parts[starts[at] : starts[at + 1]]``."""
    found = np.empty(len(at))
    for i, c in enumerate(at):
        total, below, draw, y = 0.0, 0.0, -1, 0.0
        for part in parts[starts[c] : starts[c + 1]]:
            if part.draw != draw:
                draw = part.draw
                y = warp_cell(warp_at(warps[draw, part.cell % warps.shape[1]], 0, 1), values[i])
            total += part.share
            if part.dof:
                below += part.share * student_cdf((y - part.centre) / part.scale, part.dof)
            else:
                below += part.share * (part.centre <= values[i])
        found[i] = below / total
    return found


@lean
def onto_levels(laws: Laws, cuts: np.ndarray, level_starts: np.ndarray) -> int:
    """Turn the parts of cells on scales into `levels`. Move the others up, and count them."""
    n = 0
    for at, part in enumerate(laws.parts):
        row, j = divmod(part.cell, len(laws.warps))
        if level_starts[j] == level_starts[j + 1]:
            laws.parts[n], n = laws.parts[at], n + 1
            continue
        warp, before = warp_at(laws.warps[j], 0, 1), 0.0
        for level in range(level_starts[j], level_starts[j + 1]):
            below = 1.0 * (part.centre <= cuts[level])
            if part.dof and cuts[level] < math.inf:
                t = (warp_cell(warp, cuts[level]) - part.centre) / part.scale
                below = upper_tail(-normal_score(t, part.dof))
            laws.levels[row, level] += part.share * (below - before)
            before = below
    return n


@compiled
def count_quantiles(parts: np.ndarray, starts: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Add up each cell's probabilities from zero. A quantile past `LONGEST_WALK` is left NaN."""
    found = np.full((len(starts) - 1, len(levels)), np.nan)
    for c in range(len(found)):
        own = parts[starts[c] : starts[c + 1]]
        work, total, below, left = np.empty((4, len(own))), 0.0, 0.0, len(levels)
        p, r, a, ends = work[0], work[1], work[2], work[3]
        for n, part in enumerate(own):
            r[n], a[n], b = part.scale, part.dof, 1 + part.scale * part.dof / part.centre
            p[n] = part.share * math.exp(log_beta(a[n], b + r[n]) - log_beta(a[n], b))
            total, ends[n] = total + part.share, a[n] + b + r[n]
        for count in range(LONGEST_WALK + 1):
            for n in range(len(own)):
                below += p[n]
                p[n] *= (count + r[n]) * (count + a[n]) / ((count + 1) * (count + ends[n]))
            for q, level in enumerate(levels):
                if below >= level * total and math.isnan(found[c, q]):
                    found[c, q], left = count, left - 1
            if not left:
                break
    return found
