"""Cells that give only limits, such as "<0.5" or a ``pandas.Interval``.

A table holds one number for each cell. A censored one holds a stand-in, which no other cell
equals, and its column lists the `Window` that each stand-in means.
"""

import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnp_models.data.columns import Column, Window

SIGN = re.compile(r"([<>]=?|[≤≥])\s*")
_TOP = re.compile(r" *\d+(\.\d+)? ?\+ *")
_NUDGE = math.pi * 2.0**-44  # Of a stand-in, so that it is no number that anyone would record.


class Limits(NamedTuple):
    """The different intervals among some cells, and which one each cell has, or -1."""

    intervals: tuple[pd.Interval, ...]
    of_cell: np.ndarray


EXACT = Limits((), np.empty(0, int))


def _interval(cell: object) -> pd.Interval | None:
    if isinstance(cell, pd.Interval):
        return cell if isinstance(cell.left, int | float | np.number) else None
    if not isinstance(cell, str) or not (sign := SIGN.match(cell := cell.strip())):
        return None
    limit, strict = float(pd.to_numeric(cell[sign.end() :], errors="coerce")), sign[1] in ("<", ">")
    if not math.isfinite(limit):
        return None
    if sign[1][0] in "<≤":
        return pd.Interval(-math.inf, limit, "neither" if strict else "right")
    return pd.Interval(limit, math.inf, "neither" if strict else "left")


def _with_top_code(distinct: np.ndarray, among_numbers: bool) -> np.ndarray:
    """Spell "5+" as ">=5", if it is the one cell of that form. Grades such as "1+" are labels."""
    tops = [
        at for at, cell in enumerate(distinct) if isinstance(cell, str) and _TOP.fullmatch(cell)
    ]
    if len(tops) != 1 and not among_numbers:
        return distinct
    spelled = distinct.copy()
    spelled[tops] = [">=" + distinct[at].strip(" +") for at in tops]
    return spelled


def without_limits(series: pd.Series, among_numbers: bool = False) -> tuple[pd.Series, Limits]:
    """Return a column with a finite end in place of each censored cell, and their limits.

    Text counts only `among_numbers`, or if the cells show that it is,
    so that "<18" beside "18-64" stays a label.
    """
    if series.dtype.kind != "O" or series.dtype == "category":
        return series, EXACT
    try:
        codes, distinct = pd.factorize(series.to_numpy(object))
    except TypeError:  # The cells are lists, which `present_cells` names.
        return series, EXACT
    found = list(map(_interval, _with_top_code(distinct, among_numbers)))
    censored = np.array([each is not None for each in found], bool)
    if not censored.any():
        return series, EXACT
    plain = pd.notna(pd.to_numeric(distinct[~censored], errors="coerce"))
    counts = np.bincount(codes[codes >= 0])
    outnumbered = 2 * counts[~censored][~plain].sum() > counts.sum()
    numeric = plain.any() or any(isinstance(cell, pd.Interval) for cell in distinct)
    if not among_numbers and (outnumbered or not numeric):
        return series, EXACT
    kept = {each for each in found if each is not None and _telling(each)}
    order = {each: k for k, each in enumerate(sorted(kept))}
    ends = [cell if i is None else _an_end(i) for cell, i in zip(distinct, found, strict=True)]
    cells = pd.Series(np.array([*ends, np.nan], object)[codes], series.index, name=series.name)
    of_cell = np.array([*(order.get(each, -1) for each in found), -1])[codes]
    return cells.infer_objects(), Limits(tuple(order), of_cell)


def _telling(interval: pd.Interval) -> bool:
    """Tell an interval that is neither one number nor the whole line."""
    return interval.length > 0 and not math.isnan(_an_end(interval))


def _an_end(interval: pd.Interval) -> float:
    return next(
        (float(end) for end in (interval.left, interval.right) if math.isfinite(end)), np.nan
    )


def with_windows(column: Column, x: np.ndarray, limits: Limits) -> tuple[Column, np.ndarray]:
    """Return a column and its cells, with a stand-in for each one that is censored."""
    windows = []
    for k, each in enumerate(limits.intervals, 1):
        low, high = max(each.left, column.traits.low), min(each.right, column.traits.high)
        middle = (low + high) / 2 if math.isfinite(high - low) else _an_end(each)
        cell = middle + (1 if high > middle else -1) * k * _NUDGE * (abs(middle) or 1e-30)
        windows.append(Window(float(cell), float(each.left), float(each.right), each.closed))
    if windows:
        stand_ins = np.array([each.cell for each in windows])
        x = np.where((limits.of_cell >= 0) & np.isfinite(x), stand_ins[limits.of_cell], x)
    return column._replace(windows=tuple(windows)), x


def window_of(column: Column, x: np.ndarray) -> np.ndarray:
    """Return each cell's position among the column's windows, or -1."""
    if not column.windows:
        return np.full(x.shape, -1)
    stand_ins = np.array([each.cell for each in column.windows])
    order = np.argsort(stand_ins)
    at = order[stand_ins[order].searchsorted(x).clip(max=len(order) - 1)]
    return np.where(stand_ins[at] == x, at, -1)


def is_censored(column: Column, x: np.ndarray) -> np.ndarray:
    """Tell which cells are stand-ins."""
    return window_of(column, x) >= 0


def kept_inside(column: Column, x: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return what was `found` for the cells `x`, within the limits of the censored ones."""
    ends = np.array([*((each.low, each.high) for each in column.windows), (-np.inf, np.inf)])
    return found.T.clip(*ends[window_of(column, x)].T).T


def as_intervals(column: Column, x: np.ndarray) -> np.ndarray:
    """Return the cells with each stand-in as a ``pandas.Interval``."""
    at = window_of(column, x)
    intervals = np.array([*(pd.Interval(*each[1:]) for each in column.windows), None], object)
    return np.where(at >= 0, intervals[at], x)
