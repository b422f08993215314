"""A readable table of clusters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bnp_models.data.arguments import PROBABILITY, check_number
from bnp_models.data.table import Table
from bnp_models.data.wild import is_drawn_in
from bnp_models.processes.labels import by_first_appearance, cross_table
from bnp_models.results.atoms import cluster_draws
from bnp_models.results.component import Component, component
from bnp_models.results.coordinates import in_order
from bnp_models.results.kinds import FeaturesResult, PartitionResult
from bnp_models.results.queries.averaging import predictive_of
from bnp_models.results.queries.describe import describe_cells
from bnp_models.results.summaries.draws import Partitions, as_partitions, distances
from bnp_models.results.summaries.intervals import column_intervals, memberships, size_intervals
from bnp_models.results.summaries.partition import certainty, estimate, partition
from bnp_models.results.summaries.recurrence import in_every_chain
from bnp_models.results.summaries.separation import separation

LEAST_AGREEMENT = 0.95  # Of the rows, between the draws and groups that count as clusters.


def describe_clusters(
    idata: xr.DataTree,
    labels: ArrayLike | None = None,
    *,
    ci_prob: float = 0.9,
    name: str | None = None,
) -> pd.DataFrame:
    """Describe each estimated cluster in the data's units, with credible intervals.

    An interval allows for doubt about which rows the cluster has, and about the quantity given
    those rows. It takes for granted that the cluster exists; its certainty speaks to that.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, or a hand-written model with a `CRP` or an `MFM`. A fit
        by blocks takes no `labels`, and has no certainty or ``every_chain``.
    labels : array_like of int, optional
        A cluster for each row, such as one view of `features`. Default: `partition`.
    ci_prob : float, default 0.9
        The probability of the equal-tailed intervals.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    pandas.DataFrame
        A row per cluster: its size, its rows' mean certainty if the model has one partition, the
        mean of each numeric column, and the commonest value of each other column. The intervals
        follow, with names that end in ``_lower`` and ``_upper``: of ``size``, of the cluster's
        ``share`` of the population, and of each column's mean or its commonest value's share.
        Last comes ``every_chain``, as in `partition`. For labels other than the estimate, a
        draw's clusters that lie mostly in one of them count together.

        The data's columns come in the order of how well they tell the clusters apart.
        ``attrs["separation"]`` has that measure, which is 0 for a column in which the clusters
        are alike and near 1 for one in which they do not overlap.

        A column that is named after one of the data's is the mean of the cluster's rows, which no
        prior shrinks. A censored cell counts as its posterior mean. One that is named after a
        variable of yours is that parameter's posterior mean. In each draw, a cluster's parameter is
        the one that most of its rows pick.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> found = bnp.describe_clusters(idata)
    >>> lower, mean, upper = found.loc[0, ["waiting_lower", "waiting", "waiting_upper"]]
    >>> bool(78 < lower < mean < upper < 82)
    True
    """
    tail = (1 - check_number("ci_prob", ci_prob, PROBABILITY)) / 2
    part = component(idata, name)
    if labels is None and (own_table := part.own("describe")):
        return own_table(tail)
    estimated = labels is None or "certainty" in getattr(labels, "coords", ())
    is_given = labels is not None
    labels, sure = labels_with_certainty(idata, labels, name)
    groups = np.unique(labels, return_inverse=True)[1]
    if not part.columns:
        members, bounds = _members(part, groups, 1, estimated), {}
        table = _with_sizes(pd.DataFrame(index=pd.Index(np.unique(labels))), labels, sure)
    else:
        data = _tamed(uncensored(part), labels)
        apart = separation(data, labels, part.covariates)
        data = data.select(apart.index)
        members = _members(part, groups, len(data.columns), estimated)
        dependence = (
            part.rows_per_independent(data, groups) if isinstance(part, PartitionResult) else 1.0
        )
        table = describe_groups(data, labels, sure)
        bounds = _bounds(data, groups, members, tail, dependence)
    atoms = cluster_draws(part, groups) if isinstance(part, PartitionResult) else {}
    atoms = {f"{key} (atom)" if key in table else key: draws for key, draws in atoms.items()}
    means = pd.DataFrame({key: draws.mean(0) for key, draws in atoms.items()}, table.index)
    table = pd.concat([table, means], axis=1)
    bounds |= {key: np.quantile(draws, [tail, 1 - tail], axis=0) for key, draws in atoms.items()}
    sizes, shares = size_intervals(members, tail)
    if isinstance(part, PartitionResult) and (own := part.population_shares(groups)) is not None:
        shares = np.quantile(own, [tail, 1 - tail], axis=0)
    added: dict[str, np.ndarray] = {}
    for key, ends in [("size", sizes), ("share", shares), *bounds.items()]:
        while any(f"{key}_{end}" in table or f"{key}_{end}" in added for end in ("lower", "upper")):
            key += " (data)"
        added[f"{key}_lower"], added[f"{key}_upper"] = ends
    table = pd.concat([table, pd.DataFrame(added, table.index)], axis=1)
    if isinstance(part, PartitionResult):
        shared = in_every_chain(part.z, groups, is_given and not _is_best(part, groups))
        insert_summary(table, table.shape[1], "every_chain", shared)
    table.attrs["separation"] = apart.to_dict() if part.columns else {}
    return table


def uncensored(part: Component) -> Table:
    """Return the data, with each censored cell at its posterior mean."""
    table = part.table
    if not any(column.windows for column in table.columns):
        return table
    model = predictive_of(part.idata, part.name)
    best = describe_cells(model, model.table, False, None).best[:, : model.n_modelled]
    return table._replace(values=np.where(np.isnan(table.values), np.nan, best))


def _members(part: Component, groups: np.ndarray, n_columns: int, estimated: bool) -> np.ndarray:
    """Return each row's group in some draws, or just `groups` if the draws do not resemble them."""
    members = memberships(_draws_of(part, groups), groups, n_columns)
    draws_agree = np.mean(members == groups) > LEAST_AGREEMENT
    if estimated or draws_agree or isinstance(part, FeaturesResult):
        return members
    return members if _is_best(part, groups) else groups[None]


