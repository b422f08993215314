"""Figures of a clustering."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from bnp_models.data.arguments import check_choice
from bnp_models.data.columns import Column
from bnp_models.data.table import Table
from bnp_models.plots.lettering import name_ticks, write
from bnp_models.plots.style import COLOURS, GREY, axes_or_new, note_subset, panels
from bnp_models.results.component import component
from bnp_models.results.kinds import FeaturesResult, PartitionResult
from bnp_models.results.summaries.clusters import labels_with_certainty
from bnp_models.results.summaries.draws import evenly
from bnp_models.results.summaries.features import features
from bnp_models.results.summaries.separation import separation
from bnp_models.results.summaries.similarity import similarity_of

MOST_POINTS = 3000
MOST_MATRIX_ROWS = 500
UNSURE = 0.8


def clusters(
    idata: xr.DataTree,
    labels: ArrayLike | None = None,
    *,
    columns: Sequence[str] | str | None = None,
    name: str | None = None,
) -> np.ndarray:
    """Draw the data coloured by cluster: each column alone, and each pair of columns.

    Rows with a certainty under 0.8 are hollow. Large tables are thinned to 3,000 points.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture.
    labels : array_like of int, optional
        A cluster for each row. Default: `bnp_models.partition`.
    columns : str or sequence of str, optional
        Default: the four that best tell the clusters apart, numeric ones first. For a wide table
        they are among the scores of `bnp_models.factors`.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    numpy.ndarray of matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> axes = bnp.plots.clusters(idata)
    """
    table = (part := component(idata, name)).table
    labels, certainty = labels_with_certainty(idata, labels, name)
    sure = np.ones(len(labels), bool) if certainty is None else certainty >= UNSURE
    if columns is None and part.n_factors and isinstance(part, PartitionResult):
        names = tuple(Column(f"factor {j}", "real") for j in range(part.n_factors))
        table = Table(part.factors()["scores"].values, names, table.rows)
        columns = list(separation(table, labels).index[:4])
    elif columns is None and len(table.columns) > 4:
        table = table.select(separation(table, labels, part.covariates).index)
    return pairs(table, labels, sure, [columns] if isinstance(columns, str) else columns)


def pairs(
    table: Table, labels: np.ndarray, sure: np.ndarray, columns: Sequence[str] | None = None
) -> np.ndarray:
    """Draw a grid of histograms and scatter plots, for labels numbered from the largest."""
    if columns is None:
        shown = sorted(range(len(table.columns)), key=lambda j: table.columns[j].labelled)[:4]
    else:
        shown = [table.names.index(check_choice("A column", str(c), table.names)) for c in columns]
    size = {1: (6.0, 3.4), 2: (3.4, 3.0)}.get(len(shown), (2.3, 2.1))
    axes = panels(len(shown), len(shown), size, sharex="col")
    groups = np.minimum(labels, len(COLOURS))
    palette = np.array([*COLOURS, GREY][: groups.max() + 1])
    rng = np.random.default_rng(0)
    rows = rng.choice(len(labels), min(len(labels), MOST_POINTS), replace=False)
    discrete = np.array([table.columns[j].traits.discrete for j in shown])
    jitter = rng.uniform(-0.25, 0.25, (len(rows), len(shown))) * discrete
    points = table.values[rows][:, shown] + jitter
    edges = palette[groups[rows]]
    for (i, j), ax in np.ndenumerate(axes):
        if i == j:
            _histogram(ax, table.values[:, shown[i]], table.columns[shown[i]], groups, palette)
        elif i > j:
            faces = list(np.where(sure[rows], edges, "none"))
            ax.scatter(*points[:, [j, i]].T, s=11, facecolors=faces, edgecolors=edges, lw=0.6)
            _label(ax.yaxis, table.columns[shown[i]])
        ax.set_visible(i >= j)
        if i == len(shown) - 1:
            _label(ax.xaxis, table.columns[shown[j]])
    _legend(axes, np.bincount(groups), palette, len(shown) > 1 and not sure.all())
    note_subset(
        axes[0, 0].figure,
        columns=(len(shown), len(table.columns) if columns is None else 0),
        **{"rows as points": (len(rows), len(labels) if len(shown) > 1 else 0)},
    )
    return axes


def _histogram(
    ax: Axes, x: np.ndarray, column: Column, groups: np.ndarray, palette: np.ndarray
) -> None:
    seen = ~np.isnan(x)
    bins = np.histogram_bin_edges(x[seen], 30)
    if column.traits.discrete and np.ptp(x[seen]) < 60:
        bins = np.arange(x[seen].min() - 0.5, x[seen].max() + 1)
    counts = [np.histogram(x[seen & (groups == k)], bins)[0] for k in range(len(palette))]
    starts = [bins[:-1]] * len(counts)
    ax.hist(starts, list(bins), weights=counts, stacked=True, color=list(palette))
    ax.set_ylabel("rows")


def _label(axis: Axis, column: Column) -> None:
    write(axis.set_label_text, column.name, 24)
    if column.labelled and len(column.levels) <= 8:
        tilted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        name_ticks(axis, column.levels, 12, **(tilted if isinstance(axis, XAxis) else {}))


def _legend(axes: np.ndarray, sizes: np.ndarray, palette: np.ndarray, any_unsure: bool) -> None:
    names = [f"cluster {k}" if k < len(COLOURS) else "other clusters" for k in range(len(sizes))]
    dot: dict[str, Any] = {"marker": "o", "linestyle": ""}
    handles = [
        Line2D([], [], color=shade, label=f"{name} (n = {size:,})", **dot)
        for name, size, shade in zip(names, sizes, palette, strict=True)
    ]
    if any_unsure:
        hollow = f"certainty under {UNSURE}"
        handles.append(Line2D([], [], color=GREY, fillstyle="none", label=hollow, **dot))
    where = "upper right" if len(axes) > 1 else "outside right upper"
    axes[0, 0].figure.legend(handles=handles, loc=where, frameon=False)


def similarity(
    idata: xr.DataTree,
    labels: ArrayLike | None = None,
    *,
    feature: int | None = None,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the probability that two rows share a cluster, with rows sorted by cluster.

    Large tables are thinned to 500 rows.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling.
    labels : array_like of int, optional
        What to sort the rows by. Default: `bnp_models.partition` or `bnp_models.features`.
    feature : int, optional
        As in `bnp_models.similarity`.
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
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> ax = bnp.plots.similarity(idata)
    """
    (part := component(idata, name)).require_labels()
    if labels is None and isinstance(part, FeaturesResult):
        found = features(idata, name=name)
        keys = [k for f, k in enumerate(found.values.T) if feature in (None, f)][::-1]
    else:
        labels, certainty = labels_with_certainty(idata, labels, name)
        keys = [labels] if certainty is None else [-certainty, labels]
    order = np.lexsort([np.arange(len(part.rows)), *keys])
    shown = order[evenly(len(order), MOST_MATRIX_ROWS)]
    ax = axes_or_new(ax, (5.2, 4.2))
    matrix, extent = similarity_of(part, shown, feature), (0, len(order), len(order), 0)
    image = ax.imshow(matrix, cmap="Blues", vmin=0, vmax=1, extent=extent)
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a cluster")
    ax.set(xlabel="rows, sorted by cluster", ylabel="rows, sorted by cluster")
    note_subset(ax, rows=(len(shown), len(order)))
    return ax
