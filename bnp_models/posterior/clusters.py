"""A readable table of clusters."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.inputs.table import Table
from bnp_models.posterior.partition import partition
from bnp_models.posterior.result import component


def describe_clusters(
    idata: Any, labels: xr.DataArray | None = None, *, name: str | None = None
) -> pd.DataFrame:
    """Describe the rows of each estimated cluster, in the data's units.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture.
    labels : xarray.DataArray, optional
        What `partition` returned. Default: it is called.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    pandas.DataFrame
        A row per cluster: its size, its rows' mean certainty, the mean of each numeric column,
        and the commonest value of each other column.
    """
    labels = partition(idata, name=name) if labels is None else labels
    table = describe_groups(component(idata, name).table, labels.values)
    mean_certainty = np.bincount(labels, labels["certainty"]) / np.bincount(labels)
    table.insert(1, "certainty", mean_certainty, allow_duplicates=True)
    return table


def describe_groups(table: Table, labels: np.ndarray) -> pd.DataFrame:
    """Return each group's size, and its mean or commonest value in every column."""
    grouped = table.to_frame().groupby(pd.Index(labels, name="cluster"))
    described = pd.DataFrame(
        {c.name: grouped[c.name].agg(_commonest if c.levels else "mean") for c in table.columns}
    )
    described.insert(0, "size", grouped.size(), allow_duplicates=True)
    return described


def _commonest(cells: pd.Series) -> str:
    shares = cells.value_counts(normalize=True)
    return f"{shares.index[0]} ({shares.iloc[0]:.0%})" if cells.count() else ""
