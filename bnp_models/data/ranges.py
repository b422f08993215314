"""The values that a column can take."""

import functools
from collections.abc import Sequence

import numpy as np

from bnp_models.data.censoring import is_censored
from bnp_models.data.columns import Column

ROWS_TO_JUDGE = 20  # With fewer, a range or a gap says little.
FEWEST_AT_END = 10  # With fewer cells at a scale's end, the next level may be empty by chance.
LEEWAY = 3  # In ranges of the cells. A number further out is a slip or a code.


def outside(column: Column, x: np.ndarray) -> np.ndarray:
    """Tell which cells a column's type rules out."""
    if column.numeric:
        return ~np.isin(x, column.cells) & ~np.isnan(x)
    traits = column.traits
    found = (x < traits.low) | (x > traits.high) | (traits.whole and np.floor(x) < x)
    return found & ~is_censored(column, x)


def with_leeway(column: Column, x: np.ndarray) -> Column:
    """Let new cells pass each end of a guessed range that the cells `x` do not vouch for."""
    x, traits = x[~np.isnan(x)], column.traits
    least, most = x.min(), x.max()
    span = float(most - least)
    wide = [least - LEEWAY * span, most + LEEWAY * span]
    if column.numeric:
        ends = [least, most]
        doubted = [np.sum(x == end) < FEWEST_AT_END for end in ends]
        wide[0] = max(wide[0], 0) if least >= 0 else wide[0]
    elif traits.discrete:
        return column
    else:
        ends = [traits.low, traits.high]
        doubted = [len(x) < ROWS_TO_JUDGE and end not in x for end in ends]
    low, high = np.where(doubted, [min(wide[0], ends[0]), max(wide[1], ends[1])], ends).tolist()
    return column if [low, high] == ends else column._replace(leeway=(low, high, span))


def ruled_out(column: Column, x: np.ndarray) -> np.ndarray:
    """Tell which new cells are impossible. Only a latent value can pass the end of a range."""
    if not (column.leeway and column.recording):
        return outside(column, x)
    low, high, _ = column.leeway
    return outside(column, x) & ((x < low) | (x > high) | (column.numeric & (np.floor(x) < x)))


def supported(column: Column, x: np.ndarray) -> np.ndarray:
    """Tell which values have a probability or a density. An end of a continuous range has none."""
    ends = [] if column.traits.discrete else column.traits.ends
    return ~(np.isnan(x) | outside(column, x) | np.isin(x, ends))


def limits(column: Column, x: np.ndarray) -> tuple[float, float]:
    """Return the open interval on which a continuous column with these cells has its density.

    A cell at an end of the range was rounded to it. The limit then lies beyond that end, by half
    a step, or else by half the distance to the nearest other cell.
    """
    low, high = column.traits.low, column.traits.high
    if how := column.recording:
        if how.values:
            return -np.inf, np.inf
        if how.step:
            return low - how.step / 2, high + how.step / 2
        x = np.append(x, [how.floor, how.ceiling])
    return low - _margin(x - low), high + _margin(high - x)


def _margin(distance: np.ndarray) -> float:
    others = distance[distance > 0]
    if not np.any(distance == 0):
        return 0.0
    return max(others.min() / 2, 1e-9 * others.max()) if len(others) else 0.5


class Ranges:
    """For other rows, the ranges of a fitted table's columns whose cells are taken as exact."""

    def __init__(self, columns: Sequence[Column], fitted: np.ndarray) -> None:
        exact = [not (column.recording or column.traits.discrete) for column in columns]
        self.bounded = [j for j, column in enumerate(columns) if exact[j] and column.traits.ends]
        self._traits = [columns[j].traits for j in self.bounded]
        found = [limits(columns[j], fitted[:, j]) for j in self.bounded]
        self._low, self._high = np.reshape(found, (-1, 2)).T
        self._cells = fitted[:, self.bounded]

    @functools.cached_property
    def _half_step(self) -> np.ndarray:
        """Half the finest step of each column. Near an upper end, floats resolve about 1e-12."""
        found = []
        for x, traits in zip(self._cells.T, self._traits, strict=True):
            steps = np.diff(np.union1d(x[~np.isnan(x)], traits.ends))
            found.append(max(min(steps, default=0) / 2, 1e-12 if traits.high < np.inf else 0))
        return np.array(found)

    def unrounded(self, x: np.ndarray) -> np.ndarray:
        """Move cells at an end half a step inside, if no fitted cell gave that end a density."""
        cells = x[:, self.bounded]
        if (side := 1 * (cells <= self._low) - (cells >= self._high)).any():
            x = x.copy()
            x[:, self.bounded] = cells + side * self._half_step
        return x

    def rounded(self, x: np.ndarray) -> np.ndarray:
        """Round drawn cells just past an end to it, in place, as the fitted ones were."""
        for j, traits in zip(self.bounded, self._traits, strict=True):
            x[:, j] = x[:, j].clip(traits.low, traits.high)
        return x
