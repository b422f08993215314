"""`predict`: where new rows belong, and what their missing cells are."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from bnp_models.data.arguments import PROBABILITY, Seed, TableLike, check_array, check_number
from bnp_models.processes.labels import cross_table
from bnp_models.results.kinds import FeaturesResult
from bnp_models.results.queries.averaging import TOLERANCE, named_columns, predictive_of
from bnp_models.results.queries.describe import Also, describe_cells
from bnp_models.results.queries.predictive import Predictive, Seating
from bnp_models.results.queries.rows import read_rows
from bnp_models.results.summaries.matching import Matched
from bnp_models.results.summaries.partition import partition

NEW = -1
MOST_BANDS = 3  # Of columns that the rows lack and that were not asked for by name.


def predict(
    idata: xr.DataTree,
    data: TableLike,
    *,
    columns: Sequence[str] | str = (),
    covariates: TableLike = None,
    ci_prob: float = 0.9,
    quantiles: Sequence[float] | float = (),
    tolerance: float = TOLERANCE,
    random_seed: Seed = 0,
    name: str | None = None,
) -> xr.Dataset:
    """Predict new rows' memberships, and any of their columns given the others.

    Each row is taken alone, as the next one after the fitted table. For `hdp_hmm` the rows are
    new sequences, and each is judged with those on both sides of it.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, a linear feature model, or `hdp_hmm`.
    data : frame, array, or dict
        New rows. A frame's columns are matched by name, in any order; those that it lacks are
        predicted, as are missing cells. An array must have every column. A dict of single values
        is one row. A row that the model rules out, such as one with a negative count or an unknown
        label, gets NaN and the label -1, and a `DataWarning` names the cells.
    columns : str or sequence of str, optional
        Columns to hide and predict, although `data` has them.
    covariates : table, optional
        The new rows' covariates, if the model has some and they are not among the rows' columns.
    ci_prob : float, default 0.9
        The probability of the equal-tailed intervals.
    quantiles : float or sequence of float, optional
        Probabilities at which to give each numeric cell's predictive quantile. At 0 and 1 they are
        the ends of its range, which may be infinite.
    tolerance : float, default 0.02
        Each row gets more draws until the Monte Carlo error of its probabilities, and of its means
        in units of their ``sd``, is about this or less. With 0, every draw is used.
    random_seed : int or numpy.random.Generator, default 0
        Only the quantiles of counts above 400 are sampled.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.Dataset
        ``membership``
            The probability of each cluster of `partition`, or of each (feature, value) of
            `features`. Cluster or value -1 is a new one.
        ``label``
            The likeliest of them.
        ``novelty``
            The probability that the row opens any new cluster, value or feature.
        ``mean``, ``sd``, ``lower``, ``upper``
            For each numeric ``column``. An observed cell is its own prediction. The interval is
            for the cell itself.
        ``mean_lower``, ``mean_upper``
            For a mixture, the credible interval of the cell's expected value given the row, which
            narrows as the table grows. It is worked out for `columns`, or else for those that
            every row lacks if they are at most three. Other missing cells get NaN.
        ``quantiles``
            If asked for, along ``quantile``.
        ``probability``
            For each ``level`` of labels or of an ordinal column, named as in ``"sex=male"``.
        ``mcse``, ``probability_mcse``
            The Monte Carlo error of each ``mean``, and the largest among each row's probabilities.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> bnp.predict(idata, {"eruptions": [4.5, 1.8]})["label"].values
    array([0, 1])
    """
    model = predictive_of(idata, name)
    hidden = named_columns(model, columns)
    rows = read_rows(model, data, covariates, hidden=hidden)
    table = rows.answerable()
    modelled = table.columns[: model.n_modelled]
    asked = np.atleast_1d(check_array("quantiles", quantiles, PROBABILITY)).ravel().tolist()
    absent = np.flatnonzero(np.isnan(table.values).all(0)).tolist()
    banded = []  # The columns whose means get a credible interval.
    if model.has_random_density and (hidden or len(absent) <= MOST_BANDS):
        banded = hidden or absent
    memberships = _Memberships(model)
    also = Also(math.prod(memberships.shape) + 1, memberships.under)
    ci_prob = check_number("ci_prob", ci_prob, PROBABILITY)
    cells = describe_cells(model, table, True, ci_prob, random_seed, tolerance, asked, banded, also)
    found = memberships.labelled(cells.also).assign(
        probability_mcse=("row", cells.probability_mcse)
    )
    if numeric := [j for j, column in enumerate(modelled) if not column.labelled]:
        found = found.assign_coords(column=[table.names[j] for j in numeric])
        for key, values in cells.moments.items():
            found[key] = ("row", "column"), values[:, numeric]
        if model.has_random_density:
            for key, values in zip(("mean_lower", "mean_upper"), cells.band, strict=True):
                found[key] = ("row", "column"), values[:, numeric]
        if asked:
            found = found.assign_coords(quantile=asked)
            found["quantiles"] = ("row", "column", "quantile"), cells.quantiles[:, numeric]
    if levels := [f"{column.name}={level}" for column in modelled for level in column.levels]:
        found = found.assign_coords(level=levels)
        found["probability"] = ("row", "level"), np.hstack(list(cells.probabilities.values()))
    return rows.labelled(found, {"label": NEW})


def _estimates(model: Predictive) -> list[Matched]:
    """Return what `partition` or `features` does, with the draws and slots that have each."""
    part, every = model.part, np.arange(model.n_draws)
    if not isinstance(part, FeaturesResult):
        if (labels := model.estimate()) is None:
            labels = partition(part.idata, name=part.name).values
        return [Matched(labels, every, 0 * every)]
    return part.recurring()


def _translation(drawn: np.ndarray, labels: np.ndarray, n_tables: int, width: int) -> np.ndarray:
    """Map each of a draw's tables to the estimated value of most of its rows, and new to new."""
    counts = cross_table(drawn, labels, n_tables, width)
    return np.eye(width)[[*np.where(counts.any(1), counts.argmax(1), NEW)[:-1], NEW]]


