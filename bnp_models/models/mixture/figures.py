"""A mixture's density and regression curves, with their uncertainty, and its groups."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bnp_models.figures.lettering import name_ticks, write
from bnp_models.figures.style import GREY, axes_or_new, colour, evenly, note_subset, panels
from bnp_models.inputs.arguments import TableLike, check_choice
from bnp_models.inputs.columns import Column
from bnp_models.models.mixture.density import DISCRETE, Grid, chosen_columns
from bnp_models.models.mixture.density import density as density_on_grid
from bnp_models.posterior.groups import rows_by_group
from bnp_models.posterior.partition import partition
from bnp_models.posterior.result import component
from bnp_models.prediction.averaging import predictive_of, read_rows
from bnp_models.prediction.cells import describe_cells

MOST_POINTS = 2000
CURVE_POINTS = 80
MOST_GROUPS, MOST_CLUSTERS = 60, 8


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
        drawn = _curve(
            axes_or_new(ax), table.columns[shown[0]], cells[:, 0], ticks[0], heights, ci_prob
        )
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
    x, discrete = x[~np.isnan(x)], column.type in DISCRETE
    if len(x) and column.type == "ordinal":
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
    marker = "o" if column.type == "ordinal" else ""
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


def regression(
    idata: xr.DataTree,
    outcome: str,
    predictor: str | None = None,
    *,
    given: Mapping[str, Hashable] | None = None,
    ci_prob: float = 0.9,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a mixture's mean of one column against another, with two bands.

    The dark band is the credible interval of the mean, and the light one is where a new cell
    falls. `bnp_models.predict` gives the numbers.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture.
    outcome, predictor : str
        Numeric columns. The default `predictor` is the first other one.
    given : dict, optional
        Cells of other columns, or a group, to hold fixed. The rest are integrated out. With
        `given`, the data are not drawn.
    ci_prob : float, default 0.9
        The probability of both bands, which are equal-tailed and pointwise.
    name : str, optional
        Which component, if the model has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> bnp.plots.regression(idata, "waiting").get_xlabel()
    'eruptions'
    """
    model, given = predictive_of(idata, name), dict(given or {})
    if not model.has_random_density:
        raise ValueError(f"This needs the result of a mixture, not of {model.part.kind}.")
    table, (j,) = model.table, chosen_columns(model.table, outcome)
    others = [c.name for c in table.columns if not c.labelled and c.name != table.names[j]]
    if not others:
        raise ValueError(f"The table has no numeric column beside {outcome!r} to draw it against.")
    predictor = check_choice(
        "predictor", others[0] if predictor is None else str(predictor), others
    )
    for key in given:
        free = [each for each in table.names if each not in (predictor, table.names[j])]
        check_choice("Each column of given", str(key), free)
    x, y = table.values[:, table.names.index(predictor)], table.values[:, j]
    grid = np.linspace(np.nanmin(x), np.nanmax(x), CURVE_POINTS)
    if table.columns[table.names.index(predictor)].type in DISCRETE:
        grid = (seen := np.unique(x[~np.isnan(x)]))[evenly(len(seen), CURVE_POINTS)]
    rows = read_rows(model, pd.DataFrame({predictor: grid, **given}), None)[1]
    cells, ax = describe_cells(model, rows, True, ci_prob, 0, banded=[j]), axes_or_new(ax)
    bands = {
        "of new rows": (cells.moments["lower"][:, j], cells.moments["upper"][:, j], 0.15),
        "for the mean": (cells.band[0, :, j], cells.band[1, :, j], 0.45),
    }
    for what, (lower, upper, alpha) in bands.items():
        label = f"{100 * ci_prob:g}% {what}"
        ax.fill_between(grid, lower, upper, color=colour(0), alpha=alpha, lw=0, label=label)
    ax.plot(grid, cells.moments["mean"][:, j], color=colour(0), label="posterior mean")
    if given:
        write(ax.set_title, "Given " + ", ".join(f"{k} = {v}" for k, v in given.items()), 60)
    else:
        shown = evenly(len(x), MOST_POINTS)
        ax.scatter(x[shown], y[shown], s=7, color="#555555", linewidths=0)
        note_subset(ax, rows=(len(shown), len(x)))
    (bottom, top), (least, most) = ax.get_ylim(), np.nanquantile(y, [0, 1])
    if margin := (most - least) / 2:  # Far from the data, a band may be wide enough to hide them.
        ax.set_ylim(max(bottom, least - margin), min(top, most + margin))
    write(ax.set_xlabel, predictor)
    write(ax.set_ylabel, table.names[j])
    ax.legend(frameon=False, fontsize="small")
    return ax


def groups(
    idata: xr.DataTree,
    labels: xr.DataArray | None = None,
    *,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the groups of `hdp_mixture` share clusters, as a bar of each group's rows.

    Parameters
    ----------
    idata : xarray.DataTree
    labels : xarray.DataArray, optional
        What `bnp_models.partition` returned, to save working it out again.
    name : str, optional
        Which component, if the model has several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import bnp_models as bnp
    >>> birds = bnp.datasets.penguins()[["island", "bill_length_mm", "bill_depth_mm"]]
    >>> idata = bnp.sample(bnp.hdp_mixture(birds, "island"), random_seed=1, quiet=True)
    >>> bnp.plots.groups(idata).get_ylabel()
    'island'
    """
    labels = partition(idata, name=name) if labels is None else labels
    every = rows_by_group(component(idata, name), np.asarray(labels))
    counts = every.iloc[np.sort(np.argsort(-every.sum(axis=1), kind="stable")[:MOST_GROUPS])]
    sizes, ax = counts.sum(axis=1), axes_or_new(ax, (6.5, 1.4 + 0.24 * max(len(counts), 5)))
    shares, left = counts.to_numpy() / sizes.to_numpy()[:, None], np.zeros(len(counts))
    for k in range(min(shares.shape[1], MOST_CLUSTERS + 1)):
        lumped = k == MOST_CLUSTERS
        width, label = (1 - left, "others") if lumped else (shares[:, k], f"cluster {k}")
        ax.barh(
            range(len(counts)), width, left=left, color=GREY if lumped else colour(k), label=label
        )
        left = left + width
    name_ticks(ax.yaxis, [f"{group} ({n:,})" for group, n in sizes.items()], 32)
    ax.set(xlim=(0, 1), ylim=(len(counts) - 0.4, -0.6), xlabel="share of the group's rows")
    write(ax.set_ylabel, counts.index.name)
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    note_subset(ax, groups=(len(counts), len(every)))
    return ax
