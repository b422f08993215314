"""Checks for columns that would decide a fit by themselves."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bnp_models.data.arguments import MissingCodes
from bnp_models.data.codes import chosen_codes, likely_codes, without_codes
from bnp_models.data.identifiers import ROWS_TO_JUDGE, serial_numbers, written_as_labels
from bnp_models.data.repeats import warn_of_repeats
from bnp_models.data.scales import warn_if_dominated
from bnp_models.data.table import Column, Table, listing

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
    """Refuse identifiers and codes, and warn of copied rows and of columns that dwarf the rest.

    It judges by a sample. No column can be left out, since scikit-learn's fits use them all.
    """
    if not _checking.get() or len(sample) < ROWS_TO_JUDGE:
        return
    unnamed = [f"x{j}" for j in range(sample.shape[1])]
    names = list(getattr(estimator, "feature_names_in_", unnamed))
    columns = tuple(Column(name, "real") for name in names)
    table = Table(sample.astype(float), columns, pd.RangeIndex(len(sample)))
    _refuse_codes(table, estimator.missing)
    _refuse_identifiers(table, n_rows)
    warn_if_dominated(table, "X through scikit-learn's StandardScaler first")
    warn_of_repeats(table.values, [False] * len(columns), len(sample) / n_rows)


def _refuse_codes(table: Table, missing: MissingCodes) -> None:
    given = chosen_codes(missing, table.names)
    for name, x in zip(table.names, table.values.T, strict=True):
        codes = given[name] if name in given else likely_codes(x)
        if codes and (coded := without_codes(pd.Series(x), codes).isna()).any():
            raise ValueError(
                f"Column {name!r} of X has {x[coded][0]:.15g}, a code for no answer, and this "
                "model needs complete rows. Fill or drop those rows. If it is a real value, pass "
                "missing=[]."
            )


def _refuse_identifiers(table: Table, n_rows: int) -> None:
    found = []
    for name, x in zip(table.names, table.values.T, strict=True):
        labels = written_as_labels(name, x)
        if labels and labels[0] != "binary":
            found.append(f"{name!r} ({labels[1]})")
        elif why := serial_numbers(name, x, n_rows):
            found.append(f"{name!r} ({why})")
    if 0 < len(found) < len(table.names):  # Points on a line may be all that there is to fit.
        raise ValueError(
            f"Every column counts in the fit, and X has {listing(found)}. Drop any such column. "
            "If it is a measurement, pass X through scikit-learn's StandardScaler first."
        )
