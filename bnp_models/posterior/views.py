"""Which columns of a table belong together."""

import math
from typing import Any

import numpy as np
import xarray as xr

from bnp_models.compiling import compiled
from bnp_models.inputs.arguments import check_count
from bnp_models.posterior.result import Component, component

FAINT = 0.05  # A view with a smaller share of rows outside its largest cluster is background.


def dependence(idata: Any, *, min_size: int | None = None, name: str | None = None) -> xr.DataArray:
    """Return the posterior probability that two columns share a view, for every pair.

    The background is not a view, so two columns with no structure score 0. The diagonal is the
    probability that a column is in any view.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `sparse_crp_views`.
    min_size : int, optional
        A view with fewer rows than this outside its largest cluster counts as background. Such
        views come and go, since a few stray rows cost almost nothing. Default: 5% of the rows.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        A symmetric matrix with dimensions ``column`` and ``other_column``.
    """
    part = views_component(idata, name)
    least = least_size(part) if min_size is None else check_count("min_size", min_size)
    view, names = column_views(part, least), [column.name for column in part.columns]
    coords = [("column", names), ("other_column", names)]
    return xr.DataArray(shared_views(view), coords, name="dependence")


def shared_views(view: np.ndarray) -> np.ndarray:
    """Return the share of draws in which each pair of columns has one view."""
    return np.array([((view == own[:, None]) & (view >= 0)).mean(0) for own in view.T])


def views_component(idata: Any, name: str | None) -> Component:
    """Return the component, which must come from `sparse_crp_views`."""
    part = component(idata, name)
    if not part.has_views:
        raise ValueError(f"This needs the result of sparse_crp_views, not of {part.kind}.")
    return part


def least_size(part: Component) -> int:
    """Return the default size below which a view is background."""
    return math.ceil(FAINT * len(part.rows))


def column_views(part: Component, least: int) -> np.ndarray:
    """Return each column's slot in each draw, with -1 for the background and for faint views."""
    z, view = part.flat("z"), part.flat("view")
    sizes = _minority_sizes(np.ascontiguousarray(z), int(z.max()) + 1)
    return np.where(np.take_along_axis(sizes, view, 1) >= least, view, -1)


@compiled
def _minority_sizes(z: np.ndarray, n_labels: int) -> np.ndarray:
    n_draws, n_rows, n_slots = z.shape
    sizes = np.zeros((n_draws, n_slots), np.int64)
    for draw in range(n_draws):
        counts = np.zeros((n_slots, n_labels), np.int64)
        for row in range(n_rows):
            for slot in range(n_slots):
                counts[slot, z[draw, row, slot]] += 1
        for slot in range(n_slots):
            sizes[draw, slot] = n_rows - counts[slot].max()
    return sizes


def grouping_distance(view: np.ndarray, anchor: int) -> np.ndarray:
    """Return the share of pairs of columns on which each draw disagrees with one of them."""
    distance = np.zeros(len(view))
    for j in range(view.shape[1]):
        shared = (view[:, :j] == view[:, j, None]) & (view[:, :j] >= 0)
        distance += (shared != shared[anchor]).sum(1)
    return distance / max(math.comb(view.shape[1], 2), 1)
