"""Read a mixture's table, with its frequencies and its covariates."""

from typing import NamedTuple

import numpy as np

from bnp_models.data.arguments import (
    ColumnTypes,
    FactorCount,
    MissingCodes,
    TableLike,
    check_factors,
)
from bnp_models.data.covariates import expanded, has_labels, split_covariates, without
from bnp_models.data.frames import as_frame
from bnp_models.data.frequencies import repeated_rows
from bnp_models.data.table import Table
from bnp_models.models.mixture.bases import Base, Measures, read_with_bases


class Reading(NamedTuple):
    """What a factory models."""

    table: Table
    bases: list[Base]
    covariates: Table
    n_factors: FactorCount  # As it was given.
    rows: np.ndarray  # Each row's position in the data.


def read(
    data: TableLike,
    base: Measures,
    types: ColumnTypes,
    missing: MissingCodes,
    frequencies: TableLike,
    covariates: TableLike,
    n_factors: FactorCount,
    groups: np.ndarray | None = None,
) -> Reading:
    """Validate all that a mixture is given about its table."""
    n_factors, known = check_factors(n_factors), None
    if covariates is not None:
        frame, known = split_covariates(data, covariates, types, missing)
        types, missing = without(types, known.names), without(missing, known.names)
        if frequencies is not None and not np.isscalar(frequencies) and not has_labels(data):
            frequencies = as_frame(frequencies).to_numpy()  # The frame's labels are not the user's.
        keys = known.values if groups is None else np.column_stack([known.values, groups])
        data, groups = frame, np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    frame, rows = repeated_rows(data, frequencies, types, groups)
    values, columns = (
        (known.values[rows], known.columns) if known else (np.empty((len(rows), 0)), ())
    )
    given = missing, frequencies is not None, n_factors, expanded(values, columns)
    table, bases = read_with_bases(frame, types, base, False, *given)
    if columns and not any(each.group.family.warped or each.wide for each in bases):
        raise ValueError(
            "Covariates shift the numeric and ordered columns that have the default base measure, "
            "PooledStudentT, and this table has none. Binary columns join them if you pass a "
            "number as n_factors."
        )
    return Reading(table, bases, Table(values, columns, table.rows), n_factors, rows)
