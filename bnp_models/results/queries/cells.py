"""Missing cells: filled in, or drawn."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.arguments import PROBABILITY, Seed, TableLike, check_count, check_number
from bnp_models.data.new_rows import RULED_OUT
from bnp_models.data.table import Table, quoted
from bnp_models.errors import DataWarning, warn
from bnp_models.results.queries.averaging import batches, predictive_of, sample_cells
from bnp_models.results.queries.conditional import mean_band
from bnp_models.results.queries.predictive import Predictive
from bnp_models.results.queries.rows import Rows, blank_row, chosen_rows, read_conditions

SAMPLES = 2000  # Of each cell. A mean is then within about 2% of its standard deviation.


class Cells(NamedTuple):
    """The law of every cell of a table. An observed cell is certain."""

    best: np.ndarray  # The mean of a real, the median of other numbers, or the likeliest label.
    moments: dict[str, np.ndarray]  # "mean", "sd", "lower" and "upper", where cells are numbers.
    probabilities: dict[int, np.ndarray]  # For each column with levels, rows by levels.
    quantiles: np.ndarray  # Rows by columns by those that were asked for.
    band: np.ndarray  # The ends of the credible interval of a mean, where asked for.


def describe_cells(
    model: Predictive,
    table: Table,
    new: bool,
    ci_prob: float,
    seed: Seed,
    quantiles: Sequence[float] = (),
    banded: Container[int] = (),
) -> Cells:
    """Summarise samples of each missing cell of `table`, which is `new` or the data."""
    tail = (1 - check_number("ci_prob", ci_prob, PROBABILITY)) / 2
    rng, x, missing = np.random.default_rng(seed), table.values, np.isnan(table.values)
    modelled = table.columns[: model.n_modelled]
    levels = {j: column.cells for j, column in enumerate(modelled) if column.levels}
    cells = Cells(
        x.copy(),
        {"mean": x.copy(), "sd": np.zeros_like(x), "lower": x.copy(), "upper": x.copy()},
        {j: (x[:, [j]] == own).astype(float) for j, own in levels.items()},
        np.repeat(x[..., None], len(quantiles), axis=2),
        np.array([x, x]),
    )
    wild: set[str] = set()
    n_weights = model.n_draws if new else 0  # Only a new row weights the draws.
    for rows in batches(missing.sum(1) * SAMPLES + missing.any(1) * n_weights):
        samples = sample_cells(rng, model, x[rows], None if new else rows, SAMPLES)
        row_of, column_of = np.nonzero(missing[rows])
        for j in np.unique(column_of):
            at, drawn = rows[row_of[column_of == j]], samples[column_of == j]
            if j in levels:
                codes = levels[j].searchsorted(drawn)
                counts = [np.bincount(each, minlength=len(levels[j])) for each in codes]
                cells.probabilities[j][at] = np.array(counts) / SAMPLES
            if table.columns[j].labelled:
                cells.best[at, j] = cells.probabilities[j][at].argmax(1)
                continue
            lower, median, upper = np.quantile(drawn, [tail, 0.5, 1 - tail], 1, method="nearest")
            cells.quantiles[at, j] = np.quantile(drawn, quantiles, 1, method="nearest").T
            limits = _limits(model, j, drawn)
            tame = np.clip(drawn, *limits)
            if np.any(np.abs(tame.mean(1) - drawn.mean(1)) > tame.std(1)):
                wild.add(table.names[j])
            if j in banded:
                cells.band[:, at, j] = mean_band(model, x[at], j, drawn, limits, tail)
            found = {"mean": tame.mean(1), "sd": tame.std(1), "lower": lower, "upper": upper}
            for key, values in found.items():
                cells.moments[key][at, j] = values
            cells.best[at, j] = median if table.columns[j].traits.discrete else found["mean"]
    if wild:
        warn(
            f"Some predictions of {quoted(sorted(wild))} have tails so heavy that they may have no "
            "mean, as happens far from the data. The mean and sd given leave out the far tails. "
            "Intervals and quantiles do not, so prefer those.",
            DataWarning,
        )
    for values in cells.moments.values():
        values[:, [column.labelled for column in table.columns]] = np.nan
    return cells


def _limits(model: Predictive, j: int, drawn: np.ndarray) -> np.ndarray:
    """Return, for each cell's samples, the two values at which to clip them.

    A Student-t on a bent scale need not have a mean, and one sample could then decide it.
    """
    if not model.heavy_tails or model.table.columns[j].traits.discrete:
        return np.broadcast_to([[[-np.inf]], [[np.inf]]], (2, len(drawn), 1))
    low, high = np.quantile(drawn, [0.05, 0.95], 1, keepdims=True)
    least, most = np.nanquantile(model.table.values[:, j], [0, 1])
    below, above = np.minimum(2 * low - high, 2 * least - most), 2 * high - low
    return np.array([below, np.maximum(above, 2 * most - least)])


def impute(
    idata: xr.DataTree,
    data: TableLike = None,
    *,
    covariates: TableLike = None,
    return_uncertainty: bool = False,
    ci_prob: float = 0.9,
    random_seed: Seed = 0,
    name: str | None = None,
) -> TableLike:
    """Fill in a table's missing cells.

    A real cell gets its posterior mean, a count or a rating its median, and a label its likeliest
    level.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, or a linear feature model.
    data : table, optional
        New rows, as `predict` takes them. Default: the modelled columns of the fitted table. A row
        that the model rules out is returned as it came, and a `DataWarning` names the cells.
    covariates : table, optional
        The new rows' covariates, if the model has some and they are not among the rows' columns.
    return_uncertainty : bool, default False
        Also return how sure each filled cell is.
    ci_prob : float, default 0.9
        The probability of the equal-tailed intervals.
    random_seed : int or numpy.random.Generator, default 0
        Summaries are of 2,000 samples of each cell.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    table : pandas.DataFrame
        A copy, filled in.
    uncertainty : pandas.DataFrame
        If asked for, an entry for each filled (row, column), with its ``value``. Numbers have
        ``sd``, ``lower`` and ``upper``, and labels the ``probability`` of that value.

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
    cells = describe_cells(model, table, data is not None, ci_prob, random_seed)
    whole = _in_place(rows, cells.best, model.n_modelled)
    if isinstance(data, pd.DataFrame):  # Its labels may have been spelt as text.
        whole = whole.set_axis(data.index).rename(columns=dict(zip(whole, data, strict=False)))
    return (whole, _uncertainty(table, cells)) if return_uncertainty else whole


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


