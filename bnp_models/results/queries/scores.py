"""Predictive densities of rows: new ones, and the data's own, each left out in turn."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bnp_models.data.arguments import TableLike
from bnp_models.results.component import any_component
from bnp_models.results.queries.averaging import batches, named_columns, predictive_of
from bnp_models.results.queries.rows import chosen_rows


def score(
    idata: xr.DataTree,
    data: TableLike = None,
    *,
    columns: Sequence[str] | str | None = None,
    covariates: TableLike = None,
    name: str | None = None,
) -> xr.DataArray:
    """Return the log posterior predictive density of each row. Low scores mark unusual rows.

    Missing cells are integrated out, so compare rows that have the same cells. A row that the model
    rules out, such as one with a negative count or an unknown label, scores ``-inf``, and a
    `DataWarning` names the cells.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, a linear feature model, or topics.
    data : table, optional
        New rows, as `predict` takes them. Default: the fitted rows, each given the others. That
        is leave-one-out by importance sampling; see `compute_log_likelihood` for its diagnostics.
        For `hdp_topics`, the counts of new documents, as `topics` takes them.
    columns : str or sequence of str, optional
        Score only these, given the row's other cells, as a regression does. A row that has none of
        them scores 0.
    covariates : table, optional
        The new rows' covariates, if the model has some and they are not among the rows' columns.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        One log density per row, in the data's units. A document gets the log probability of its
        words in any one order, and the coordinate ``n_words``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> usual, odd = bnp.score(idata, [[4.5, 80], [4.5, 50]]).values
    >>> bool(usual > odd)
    True
    """
    if own_score := any_component(idata, name).own("score"):
        if columns is not None or covariates is not None:
            raise ValueError("A topic model takes neither columns nor covariates.")
        return own_score(data)
    model = predictive_of(idata, name)
    asked = chosen_rows(model, data, covariates, expect_all=True)
    table = asked.answerable()
    scored = None if columns is None else named_columns(model, columns)
    scores = np.empty(len(table.rows))
    for rows in batches(np.full(len(scores), 2 * model.n_draws)):
        x, own = table.values[rows], rows if data is None else None
        whole = model.log_densities(x, own)
        given = np.zeros_like(whole)
        if scored is not None:
            x[:, scored] = np.nan
            given = model.log_densities(x, own)
        if own is None:
            scores[rows] = logsumexp(whole, axis=0) - logsumexp(given, axis=0)
        else:  # The draws have seen these rows, which weights of 1 / density undo.
            scores[rows] = math.log(model.n_draws) - logsumexp(given - whole, axis=0)
    return asked.labelled(xr.DataArray(scores, dims="row", name="score"), -np.inf)
