"""Find a table's time index, and check that the rows are in its order."""

import warnings
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnp_models.data.arguments import TableLike
from bnp_models.data.cells import as_floats, blank_as_missing
from bnp_models.data.columns import Column
from bnp_models.data.covariates import beside, has_labels
from bnp_models.data.frames import as_frame
from bnp_models.data.identifiers import words_of
from bnp_models.data.labels import DATES, text_kind
from bnp_models.data.text import quoted
from bnp_models.errors import DataWarning, warn
from bnp_models.processes.sticky import in_order

# Names of a time, or of one part of it. They go from the coarsest to the finest.
PARTS = ("year", "quarter", "month", "week", "date", "day", "hour", "minute", "second")
NAMES = (*PARTS, "time", "timestamp", "datetime", "period", "step", "time step", "frame", "t")
BY_ARGUMENT = "with sequences= (--sequences)"
EVEN = 0.15  # Steps may differ by this share, as the lengths of months do.


class Times(NamedTuple):
    """Each row's time. Dates are in seconds since 1970."""

    values: np.ndarray
    name: str = ""  # Empty if the times only count the rows.
    are_dates: bool = False

    def shown(self) -> pd.Index:
        """Return them as the user had them."""
        if self.are_dates:
            return pd.to_datetime((self.values * 1e6).round(), unit="us").rename(self.name)
        is_whole = np.array_equal(self.values, self.values.round())
        return pd.Index(self.values.astype(int if is_whole else float), name=self.name or "row")


class Sequences(NamedTuple):
    """Which rows follow which."""

    codes: np.ndarray  # Of each row's sequence.
    column: Column | None  # Their labels, if any were given.
    times: Times


def index_levels(data: TableLike) -> pd.DataFrame:
    """Return the levels of a frame's index, before `as_frame` spells them as text."""
    index = (data if isinstance(data, pd.DataFrame | pd.Series) else as_frame(data)).index
    names = ["index" if name is None else str(name) for name in index.names]
    return pd.DataFrame({name: index.get_level_values(at) for at, name in enumerate(names)})


def _as_times(cells: pd.Series) -> list[Times]:
    """Return the ways to read some cells as times. Text may have the day or the month first."""
    name = str(cells.name)
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "m":
        return [Times(cells.dt.total_seconds().to_numpy(), name)]
    if cells.dtype.kind != "M" and not _has_dates(cells):
        x, is_text = as_floats(cells)
        return [] if np.any(is_text) else [Times(x, name)]
    with warnings.catch_warnings(action="ignore"):  # Of the day's place.
        read = [
            pd.to_datetime(cells, errors="coerce", utc=True, dayfirst=first, format=form)
            for form, first in ((None, False), (None, True), ("mixed", False))
        ]
    epoch = pd.Timestamp(0, tz="UTC").as_unit("s")
    found = [Times((each - epoch).dt.total_seconds().to_numpy(), name, True) for each in read]
    return sorted(found, key=lambda each: np.isnan(each.values).sum())


def _has_dates(cells: pd.Series) -> bool:
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return True
    present = blank_as_missing(cells).dropna()
    return len(present) > 0 and text_kind(present) == DATES


def _is_time(cells: pd.Series) -> bool:
    return _has_dates(cells) or (words_of(cells.name) in NAMES and bool(_as_times(cells)))


def split_times(
    data: TableLike,
    frame: pd.DataFrame,
    time: TableLike,
    sequences: np.ndarray,
    typed: Collection[str],
) -> tuple[pd.DataFrame, Times]:
    """Return a `frame` of the `data` without its times, and those. No `typed` column is one."""
    levels = index_levels(data)
    if time is None:
        found = [frame[name] for name in frame if name not in typed and _is_time(frame[name])]
        if len(found) == frame.shape[1]:  # Then they are what was measured.
            found = []
        frame = frame.drop(columns=[each.name for each in found])
        found = [*(each for _, each in levels.items() if _is_time(each)), *found]
        found = found or _numbered(levels.iloc[:, -1])
    elif np.isscalar(time):
        if (name := str(time)) not in frame and name not in levels:
            raise ValueError(f"time is {time!r}, but the columns are {quoted(list(frame))}.")
        found = [frame[name] if name in frame else levels[name]]
        frame = frame.drop(columns=name, errors="ignore")
    else:
        given = pd.Series(time) if isinstance(time, pd.Index | np.ndarray | list) else time
        cells = beside(frame, has_labels(data), as_frame(given), has_labels(time), "time").iloc[
            :, 0
        ]
        found = [cells.rename("time") if cells.name == "x0" else cells]
    return frame, _checked(found, sequences, frame.index, is_guess=time is None)


