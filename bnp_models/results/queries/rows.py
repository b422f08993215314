"""The rows that a query is about, with those that the model rules out set aside."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.arguments import TableLike
from bnp_models.data.columns import Column
from bnp_models.data.covariates import beside, has_labels
from bnp_models.data.new_rows import RULED_OUT, frame_like, table_like
from bnp_models.data.table import Table, listing, quoted
from bnp_models.data.text import shortened
from bnp_models.errors import DataWarning, warn
from bnp_models.results.queries.predictive import Predictive

CELLS_NAMED = 5  # Of each column.


class Rows(NamedTuple):
    """Rows as they were given, and as the model's table, in which a cell may be `RULED_OUT`."""

    frame: pd.DataFrame | None
    whole: Table

    @property
    def possible(self) -> np.ndarray:
        """Tell which rows have no such cell."""
        return ~(self.whole.values == RULED_OUT).any(1)

    def answerable(self) -> Table:
        """Return a copy of those rows. No other may reach a kernel."""
        (values, columns, rows), kept = self.whole, self.possible
        return Table(values[kept], columns, rows[kept])

    def labelled[Answer: (xr.DataArray, xr.Dataset)](
        self, answer: Answer, otherwise: float | Mapping[str, float] = np.nan
    ) -> Answer:
        """Extend an answer for the possible rows to all, and give it their labels."""
        answer = answer.assign_coords(row=np.flatnonzero(self.possible))
        answer = answer.reindex(row=range(len(self.whole.rows)), fill_value=otherwise, copy=False)
        return answer.assign_coords(row=self.whole.rows.to_numpy())


def blank_row(model: Predictive) -> Rows:
    """Return one new row with every cell missing."""
    columns = model.table.columns
    return Rows(None, Table(np.full((1, len(columns)), np.nan), columns, pd.RangeIndex(1)))


def chosen_rows(
    model: Predictive, data: TableLike, covariates: TableLike, expect_all: bool = False
) -> Rows:
    """Return what `read_rows` does, or without `data` the fitted table."""
    if data is not None:
        return read_rows(model, data, covariates, expect_all)
    if covariates is not None:
        raise ValueError("covariates= is for new rows. The result has those of the fitted rows.")
    model.part.require_labels()
    return Rows(None, model.table)


def read_rows(
    model: Predictive,
    data: TableLike,
    covariates: TableLike,
    expect_all: bool = False,
    hidden: Sequence[int] = (),
) -> Rows:
    """Read new rows, less the `hidden` columns, and name any impossible cells in one warning."""
    rows, cause = _read(model, data, covariates, expect_all, hidden)
    if cause:
        warn(cause, DataWarning)
    return rows


def read_conditions(model: Predictive, given: TableLike, covariates: TableLike = None) -> Rows:
    """Read rows to condition on. If all are impossible, there is nothing to draw or to plot."""
    rows, cause = _read(model, given, covariates, False, ())
    if not rows.possible.any():
        raise ValueError(cause)
    if cause:
        warn(cause, DataWarning)
    return rows


def _read(
    model: Predictive,
    data: TableLike,
    covariates: TableLike,
    expect_all: bool,
    hidden: Sequence[int],
) -> tuple[Rows, str]:
    modelled, names = model.table.columns[: model.n_modelled], model.covariates.names
    if covariates is not None and not names:
        raise ValueError("covariates were given, but the model was fitted without any.")
    data = model.as_columns(data)
    if data is None:
        given = frame = frame_like(covariates, names)
    else:
        given = frame = frame_like(data, model.part.given_columns, names)
        if covariates is not None:
            given = _beside_rows(frame, has_labels(data), covariates, names)
    if not names:
        table = table_like(frame, modelled, expect_all)
    else:
        known = model.read_covariates(given)
        rest = frame.drop(columns=names, errors="ignore")
        values, columns, rows = table_like(rest, modelled, expect_all)
        table = Table(np.hstack([values, known.values]), columns + model.covariates.columns, rows)
    table.values[:, list(hidden)] = np.nan
    model.ask(table)
    return Rows(frame, table), _impossible_cells(table, frame, given)


def _beside_rows(
    frame: pd.DataFrame, labelled: bool, covariates: TableLike, names: list[str]
) -> pd.DataFrame:
    """Return the covariates of each row. A dict of single values serves them all."""
    known = frame_like(covariates, names)
    if twice := [name for name in names if name in frame and name in known]:
        raise ValueError(f"Both the rows and covariates= have {quoted(twice)}. Give it once.")
    if isinstance(covariates, Mapping) and len(known) == 1:
        known = known.iloc[[0] * len(frame)]
    known = beside(frame, labelled, known, has_labels(covariates))
    return known.assign(**{name: frame[name].array for name in names if name in frame})


def _impossible_cells(table: Table, frame: pd.DataFrame, covariates: pd.DataFrame) -> str:
    """Name the cells that are ruled out, as they were given. Return no text if there are none."""
    out, found = table.values == RULED_OUT, []
    for j in np.flatnonzero(out.any(0)):
        column, at = table.columns[j], np.flatnonzero(out[:, j])
        cells = (frame if column.name in frame else covariates)[column.name].iloc[at]
        named = [f"{_shown(cell)} in row {row}" for row, cell in cells.iloc[:CELLS_NAMED].items()]
        more = f" and {len(at) - CELLS_NAMED:,} more" if len(at) > CELLS_NAMED else ""
        found.append(f"{column.name!r} has {', '.join(named)}{more}, but {_holds(column)}")
    if not found:
        return ""
    return (
        f"The fitted model rules out {out.any(1).sum():,} of {len(out):,} rows: "
        f"{listing(found, separator='; ')}. Such a row scores -inf and gets no prediction. Correct "
        "the cell, or leave it missing to use the row's others if it is no covariate. To allow it, "
        "fit again with a wider type in types=, or with a pandas.Categorical that lists every "
        "label."
    )


def _shown(cell: object) -> str:
    return repr(shortened(cell, 40)) if isinstance(cell, str) else str(cell)


def _holds(column: Column) -> str:
    if column.levels:
        return f"its levels are {quoted(column.levels)}"
    return f"its type is {column.type!r}"
