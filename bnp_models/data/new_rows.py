"""Read new rows in the terms of a table that was fitted."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bnp_models.data.arguments import TableLike
from bnp_models.data.cells import LARGEST_VALUE, as_floats, blank_as_missing, plain_level
from bnp_models.data.censoring import EXACT, Limits, with_windows, without_limits
from bnp_models.data.codes import without_codes
from bnp_models.data.columns import Column
from bnp_models.data.frames import as_frame, in_memory
from bnp_models.data.ranges import ruled_out
from bnp_models.data.table import Table
from bnp_models.data.text import quoted
from bnp_models.errors import DataWarning, warn

RULED_OUT = np.inf  # Stands for any cell that its column cannot hold.


def frame_like(data: TableLike, names: Sequence[str], others: Sequence[str] = ()) -> pd.DataFrame:
    """Return `data` as a frame. Plain arrays take `names`, and a dict of cells is one row."""
    data = in_memory(data)
    if isinstance(data, Mapping) and all(np.ndim(cell) == 0 for cell in data.values()):
        data = {name: [cell] for name, cell in data.items()}
    known = [*names, *others]  # A series may be one of these columns, or a row of them.
    if isinstance(data, pd.Series) and data.name not in known and data.index.isin(known).any():
        data = data.to_frame().T
    frame = as_frame(data)
    if not isinstance(data, np.ndarray | list | tuple) or frame.columns[0] != "x0":
        return frame
    if frame.shape[1] != len(names):
        raise ValueError(
            f"The new rows have {frame.shape[1]} columns, and the fitted table had {len(names)}: "
            f"{quoted(names)}. Pass a frame to give only some, or [row] for a single row."
        )
    return frame.set_axis(list(names), axis=1)


def table_like(frame: pd.DataFrame, columns: Sequence[Column], expect_all: bool = False) -> Table:
    """Encode `frame` as `columns` were. Those that it lacks are missing in every row.

    A cell that its column cannot hold becomes `RULED_OUT`. The columns get these rows' windows.
    """
    names = [column.name for column in columns]
    absent = [name for name in names if name not in frame]
    others = [name for name in frame if name not in names]
    if len(absent) == len(names) and others:
        raise ValueError(f"The new rows have {quoted(others)}, but the model has {quoted(names)}.")
    if absent and (others or expect_all):  # Perhaps a name is misspelt.
        unused = f" The model has no {quoted(others)}." if others else ""
        warn(f"The new rows lack {quoted(absent)}, taken as unobserved.{unused}", DataWarning)
    values = np.full((len(frame), len(columns)), np.nan)
    read = [column._replace(windows=()) for column in columns]
    for j, column in enumerate(read):
        if column.name in frame:
            series, limits = without_codes(frame[column.name], column.missing), EXACT
            if column.recording and not column.labelled:
                series, limits = without_limits(series, among_numbers=True)
            read[j], values[:, j] = with_windows(column, _encode(series, column, limits), limits)
    return Table(values, tuple(read), frame.index)


def _encode(series: pd.Series, column: Column, limits: Limits) -> np.ndarray:
    if not column.labelled:
        x, text = as_floats(series)
        out, traits = ruled_out(column, x), column.traits
        if limits.intervals:  # Limits need only reach into the range.
            allowed = pd.Interval(traits.low, traits.high, "both")
            apart = np.array([not each.overlaps(allowed) for each in limits.intervals])
            out = np.where(limits.of_cell >= 0, apart[limits.of_cell], out)
        return np.where(text | (np.abs(x) > LARGEST_VALUE) | out, RULED_OUT, x)
    codes, found = pd.factorize(blank_as_missing(series))
    # A file may hold as text what was a number in the fitted table.
    known = {key: k for k, level in enumerate(column.levels) for key in (str(level), level)}
    cells = [known.get(each, known.get(str(each), RULED_OUT)) for each in map(plain_level, found)]
    return np.array([*cells, np.nan])[codes]
