"""Figures of a table's views."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist

from bnp_models.models.views import dependence as summaries
from bnp_models.models.views.result import ViewsResult, view_of_each_column
from bnp_models.plots.lettering import name_ticks
from bnp_models.plots.style import axes_or_new, note_subset, panels
from bnp_models.results.component import component
from bnp_models.results.summaries.draws import evenly
from bnp_models.results.summaries.features import features

MOST_ROWS = 1000
MOST_PANELS = 12
MOST_NAMED_COLUMNS = 60


def views(
    idata: xr.DataTree, labels: xr.DataArray | None = None, *, name: str | None = None
) -> np.ndarray:
    """Draw the table with one panel per view, and the rows of each sorted into its clusters.

    A cell's colour is its rank within its column, and a missing cell is white. Large tables are
    thinned to 1,000 rows.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `bnp_models.sparse_crp_views`.
    labels : xarray.DataArray, optional
        What `bnp_models.features` returned. Default: it is called.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes
        One for each of the twelve largest views, and a last one for any other columns.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> table, truth = bnp.datasets.make_views(100, (2, 3), 3, 0, random_seed=1)
    >>> idata = bnp.sample(bnp.sparse_crp_views(table), random_seed=1, quiet=True)
    >>> axes = bnp.plots.views(idata)
    """
    table = component(idata, name).of_kind(ViewsResult).table
    found = features(idata, name=name) if labels is None else labels
    owner, n_rows = view_of_each_column(found), len(table.rows)
    rest = "the rest" if np.any(owner >= MOST_PANELS) else "no view"
    owner[owner >= MOST_PANELS] = -1
    shown = [f for f in [*range(found.sizes["feature"]), -1] if np.any(owner == f)]
    widths = [np.count_nonzero(owner == f) + 1 for f in shown]
    inches = np.clip(0.3 * sum(widths) + 2, 4, 14)
    axes = panels(1, len(shown), (inches / len(shown), 5), sharey=True, width_ratios=widths)[0]
    for f, ax in zip(shown, axes, strict=True):
        columns = np.flatnonzero(owner == f)
        groups = found.values[:, f] if f >= 0 else np.zeros(n_rows, int)
        rows = np.argsort(groups, kind="stable")[evenly(n_rows, MOST_ROWS)]
        shades = _ranks(table.values[np.ix_(rows, columns)])
        style = {"aspect": "auto", "interpolation": "nearest", "cmap": "cividis"}
        extent = (-0.5, len(columns) - 0.5, n_rows, 0)
        image = ax.imshow(shades, vmin=0, vmax=1, extent=extent, **style)
        for edge in np.cumsum(np.bincount(groups))[:-1]:
            ax.axhline(edge, color="#D55E00", linewidth=1.5)
        ax.set_title(f"view {f}" if f >= 0 else rest, fontsize="medium")
        _name_columns(ax.xaxis, [table.names[j] for j in columns], len(owner))
    axes[0].set_ylabel("rows, sorted by cluster in each view")
    axes[0].figure.colorbar(image, ax=axes, label="rank within the column", shrink=0.7, aspect=30)
    n_views = found.sizes["feature"]
    note_subset(axes[0].figure, rows=(MOST_ROWS, n_rows), views=(MOST_PANELS, n_views))
    return axes


def _ranks(values: np.ndarray) -> np.ndarray:
    ranks = pd.DataFrame(values).rank(method="dense").to_numpy() - 1
    return ranks / np.nanmax(ranks, axis=0, initial=1)


def _name_columns(axis: Axis, names: list[str], n_in_all: int) -> None:
    size = "small" if n_in_all <= 30 else "xx-small"
    style = {"rotation": 90 if isinstance(axis, XAxis) else 0, "fontsize": size}
    name_ticks(axis, names if n_in_all <= MOST_NAMED_COLUMNS else [], 22, **style)


def dependence(
    source: xr.DataTree | xr.DataArray, *, name: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the probability that two columns share a view, with alike columns side by side.

    Parameters
    ----------
    source : xarray.DataTree or xarray.DataArray
        A result, or what `bnp_models.dependence` returned.
    name : str, optional
        Which component, if the model has several.
    ax : matplotlib.axes.Axes, optional
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> table, truth = bnp.datasets.make_views(100, (2, 3), 3, 0, random_seed=1)
    >>> idata = bnp.sample(bnp.sparse_crp_views(table), random_seed=1, quiet=True)
    >>> ax = bnp.plots.dependence(idata)
    """
    matrix = source if isinstance(source, xr.DataArray) else summaries.dependence(source, name=name)
    order = leaves_list(linkage(pdist(matrix), "average"))[::-1] if len(matrix) > 1 else [0]
    ax = axes_or_new(ax, (6.4, 5.4))
    image = ax.imshow(matrix.values[np.ix_(order, order)], cmap="Blues", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a view", shrink=0.8)
    for axis in (ax.xaxis, ax.yaxis):
        _name_columns(axis, list(matrix["column"].values[order]), len(order))
        axis.set_label_text("column")
    return ax