def _numbered(index: pd.Series) -> list[pd.Series]:
    """Take a numeric index for a time, unless it only counts the rows."""
    return [index] if index.dtype.kind in "iufm" and not (index.diff()[1:] == 1).all() else []


def _checked(
    found: list[pd.Series], sequences: np.ndarray, rows: pd.Index, is_guess: bool
) -> Times:
    """Return the first reading that rises in every sequence, or name what is wrong."""
    if not found:
        return Times(np.arange(len(rows), dtype=float))
    readings = [each for cells in found for each in _as_times(cells)]
    if not readings:
        raise ValueError(f"The time {found[0].name!r} must hold numbers or dates.")
    order, starts = in_order(sequences)
    later, earlier = order[1:][~starts[1:]], order[:-1][~starts[1:]]
    steps = [each.values[later] - each.values[earlier] for each in readings]
    rising = [at for at, own in enumerate(steps) if np.all(own > 0)]
    if rising := [at for at in rising if np.isfinite(readings[at].values).all()]:
        at = min(rising, key=lambda at: _uneven(steps[at]).sum())
        _name_uneven(readings[at], steps[at], earlier, later)
        return readings[at]
    if len(found) > 1 and _rise_together(found, earlier, later):
        return Times(np.arange(len(rows), dtype=float))
    times, own = readings[0], steps[0]
    escape = " If it is no time, give it a type in types= (--type)." * is_guess
    if times.name == "index":
        escape = " If the rows are in order, pass data.reset_index(drop=True)."
    if (absent := ~np.isfinite(times.values)).any():
        raise ValueError(f"The time {times.name!r} is missing in row {rows[absent][0]}.{escape}")
    at, shown = int(np.argmax(own <= 0)), times.shown()
    if len(set(zip(sequences, times.values, strict=True))) < len(rows):
        twice = shown[pd.MultiIndex.from_arrays([sequences, times.values]).duplicated()][0]
        raise ValueError(
            f"The time {times.name!r} is repeated: {twice} comes twice. If the rows are several "
            f"sequences, say which {BY_ARGUMENT}.{escape}"
        )
    raise ValueError(
        f"The time {times.name!r} is unsorted: {shown[later[at]]} follows {shown[earlier[at]]}, in "
        f"row {rows[later[at]]}. Sort the rows by it.{escape}"
    )


def _rise_together(found: list[pd.Series], earlier: np.ndarray, later: np.ndarray) -> bool:
    """Tell whether parts of a time, such as a year and a month, put the rows in order."""
    rank = {name: at for at, name in enumerate(NAMES)}
    signs = np.zeros(len(later))
    for cells in sorted(found, key=lambda each: rank.get(words_of(each.name), rank["date"])):
        values = _as_times(cells)[0].values
        signs = np.where(signs == 0, np.sign(values[later] - values[earlier]), signs)
    return bool(np.all(signs > 0))


def _uneven(steps: np.ndarray) -> np.ndarray:
    return abs(steps / np.median(steps) - 1) > EVEN if len(steps) else steps > 0


def _name_uneven(times: Times, steps: np.ndarray, earlier: np.ndarray, later: np.ndarray) -> None:
    if (uneven := _uneven(steps)).any():
        at, shown = abs(np.log(steps / np.median(steps))).argmax(), times.shown()
        warn(
            f"The time {times.name!r} is uneven in {uneven.sum():,} of {len(steps):,} steps, most "
            f"of all from {shown[earlier[at]]} to {shown[later[at]]}. Each row counts as one step. "
            "If steps were skipped, add a row of missing cells for each.",
            DataWarning,
        )
