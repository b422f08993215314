"""Read a table of sequences."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bnp_models.data.arguments import ColumnTypes, MissingCodes, TableLike, check_count
from bnp_models.data.covariates import without
from bnp_models.data.frames import as_frame
from bnp_models.data.groups import split_groups
from bnp_models.data.intervals import typical_values
from bnp_models.data.table import Table
from bnp_models.families.family import Family
from bnp_models.families.likelihood import Group
from bnp_models.families.pooled.family import MOST_CORRELATED, PooledStudentT
from bnp_models.models.hmm.lags.family import LaggedStudent
from bnp_models.models.hmm.times import Sequences, index_levels, split_times
from bnp_models.models.mixture.bases import Base, Measures, read_with_bases

FEWEST_STARTS = 5  # Sequences, to judge how they begin.
MOST_LAGGED = 120  # Columns times lags.


def split_sequences(
    data: TableLike,
    sequences: TableLike,
    time: TableLike,
    types: ColumnTypes = None,
    missing: MissingCodes = None,
) -> tuple[pd.DataFrame, Sequences]:
    """Return the columns that say nothing of the order, and the order."""
    frame, column = as_frame(data), None
    codes = np.zeros(len(frame), int)
    if sequences is not None:
        if isinstance(sequences, str) and sequences not in frame:
            level = index_levels(data).get(sequences)
            sequences = sequences if level is None else level.set_axis(frame.index)
        frame, labels = split_groups(data, sequences, missing, "sequence")
        codes, (column,) = labels.values[:, 0].astype(int), labels.columns
    typed = [str(name) for name in types] if isinstance(types, Mapping) else []
    frame, times = split_times(data, frame, time, codes, typed)
    return frame, Sequences(codes, column, times)


def read(
    data: TableLike,
    sequences: TableLike,
    time: TableLike,
    lags: int,
    base: Measures,
    types: ColumnTypes,
    missing: MissingCodes,
) -> tuple[Table, list[Base], Sequences]:
    """Validate all that the factory is given about its table. Any base with lags comes last."""
    lags = check_count("lags", lags, 0)
    frame, order = split_sequences(data, sequences, time, types, missing)
    if frame.columns.empty:
        raise ValueError("The only column is the time, so nothing is left to model.")
    taken = [name for name in as_frame(data) if name not in frame]
    taken += [order.column.name] if order.column else []
    types, missing = without(types, taken), without(missing, taken)
    if lags and lags >= (longest := int(np.bincount(order.codes).max())):
        raise ValueError(
            f"lags={lags} is too many: the longest sequence has {longest:,} "
            f"row{'s' * (longest != 1)}, so no row has that many before it."
        )
    # Rows that repeat are no slip in a series, so they count as `counted`.
    table, bases = read_with_bases(
        frame, types, _lagged(base) if lags else base, False, missing, True
    )
    return (*_with_lags(table, bases, lags, order.codes), order) if lags else (table, bases, order)


def _lagged(base: Measures) -> list[Family]:
    """Put the autoregressions in place of the real columns' base measure."""
    given = list(base) if isinstance(base, list | tuple) else [] if base is None else [base]
    real = [each for each in given if getattr(each, "column_type", "") == "real"]
    found = [each for each in given if each not in real]
    for measure in real or [PooledStudentT()]:
        if not isinstance(measure, PooledStudentT | LaggedStudent):
            raise ValueError(
                f"lags need the default base measure, not a {type(measure).__name__}. For normal "
                "errors, use bnp.PooledStudentT(heavy_tails=False, transform=False)."
            )
        found.append(LaggedStudent.of(measure) if isinstance(measure, PooledStudentT) else measure)
    return found


def _with_lags(
    table: Table, bases: list[Base], lags: int, codes: np.ndarray
) -> tuple[Table, list[Base]]:
    *others, last = sorted(bases, key=lambda base: base.group.family.serial)
    size = len(last.group.columns)
    if size > MOST_CORRELATED or size * lags > MOST_LAGGED:
        raise ValueError(
            f"lags={lags} is too many for {size} numeric columns. The limits are {MOST_CORRELATED} "
            f"such columns, and {MOST_LAGGED} for columns times lags."
        )
    columns = tuple(c._replace(lags=lags * (c.kind == "real")) for c in table.columns)
    group = last.group._replace(columns=Family.columns_at(columns, last.group.positions))
    hypers, firsts = dict(last.hypers), table.values[np.unique(codes, return_index=True)[1]]
    if hypers["start"] is hypers["centre"]:  # It is the default.
        hypers["start"], hypers["start_sd"] = _first_rows(group, firsts[:, group.positions], hypers)
    return table._replace(columns=columns), [*others, Base(group, hypers)]


def _first_rows(group: Group, firsts: np.ndarray, hypers: dict[str, Any]) -> np.ndarray:
    """Return their centres and spreads. One more row, as wide as its whole column, counts too."""
    found = np.array([hypers["centre"], hypers["spread"]])
    for j, (column, x) in enumerate(zip(group.columns, firsts.T, strict=True)):
        if len(x := x[~np.isnan(x)]) >= FEWEST_STARTS:
            x, (centre, spread) = typical_values(column, x), found[:, j]
            mean = np.append(x, centre).mean()  # So it lies inside the column's range.
            found[:, j] = mean, np.sqrt((np.sum((x - mean) ** 2) + spread**2) / len(x))
    return found
