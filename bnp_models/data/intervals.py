"""Every numeric cell is a latent value, seen through an interval.

=====================================  ===========================================================
A rounded cell                         Half a step to either side
One of a few levels                    Between two cuts, which give each level its share
A cell at the floor or the ceiling     Everything beyond it, too
A censored cell                        Whatever would be recorded within its limits
A cell that was not rounded            A point
=====================================  ===========================================================

A cell that equals a spike may instead have come from that spike, whatever its latent value is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bnp_models.data.censoring import is_censored, window_of
from bnp_models.data.columns import Column, Recording
from bnp_models.data.steps import OFF_GRID, tidy
from bnp_models.data.wild import drawn_in

FINEST = 1e-7  # Of a column's range. Floats cannot measure a narrower interval, so it is a point.
# A new cell that its column was not thought to hold, such as one beyond a ceiling, is not ruled
# out. It has the probability of its latent value, times this.
UNFORESEEN = 1e-3


class Seen(NamedTuple):
    """What some cells of one column say of their latent values. Both ends are NaN if nothing."""

    low: np.ndarray
    high: np.ndarray
    spikes: np.ndarray  # A bit for each of the column's spikes that the cell could be.
    log_factor: np.ndarray  # Turns the latent density at a point into the cell's.


def seen_through(column: Column, x: np.ndarray) -> Seen:
    """Return the interval of each cell."""
    how, censored = column.recorded, is_censored(column, x)
    given, x = x, _in_range(column, x)
    first, last = _first_and_last(column, x)
    spikes, slack = np.zeros(len(x), np.uint8), 2 * OFF_GRID * how.step
    for bit, value in enumerate(how.spikes):
        spikes |= np.uint8(1 << bit) * ((first - slack <= value) & (value <= last + slack))
    log_factor = np.where(foreseen(column, x) | np.isnan(x) | censored, 0.0, np.log(UNFORESEEN))
    if column.leeway:  # Cells beyond an end share its probability, by a power law.
        distance, scale = abs(given - x), column.leeway[2] / 3
        beyond = distance > 0
        log_factor[beyond] += np.log((how.step or 1.0) * scale / (scale + distance[beyond]) ** 2)
    if how.values:
        low, high = _between_cuts(how, x, first, last, censored)
    else:
        low, high = _between_steps(column, x, first, last)
        latent, slopes = drawn_in(column, x) if column.knots else (x, np.ones(len(x)))
        room = np.minimum(latent - column.traits.low, column.traits.high - latent)
        is_point = how.step * slopes <= np.minimum(FINEST * (how.ceiling - how.floor), 1e-4 * room)
        is_point &= ~censored & np.isfinite(high - low)
        point = np.where(spikes > 0, np.nan, latent)  # Beside a spike, a point has no probability.
        low, high = np.where(is_point, point, [low, high])
        log_factor += np.where(is_point & (spikes == 0), np.log((how.step or 1.0) * slopes), 0.0)
    says_nothing = (low == -np.inf) & (high == np.inf)
    low, high = np.where(says_nothing, np.nan, [low, high])
    return Seen(low, high, spikes * ~says_nothing, log_factor)


def _in_range(column: Column, x: np.ndarray) -> np.ndarray:
    """A new cell in a column's leeway has no latent value, so it counts as the range's end."""
    if not column.leeway:
        return x
    return np.where(is_censored(column, x), x, x.clip(column.traits.low, column.traits.high))


def _between_steps(
    column: Column, x: np.ndarray, first: np.ndarray, last: np.ndarray
) -> np.ndarray:
    how, traits = column.recorded, column.traits
    low, high = first - how.step / 2, last + how.step / 2
    at_floor, at_ceiling = ((low <= end) & (end <= high) for end in (how.floor, how.ceiling))
    if not how.step:  # The end of a range has no density, so it counts as the floor or ceiling.
        high[x == traits.low], low[x == traits.high] = how.floor, how.ceiling
    low[at_floor | (first <= traits.low)] = -np.inf
    high[at_ceiling | (last >= traits.high)] = np.inf
    ends = np.array([low, high])
    return drawn_in(column, ends)[0] if column.knots else ends


def foreseen(column: Column, x: np.ndarray) -> np.ndarray:
    """Tell which values the column can hold. Exact cells have a density even beyond its ends."""
    how = column.recorded
    if how.values:
        nearest = np.array(how.values)[_nearest(how, x)]
        return np.abs(x - nearest) <= OFF_GRID * min(np.diff(how.values), default=0)
    floor, ceiling = how.floor - how.step / 2, how.ceiling + how.step / 2
    if not how.step:
        floor = floor if how.floor in how.spikes else -np.inf
        ceiling = ceiling if how.ceiling in how.spikes else np.inf
    found = (floor <= x) & (x <= ceiling)
    for end in set(column.traits.ends) - {how.floor, how.ceiling}:
        found &= x != end
    if column.traits.whole and how.step:
        found &= (x - how.floor) % how.step == 0
    return found


def _nearest(how: Recording, x: np.ndarray) -> np.ndarray:
    return ((np.array(how.values[1:]) + how.values[:-1]) / 2).searchsorted(x)


def _first_and_last(column: Column, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest value that each cell could have been recorded as."""
    if not column.windows:
        return x, x
    how, at = column.recorded, window_of(column, x)
    cell, low, high, closed = map(np.array, zip(*column.windows, strict=True))
    open_low, open_high = (~np.isin(closed, (side, "both")) for side in ("left", "right"))
    first = np.where(open_low & np.isfinite(low), np.nextafter(low, np.inf), low)
    last = np.where(open_high & np.isfinite(high), np.nextafter(high, -np.inf), high)
    if how.step:
        steps = (
            np.ceil((low - how.floor) / how.step + np.where(open_low, OFF_GRID, -OFF_GRID)),
            np.floor((high - how.floor) / how.step - np.where(open_high, OFF_GRID, -OFF_GRID)),
        )
        on_grid = [how.floor + each * how.step for each in steps]
        first, last = np.where(steps[0] <= steps[1], on_grid, cell)
    return np.where(at >= 0, first[at], x), np.where(at >= 0, last[at], x)


