"""`impute`: a table with its missing cells filled in."""

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.arguments import PROBABILITY, Seed, TableLike, check_number
from bnp_models.data.new_rows import RULED_OUT
from bnp_models.data.table import Table
from bnp_models.results.queries.averaging import TOLERANCE, predictive_of
from bnp_models.results.queries.describe import Cells, describe_cells
from bnp_models.results.queries.rows import Rows, chosen_rows


def impute(
    idata: xr.DataTree,
    data: TableLike = None,
    *,
    covariates: TableLike = None,
    whole: bool = False,
    return_uncertainty: bool = False,
    ci_prob: float = 0.9,
    tolerance: float = TOLERANCE,
    random_seed: Seed = 0,
    name: str | None = None,
) -> TableLike:
    """Fill in a table's missing and censored cells.

    A number gets its posterior mean, which for a censored cell lies within its limits. A label gets
    its likeliest level. A gap in a sequence is filled from both sides.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, a linear feature model, or `hdp_hmm`.
    data : table, optional
        New rows, as `predict` takes them. Default: the modelled columns of the fitted table. A row
        that the model rules out is returned as it came, and a `DataWarning` names the cells.
    covariates : table, optional
        The new rows' covariates, if the model has some and they are not among the rows' columns.
    whole : bool, default False
        Give a count or a rating its median, which is a value that its column can hold. So does
        a column of 0 and 1 that is correlated with the numeric ones.
    return_uncertainty : bool, default False
        Also return how sure each filled cell is.
    ci_prob : float, default 0.9
        The probability of the equal-tailed intervals.
    tolerance : float, default 0.02
        Each row gets more draws until the Monte Carlo error of its probabilities, and of its means
        in units of their ``sd``, is about this or less. With 0, every draw is used.
    random_seed : int or numpy.random.Generator, default 0
        Only the quantiles of counts above 400 are sampled.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    table : pandas.DataFrame
        A copy, filled in.
    uncertainty : pandas.DataFrame
        If asked for, an entry for each filled (row, column), with its ``value``. Numbers have
        ``sd``, ``lower`` and ``upper``, and labels the ``probability`` of that value. ``mcse`` is
        the Monte Carlo error of a number's mean, or the largest among the row's probabilities.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> bnp.impute(idata, {"eruptions": 4.5}).round(-1)["waiting"].item()
    80.0
    """
    model = predictive_of(idata, name)
    rows = chosen_rows(model, data, covariates)
    table = rows.answerable()
    check_number("ci_prob", ci_prob, PROBABILITY)
    wanted = ci_prob if return_uncertainty else None
    cells = describe_cells(
        model, table, data is not None, wanted, random_seed, tolerance, medians=whole
    )
    if not whole:
        table = _with_mean_flags(table, cells)
    filled = _in_place(
        rows._replace(whole=rows.whole._replace(columns=table.columns)),
        cells.best,
        model.n_modelled,
    )
    if isinstance(data, pd.DataFrame):  # Its labels may have been spelt as text.
        filled = filled.set_axis(data.index).rename(columns=dict(zip(filled, data, strict=False)))
    if return_uncertainty:
        return filled, _uncertainty(table, cells, model.unknown(table.values))
    return filled


def _with_mean_flags(table: Table, cells: Cells) -> Table:
    """Give each latent column of 0 and 1 its mean in `cells`, and make it a column of numbers."""
    columns = list(table.columns)
    for j, column in enumerate(columns):
        if column.recording and column.type == "binary" and repr(column.levels) == "(0, 1)":
            cells.best[:, j], columns[j] = (
                cells.probabilities[j][:, 1],
                column._replace(type="ordinal", numeric=True),
            )
    return table._replace(columns=tuple(columns))


def _in_place(rows: Rows, best: np.ndarray, n_modelled: int) -> pd.DataFrame:
    """Return the given table with its possible rows filled in, and the others as they came."""
    out = rows.whole.values == RULED_OUT
    values = np.where(out, np.nan, rows.whole.values)
    values[rows.possible] = best
    filled = rows.whole._replace(values=values).as_given().iloc[:, :n_modelled]
    if rows.frame is None:
        return filled
    for j in np.flatnonzero(out[:, :n_modelled].any(0)):
        name, cells = filled.columns[j], filled.iloc[:, j]
        given = rows.frame[name].to_numpy(object)
        if cells.dtype == "category":
            cells = cells.cat.add_categories(pd.unique(given[out[:, j]]))
            cells.iloc[out[:, j]] = given[out[:, j]]
            filled[name] = cells.array
        else:
            filled[name] = pd.Series(np.where(out[:, j], given, cells)).infer_objects().array
    return rows.frame.assign(**{name: cells.array for name, cells in filled.items()})


def _uncertainty(table: Table, cells: Cells, unknown: np.ndarray) -> pd.DataFrame:
    filled = table._replace(values=cells.best).as_given()
    i, j = np.nonzero(unknown)
    sure = np.full(table.values.shape, np.nan)
    for column, probabilities in cells.probabilities.items():
        chosen = cells.best[:, [column]] == table.columns[column].cells
        sure[:, column] = np.where(chosen.any(1), (probabilities * chosen).sum(1), np.nan)
    found = {"value": filled.to_numpy()[i, j]}
    found |= {key: cells.moments[key][i, j] for key in ("sd", "lower", "upper")}
    index = pd.MultiIndex.from_arrays([table.rows[i], filled.columns[j]], names=["row", "column"])
    labelled = np.array([column.labelled for column in table.columns])[j]
    mcse = np.where(labelled, cells.probability_mcse[i], cells.moments["mcse"][i, j])
    return pd.DataFrame(found | {"probability": sure[i, j], "mcse": mcse}, index)
