"""A mixture's density, with its uncertainty."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.figures.lettering import write
from bnp_models.figures.style import GREY, axes_or_new, colour, evenly, note_subset, panels
from bnp_models.inputs.arguments import PROBABILITY, check_choice, check_number
from bnp_models.inputs.table import Table
from bnp_models.models.mixture.predictive import MixturePredictive
from bnp_models.posterior.result import component

MOST_DRAWS = 500
MOST_POINTS = 2000


def density(
    idata: xr.DataTree,
    columns: Sequence[str] | str | None = None,
    *,
    ci_prob: float = 0.9,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes | np.ndarray:
    """Draw a mixture's density of one or two numeric columns, with a pointwise credible band.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture.
    columns : str or sequence of str, optional
        The other columns are integrated out. Default: the first two numeric columns, or the one.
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
    """
    part, tail = component(idata, name), (1 - check_number("ci_prob", ci_prob, PROBABILITY)) / 2
    if part.kind == "custom" or part.record.folder != __package__:
        raise ValueError(f"This needs the result of dp_mixture or mfm_mixture, not of {part.kind}.")
    model = MixturePredictive(part)
    table, rng = model.table, np.random.default_rng(0)
    shown = _chosen(table, columns)
    ticks = [_grid(table, j, 300 if len(shown) == 1 else 70) for j in shown]
    mesh = np.meshgrid(*ticks)
    x = np.full((mesh[0].size, len(table.columns)), np.nan)
    x[:, shown] = np.column_stack([each.ravel() for each in mesh])
    draws = evenly(model.n_draws, MOST_DRAWS)
    curves = np.array([model.random_density(rng, draw, x) for draw in draws])
    lower, upper = np.quantile(curves, [tail, 1 - tail], axis=0)
    heights = [each.reshape(mesh[0].shape) for each in (lower, curves.mean(0), upper)]
    if len(shown) == 1:
        return _curve(axes_or_new(ax), table, shown[0], ticks[0], heights, ci_prob)
    return _surfaces(table, shown, ticks, heights, tail)


def _chosen(table: Table, columns: Sequence[str] | str | None) -> list[int]:
    numeric = [column.name for column in table.columns if not column.levels]
    names = numeric[:2] if columns is None else [columns] if isinstance(columns, str) else columns
    if len(set(names)) != len(names) or len(names) not in (1, 2):
        raise ValueError(f"A density needs one or two numeric columns, got {list(names)}.")
    return [table.names.index(check_choice("A column", str(each), numeric)) for each in names]


def _grid(table: Table, j: int, n: int) -> np.ndarray:
    low, high = np.nanmin(table.values[:, j]), np.nanmax(table.values[:, j])
    margin = 0.1 * (high - low) or 1.0
    grid = np.linspace(low - margin, high + margin, n)
    return np.unique(np.maximum(grid.round(), 0)) if table.columns[j].type == "count" else grid


def _curve(
    ax: Axes, table: Table, j: int, grid: np.ndarray, heights: list[np.ndarray], ci_prob: float
) -> Axes:
    x, counts = table.values[:, j], table.columns[j].type == "count"
    x = x[~np.isnan(x)]
    bins = np.append(grid, grid[-1] + 1) - 0.5 if counts else int(np.clip(3 * len(x) ** 0.5, 5, 60))
    ax.hist(x, bins, density=True, color=GREY, alpha=0.35, label="data")
    band = f"{100 * ci_prob:g}% credible band"
    ax.fill_between(grid, heights[0], heights[2], color=colour(0), alpha=0.3, lw=0, label=band)
    ax.plot(grid, heights[1], color=colour(0), label="posterior mean")
    write(ax.set_xlabel, table.names[j])
    ax.set_ylabel("probability" if counts else "density")
    ax.margins(y=0.3)  # Room for the legend.
    ax.legend(frameon=False)
    return ax


def _surfaces(
    table: Table, shown: list[int], ticks: list[np.ndarray], heights: list[np.ndarray], tail: float
) -> np.ndarray:
    axes = panels(1, 3, (3.5, 3.3), sharex=True, sharey=True)[0]
    titles = f"{100 * tail:g}% quantile", "posterior mean", f"{100 * (1 - tail):g}% quantile"
    points = table.values[np.ix_(evenly(len(table.rows), MOST_POINTS), shown)].T
    levels = np.linspace(0, heights[2].max(), 13)
    for ax, height, title in zip(axes, heights, titles, strict=True):
        filled = ax.contourf(*ticks, height, levels, cmap="Blues", extend="max")
        ax.set_title(title)
        write(ax.set_xlabel, table.names[shown[0]])
    axes[1].scatter(*points, s=3, color=colour(5), linewidths=0)
    write(axes[0].set_ylabel, table.names[shown[1]])
    note_subset(axes[0].figure, rows=(MOST_POINTS, len(table.rows)))
    axes[0].figure.colorbar(filled, ax=axes, label="density", format="%.2g")
    return axes