def _between_cuts(
    how: Recording, x: np.ndarray, first: np.ndarray, last: np.ndarray, censored: np.ndarray
) -> np.ndarray:
    """A cell between levels counts as the nearest, and one beyond them lies that much further."""
    values, cuts = np.array(how.values), np.array([-np.inf, *how.cuts, np.inf])
    nearest = _nearest(how, x)
    start = np.where(censored, values.searchsorted(first).clip(max=len(values) - 1), nearest)
    stop = np.maximum(np.where(censored, values.searchsorted(last, "right"), 0), start + 1)
    beyond = x - x.clip(how.floor, how.ceiling)  # NaN for a missing cell.
    return cuts[[start, stop]] + beyond * ~censored


def typical_values(column: Column, x: np.ndarray) -> np.ndarray:
    """Return a latent value that suits each cell, for starts and for the scales of priors."""
    how, x = column.recorded, _in_range(column, x)
    if not how.values:
        return drawn_in(column, x)[0] if column.knots else x
    reach = 0.8 * (np.nanstd(x.clip(*np.nanquantile(x, [0.02, 0.98]))) or np.ptp(how.values) / 4)
    return level_middles(column, x, reach)


def level_middles(column: Column, x: ArrayLike, reach: float = 1.0) -> np.ndarray:
    """Return a latent value of each level of a scale. The two end levels count as `reach` wide."""
    how = column.recorded
    cuts = (
        np.array([how.cuts[0] - reach, *how.cuts, how.cuts[-1] + reach])
        if how.cuts
        else how.floor * np.ones(2)
    )
    return np.interp(np.asarray(x, float), how.values, (cuts[1:] + cuts[:-1]) / 2)


def as_recorded(column: Column, x: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Return the cells that latent values give, spelt as the `fitted` cells are."""
    how = column.recorded
    if how.values:
        return np.array(how.values)[np.searchsorted(how.cuts, x)]
    x = x.clip(how.floor, how.ceiling)
    if not how.step:
        return x
    x = tidy(how.floor + ((x - how.floor) / how.step).round() * how.step, how.step)
    if len(fitted):
        near = fitted[fitted.searchsorted(x - how.step / 2).clip(max=len(fitted) - 1)]
        x = np.where(abs(near - x) < 2 * OFF_GRID * how.step, near, x)
    return x.clip(how.floor, how.ceiling)


def distinct_values(column: Column, x: np.ndarray) -> np.ndarray:
    """Return the `fitted` cells that `as_recorded` takes."""
    return np.unique(x[~np.isnan(x) & ~is_censored(column, x)] if column.recorded.step else x[:0])


def censored_alike(column: Column, real: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Censor each drawn cell that falls within the limits of the real one."""
    low, high, *_ = seen_through(column, real)
    latent = typical_values(column, drawn)
    return np.where(is_censored(column, real) & ~((latent < low) | (latent > high)), real, drawn)
