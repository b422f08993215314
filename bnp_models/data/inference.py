"""Infer a column's type from its name and its cells."""

from collections.abc import Container

import numpy as np
import pandas as pd

from bnp_models.data.cells import LARGEST_COUNT, LONGEST_SCALE, as_numbers, mostly_numbers
from bnp_models.data.censoring import EXACT, Limits
from bnp_models.data.identifiers import are_padded, label_ids, not_measured, written_as_labels
from bnp_models.data.labels import text_kind
from bnp_models.data.ranges import ROWS_TO_JUDGE
from bnp_models.data.wild import wild_cells

BROAD_TYPES = ("real", "count", "categorical")  # Those that `_narrower_type` can narrow.
SMALLEST_COUNT = 5  # Whole numbers that never come down this far are rounded measurements.
TOP_SHARE = 0.02  # A scale from 0 whose top is rarer than this looks like the tail of a count.
NEAR_ZERO = 100  # In ranges of the column. For cells further from zero, that limit cannot matter.


def infer_type(
    present: pd.Series, numbers: str | None, narrow: Container[str] = (), limits: Limits = EXACT
) -> tuple[str, str]:
    """Return the type of these cells, none of them missing, and the reason for it.

    Numbers get the type `numbers`, if set. A type among `narrow` gives way to one with a range,
    if the cells suggest it. Only the values count, not their dtype. A column with `limits` has an
    end in place of each censored cell, and is always a measurement.
    """
    if limits.intervals:
        x = np.append(as_numbers(present), [(i.left, i.right) for i in limits.intervals])
        x = x[np.isfinite(x)]
        is_count = (
            np.any(limits.of_cell < 0) and not np.any(x % 1) and 0 <= x.min() <= SMALLEST_COUNT
        )
        broad = (
            (numbers or "count", "whole numbers") if is_count else (numbers or "real", "numbers")
        )
        return _narrower_type(broad[0], pd.Series(x), ["real"] * ("real" in narrow)) or broad
    broad = _broad_type(present, numbers)
    if broad[0] in ("real", "count"):  # A slip such as 55 does not make a rating a count.
        tame = present[~wild_cells(pd.to_numeric(present).to_numpy(float)[:, None])[:, 0]]
        found = _narrower_type(broad[0], tame, narrow) if len(tame) < len(present) else None
        if found and found[0] == "ordinal":
            return "ordinal", f"{found[1]}, and wild cells"
    return _narrower_type(broad[0], present, narrow) or broad


def are_labels(present: pd.Series) -> bool:
    """Tell categories, booleans and text from numbers."""
    content = pd.api.types.infer_dtype(present)
    return content in ("categorical", "boolean") or not mostly_numbers(present)


def _broad_type(present: pd.Series, numbers: str | None) -> tuple[str, str]:
    if are_labels(present):
        distinct = present.nunique()
        if distinct == 1 and numbers is None:
            return "ignore", "constant"
        text = text_kind(present)
        if why := label_ids(present, text):
            return "ignore", why
        kind, labels = ("binary", "two") if distinct == 2 else ("categorical", distinct)
        return kind, f"{text}, read as {labels} labels" if text else f"{labels} labels"
    x = as_numbers(present)
    if found := not_measured(present.name, x, _padded(present)):
        return found if numbers is None else ("ignore", found[1])
    if numbers is not None:
        return numbers, "set by the model"
    if x.min() == x.max():
        return "ignore", "constant"
    if np.any(x != np.round(x)):
        return "real", "numbers with fractions"
    if x.min() == 0 and x.max() == 1:
        return "binary", "only 0 and 1"
    if x.max() > LARGEST_COUNT:
        return "real", "whole numbers too large to be exact counts"
    if 0 <= x.min() <= SMALLEST_COUNT:
        return "count", f"whole numbers from {x.min():g}"
    return "real", "whole numbers that are negative or far from zero"


def _padded(present: pd.Series) -> bool:
    return pd.api.types.infer_dtype(present) == "string" and are_padded(present.unique())


def _narrower_type(kind: str, cells: pd.Series, free: Container[str]) -> tuple[str, str] | None:
    """Return a type with a range for cells of a broader `kind`, and why, if `kind` is in `free`."""
    if kind not in free:
        return None
    if kind == "categorical":
        ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered
        return ("ordinal", "ordered categories") if ordered else None
    x = pd.to_numeric(cells).to_numpy(float)
    low, high = x.min(), x.max()
    if "count" in free and _is_rating(x):
        return "ordinal", f"whole numbers from {low:g} to {high:g}"
    if kind == "count" or not 0 <= low < NEAR_ZERO * (high - low):
        return None
    if 0.1 <= high <= 1:
        return "proportion", "numbers from 0 to 1"
    return "positive", "numbers that are never negative"


def _is_rating(x: np.ndarray) -> bool:
    low, high = x.min(), x.max()
    short = -5 <= low <= 5 and high <= min(low, 0) + LONGEST_SCALE
    capped = low != 0 or np.sum(x == high) >= max(TOP_SHARE * len(x), 3)
    return bool(len(x) >= ROWS_TO_JUDGE and short and capped and np.array_equal(x, x.round()))


def predictor_type(present: pd.Series) -> str:
    """Infer a covariate's type. Row numbers stay numbers, as the user may mean a trend."""
    if are_labels(present):
        return "categorical"
    found = written_as_labels(present.name, as_numbers(present), _padded(present))
    if found and found[0] == "ignore":
        raise ValueError(
            f"Covariate {present.name!r} measures nothing ({found[1]}). Convert or drop it, or set "
            f"types={{{present.name!r}: 'categorical'}} or 'real' (--type)."
        )
    return "categorical" if found else "real"