def _is_best(part: Component, groups: np.ndarray) -> bool:
    """Tell whether some groups are the clusters of the estimate."""
    best = estimate(as_partitions(part.z))
    return np.array_equal(by_first_appearance(best), by_first_appearance(groups))


def _bounds(
    data: Table,
    groups: np.ndarray,
    members: np.ndarray,
    tail: float,
    dependence: np.ndarray | float,
) -> dict[str, np.ndarray]:
    commonest = {
        j: _commonest_codes(data.values[:, j], groups, len(column.levels))
        for j, column in enumerate(data.columns)
        if column.labelled
    }
    bounds = column_intervals(data, members, commonest, tail, dependence)
    bounds[:, ~pd.DataFrame(data.values).groupby(groups).count().to_numpy(bool)] = np.nan
    return dict(zip(data.names, bounds.transpose(2, 0, 1), strict=True))


def _draws_of(part: Component, labels: np.ndarray) -> Partitions:
    """Return the draws of the partition, or of the feature that `labels` is the estimate of."""
    if not isinstance(part, FeaturesResult):
        return as_partitions(part.z)
    for each in part.recurring():
        if np.array_equal(by_first_appearance(each.labels), by_first_appearance(labels)):
            return as_partitions(part.flat("z")[each.draws, :, each.slots])
    return as_partitions(labels)


def labels_with_certainty(
    idata: xr.DataTree, labels: ArrayLike | None, name: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the user's labels or else the estimate, and a partition's certainty of each."""
    z = (part := component(idata, name)).z
    part.require_labels()
    values, sure = checked_labels(z, partition(idata, name=name) if labels is None else labels)
    if isinstance(part, PartitionResult) and labels is not None:
        draws, codes = as_partitions(z), by_first_appearance(values)
        if sure is None or _is_stale(getattr(labels, "attrs", {}), draws, codes):
            sure = certainty(draws, codes)
    return values, sure


def _is_stale(attrs: Mapping[str, Any], draws: Partitions, labels: np.ndarray) -> bool:
    """Tell whether an estimate was made from other draws, or its labels have since changed."""
    loss = distances(draws, labels, attrs.get("loss", "vi")).mean()
    return not np.isclose(loss, attrs.get("expected_loss", np.nan), 1e-9, 1e-12)


def checked_labels(z: xr.DataArray, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a label for each row of `z`, and the certainty that came with it, if any did."""
    if isinstance(labels, xr.DataArray) and z.dims[2] in labels.indexes:
        labels = in_order(labels, z.dims[2], z.get_index(z.dims[2]))
    values = np.asarray(labels)
    if values.shape != z.shape[2:3] or values.dtype.kind not in "iu" or values.min() < 0:
        raise ValueError(
            f"labels must be {z.shape[2]} whole numbers from 0, one for each row. "
            "pandas.factorize turns names into such numbers."
        )
    if isinstance(labels, xr.DataArray) and "certainty" in labels.coords:
        return values, labels["certainty"].values
    return values, None


def insert_summary(table: pd.DataFrame, position: int, name: str, values: ArrayLike) -> None:
    """Insert a column. If the data have one of that name, theirs gets the suffix " (data)"."""
    table.columns = pd.Index([f"{each} (data)" if each == name else each for each in table])
    table.insert(position, name, values, allow_duplicates=True)


def describe_groups(
    table: Table, labels: np.ndarray, sure: np.ndarray | None = None
) -> pd.DataFrame:
    """Return each group's size, and its mean or commonest value in every column."""
    grouped = _tamed(table, labels).to_frame().groupby(pd.Index(labels, name="cluster"))
    means = grouped[[c.name for c in table.columns if not c.labelled]].mean()
    commonest = [grouped[c.name].agg(_commonest) for c in table.columns if c.labelled]
    described = pd.concat([means, *commonest], axis=1)[table.names]
    return _with_sizes(described, labels, sure)


def _with_sizes(
    described: pd.DataFrame, labels: np.ndarray, sure: np.ndarray | None
) -> pd.DataFrame:
    described.index.name = "cluster"
    insert_summary(described, 0, "size", np.unique(labels, return_counts=True)[1])
    if sure is not None:
        insert_summary(described, 1, "certainty", pd.Series(sure).groupby(labels).mean())
    return described


def _tamed(table: Table, labels: np.ndarray) -> Table:
    """Hide the wild cells, whose values the model shrank, unless their group has no others."""
    if not any(column.knots for column in table.columns):
        return table
    wild = np.column_stack(list(map(is_drawn_in, table.columns, table.values.T)))
    others = pd.DataFrame(~wild & ~np.isnan(table.values)).groupby(labels).transform("any")
    return table._replace(values=np.where(wild & others.to_numpy(), np.nan, table.values))


def _commonest(cells: pd.Series) -> str:
    shares = cells.value_counts(normalize=True, sort=False)
    return f"{shares.idxmax()} ({shares.max():.0%})" if cells.count() else ""


def _commonest_codes(cells: np.ndarray, groups: np.ndarray, n_levels: int) -> np.ndarray:
    """Return the code of each group's `_commonest` label, which in a tie is the first level."""
    seen = ~np.isnan(cells)
    return cross_table(groups[seen], cells[seen], groups.max() + 1, n_levels).argmax(1)
