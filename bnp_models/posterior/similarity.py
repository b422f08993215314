"""The posterior similarity of rows."""

from typing import Any

import numpy as np
import xarray as xr

from bnp_models.compiling import compiled
from bnp_models.posterior.result import Component, component

MOST_ROWS = 20_000  # The matrix then takes 3.2 GB.


def similarity(idata: Any, *, rows: Any = None, name: str | None = None) -> xr.DataArray:
    """Return the posterior probability that two rows share a cluster, for every pair.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling.
    rows : array_like, optional
        Labels of the rows to compare. Default: all, up to 20,000.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        A symmetric matrix with dimensions ``row`` and ``other_row``.
    """
    part = component(idata, name)
    positions = np.arange(len(part.rows))
    if rows is not None:
        if unknown := [row for row in rows if row not in part.rows]:
            raise ValueError(f"rows has {unknown[0]!r}, which is not a row label of the data.")
        positions = part.rows.get_indexer_for(list(rows))
    if len(positions) > MOST_ROWS:
        raise ValueError(
            f"A similarity matrix of {len(positions):,} rows would take "
            f"{8e-9 * len(positions) ** 2:.0f} GB. Pass rows= to choose up to {MOST_ROWS:,}."
        )
    labels = part.rows[positions].to_numpy()
    coords = [("row", labels), ("other_row", labels)]
    return xr.DataArray(similarity_of(part, positions), coords=coords, name="similarity")


def similarity_of(part: Component, positions: np.ndarray) -> np.ndarray:
    """Return the similarities among the rows at these positions."""
    return share_equal(np.ascontiguousarray(part.flat("z")[:, positions].T))


@compiled
def share_equal(labels: np.ndarray) -> np.ndarray:
    """For each pair of rows of `labels`, return the share of its columns in which they agree."""
    n_rows, n_draws = labels.shape
    matrix = np.empty((n_rows, n_rows))
    for i in range(n_rows):
        for j in range(i + 1):
            same = 0
            for s in range(n_draws):
                same += labels[i, s] == labels[j, s]
            matrix[i, j] = matrix[j, i] = same / n_draws
    return matrix
