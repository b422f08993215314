"""Warnings about columns that would decide a fit by themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bnp_models.errors import DataWarning, warn
from bnp_models.inputs.repeats import warn_of_repeats
from bnp_models.inputs.scales import warn_if_dominated
from bnp_models.inputs.table import ROWS_TO_JUDGE, Column, Table, numbers_rows, quoted

_checking = ContextVar("checking", default=True)


@contextmanager
def columns_checked() -> Iterator[None]:
    """Keep fits silent about their columns, of which the user has been told already."""
    token = _checking.set(False)
    try:
        yield
    finally:
        _checking.reset(token)


def check_columns(estimator: BaseEstimator, sample: np.ndarray, n_rows: int) -> None:
    """Warn of row numbers, copied rows and columns that dwarf the rest, judging by a sample."""
    if not _checking.get() or len(sample) < ROWS_TO_JUDGE:
        return
    unnamed = [f"x{j}" for j in range(sample.shape[1])]
    names = np.array(getattr(estimator, "feature_names_in_", unnamed), object)
    # A sample of a narrow column may not repeat by chance, so it must also span most of the rows.
    numbering = np.array([np.ptp(x) > 0.8 * n_rows and numbers_rows(x, n_rows) for x in sample.T])
    if numbering.any():
        warn(
            f"Probably an identifier: {quoted(list(names[numbering]))}, with closely packed whole "
            "numbers that never repeat. Every column counts in the fit, so drop it from X.",
            DataWarning,
        )
    if not numbering.all():
        columns = tuple(Column(name, "real") for name in names[~numbering])
        table = Table(sample[:, ~numbering].astype(float), columns, pd.RangeIndex(len(sample)))
        warn_if_dominated(table, "X through scikit-learn's StandardScaler first")
        warn_of_repeats(table.values, [False] * len(columns), len(sample) / n_rows)
