"""A mixture's density on a grid, with its credible band."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bnp_models.data.arguments import (
    PROBABILITY,
    TableLike,
    check_array,
    check_choice,
    check_count,
    check_number,
)
from bnp_models.data.columns import Column, Recording
from bnp_models.data.intervals import as_recorded, foreseen
from bnp_models.data.new_rows import frame_like
from bnp_models.data.ranges import supported
from bnp_models.data.table import Table, quoted
from bnp_models.data.wild import is_drawn_in
from bnp_models.models.mixture.result import MixtureResult
from bnp_models.results.component import component
from bnp_models.results.progress import Bar, progress
from bnp_models.results.queries.averaging import (
    batches,
    given_weights,
    predictive_of,
    weighted_quantiles,
)
from bnp_models.results.queries.predictive import Predictive
from bnp_models.results.queries.rows import Rows, blank_row, read_conditions
from bnp_models.results.summaries.draws import evenly

type Grid = ArrayLike | Mapping[str, ArrayLike] | None

MOST_DRAWS = 500
BUNCHED = 0.05  # Of a column's range, for the middle half of its cells.
VARIABLES = ("mean", "lower", "upper")


def density(
    idata: xr.DataTree,
    columns: Sequence[str] | str | None = None,
    given: TableLike = None,
    *,
    grid: Grid = None,
    ci_prob: float = 0.9,
    name: str | None = None,
) -> xr.Dataset:
    """Return a mixture's density of one or two numeric columns, with a pointwise credible band.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture.
    columns : str or sequence of str, optional
        Default: the first two numeric columns, or the one. Those that are neither here nor in
        `given` are integrated out.
    given : dict or table, optional
        Cells of other columns to condition on, such as ``{"sex": "male"}``. As in `predict`, they
        count as data, so each draw is weighted by its density of them. Several rows give a density
        for each, along ``row``. For `hdp_mixture`, the groups' column chooses a group, and without
        it the density is the average over new groups.
    grid : int, array_like or dict, optional
        The number of points for each column, the points themselves, or a dict from a column's
        name to either. Default: 300 points, or 70 by 70, that reach a little beyond the data and
        stay in the column's range. Counts get whole numbers, and an ordinal column its levels.
    ci_prob : float, default 0.9
        The probability of the equal-tailed band, from up to 500 draws.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.Dataset
        ``mean``, ``lower`` and ``upper``, with a dimension named after each column. For counts
        and other columns of set levels they are probabilities. A measurement's density leaves out
        its spikes, and any floor or ceiling that the data reach. For one column, those values lie
        along ``spike``, and ``spike_mean``, ``spike_lower`` and ``spike_upper`` give the
        probability of a cell that equals each.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> found = bnp.density(idata, "waiting", given={"eruptions": 4.5}, grid=[55, 80])
    >>> found["mean"].values.round(2)
    array([0.  , 0.07])
    """
    part, tail = component(idata, name), (1 - check_number("ci_prob", ci_prob, PROBABILITY)) / 2
    part.of_kind(MixtureResult)
    model = predictive_of(idata, name)
    shown = chosen_columns(model.table, columns)
    asked, condition = _given_cells(model, given, shown)
    rows = asked.answerable()
    ticks = _grids(model.table, shown, grid)
    points = np.column_stack([each.ravel() for each in np.meshgrid(*ticks, indexing="ij")])
    spikes = _spikes(model.table, shown[0]) if len(shown) == 1 else np.empty(0)
    masses = _heights(model, rows.values, shown, spikes[:, None], tail)
    inside, exact = np.ones(len(points), bool), list(model.asked)
    for j, x in zip(shown, points.T, strict=True):
        inside &= _has_height(model.table, j, x)
        if (how := exact[j].recording) and not exact[j].discrete:  # A density is of exact values.
            unrounded = Recording(0.0, -np.inf, np.inf, how.spikes)
            exact[j] = exact[j]._replace(recording=unrounded, windows=())
            x[:] = np.where(np.isin(x, how.spikes), np.nextafter(x, np.inf), x)
    heights, model.asked = np.zeros((3, len(rows.values), len(points))), tuple(exact)
    heights[..., inside] = _heights(model, rows.values, shown, points[inside], tail)
    names = [model.table.names[j] for j in shown]
    dims = [f"{each} (data)" if each in (*VARIABLES, "row", "spike") else each for each in names]
    found = xr.Dataset(
        {
            key: (["row", *dims], each.reshape(-1, *map(len, ticks)))
            for key, each in zip(VARIABLES, heights, strict=True)
        },
        dict(zip(dims, ticks, strict=True)),
        {"ci_prob": ci_prob} | ({"given": condition} if condition else {}),
    )
    if len(spikes):
        named = {
            f"spike_{key}": (("row", "spike"), each)
            for key, each in zip(VARIABLES, masses, strict=True)
        }
        found = found.assign(named).assign_coords(spike=spikes)
    return asked.labelled(found) if len(asked.possible) > 1 else found.isel(row=0)


def _spikes(table: Table, j: int) -> np.ndarray:
    """Return the values of a measurement that its density leaves out, or a count's spikes."""
    how, x = table.columns[j].recording, table.values[:, j]
    if not how or table.columns[j].discrete:
        return np.array(how.spikes if how and not how.values else ())
    return np.union1d(how.spikes, x[np.isin(x, (how.floor, how.ceiling))])