class _Memberships:
    """A row's probability of each value of each estimate, and last its novelty."""

    def __init__(self, model: Predictive) -> None:
        self.model, self.estimates = model, _estimates(model)
        width = max((int(each.labels.max()) for each in self.estimates), default=0) + 2
        self.shape = len(self.estimates), width
        self.slots = np.full((model.n_draws, len(self.estimates)), -1)
        for f, each in enumerate(self.estimates):
            self.slots[each.draws, f] = each.slots

    def under(self, draw: int, seating: Seating) -> np.ndarray:
        """Return them under one draw, with NaN for a feature that it lacks."""
        found = np.full((len(seating.novelty), *self.shape), np.nan)
        z, slots = self.model.z[draw].reshape(self.model.z.shape[1], -1), self.slots[draw]
        for f in np.flatnonzero(slots >= 0).tolist():
            shares, labels = seating.shares[slots[f]], self.estimates[f].labels
            found[:, f] = shares @ _translation(
                z[:, slots[f]], labels, shares.shape[1], self.shape[1]
            )
        return np.column_stack([found.reshape(len(found), -1), seating.novelty])

    def labelled(self, means: np.ndarray) -> xr.Dataset:
        """Name their averages."""
        n_features, width = self.shape
        coords = {"feature": np.arange(n_features), "value": np.append(np.arange(width - 1), NEW)}
        means = means.clip(0, 1)
        values = means[:, :-1].reshape(len(means), *self.shape)
        membership = xr.DataArray(values, coords, ("row", *coords))
        if not isinstance(self.model.part, FeaturesResult):
            membership = membership.isel(feature=0, drop=True).rename(value="cluster")
        label = membership.dims[:-1], coords["value"][membership.values.argmax(-1)]
        novelty = "row", means[:, -1]
        return xr.Dataset({"membership": membership, "label": label, "novelty": novelty})
