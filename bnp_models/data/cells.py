"""Check a column's cells against its type, and encode them as floats."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from bnp_models.data.columns import Column
from bnp_models.data.ranges import outside

LARGEST_VALUE = 1e100  # Sums of squares and their products must stay finite.
LARGEST_COUNT = 2**53  # Beyond this, floats skip whole numbers.
LONGEST_SCALE = 10  # Steps from the lowest rating to the highest.
MOST_LEVELS = 1000


def encode(series: pd.Series, type_name: str) -> tuple[Column, np.ndarray]:
    """Return a column's description, and its cells as floats with NaN where one is missing."""
    column, present = Column(str(series.name), type_name), present_cells(series)
    traits = column.traits
    if traits.has_levels and (not traits.ordered or getattr(series.dtype, "ordered", False)):
        column, cells = _encode_labels(column, blank_as_missing(series))
    elif traits.has_levels and not mostly_numbers(present):
        raise ValueError(
            f"Column {column.name!r} is {type_name}, but the order of its labels is unknown. Write "
            "them as numbers, or use pandas.Categorical(cells, categories=[...], ordered=True)."
        )
    else:
        column, cells = _encode_numbers(column, series)
    if len(column.levels) > MOST_LEVELS:
        raise ValueError(
            f"Column {column.name!r} has {len(column.levels)} categories, and the limit is "
            f"{MOST_LEVELS}. Group the rare ones or drop the column."
        )
    return column, cells


def _encode_labels(column: Column, cells: pd.Series) -> tuple[Column, np.ndarray]:
    if cells.dtype.kind in "iuf":
        as_numbers(cells)  # Refuses infinite and huge values.
    categories, needed = pd.Categorical(cells), column.traits.n_levels
    if needed and len(categories.categories) > needed:
        categories = categories.remove_unused_categories()
    levels = tuple(map(plain_level, categories.categories))
    codes = np.where(categories.codes < 0, np.nan, categories.codes)
    if needed == 2 and levels in ((0,), (1,)):  # A constant flag still has both levels.
        codes += levels[0]
        levels = (False, True) if isinstance(levels[0], bool) else (0, 1)
    if needed and len(levels) != needed:
        raise ValueError(
            f"Column {column.name!r} is {column.type}, but has {len(levels)} distinct values."
        )
    return column._replace(levels=levels), codes


def _encode_numbers(column: Column, series: pd.Series) -> tuple[Column, np.ndarray]:
    x, advice = as_numbers(series), f"Set types={{{column.name!r}: 'real'}} (--type)."
    if column.traits.has_levels:
        column = column._replace(levels=tuple(map(plain_level, _scale_of(x))), numeric=True)
    if column.traits.whole:
        problem = f"is a {column.type}, but has"
        _refuse(series, outside(column, x), problem, "Counts are whole numbers from 0.")
        _refuse(series, x > LARGEST_COUNT, problem, f"Counts are exact only up to 2**53. {advice}")
    _refuse(series, outside(column, x), f"has the type {column.type!r}, but holds", advice)
    return column, x


def _scale_of(x: np.ndarray) -> np.ndarray:
    """Return the levels of a numeric ordinal column. A short scale keeps its unused steps."""
    levels = np.unique(x[~np.isnan(x)])
    short = np.ptp(levels) <= LONGEST_SCALE and np.array_equal(levels, levels.round())
    return np.arange(levels[0], levels[-1] + 1) if short else levels


def blank_as_missing(series: pd.Series) -> pd.Series:
    """Treat blank text as missing."""
    if series.dtype.kind != "O" or isinstance(series.dtype, pd.CategoricalDtype):
        return series
    if pd.api.types.infer_dtype(series) != "string":  # The cells may not be hashable.
        return series.astype(object).mask([isinstance(c, str) and not c.strip() for c in series])
    blank = [cell for cell in series.unique() if isinstance(cell, str) and not cell.strip()]
    return series.mask(series.isin(blank)) if blank else series


def present_cells(series: pd.Series) -> pd.Series:
    """Return the cells that are not missing, refusing columns that no family can model."""
    present = blank_as_missing(series).dropna()
    if present.empty:
        raise ValueError(f"Column {series.name!r} has no values. Drop it.")
    content = pd.api.types.infer_dtype(present)
    if series.dtype.kind in "cmM" or content.startswith(("date", "time", "period", "interval")):
        raise TypeError(
            f"Column {series.name!r} holds {content} values. Convert it to numbers or drop it."
        )
    if content == "mixed" and not all(map(pd.api.types.is_scalar, present)):
        raise TypeError(
            f"Column {series.name!r} holds lists or objects. Each cell needs one value."
        )
    return present


def mostly_numbers(present: pd.Series) -> bool:
    """Tell whether at least half of these cells are numbers, or text that spells one."""
    if present.dtype.kind != "O":
        return True
    codes, distinct = pd.factorize(present)
    return bool(pd.notna(pd.to_numeric(np.asarray(distinct), errors="coerce"))[codes].mean() >= 0.5)


def as_floats(series: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return a column as floats, and which of their NaNs stand for text."""
    cells = blank_as_missing(series.astype(object) if series.dtype.kind == "O" else series)
    x = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    return x, np.isnan(x) & cells.notna().to_numpy()


def as_numbers(series: pd.Series) -> np.ndarray:
    """Return a numeric column as floats, or name the cell that is not one."""
    x, text = as_floats(series)
    advice = f"Correct the cell, leave it empty, or set types={{{series.name!r}: 'categorical'}}"
    _refuse(series, text, "is numeric, but has the text", f"{advice} (--type).")
    _refuse(series, np.isinf(x), "has the infinite value", "Use NaN for a missing cell.")
    _refuse(series, np.abs(x) > LARGEST_VALUE, "has the huge value", "Change its units.")
    if 0 < np.nanmax(np.abs(x), initial=0) < 1 / LARGEST_VALUE:
        raise ValueError(f"Column {series.name!r} is below 1e-100 throughout. Change its units.")
    return x


def _refuse(series: pd.Series, bad: np.ndarray, problem: str, advice: str) -> None:
    if bad.any():
        at = int(np.argmax(bad))
        cell = series.iloc[at]
        shown = repr(cell) if isinstance(cell, str) else cell
        raise ValueError(
            f"Column {series.name!r} {problem} {shown} in row {series.index[at]}. {advice}"
        )


def plain_level(level: Hashable) -> Hashable:
    """Return a category as a value that JSON can hold."""
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, bool | int | float | str) else str(level)
