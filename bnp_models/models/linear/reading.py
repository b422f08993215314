"""The checks of a linear feature model's data and arguments."""

from collections.abc import Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bnp_models._pymc.builder import check_hyper
from bnp_models.data.arguments import (
    POSITIVE,
    ColumnTypes,
    FactorCount,
    Hyper,
    MissingCodes,
    TableLike,
    check_choice,
    check_factors,
    is_symbolic,
)
from bnp_models.data.covariates import collinear_columns, read_with_covariates
from bnp_models.data.identifiers import ROWS_TO_JUDGE
from bnp_models.data.scales import warn_if_dominated
from bnp_models.data.table import Table, as_real_table, quoted
from bnp_models.errors import DataWarning, warn

USUAL_FACTORS = 8
ROWS_PER_FACTOR = 4


class Options(NamedTuple):
    """The arguments that say what the likelihood has beside the features."""

    intercept: bool | None  # None leaves it to the factors.
    standardize: bool
    intercept_prior: tuple[ArrayLike, float] | None
    n_factors: FactorCount
    covariates: TableLike
    noise_per_column: bool


class Cells(NamedTuple):
    """The checked data and covariates, and the options that they were checked for."""

    table: Table
    covariates: Table
    options: Options


def read(data: TableLike, options: Options, types: ColumnTypes, missing: MissingCodes) -> Cells:
    """Validate the data, and turn on the intercept for the options that need one."""
    n_factors = check_factors(options.n_factors)
    check_choice("intercept", options.intercept, (None, True, False))
    check_choice("noise_per_column", options.noise_per_column, (True, False))
    if options.covariates is None:
        table = as_real_table(data, types, missing)
        known = Table(table.values[:, :0], (), table.rows)
    else:
        table, known = read_with_covariates(data, options.covariates, types, missing)
    scaled = bool(options.standardize or options.noise_per_column)
    intercept = _intercept(options)
    if intercept and len(table.rows) < 2:
        raise ValueError("A model with an intercept needs at least 2 rows, and data has 1.")
    if not scaled:
        warn_if_dominated(table, "standardize=True or noise_per_column=True")
    _warn_if_binary(table.values)
    return Cells(table, known, options._replace(intercept=intercept, n_factors=n_factors))


def _intercept(options: Options) -> bool | None:
    needing = {
        "standardize": options.standardize,
        "noise_per_column": options.noise_per_column,
        "covariates": options.covariates is not None,
        "intercept_prior": options.intercept_prior is not None,
    }
    given = [name for name, is_given in needing.items() if is_given]
    if options.intercept is None:
        return True if given else None
    if given and not options.intercept:
        raise ValueError(f"{given[0]} is for a model with an intercept, and intercept is False.")
    return bool(options.intercept)


def _warn_if_binary(x: np.ndarray) -> None:
    if len(x) >= ROWS_TO_JUDGE and np.all((x == 0) | (x == 1) | np.isnan(x)):
        warn(
            "The table has only 0 and 1, and this model's noise is Gaussian, so it will add "
            "features to fit single cells. Use bnp.IBP with your own Bernoulli likelihood.",
            DataWarning,
        )


def varying(table: Table) -> Table:
    """Leave out constant columns. Their zero residuals would drag the one noise scale down."""
    varies = np.nanmin(table.values, axis=0) < np.nanmax(table.values, axis=0)
    if len(table.rows) < ROWS_TO_JUDGE or varies.all():
        return table
    constant = quoted([name for name, own in zip(table.names, varies, strict=True) if not own])
    if not varies.any():
        raise ValueError(f"Every column is constant: {constant}. There is nothing to model.")
    warn(f"Not modelled, as they are constant: {constant}. Their effects are zero.", DataWarning)
    return Table(table.values[:, varies], tuple(compress(table.columns, varies)), table.rows)


def usable_factors(table: Table, n_factors: int) -> int:
    """Leave the noise some rows and a direction. Otherwise the factors would drive it to zero."""
    return min(n_factors, len(table.columns) - 1, len(table.rows) // ROWS_PER_FACTOR)


def collinearity(table: Table, n_factors: int, noise_per_column: bool) -> str:
    """Name a column that so many factors would explain with no noise, or else return nothing."""
    x = table.values[~np.isnan(table.values).any(1)]
    if not n_factors or len(x) <= x.shape[1] + 1:
        return ""
    found = list(collinear_columns(x[:: 1 + len(x) // (100 * x.shape[1])]))
    for j, others in found:
        fitted = len(others) if noise_per_column else x.shape[1] - len(found)
        if others and fitted <= n_factors:
            sources = quoted([table.names[i] for i in others])
            return f"{table.names[j]!r} follows exactly from {sources}"
    return ""


def matched_noise(given: Hyper, cells: Cells, modelled: Table) -> Hyper:
    """Match a `noise_sd` that is given for each column to the modelled ones."""
    if given is None or is_symbolic(given):
        return given
    if (labelled := isinstance(given, Mapping | pd.Series)) or np.size(given) > 1:
        if not cells.options.noise_per_column:
            raise ValueError("noise_sd must be a single number, unless noise_per_column=True.")
        if not labelled and np.shape(given) != (len(cells.table.columns),):
            return given
        names = cells.table.names
        by_name = pd.Series(given).rename(str) if labelled else pd.Series(given, names)
        if absent := [name for name in modelled.names if name not in by_name]:
            raise ValueError(
                f"noise_sd is matched by the columns' names, and lacks {quoted(absent)}."
            )
        return by_name[modelled.names].to_numpy()
    return given


def checked_hypers(hypers: dict[str, Hyper], per_column: dict[str, int]) -> dict[str, Hyper]:
    """Check the hyperparameters. `per_column` has the noise's dimension, if it has one."""
    shapes = {"noise_sd": tuple(per_column.values())}
    hypers = {k: check_hyper(k, value, POSITIVE, shapes.get(k, ())) for k, value in hypers.items()}
    if per_column and is_symbolic(noise := hypers["noise_sd"]) and not getattr(noise, "ndim", 0):
        raise ValueError(
            "With noise_per_column=True, a prior on noise_sd needs an entry for each column. Give "
            f"it shape={shapes['noise_sd']}."
        )
    return hypers
