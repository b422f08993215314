"""Predictive densities of rows: new ones, and the data's own, each left out in turn."""

import math

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bnp_models.inputs.arguments import TableLike
from bnp_models.prediction.averaging import batches, predictive_of, read_rows

TIE_BREAKER = 1e-10


def score(idata: xr.DataTree, data: TableLike = None, *, name: str | None = None) -> xr.DataArray:
    """Return the log posterior predictive density of each row. Low scores mark unusual rows.

    Missing cells are integrated out, so compare rows that have the same cells.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, or a linear feature model.
    data : table, optional
        New rows, as `predict` takes them. Default: the fitted rows, each given the others. That
        is leave-one-out by importance sampling; see `compute_log_likelihood` for its diagnostics.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        One log density per row, in the data's units.
    """
    model = predictive_of(idata, name)
    table = model.table if data is None else read_rows(model, data, expect_all=True)[1]
    scores, sign = np.empty(len(table.rows)), -1 if data is None else 1
    for rows in batches(np.full(len(scores), model.n_draws)):
        each = model.log_densities(table.values[rows], rows if data is None else None)
        scores[rows] = sign * (logsumexp(sign * each, axis=0) - math.log(model.n_draws))
    return xr.DataArray(scores, [("row", table.rows.to_numpy())], name="score")


def compute_log_likelihood(idata: xr.DataTree, *, name: str | None = None) -> xr.DataTree:
    """Add the pointwise log-likelihood that ``arviz.loo`` and ``arviz.compare`` need.

    Each entry is a row's log density given one draw of the other rows' labels, with its own
    labels summed out and the clusters' parameters or the effects integrated out. PyMC's function
    of this name conditions on the row's own labels, which makes LOO unreliable.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, or a linear feature model. It is changed in place.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataTree
        `idata`, with ``y`` (chain, draw, row) in its ``log_likelihood`` group. Rows with no
        observed cell are left out.
    """
    model = predictive_of(idata, name)
    z, x = model.part.z, model.table.values
    rows = np.flatnonzero(~np.isnan(x).all(1))
    values = model.log_densities(x[rows], rows).reshape(*z.shape[:2], len(rows))
    # ArviZ refuses ties among the largest weights, which fixed hyperparameters can give.
    values += np.random.default_rng(0).normal(0, TIE_BREAKER, values.shape)
    coords = {dim: z[dim].values for dim in ("chain", "draw")} | {z.dims[2]: model.table.rows[rows]}
    found = xr.DataArray(values, list(coords.items()))
    group = idata["log_likelihood"].to_dataset() if "log_likelihood" in idata else xr.Dataset()
    variable = model.part.spec["variables"]["y"]
    group = group.drop_vars([variable, z.dims[2]], errors="ignore")
    idata["log_likelihood"] = group.assign({variable: found})
    return idata
