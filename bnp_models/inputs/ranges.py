"""The values that a column can take."""

import functools
from collections.abc import Container, Sequence

import numpy as np
import pandas as pd

from bnp_models.inputs.columns import Column

ROWS_TO_JUDGE = 20  # With fewer, a range or a gap says little.
LONGEST_SCALE = 10  # Steps from the lowest rating to the highest.
TOP_SHARE = 0.02  # A scale from 0 whose top is rarer than this looks like the tail of a count.
NEAR_ZERO = 100  # In ranges of the column. Further from zero, that limit cannot matter.


def narrower_type(kind: str, cells: pd.Series, free: Container[str]) -> tuple[str, str] | None:
    """Return a type with a range for cells of a broader `kind`, and why. It must be `free`."""
    if kind not in free:
        return None
    if kind == "categorical":
        ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered
        return ("ordinal", "ordered categories") if ordered else None
    x = pd.to_numeric(cells).to_numpy(float)
    low, high = x.min(), x.max()
    if "count" in free and _is_rating(x):
        return "ordinal", f"whole numbers from {low:g} to {high:g}"
    if kind == "count" or not 0 <= low < NEAR_ZERO * (high - low):
        return None
    if 0.1 <= high <= 1:
        return "proportion", "numbers from 0 to 1"
    return "positive", "numbers that are never negative"


def _is_rating(x: np.ndarray) -> bool:
    low, high = x.min(), x.max()
    short = -5 <= low <= 5 and high <= min(low, 0) + LONGEST_SCALE
    capped = low != 0 or np.sum(x == high) >= max(TOP_SHARE * len(x), 3)
    return bool(len(x) >= ROWS_TO_JUDGE and short and capped and np.array_equal(x, x.round()))


def scale_of(x: np.ndarray) -> np.ndarray:
    """Return the levels of a numeric ordinal column. Whole numbers keep any step not taken."""
    levels = np.unique(x[~np.isnan(x)])
    short = np.ptp(levels) <= LONGEST_SCALE and np.array_equal(levels, levels.round())
    return np.arange(levels[0], levels[-1] + 1) if short else levels


def outside(column: Column, x: np.ndarray) -> np.ndarray:
    """Tell which cells a column's type rules out."""
    if column.numeric:
        return ~np.isin(x, column.cells) & ~np.isnan(x)
    if column.type == "count":
        return (x < 0) | (np.floor(x) < x)
    low = 0 if column.type in ("positive", "proportion") else -np.inf
    return (x < low) | (x > (1 if column.type == "proportion" else np.inf))


def limits(column: Column, x: np.ndarray) -> tuple[float, float]:
    """Return the open interval on which a continuous column with these cells has its density.

    A cell at 0 or 1 was rounded to it. The limit then lies beyond, by half the way to the next.
    """
    if column.type == "real":
        return -np.inf, np.inf
    high = 1 + _margin(1 - x) if column.type == "proportion" else np.inf
    return 0 - _margin(x), high


def _margin(distance: np.ndarray) -> float:
    others = distance[distance > 0]
    if not np.any(distance == 0):
        return 0.0
    return max(others.min() / 2, 1e-9 * others.max()) if len(others) else 0.5


class Ranges:
    """The ranges of a fitted table's columns, for other rows."""

    def __init__(self, columns: Sequence[Column], fitted: np.ndarray) -> None:
        self.bounded = [j for j, c in enumerate(columns) if c.type in ("positive", "proportion")]
        found = [limits(columns[j], fitted[:, j]) for j in self.bounded]
        self._low, self._high = np.reshape(found, (-1, 2)).T
        self._cells = fitted[:, self.bounded]

    @functools.cached_property
    def _half_step(self) -> np.ndarray:
        """Half the finest step of each column. Floats hold little that is finer beside 1."""
        found = []
        for x, share in zip(self._cells.T, self._high < np.inf, strict=True):
            steps = np.diff(np.union1d(x[~np.isnan(x)], [0, 1] if share else [0]))
            found.append(max(min(steps, default=0) / 2, 1e-12 * share))
        return np.array(found)

    def unrounded(self, x: np.ndarray) -> np.ndarray:
        """Move a 0 or 1 that has no density, as no fitted cell was there, half a step inside."""
        cells = x[:, self.bounded]
        if (side := 1 * (cells <= self._low) - (cells >= self._high)).any():
            x = x.copy()
            x[:, self.bounded] = cells + side * self._half_step
        return x

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """Round drawn cells just past 0 or 1 to it, in place, as the fitted ones were."""
        x[:, self.bounded] = x[:, self.bounded].clip(0, np.where(self._high < np.inf, 1, np.inf))
        return x
