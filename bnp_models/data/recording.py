"""Tell from a numeric column's cells how it was recorded. ``intervals.py`` uses the answer."""

import math

import numpy as np
from scipy.special import ndtri

from bnp_models.data.censoring import is_censored
from bnp_models.data.columns import Column, Recording
from bnp_models.data.ranges import ROWS_TO_JUDGE
from bnp_models.data.steps import step_of, tidy
from bnp_models.data.wild import is_drawn_in

REACH = 0.5  # Of the cells' range: how far beyond them a large table's new cells may lie.
# The same for a series with lags, which may have a trend. Far ends would blur a grid's steps.
DRIFT, EXACT_DRIFT = 100.0, 100_000.0
MOST_SPIKES, SPIKE_SHARE, SPIKE_HEIGHT = 7, 0.04, 3
PEAK_HEIGHT = 5  # The same for an inner value of a grid, which may be the peak of a narrow cluster.
UNTIED, FEWEST_TIED = 0.75, 10  # Where this share of the cells is unique, so many are a spike.
LONE_SHARE = 0.1  # Of the rows. A value with no neighbour on the grid is then a spike in any case.
SHORT, FEW, LONGEST = 7, 20, 250  # Levels: of any scale, of an uneven one, and of a closed one.
ISOLATED_SHARE = 0.1  # Of the rows, at values with no neighbour on the grid, that shows set values.
UNSEEN = 0.5  # The rows that are added to each level, so that none is impossible.


def with_recording(
    column: Column, x: np.ndarray, alone: bool = False, spiked: bool = True, drifts: bool = False
) -> Column:
    """Describe a column. One that is `alone` keeps equal steps, or it could show no clusters.

    If it may not be `spiked`, a common value at an end is still its floor or its ceiling. One that
    `drifts` gets far more room beyond its cells.
    """
    x = x[~np.isnan(x)]
    if column.levels:
        return _by_shares(column, x, column.cells, spiked)
    censored = is_censored(column, x)
    tame = x[~censored & ~is_drawn_in(column, x)]
    step, (values, counts) = step_of(tame), np.unique_counts(tame)
    values, counts = np.sort(values), counts[np.argsort(values)]
    spikes = _spikes(values, counts, step)
    inner = tuple(each for each in spikes if values[0] < each < values[-1])
    closed = _closed_ends(values, _levelled(values, counts, inner), step)
    floor, ceiling = _ends(column, x, tame, step, drifts)
    if not censored.any():
        floor = values[0] if closed[0] or values[0] in spikes else floor
        ceiling = values[-1] if closed[1] or values[-1] in spikes else ceiling
    if not (alone or censored.any()) and len(tame) >= ROWS_TO_JUDGE and len(values) > 1:
        if _is_uneven_scale(values, counts, step, spikes):
            is_even = bool(np.ptp(np.diff(values)) < step / 2)
            return _by_shares(column, x, np.unique(x), spiked and is_even)
        if step and _is_even_scale(values, step, closed):
            grid = tidy(floor + step * np.arange(round((ceiling - floor) / step) + 1), step)
            unseen = abs(grid[:, None] - values).min(1) > step / 2
            return _by_shares(column, x, np.union1d(x, grid[unseen]), spiked)
    recording = Recording(step, float(floor), float(ceiling), spikes if spiked else ())
    return column._replace(recording=recording)


def in_words(column: Column) -> str:
    """Say how a column was recorded, or nothing if its cells are not seen as intervals."""
    if not (how := column.recording):
        return ""
    found = ["levels" if how.values else f"steps of {how.step:.4g}" if how.step else "exact"]
    if not column.labelled:
        found[0] += f" from {how.floor:.6g} to {how.ceiling:.6g}"
    if how.spikes and not column.labelled:
        plural = "s" * (len(how.spikes) > 1)
        found.append(f"spike{plural} at {', '.join(f'{x:g}' for x in how.spikes)}")
    return "; ".join(found + ["censored"] * bool(column.windows))


def _by_shares(column: Column, x: np.ndarray, values: np.ndarray, spiked: bool) -> Column:
    """Cut a normal law with the cells' mean and spread into the levels' shares."""
    counts = np.bincount(values.searchsorted(x), minlength=len(values))
    seen = np.flatnonzero(counts)
    beyond = abs(np.arange(len(values)) - np.arange(len(values)).clip(seen[0], seen[-1]))
    if spikes := _customary(values, counts) if spiked else ():  # They take part of their levels.
        counts = np.sqrt(counts * _levelled(values, counts, spikes))
    if column.numeric and not np.any(values % 1):  # Among 4, 6 and 8, a 5 is not expected.
        beyond += 10 * ((values - values[seen[0]]) % (step_of(x) or 1) > 0)
    weights = counts + UNSEEN * 0.5 ** np.minimum(beyond, 20)
    tame = x[~is_drawn_in(column, x)]
    cuts = tame.mean() + (tame.std() or 1.0) * ndtri(weights.cumsum()[:-1] / weights.sum())
    levels = tuple(values.tolist())
    recording = Recording(0.0, levels[0], levels[-1], spikes, levels, tuple(cuts.tolist()))
    return column._replace(recording=recording, knots=())


