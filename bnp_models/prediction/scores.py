"""Predictive densities of rows: new ones, and the data's own, each left out in turn."""

import math

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bnp_models.inputs.arguments import TableLike
from bnp_models.prediction.averaging import batches, chosen_rows, predictive_of


def score(
    idata: xr.DataTree,
    data: TableLike = None,
    *,
    covariates: TableLike = None,
    name: str | None = None,
) -> xr.DataArray:
    """Return the log posterior predictive density of each row. Low scores mark unusual rows.

    Missing cells are integrated out, so compare rows that have the same cells.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, or a linear feature model.
    data : table, optional
        New rows, as `predict` takes them. Default: the fitted rows, each given the others. That
        is leave-one-out by importance sampling; see `compute_log_likelihood` for its diagnostics.
    covariates : table, optional
        The new rows' covariates, if the model has some and they are not among the rows' columns.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        One log density per row, in the data's units.
    """
    model = predictive_of(idata, name)
    table = chosen_rows(model, data, covariates, expect_all=True)[1]
    scores, sign = np.empty(len(table.rows)), -1 if data is None else 1
    for rows in batches(np.full(len(scores), model.n_draws)):
        each = model.log_densities(table.values[rows], rows if data is None else None)
        scores[rows] = sign * (logsumexp(sign * each, axis=0) - math.log(model.n_draws))
    return xr.DataArray(scores, [("row", table.rows.to_numpy())], name="score")