def _uncertainty(table: Table, cells: Cells) -> pd.DataFrame:
    filled = table._replace(values=cells.best).as_given()
    i, j = np.nonzero(np.isnan(table.values))
    sure = np.full(table.values.shape, np.nan)
    for column, probabilities in cells.probabilities.items():
        chosen = cells.best[:, [column]] == table.columns[column].cells
        sure[:, column] = (probabilities * chosen).sum(1)
    found = {"value": filled.to_numpy()[i, j]}
    found |= {key: cells.moments[key][i, j] for key in ("sd", "lower", "upper")}
    index = pd.MultiIndex.from_arrays([table.rows[i], filled.columns[j]], names=["row", "column"])
    return pd.DataFrame(found | {"probability": sure[i, j]}, index)


def simulate(
    idata: xr.DataTree,
    n: int = 1,
    *,
    given: TableLike = None,
    covariates: TableLike = None,
    random_seed: Seed = None,
    name: str | None = None,
) -> pd.DataFrame:
    """Draw new rows from the posterior predictive distribution.

    Each row is drawn alone, as the next one, and may open a new cluster, value or feature.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, or a linear feature model.
    n : int, default 1
        The number of rows to draw, for each given row.
    given : dict or table, optional
        Cells to condition on: a dict from column to value, or new rows as `predict` takes them.
        A row that the model rules out gets NaN, and it is an error if no other is given.
    covariates : table, optional
        The given rows' covariates, if the model has some and they are not in `given`. With neither,
        each drawn row takes those of a random fitted row.
    random_seed : int or numpy.random.Generator, optional
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    pandas.DataFrame
        The modelled columns and any covariates. If several rows were given, the index is
        (row, sample).

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> new = bnp.simulate(idata, 100, given={"eruptions": 4.5}, random_seed=1)
    >>> bool(new["waiting"].median() > 75)
    True
    """
    model, n = predictive_of(idata, name), check_count("n", n)
    rng, columns = np.random.default_rng(random_seed), model.table.columns
    if given is not None or covariates is not None:
        rows = read_conditions(model, given, covariates)
    elif model.covariates.columns:
        x = model.table.values[rng.integers(len(model.table.rows), size=n)]
        x[:, : model.n_modelled] = np.nan
        return Table(_completed(rng, model, x, 1), columns, pd.RangeIndex(n)).as_given()
    else:
        rows = blank_row(model)
    labels = rows.whole.rows
    index = pd.MultiIndex.from_product([labels, range(n)], names=["row", "sample"])
    drawn = np.full((len(index), len(columns)), np.nan)
    drawn[np.repeat(rows.possible, n)] = _completed(rng, model, rows.answerable().values, n)
    return Table(drawn, columns, index if len(labels) > 1 else pd.RangeIndex(n)).as_given()


def _completed(rng: np.random.Generator, model: Predictive, x: np.ndarray, n: int) -> np.ndarray:
    """Return `n` copies of each new row, with its missing cells drawn."""
    missing, drawn = np.isnan(x), np.repeat(x[:, None], n, axis=1)
    for rows in batches(missing.sum(1) * n + missing.any(1) * model.n_draws):
        i, j = np.nonzero(missing[rows])
        samples = sample_cells(rng, model, x[rows], None, n)
        drawn[rows[i], :, j] = samples[:, rng.permutation(n)]  # They come in the draws' order.
    return drawn.reshape(-1, x.shape[1])
