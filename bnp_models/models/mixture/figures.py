"""A mixture's density, with its uncertainty."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.data.arguments import TableLike
from bnp_models.data.censoring import is_censored
from bnp_models.data.columns import Column
from bnp_models.models.mixture.density import VARIABLES, Grid, chosen_columns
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

    `bnp_models.density` gives the numbers. One column's spikes are drawn as stems.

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
        spikes = found["spike"].values if "spike" in found.dims else np.empty(0)
        drawn = _curve(axes_or_new(ax), column, cells[:, 0], ticks[0], heights, ci_prob, spikes)
        if len(spikes):
            _stems(drawn.twinx(), found, cells[:, 0])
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
    spikes: np.ndarray,
) -> Axes:
    n, discrete, few = np.sum(~np.isnan(x)), column.discrete, len(column.support) > 0
    censored = is_censored(column, x)
    x = x[~np.isnan(x) & ~np.isin(x, spikes) & ~censored]
    heights, grid = [each[~np.isin(grid, spikes)] for each in heights], grid[~np.isin(grid, spikes)]
    if censored.any() and len(grid) and len(column.windows) <= 2:
        label = f"censored: {censored.sum() / n:.0%} of the data"
        for window in column.windows:
            ends = np.clip([window.low, window.high], grid.min(), grid.max())
            ax.axvspan(*ends, fill=False, hatch="//", color=GREY, alpha=0.3, lw=0, label=label)
            label = ""
    if len(x) and few:
        levels, counts = np.unique(x, return_counts=True)
        width = 0.8 * np.diff(levels).min(initial=np.ptp(levels) or 1)
        ax.bar(levels, counts / len(x), width, color=GREY, alpha=0.35, label="data")
    elif len(x):
        # A bin holds a whole number of the column's steps, or rounding would look like gaps.
        step = column.recorded.step or float(discrete)
        width = (np.ptp(x) or 1.0) / (60 if discrete else np.clip(3 * len(x) ** 0.5, 5, 60))
        width = step * np.ceil(width / step) if step else width
        bins = x.min() - step / 2 + width * np.arange(np.ptp(x) // width + 2)
        each = np.full(len(x), (step if discrete else 1.0) / width / n)
        ax.hist(x, list(bins), weights=each, color=GREY, alpha=0.35, label="data")
    band = f"{100 * ci_prob:g}% credible band"
    ax.fill_between(grid, heights[0], heights[2], color=colour(0), alpha=0.3, lw=0, label=band)
    marker = "o" if few else ""
    ax.plot(grid, heights[1], color=colour(0), marker=marker, label="posterior mean")
    write(ax.set_xlabel, column.name)
    ax.set_ylabel("probability" if discrete else "density")
    ax.margins(y=0.3)  # Room for the legend.
    ax.set_ylim(bottom=0)
    ax.legend(frameon=False)
    return ax


def _stems(ax: Axes, found: xr.Dataset, x: np.ndarray) -> None:
    """Draw the values that have a probability of their own, on an axis of their own."""
    at, (mean, lower, upper) = found["spike"].values, (found[f"spike_{key}"] for key in VARIABLES)
    ax.vlines(at, 0, mean, color=colour(1), lw=1)
    ax.vlines(at, lower, upper, color=colour(1), alpha=0.4, lw=6)
    ax.plot(at, mean, "o", color=colour(1))
    if len(x := x[~np.isnan(x)]):
        ax.plot(at, (x[:, None] == at).mean(0), "_", color=GREY, markersize=16)
    ax.set_ylabel("probability of a spike", color=colour(1))
    ax.set_ylim(0, 1.4 * float(upper.max()))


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
