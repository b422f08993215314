"""A mixture's density, with its uncertainty."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.data.arguments import TableLike
from bnp_models.data.columns import Column
from bnp_models.models.mixture.density import Grid, chosen_columns
from bnp_models.models.mixture.density import density as density_on_grid
from bnp_models.plots.lettering import write
from bnp_models.plots.style import GREY, axes_or_new, colour, note_subset, panels
from bnp_models.results.component import component
from bnp_models.results.summaries.draws import evenly

MOST_POINTS = 2000


def density(
    idata: xr.DataTree,
    columns: Sequence[str] | str | None = None,
    *,
    given: TableLike = None,
    grid: Grid = None,
    ci_prob: float = 0.9,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes | np.ndarray:
    """Draw a mixture's density of one or two numeric columns, with a pointwise credible band.

    `bnp_models.density` gives the numbers.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture.
    columns : str or sequence of str, optional
        The other columns are integrated out. Default: the first two numeric columns, or the one.
    given, grid : optional
        As in `bnp_models.density`. With `given`, the data are not drawn.
    ci_prob : float, default 0.9
        The probability of the equal-tailed band, from up to 500 draws.
    name : str, optional
        Which component, if the model has several.
    ax : matplotlib.axes.Axes, optional
        Where to draw one column.

    Returns
    -------
    matplotlib.axes.Axes, or an array of three
        Two columns get a panel each for the band's lower edge, the mean and the upper edge.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> ax = bnp.plots.density(idata, "waiting", given={"eruptions": 3})
    """
    found = density_on_grid(idata, columns, given=given, grid=grid, ci_prob=ci_prob, name=name)
    if "row" in found.dims:
        raise ValueError(f"given must be one row of cells, and it has {found.sizes['row']}.")
    table = component(idata, name).table
    shown, ticks = chosen_columns(table, columns), [found[dim].values for dim in found["mean"].dims]
    heights = [found[key].values.T for key in ("lower", "mean", "upper")]
    condition = found.attrs.get("given")
    # The table's rows are no sample of a conditional density, so they are then left out.
    cells = table.values[: 0 if condition else None, shown]
    if len(shown) == 1:
        column = table.columns[shown[0]]
        drawn = _curve(axes_or_new(ax), column, cells[:, 0], ticks[0], heights, ci_prob)
        if condition:
            write(drawn.set_title, f"Given {condition}", 60)
        return drawn
    axes = _surfaces([table.names[j] for j in shown], cells, ticks, heights, (1 - ci_prob) / 2)
    if condition:
        write(axes[0].figure.suptitle, f"Given {condition}", 100)
    return axes


def _curve(
    ax: Axes,
    column: Column,
    x: np.ndarray,
    grid: np.ndarray,
    heights: list[np.ndarray],
    ci_prob: float,
) -> Axes:
    x, discrete = x[~np.isnan(x)], column.traits.discrete
    if len(x) and column.traits.has_levels:
        levels, counts = np.unique(x, return_counts=True)
        width = 0.8 * np.diff(levels).min(initial=np.ptp(levels) or 1)
        ax.bar(levels, counts / len(x), width, color=GREY, alpha=0.35, label="data")
    elif len(x):
        step = 1 + np.ptp(x) // 300
        whole = list(np.arange(x.min() - 0.5, x.max() + step, step)) if discrete else None
        bins = whole or int(np.clip(3 * len(x) ** 0.5, 5, 60))
        ax.hist(x, bins, density=True, color=GREY, alpha=0.35, label="data")
    band = f"{100 * ci_prob:g}% credible band"
    ax.fill_between(grid, heights[0], heights[2], color=colour(0), alpha=0.3, lw=0, label=band)
    marker = "o" if column.traits.has_levels else ""
    ax.plot(grid, heights[1], color=colour(0), marker=marker, label="posterior mean")
    write(ax.set_xlabel, column.name)
    ax.set_ylabel("probability" if discrete else "density")
    ax.margins(y=0.3)  # Room for the legend.
    ax.set_ylim(bottom=0)
    ax.legend(frameon=False)
    return ax


def _surfaces(
    names: list[str],
    cells: np.ndarray,
    ticks: list[np.ndarray],
    heights: list[np.ndarray],
    tail: float,
) -> np.ndarray:
    axes = panels(1, 3, (3.5, 3.3), sharex=True, sharey=True)[0]
    titles = f"{100 * tail:g}% quantile", "posterior mean", f"{100 * (1 - tail):g}% quantile"
    points = cells[evenly(len(cells), MOST_POINTS)].T
    levels = np.linspace(0, heights[2].max(), 13)
    for ax, height, title in zip(axes, heights, titles, strict=True):
        filled = ax.contourf(*ticks, height, levels, cmap="Blues", extend="max")
        ax.set_title(title)
        write(ax.set_xlabel, names[0])
    axes[1].scatter(*points, s=3, color=colour(5), linewidths=0)
    write(axes[0].set_ylabel, names[1])
    note_subset(axes[0].figure, rows=(MOST_POINTS, len(cells)))
    axes[0].figure.colorbar(filled, ax=axes, label="density", format="%.2g")
    return axes
