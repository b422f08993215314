"""The latent values of a wide table: what they are seen through, and their two moves.

A column of intervals keeps only its distinct ones, so a table of counts takes little room.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnp_models._jit import compiled, lean
from bnp_models.data.columns import Column
from bnp_models.data.intervals import seen_through
from bnp_models.families.latent import START
from bnp_models.families.warps import Warp, slope_at, warp_at, warp_finite, warp_points
from bnp_models.moves.normal import draw_between

MISSING = -1


class Seen(NamedTuple):
    """What the data say of the latent values, before any transform."""

    is_latent: np.ndarray  # Whether each column has intervals.
    place: np.ndarray  # Each column's place in `codes` if so, and otherwise in `points`.
    points: np.ndarray  # Exact columns by rows, NaN where missing.
    codes: np.ndarray  # The others by rows: which of its column's intervals a cell is, or MISSING.
    starts: np.ndarray  # Where each of those columns begins in `ends`.
    ends: np.ndarray  # The lower ends of all their intervals, and then the upper ones.

    def missing(self) -> np.ndarray:
        """Tell which cells say nothing, as columns by rows."""
        found = np.empty((len(self.place), self.points.shape[1]), bool)
        found[self.is_latent], found[~self.is_latent] = self.codes == MISSING, np.isnan(self.points)
        return found


def read_cells(columns: Sequence[Column], table: np.ndarray, positions: Sequence[int]) -> Seen:
    """Describe the cells of a table's columns at some `positions`."""
    shape, ends = (len(columns), len(table)), [np.empty((2, 0))]
    points, codes = np.empty(shape), np.empty(shape, np.int32)  # Untouched parts take no memory.
    is_latent, place, counts = np.zeros(len(columns), bool), np.zeros(len(columns), int), [0, 0]
    for j, (column, position) in enumerate(zip(columns, positions, strict=True)):
        values, code = np.unique(table[:, position], return_inverse=True)
        low, high = seen_through(column, values)[:2]
        kind = is_latent[j] = int(np.any(low < high))
        place[j], counts[kind] = counts[kind], counts[kind] + 1
        if kind:
            codes[place[j]] = np.where(np.isnan(low[code]), MISSING, code)
            ends.append(np.array([low, high]))
        else:
            points[place[j]] = low[code]
    starts = np.cumsum([each.shape[1] for each in ends])
    return Seen(is_latent, place, points[: counts[0]], codes[: counts[1]], starts, np.hstack(ends))


@compiled
def _ends(seen: Seen, j: int, warp: Warp) -> np.ndarray:
    """Return both ends of a column's intervals, transformed and less its centre."""
    first, stop = seen.starts[seen.place[j]], seen.starts[seen.place[j] + 1]
    found = np.empty((2, stop - first))
    for side in range(2):
        warp_finite(warp, seen.ends[side, first:stop], found[side])
        for i in range(stop - first):
            found[side, i] -= warp.centre
    return found


@lean
def _points(seen: Seen, j: int, warp: Warp, out: np.ndarray) -> float:
    cells = seen.points[seen.place[j]]
    log_jacobian = warp_points(warp, cells, out)
    for i in range(len(out)):
        out[i] -= 0.0 if math.isnan(cells[i]) else warp.centre
    return log_jacobian


@compiled
def start_cells(seen: Seen, warps: np.ndarray, y: np.ndarray) -> None:
    """Give `y` values that suit the cells, less each column's centre. A missing one gets 0."""
    for j in range(len(y)):
        warp = warp_at(warps[j], 0, 1)
        for i in range(y.shape[1]):
            y[j, i] = 0.0
        if not seen.is_latent[j]:
            _points(seen, j, warp, y[j])
            continue
        ends, reach = _ends(seen, j, warp), 2 * START * warp.spread
        for i, code in enumerate(seen.codes[seen.place[j]]):
            if code != MISSING:
                low, high = ends[0, code], ends[1, code]
                middle = low + reach if high == math.inf else (low + high) / 2
                y[j, i] = high - reach if low == -math.inf else middle


@compiled
def redraw_cells(
    rng: np.random.Generator,
    seen: Seen,
    columns: np.ndarray,
    warps: np.ndarray,
    means: np.ndarray,
    noise_sd: np.ndarray,
    row_sd: np.ndarray,
    y: np.ndarray,
) -> None:
    """Gibbs: draw the latent and missing values of some `columns`, whose `means` are given."""
    for at, j in enumerate(columns):
        if not seen.is_latent[j]:
            for i, cell in enumerate(seen.points[seen.place[j]]):
                if math.isnan(cell):
                    y[j, i] = means[at, i] + noise_sd[j] * row_sd[i] * rng.standard_normal()
            continue
        ends = _ends(seen, j, warp_at(warps[j], 0, 1))
        for i, code in enumerate(seen.codes[seen.place[j]]):
            mean, sd = means[at, i], noise_sd[j] * row_sd[i]
            if code == MISSING:
                y[j, i] = mean + sd * rng.standard_normal()
            elif ends[0, code] < ends[1, code]:
                low, high = (ends[0, code] - mean) / sd, (ends[1, code] - mean) / sd
                y[j, i] = mean + sd * draw_between(rng, low, high)


@compiled
def _bend_intervals(seen: Seen, j: int, old: Warp, new: Warp, y: np.ndarray) -> float:
    """A value keeps its share of the way up its interval, or its distance from the finite end."""
    before, after, first = _ends(seen, j, old), _ends(seen, j, new), seen.starts[seen.place[j]]
    maps = np.empty((before.shape[1], 4))
    for c in range(len(maps)):
        side = int(before[0, c] == -math.inf)
        width, wanted = before[1, c] - before[0, c], after[1, c] - after[0, c]
        stretch = wanted / width if width < math.inf else 1.0
        if not (width > 0 and wanted > 0):
            stretch = slope_at(new, seen.ends[0, first + c]) / slope_at(
                old, seen.ends[0, first + c]
            )
        maps[c, 0], maps[c, 1] = before[side, c], after[side, c]
        maps[c, 2], maps[c, 3] = stretch, math.log(stretch)
    log_jacobian = 0.0
    for i, code in enumerate(seen.codes[seen.place[j]]):
        if code != MISSING:
            y[i] = maps[code, 1] + (y[i] - maps[code, 0]) * maps[code, 2]
            log_jacobian += maps[code, 3]
    return log_jacobian


@compiled
def bend_cells(
    seen: Seen, columns: np.ndarray, warps: np.ndarray, bends: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Move the values `y` of some `columns` to other `bends`. Return each one's log Jacobian."""
    found = np.empty(len(columns))
    for at, j in enumerate(columns):
        old = warp_at(warps[j], 0, 1)
        new = Warp(bends[at], old.low, old.high, old.centre, old.spread)
        if seen.is_latent[j]:
            found[at] = _bend_intervals(seen, j, old, new, y[at])
        else:
            found[at] = -_points(seen, j, old, y[at])
            found[at] += _points(seen, j, new, y[at])
    return found


def in_chunks(columns: np.ndarray, n_rows: int) -> list[np.ndarray]:
    """Divide some columns into runs whose cells fit in a processor's cache."""
    return [
        each for each in np.array_split(columns, 1 + len(columns) * n_rows // 2**18) if len(each)
    ]
