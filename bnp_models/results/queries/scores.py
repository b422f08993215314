"""Predictive densities of rows: new ones, and the data's own, each left out in turn."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from bnp_models.data.arguments import TableLike
from bnp_models.results.component import any_component
from bnp_models.results.queries.averaging import (
    TOLERANCE,
    batches,
    by_gaps,
    named_columns,
    predictive_of,
    rounds_of,
)
from bnp_models.results.queries.predictive import Predictive
from bnp_models.results.queries.rounds import FIRST_ROUND, Ratio, Turn
from bnp_models.results.queries.rows import chosen_rows


def score(
    idata: xr.DataTree,
    data: TableLike = None,
    *,
    columns: Sequence[str] | str | None = None,
    covariates: TableLike = None,
    tolerance: float = TOLERANCE,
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
    tolerance : float, default 0.02
        Each row gets more draws until its score's Monte Carlo error is about this or less. With 0,
        every draw is used. Topics do not use it.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        One log density per row, in the data's units, with its Monte Carlo error as the coordinate
        ``mcse``. A document gets the log probability of its words in any one order, and the
        coordinate ``n_words``. A row of a sequence is scored given the earlier ones, so that the
        scores add up to the sequence's.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> usual, odd = bnp.score(idata, [[4.5, 80], [4.5, 50]]).values
    >>> bool(usual > odd)
    True
    """
    if own_score := (part := any_component(idata, name)).own("score"):
        if columns is not None or covariates is not None:
            raise ValueError(f"The score of {part.record.title} takes no columns or covariates.")
        return own_score(data, tolerance)
    model = predictive_of(idata, name)
    asked = chosen_rows(model, data, covariates, expect_all=True)
    table = asked.answerable()
    scored = None if columns is None else named_columns(model, columns)
    scores, mcse = np.empty((2, len(order := by_gaps(table.values))))
    with rounds_of(model, tolerance, "Scoring", len(order) * FIRST_ROUND) as rounds:
        for batch in batches(np.full(len(order), 4 * model.n_draws)):
            rows = order[batch]
            terms = partial(
                _terms, model, table.values[rows], rows if data is None else None, scored
            )
            scores[rows], mcse[rows] = Ratio(rounds, len(rows), terms).logarithm()
    found = xr.DataArray(scores, {"mcse": ("row", mcse)}, "row", "score")
    return asked.labelled(found, {"score": -np.inf})


def _terms(
    model: Predictive, x: np.ndarray, own: np.ndarray | None, scored: list[int] | None, turn: Turn
) -> tuple[np.ndarray, np.ndarray]:
    """Return one draw's logarithms in the sums above and below the line."""
    x, own = x[turn.rows], None if own is None else own[turn.rows]
    whole, given = model.seat(turn.draw, x, own).log_density, np.zeros(len(x))
    if scored is not None:
        x[:, scored] = np.nan
        given = model.seat(turn.draw, x, own).log_density
    if own is None:
        return whole, given
    # The draws have seen these rows, which weights of 1 / density undo.
    return np.zeros(len(x)), given - whole