def _has_height(table: Table, j: int, x: np.ndarray) -> np.ndarray:
    column, spikes = table.columns[j], _spikes(table, j)
    found, how = supported(column, x), column.recorded
    if column.discrete:
        return found & foreseen(column, x)
    return found & ~(
        (how.floor in spikes) & (x < how.floor) | (how.ceiling in spikes) & (x > how.ceiling)
    )


def _heights(
    model: Predictive, x: np.ndarray, columns: list[int], points: np.ndarray, tail: float
) -> np.ndarray:
    """Return the mean and the band's ends, by rows by points."""
    found, n_draws = np.zeros((3, len(x), len(points))), min(model.n_draws, MOST_DRAWS)
    with progress("Averaging", n_draws * len(x)) as bar:
        for at in batches(np.full(len(x), 6 * n_draws * len(points))):
            curves, weights = _curves(model, bar, x[at], columns, points)
            band = weighted_quantiles(curves, weights, [tail, 1 - tail])
            found[:, at] = np.average(curves, 0, weights), *band
    return found


def _curves(
    model: Predictive, bar: Bar, x: np.ndarray, columns: list[int], points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return some draws' densities of `points` given each row, and the weights of those draws."""
    # Each row's last copy has the given cells alone, so that a ratio shares the random weights.
    copies = np.repeat(x[:, None], len(points) + 1, axis=1)
    copies[:, :-1, columns] = points
    draws = evenly(model.n_draws, MOST_DRAWS)
    log_p = np.empty((len(draws), *copies.shape[:2]))
    for out, draw in zip(log_p, draws, strict=True):
        out.flat = model.seat_at_random(draw, copies.reshape(-1, x.shape[1])).log_density
        bar.update(len(x))
    weights = given_weights(log_p[..., -1:])
    with np.errstate(over="ignore"):
        curves = np.exp(log_p[..., :-1] - log_p[..., -1:])
    return curves, np.broadcast_to(weights, curves.shape)


def chosen_columns(table: Table, columns: Sequence[str] | str | None) -> list[int]:
    """Return the positions of one or two numeric columns."""
    numeric = [column.name for column in table.columns if not column.labelled]
    names = numeric[:2] if columns is None else list(np.atleast_1d(np.array(columns, object)))
    if len(set(names)) != len(names) or len(names) not in (1, 2):
        raise ValueError(f"A density needs one or two numeric columns, got {names}.")
    return [table.names.index(check_choice("A column", str(each), numeric)) for each in names]


def _given_cells(model: Predictive, given: TableLike, shown: list[int]) -> tuple[Rows, str]:
    """Return rows with only the given cells, and if there is one row, those cells in words."""
    names = model.table.names
    if given is None or (isinstance(given, Mapping) and not given):
        return blank_row(model), ""
    frame = frame_like(given, names[: model.n_modelled], names)
    for key in frame:
        check_choice("Each column of given", key, names)
    rows = read_conditions(model, frame)
    present = np.flatnonzero(~np.isnan(rows.whole.values).all(0))
    known = [names[j] for j in present if names[j] in frame]
    if both := [names[j] for j in shown if names[j] in known]:
        raise ValueError(f"{quoted(both)} cannot be both in columns and in given.")
    return rows, ", ".join(f"{key} = {frame[key].iloc[0]}" for key in known if len(frame) == 1)


def _grids(table: Table, shown: list[int], grid: Grid) -> list[np.ndarray]:
    names, usual = [table.names[j] for j in shown], 300 if len(shown) == 1 else 70
    if isinstance(grid, Mapping):
        asked = {check_choice("Each key of grid", str(key), names): grid[key] for key in grid}
    elif len(shown) > 1 and isinstance(grid, list | tuple) and not any(map(np.isscalar, grid)):
        raise ValueError(f"For two columns' own grids, pass a dict with the keys {quoted(names)}.")
    else:
        asked = {} if grid is None else dict.fromkeys(names, grid)
    return [
        _grid(table.columns[j], table.values[:, j], asked.get(table.names[j], usual)) for j in shown
    ]


def _grid(column: Column, cells: np.ndarray, asked: ArrayLike) -> np.ndarray:
    points = check_array("grid", asked)
    if points.ndim:
        if points.ndim > 1 or not points.size:
            raise ValueError(f"grid must be a list of points, and has the shape {points.shape}.")
        if column.traits.discrete and len(odd := points[~supported(column, points)]):
            raise ValueError(
                f"grid has {odd[0]:g}, which the {column.type} column {column.name!r} cannot be."
            )
        return points
    n = check_count("grid", points.item(), 2)
    traits = column.traits
    if len(column.support):
        return column.support
    cells = cells[supported(column, cells)]  # Without missing cells, and any rounded to an end.
    cells = cells[~is_drawn_in(column, cells)]
    low, high = (cells.min(), cells.max()) if len(cells) else (0.5, 0.5)
    margin = 0.1 * (high - low) or 1.0
    if traits.whole:
        points = np.linspace(max(low - margin, traits.low), high + margin, n)
        return np.unique(as_recorded(column, points, points[:0]).round())
    # A density may have no limit at the end of its range, so the grid stops short of it.
    start = low - min(margin, 0.9 * (low - traits.low))
    ends = np.array([start, high + min(margin, 0.9 * (traits.high - high))])
    if len(cells) < 2 or not 0 < np.ptp(np.quantile(cells, [0.25, 0.75])) < BUNCHED * (high - low):
        return np.linspace(ends[0], ends[1], n)
    # Even steps would pass over most of the cells, so half the points follow their ranks.
    values = np.union1d(cells, ends)
    places = np.linspace(0, 1, len(values)) + (values - start) / np.ptp(ends)
    return np.interp(np.linspace(0, 2, n), places, values)
