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
    how, at = column.recorded, window_of(column, x)
    first, last = _first_and_last(column, x, at)
    unforeseen = np.where(foreseen(column, x) | np.isnan(x) | (at >= 0), 0.0, np.log(UNFORESEEN))
    if how.values:
        return _between_cuts(how, x, first, last, at >= 0)._replace(log_factor=unforeseen)
    spikes, slack = np.zeros(len(x), np.uint8), 2 * OFF_GRID * how.step
    for bit, value in enumerate(how.spikes):
        spikes |= np.uint8(1 << bit) * ((first - slack <= value) & (value <= last + slack))
    half, traits, slopes = how.step / 2, column.traits, np.ones(len(x))
    if not how.step:  # The end of a range has no density.
        first, last = (np.where(x == traits.high, how.ceiling, each) for each in (first, last))
        first, last = (np.where(x == traits.low, how.floor, each) for each in (first, last))
    low = np.where((first - half <= how.floor) & (how.floor <= last + half), -np.inf, first - half)
    high = np.where(
        (first - half <= how.ceiling) & (how.ceiling <= last + half), np.inf, last + half
    )
    low[first <= traits.low], high[last >= traits.high] = -np.inf, np.inf
    narrow = (at < 0) & np.isfinite(high - low)
    if column.knots:
        (x, slopes), low, high = (
            drawn_in(column, x),
            drawn_in(column, low)[0],
            drawn_in(column, high)[0],
        )
    room = np.minimum(x - traits.low, traits.high - x)
    narrow &= how.step * slopes <= np.minimum(FINEST * (how.ceiling - how.floor), 1e-4 * room)
    point = np.where(spikes > 0, np.nan, x)  # Beside a spike, a point has no probability.
    low, high = np.where(narrow, point, low), np.where(narrow, point, high)
    log_factor = np.where(narrow & (spikes == 0), np.log((how.step or 1.0) * slopes), 0.0)
    return _unless_whole_line(low, high, spikes, log_factor + unforeseen)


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
    inside = (floor <= x) & (x <= ceiling)
    return (
        inside & ((x - how.floor) % how.step == 0) if column.traits.whole and how.step else inside
    )


def _nearest(how: Recording, x: np.ndarray) -> np.ndarray:
    return ((np.array(how.values[1:]) + how.values[:-1]) / 2).searchsorted(x)


def _unless_whole_line(
    low: np.ndarray, high: np.ndarray, spikes: np.ndarray, log_factor: np.ndarray
) -> Seen:
    silent = (low == -np.inf) & (high == np.inf)
    low, high = np.where(silent, np.nan, low), np.where(silent, np.nan, high)
    return Seen(low, high, spikes * ~silent, log_factor)


def _first_and_last(column: Column, x: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and the greatest value that each cell could have been recorded as."""
    if not column.windows:
        return x, x
    how, (cell, low, high, closed) = (
        column.recorded,
        map(np.array, zip(*column.windows, strict=True)),
    )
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
) -> Seen:
    """A cell between levels counts as the nearest, and one beyond them lies that much further."""
    values, cuts = np.array(how.values), np.array([-np.inf, *how.cuts, np.inf])
    nearest = _nearest(how, x)
    start = np.where(censored, values.searchsorted(first).clip(max=len(values) - 1), nearest)
    stop = np.maximum(np.where(censored, values.searchsorted(last, "right"), 0), start + 1)
    beyond = x - x.clip(how.floor, how.ceiling)  # NaN for a missing cell.
    low, high = cuts[start] + beyond * ~censored, cuts[stop] + beyond * ~censored
    return _unless_whole_line(low, high, np.zeros(len(x), np.uint8), np.zeros(len(x)))


def typical_values(column: Column, x: np.ndarray) -> np.ndarray:
    """Return a latent value that suits each cell, for starts and for the scales of priors."""
    how = column.recorded
    if not how.values:
        return drawn_in(column, x)[0] if column.knots else x
    if not how.cuts:
        return x
    reach = 0.8 * (np.nanstd(x.clip(*np.nanquantile(x, [0.02, 0.98]))) or np.ptp(how.values) / 4)
    cuts = np.array([how.cuts[0] - reach, *how.cuts, how.cuts[-1] + reach])
    return np.interp(x, how.values, (cuts[1:] + cuts[:-1]) / 2)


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