def _spikes(values: np.ndarray, counts: np.ndarray, step: float = math.inf) -> tuple[float, ...]:
    """Return the common values that stand far above those beside them."""
    if len(values) < 2:
        return ()
    beside = np.maximum(np.r_[0, counts[:-1]], np.r_[counts[1:], 0])
    gaps = np.diff(values)
    alone = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf]) > 3 * step
    inner = np.maximum(np.r_[np.inf, gaps], np.r_[gaps, np.inf]) < 1.5 * step
    heights = np.where(inner & math.isfinite(step), PEAK_HEIGHT, SPIKE_HEIGHT)
    beside[alone & (counts >= LONE_SHARE * counts.sum())] = 1  # Rounding cannot explain such ties.
    fewest = SPIKE_SHARE * counts.sum()
    if np.sum(counts == 1) > UNTIED * counts.sum():  # A cluster could else shrink onto the ties.
        fewest = min(fewest, FEWEST_TIED)
    found = np.flatnonzero(counts >= np.maximum(heights * beside + 3, fewest))
    largest = found[np.argsort(-counts[found], kind="stable")[:MOST_SPIKES]]
    return tuple(values[np.sort(largest)].tolist())


def _levelled(values: np.ndarray, counts: np.ndarray, spikes: tuple[float, ...]) -> np.ndarray:
    """Return the counts with each spike cut down to the values beside it."""
    others = np.flatnonzero(~np.isin(values, spikes))
    return np.interp(np.arange(len(values)), others, counts[others]) if spikes else counts


def _customary(values: np.ndarray, counts: np.ndarray) -> tuple[float, ...]:
    """Return a scale's spikes, if one stands on a plain between its ends and so is no mere peak."""
    spikes = _spikes(values, counts)
    for at in np.flatnonzero(np.isin(values[1:-1], spikes)) + 1:
        sides = [side for side in (-1, 1) if 0 <= at + 2 * side < len(values)]
        if sides and all(4 * counts[at + 2 * side] >= counts[at + side] > 0 for side in sides):
            return spikes
    return ()


def _closed_ends(values: np.ndarray, counts: np.ndarray, step: float) -> tuple[bool, bool]:
    """Tell at which ends the cells stop short, and do not thin out."""
    if not step or len(values) < 2:
        return False, False
    places, n = ((values - values[0]) / step).round(), counts.sum()
    n_levels = places[-1] + 1
    misfit = abs(counts.cumsum() / n - (places + 1) / n_levels).max()
    if n >= max(100, 2 * n_levels) and misfit < 1.6 / math.sqrt(n):  # Flat, as years often are.
        return True, True

    def is_common(end: int) -> bool:
        near = counts[abs(places - places[end]) <= 3].sum() - counts[end]
        return bool(counts[end] >= max(4, near / 6, n / n_levels / 2))

    return is_common(0), is_common(-1)


def _is_even_scale(values: np.ndarray, step: float, closed: tuple[bool, bool]) -> bool:
    """Tell a rating, a year or a small count. An empty stretch would be a valley between groups."""
    n_levels = round(np.ptp(values) / step) + 1
    has_valley = np.diff(values).max() > max(2.5 * step, np.ptp(values) / 4)
    return not has_valley and n_levels <= (LONGEST if all(closed) else SHORT)


def _is_uneven_scale(
    values: np.ndarray, counts: np.ndarray, step: float, spikes: tuple[float, ...]
) -> bool:
    """Tell a few set values, such as doses, or mostly customary ones."""
    if len(values) > FEW or counts.mean() < 5 or 4 * np.sum(counts == 1) > len(values):
        return False
    touching = np.diff(values) < 1.5 * step
    isolated = ~(np.r_[False, touching] | np.r_[touching, False])
    customary = len(spikes) > 1 and 2 * counts[np.isin(values, spikes)].sum() > counts.sum()
    return bool(counts[isolated].sum() > ISOLATED_SHARE * counts.sum() or customary)


def _ends(
    column: Column, x: np.ndarray, tame: np.ndarray, step: float, drifts: bool
) -> tuple[float, float]:
    """Return a floor and a ceiling that leave room beyond the cells, but not for absurd ones."""
    limits = np.array([(each.low, each.high) for each in column.windows]).reshape(-1, 2)
    cells, traits = np.append(tame, limits[np.isfinite(limits)]), column.traits
    least, most = cells.min(), cells.max()
    span, found = (most - least) or abs(most) or 1.0, []
    for side, (sign, edge, limit) in enumerate([(-1, least, traits.low), (1, most, traits.high)]):
        reach = min(REACH + (ROWS_TO_JUDGE / len(x)) ** 2, 30)  # A few rows say little of a range.
        reach = (DRIFT if step else EXACT_DRIFT) if drifts else reach
        open_ended = [
            each.cell for each in column.windows if math.isinf((each.low, each.high)[side])
        ]
        extent, hidden = span, np.isin(x, open_ended).mean()
        if hidden:  # Leave room for all of a normal law that is censored as often, or a log-normal.
            seen = ndtri(1 - min(hidden, 0.9))
            reach = max(reach, (4 - seen) / (seen + 1.64))
            if sign > 0 and (low := np.quantile(x, 0.05) - traits.low) > 0 and low < math.inf:
                growth = min(math.log((edge - traits.low) / low) * reach, 12)
                extent = max(span, (edge - traits.low) * math.expm1(growth) / reach)
        room = sign * (limit - edge)
        if math.isfinite(room) and not traits.whole:  # The same reach, on a logarithmic scale.
            room *= 1 - max((room / (room + span)) ** reach, 1e-6)
        end = edge + sign * min(reach * extent, room)
        if step:
            steps = math.floor(sign * (end - tame.min()) / step + 1e-6)
            end = tidy(tame.min() + sign * steps * step, step)
        found.append(np.clip(end, traits.low, traits.high))
    return min(found[0], tame.min(initial=np.inf)), max(found[1], tame.max(initial=-np.inf))
