"""Warnings about cells that a mixture or views will model, but perhaps not as the user hopes."""

import numpy as np
import pandas as pd

from bnp_models.data.columns import Column
from bnp_models.data.ranges import ROWS_TO_JUDGE
from bnp_models.data.table import Table, listing, quoted
from bnp_models.data.wild import wild_cells
from bnp_models.errors import DataWarning, warn


def warn_of_wild_cells(table: Table) -> None:
    """Name the cells that may be mistyped, or be codes for a missing value."""
    numeric = [j for j, column in enumerate(table.columns) if not column.labelled]
    values = table.values[:, numeric]
    found = [
        f"{values[i, j]:g} in column {table.names[numeric[j]]!r}, row {table.rows[i]}"
        for j, i in np.argwhere(wild_cells(values).T)
    ]
    if found:
        warn(
            f"Far from all other values: {listing(found, 5, '; ')}. Such cells are kept. "
            "If one is a mistake or a code, correct it or leave it empty.",
            DataWarning,
        )


def warn_if_degenerate(columns: tuple[Column, ...], values: np.ndarray, joint: bool) -> None:
    """Tell the user of real columns on which a learned scale would shrink to its floor."""
    if len(values) < ROWS_TO_JUDGE:
        return
    frame = pd.DataFrame(values, columns=[column.name for column in columns])
    tied = [
        column.name
        for column, x in zip(columns, values.T, strict=True)
        if not column.recording
        and len(seen := x[~np.isnan(x)]) >= ROWS_TO_JUDGE
        and np.unique_counts(seen).counts.max() > len(seen) / 4
    ]
    if tied:
        warn(
            f"Over a quarter of the values tie in {quoted(tied)}. This base measure takes cells as "
            "exact, so each tied value may get its own cluster. The default one does not.",
            DataWarning,
        )
    if not joint:
        return
    complete = frame.mask(wild_cells(values)).dropna().loc[:, lambda kept: kept.std() > 0]
    if len(complete) > 2 * complete.shape[1] > 2:
        eigenvalues, vectors = np.linalg.eigh(complete.corr())
        involved = (np.abs(vectors[:, eigenvalues < 1e-10]) > 1e-3).any(axis=1)
        if involved.any():
            warn(
                f"Columns {quoted(list(complete.columns[involved]))} are collinear, which pulls a "
                "full-covariance mixture towards fewer clusters. Drop one of them.",
                DataWarning,
            )
