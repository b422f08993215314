"""A readable table of clusters."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bnp_models.inputs.table import Table
from bnp_models.posterior.coordinates import in_order
from bnp_models.posterior.draws import as_partitions
from bnp_models.posterior.partition import certainty, partition
from bnp_models.posterior.result import component
from bnp_models.processes.labels import by_first_appearance


def describe_clusters(
    idata: xr.DataTree, labels: ArrayLike | None = None, *, name: str | None = None
) -> pd.DataFrame:
    """Describe the rows of each estimated cluster, in the data's units.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture.
    labels : array_like of int, optional
        A cluster for each row, such as one view of `features`. Default: `partition`.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    pandas.DataFrame
        A row per cluster: its size, its rows' mean certainty if the model has one partition, the
        mean of each numeric column, and the commonest value of each other column.
    """
    data = component(idata, name).table
    labels, sure = labels_with_certainty(idata, labels, name)
    table = describe_groups(data, labels)
    if sure is not None:
        insert_summary(table, 1, "certainty", pd.Series(sure).groupby(labels).mean())
    return table


def labels_with_certainty(
    idata: xr.DataTree, labels: ArrayLike | None, name: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the user's labels or else the estimate, and a partition's certainty of each."""
    labels, z = partition(idata, name=name) if labels is None else labels, component(idata, name).z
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
    return values, certainty(as_partitions(z), by_first_appearance(values)) if z.ndim == 3 else None


def insert_summary(table: pd.DataFrame, position: int, name: str, values: ArrayLike) -> None:
    """Insert a column of ours. One of the data's that has the same name makes way."""
    table.columns = pd.Index([f"{each} (data)" if each == name else each for each in table])
    table.insert(position, name, values, allow_duplicates=True)


def describe_groups(table: Table, labels: np.ndarray) -> pd.DataFrame:
    """Return each group's size, and its mean or commonest value in every column."""
    grouped = table.to_frame().groupby(pd.Index(labels, name="cluster"))
    described = pd.DataFrame(
        {c.name: grouped[c.name].agg(_commonest if c.levels else "mean") for c in table.columns}
    )
    insert_summary(described, 0, "size", grouped.size())
    return described


def _commonest(cells: pd.Series) -> str:
    shares = cells.value_counts(normalize=True)
    return f"{shares.index[0]} ({shares.iloc[0]:.0%})" if cells.count() else ""
