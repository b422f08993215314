"""One validated table: a float matrix, with the type of each column."""

import re
import unicodedata
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnp_models.errors import DataWarning, warn
from bnp_models.inputs.arguments import Code, ColumnTypes, MissingCodes, TableLike, check_choice
from bnp_models.inputs.codes import (
    chosen_codes,
    likely_codes,
    numbers_in,
    without_codes,
)
from bnp_models.inputs.columns import CONTINUOUS, TYPES, Column
from bnp_models.inputs.frames import as_frame
from bnp_models.inputs.identifiers import (
    ROWS_TO_JUDGE,
    are_padded,
    names_rows,
    not_measured,
    written_as_labels,
)
from bnp_models.inputs.labels import REMEDIES, text_kind
from bnp_models.inputs.ranges import narrower_type, outside, scale_of
from bnp_models.inputs.repeats import warn_of_repeats
from bnp_models.inputs.text import listing, quoted
from bnp_models.inputs.wild import wild_cells

BROAD_TYPES = ("real", "count", "categorical")  # Those that `narrower_type` can narrow.
LARGEST_VALUE = 1e100  # Sums of squares and their products must stay finite.
SMALLEST_COUNT = 5  # Whole numbers that never come down this far are rounded measurements.
LARGEST_COUNT = 2**53  # Beyond this, floats skip whole numbers.
MOST_LEVELS = 1000
FEW_LEVELS = 8  # Up to this many labels with digits, such as "18-25", are usually meant as labels.


class Table(NamedTuple):
    """Cells as floats, rows by columns, with NaN where one is missing."""

    values: np.ndarray
    columns: tuple[Column, ...]
    rows: pd.Index

    @property
    def names(self) -> list[str]:
        """The column names."""
        return [column.name for column in self.columns]

    def to_frame(self) -> pd.DataFrame:
        """Return the cells with categories spelled out."""
        cells = {
            column.name: pd.Categorical.from_codes(
                np.nan_to_num(values, nan=-1).astype(int),
                pd.Index(column.levels),
                ordered=column.type == "ordinal",
            )
            if column.labelled
            else values
            for column, values in zip(self.columns, self.values.T, strict=True)
        }
        return pd.DataFrame(cells, index=self.rows)

    def as_given(self) -> pd.DataFrame:
        """Return `to_frame`, with flags as the numbers or booleans that they were."""
        flags = {
            column.name: pd.Series(values).map(dict(enumerate(column.levels))).to_numpy()
            for column, values in zip(self.columns, self.values.T, strict=True)
            if column.type == "binary" and not any(isinstance(x, str) for x in column.levels)
        }
        return self.to_frame().assign(**flags)


def column_types(
    data: TableLike, types: ColumnTypes = None, *, missing: MissingCodes = None
) -> pd.DataFrame:
    """Show how each column of a table would be modelled, and why.

    Parameters
    ----------
    data : array, pandas, polars, Dask or Arrow frame, or xarray object
        Rows are observations.
    types : dict or str, optional
        Overrides, as the model factories take them: a column's name mapped to ``"real"``,
        ``"positive"``, ``"proportion"``, ``"count"``, ``"ordinal"``, ``"binary"``,
        ``"categorical"`` or ``"ignore"``, or one type for all.
    missing : list or dict, optional
        The codes that mean "no answer", such as ``[99, "refused"]``, or a column's name mapped to
        its codes. ``[]`` says that there are none. Default, and for the columns that a dict leaves
        out: any run of nines, or negative code, that stands apart from the column's other values.

    Returns
    -------
    pandas.DataFrame
        One row per column, with its ``type``, the ``reason`` and its ``missing`` cells.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> bnp.column_types(bnp.datasets.penguins()).loc["sex", "type"]
    'binary'
    """
    frame = as_frame(data)
    chosen, given = chosen_types(types, frame), chosen_codes(missing, frame)
    rows = []
    for name in frame:
        cells, codes = _answers(frame[name], chosen.get(name), given.get(name))
        typed = (chosen[name], "chosen by you") if name in chosen else None
        kind, reason = typed or _infer(cells, None, BROAD_TYPES)
        if codes and name not in given:
            reason += f"; {spelled(codes)} read as missing"
        rows.append((kind, reason, int(blank_as_missing(cells).isna().sum())))
    return pd.DataFrame(rows, index=frame.columns, columns=["type", "reason", "missing"])


def as_table(
    data: TableLike,
    types: ColumnTypes = None,
    numbers: str | None = None,
    narrow: Container[str] = (),
    missing: MissingCodes = None,
) -> Table:
    """Validate `data`. Numeric columns that `types` leaves open get the type `numbers`, if set.

    An inferred type among `narrow` gives way to one with a range, if the cells suggest it.
    """
    frame = as_frame(data)
    chosen, given = chosen_types(types, frame), chosen_codes(missing, frame)
    columns, values, left_out = [], [], []
    for name in frame:
        series, codes = _answers(frame[name], kind := chosen.get(name), given.get(name))
        if kind is None:
            kind, reason = _infer(series, numbers, narrow)
            if kind == "ignore":
                left_out.append(f"{name!r} ({reason})")
        if kind != "ignore":
            guessed = name not in chosen and series.dtype != "category"
            # This comes first, as it may be why there are too many categories.
            told = guessed and kind in ("binary", "categorical") and _warn_of_text(series)
            column, cells = _encode(series, kind)
            if guessed and not told and column.labelled and not _mostly_numbers(_present(series)):
                _warn_of_numbers(column)
            columns.append(column._replace(missing=codes))
            values.append(cells)
    if not columns:
        raise ValueError(
            f"No column is left to model. {listing(left_out) or 'All are ignored'}. "
            "Inferring types needs at least two different rows; set types= (--type) to model one."
        )
    if left_out:
        advice = "Set types= (--type) to choose for yourself."
        warn(f"Not modelled: {listing(left_out)}. {advice}", DataWarning)
    _warn_of_codes([column for column in columns if column.name not in given])
    table = Table(np.array(values).T, tuple(columns), frame.index)
    warn_of_repeats(table.values, [column.labelled for column in columns])
    return table


def as_real_table(
    data: TableLike, types: ColumnTypes = None, missing: MissingCodes = None
) -> Table:
    """Validate `data` for a model in which every column is a number."""
    frame = as_frame(data)
    chosen, given = chosen_types(types, frame, ("real", "ignore")), chosen_codes(missing, frame)
    for name in (name for name in frame if name not in chosen):
        cells = without_codes(frame[name], given.get(name, ()))
        if pd.api.types.infer_dtype(cells) == "boolean":
            chosen[name] = "real"
        elif cells.dtype.kind == "O" and _infer(cells, "real")[0] in ("binary", "categorical"):
            held = text_kind(_present(cells)) or "labels"
            raise ValueError(
                f"Column {name!r} holds {held}, and this model takes numbers. Drop it."
            )
    return as_table(frame, chosen, numbers="real", missing=given)


def encode_predictor(
    series: pd.Series, kind: str | None = None, given: tuple[Code, ...] | None = None
) -> tuple[Column, np.ndarray]:
    """Return a column that is not modelled, as real numbers or else as the labels that occur."""
    check_choice(f"The type of covariate {series.name!r}", kind, (None, "real", "categorical"))
    series, codes = _answers(series, kind, given)
    if kind is None:
        kind = _predictor_type(series)
    if series.dtype == "category":
        series = series.cat.remove_unused_categories()
    column, cells = _encode(series, kind)
    return column._replace(missing=codes), cells


def _predictor_type(series: pd.Series) -> str:
    """Infer a covariate's type. Row numbers stay numbers, as the user may mean a trend."""
    present = _present(series)
    labelled = pd.api.types.infer_dtype(present) in ("categorical", "boolean")
    if labelled or not _mostly_numbers(present):
        _warn_of_text(series)
        return "categorical"
    found = written_as_labels(series.name, as_numbers(present), _padded(present))
    if found and found[0] == "ignore":
        raise ValueError(
            f"Covariate {series.name!r} measures nothing ({found[1]}). Convert or drop it, or set "
            f"types={{{series.name!r}: 'categorical'}} or 'real' (--type)."
        )
    return "categorical" if found else "real"


def _answers(
    series: pd.Series, kind: str | None, codes: tuple[Code, ...] | None
) -> tuple[pd.Series, tuple[Code, ...]]:
    """Return a column without its codes for "no answer", and those. Labels have none unasked."""
    if codes is None:
        codes = ()
        if kind not in ("categorical", "ignore") and series.dtype != "category":
            x = numbers_in(series)
            codes = likely_codes(x) if 2 * np.sum(~np.isnan(x)) >= series.count() else ()
    return without_codes(series, codes), codes


def spelled(codes: Iterable[Code]) -> str:
    """Return codes for "no answer" as a message has them."""
    return " and ".join(repr(code) if isinstance(code, str) else f"{code:.15g}" for code in codes)


def _warn_of_codes(columns: Sequence[Column]) -> None:
    names: dict[tuple[Code, ...], list[str]] = {}
    for column in (column for column in columns if column.missing):
        names.setdefault(column.missing, []).append(column.name)
    if found := [f"{spelled(codes)} in {quoted(own)}" for codes, own in names.items()]:
        warn(
            f"Read as missing: {listing(found, 5, '; ')}. These look like codes for no answer, and "
            "stand apart from the other values. If they are real values, pass missing=[] "
            "(--missing none), or name the codes there.",
            DataWarning,
        )


def chosen_types(
    types: ColumnTypes, names: Collection[str], allowed: Sequence[str] = TYPES
) -> dict[str, str]:
    """Check the argument ``types``, and return the type of each column that it speaks of."""
    if isinstance(types, str):
        types = dict.fromkeys(names, types)
    if not isinstance(types, Mapping | None):
        raise TypeError(f"types must be a dict from column name to type, got {types!r}.")
    chosen = {str(name): kind for name, kind in (types or {}).items()}
    for name, kind in chosen.items():
        if name not in names:
            raise ValueError(f"types names {name!r}, but the columns are {quoted(list(names))}.")
        check_choice(f"The type of column {name!r}", kind, allowed)
    return chosen


def blank_as_missing(series: pd.Series) -> pd.Series:
    """Treat blank text as missing."""
    if series.dtype.kind != "O" or isinstance(series.dtype, pd.CategoricalDtype):
        return series
    if pd.api.types.infer_dtype(series) != "string":  # The cells may not be hashable.
        return series.astype(object).mask([isinstance(c, str) and not c.strip() for c in series])
    blank = [cell for cell in series.unique() if isinstance(cell, str) and not cell.strip()]
    return series.mask(series.isin(blank)) if blank else series


def _present(series: pd.Series) -> pd.Series:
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


def _infer(series: pd.Series, numbers: str | None, narrow: Container[str] = ()) -> tuple[str, str]:
    """Return a column's type and the reason for it. Only the values count, not their dtype."""
    present = _present(series)
    broad = _broad_type(present, numbers)
    if broad[0] in ("real", "count"):  # A slip such as 55 does not make a rating a count.
        tame = present[~wild_cells(pd.to_numeric(present).to_numpy(float)[:, None])[:, 0]]
        found = narrower_type(broad[0], tame, narrow) if len(tame) < len(present) else None
        if found and found[0] == "ordinal":
            return "ordinal", f"{found[1]}, and wild cells"
    return narrower_type(broad[0], present, narrow) or broad


def _broad_type(present: pd.Series, numbers: str | None) -> tuple[str, str]:
    content = pd.api.types.infer_dtype(present)
    if content in ("categorical", "boolean") or not _mostly_numbers(present):
        distinct = present.nunique()
        if distinct == 1 and numbers is None:
            return "ignore", "constant"
        text = text_kind(present)
        if len(present) >= ROWS_TO_JUDGE and distinct > 0.9 * len(present):
            return "ignore", f"{text or 'an identifier'}: nearly every row has its own label"
        if content != "categorical" and names_rows(present.name, present.unique()):
            return "ignore", "an identifier, by its name"
        kind, labels = ("binary", "two") if distinct == 2 else ("categorical", distinct)
        return kind, f"{text}, read as {labels} labels" if text else f"{labels} labels"
    x = as_numbers(present)
    whole = bool(np.all(x == np.round(x)))
    if found := not_measured(present.name, x, _padded(present)):
        return found if numbers is None else ("ignore", found[1])
    if numbers is not None:
        return numbers, "set by the model"
    if x.min() == x.max():
        return "ignore", "constant"
    if not whole:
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


def _mostly_numbers(present: pd.Series) -> bool:
    if present.dtype.kind != "O":
        return True
    codes, distinct = pd.factorize(present)
    return bool(pd.notna(pd.to_numeric(np.asarray(distinct), errors="coerce"))[codes].mean() >= 0.5)


def as_numbers(series: pd.Series, counts: bool = False) -> np.ndarray:
    """Return a numeric column as floats, or name the cell that is not one."""
    cells = blank_as_missing(series.astype(object) if series.dtype.kind == "O" else series)
    x = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    _refuse(
        series,
        np.isnan(x) & cells.notna().to_numpy(),
        "is numeric, but has the text",
        f"Correct the cell, leave it empty, or set types={{{series.name!r}: 'categorical'}} "
        "(--type).",
    )
    _refuse(series, np.isinf(x), "has the infinite value", "Use NaN for a missing cell.")
    _refuse(series, np.abs(x) > LARGEST_VALUE, "has the huge value", "Change its units.")
    if 0 < np.nanmax(np.abs(x), initial=0) < 1 / LARGEST_VALUE:
        raise ValueError(f"Column {series.name!r} is below 1e-100 throughout. Change its units.")
    if counts:
        bad = (x < 0) | (np.abs(x - np.round(x)) > 0)
        _refuse(series, bad, "is a count, but has", "Counts are whole numbers from 0.")
    return x


def _refuse(series: pd.Series, bad: np.ndarray, problem: str, advice: str) -> None:
    if bad.any():
        at = int(np.argmax(bad))
        cell = series.iloc[at]
        shown = repr(cell) if isinstance(cell, str) else cell
        raise ValueError(
            f"Column {series.name!r} {problem} {shown} in row {series.index[at]}. {advice}"
        )


def _encode(series: pd.Series, kind: str) -> tuple[Column, np.ndarray]:
    name = str(series.name)
    present, ordered = _present(series), getattr(series.dtype, "ordered", False)
    if kind == "ordinal" and not (ordered or _mostly_numbers(present)):
        raise ValueError(
            f"Column {name!r} is ordinal, but the order of its labels is unknown. Write them as "
            "numbers, or use pandas.Categorical(cells, categories=[...], ordered=True)."
        )
    if kind in (*CONTINUOUS, "count") or (kind == "ordinal" and not ordered):
        return _encode_numbers(series, kind)
    cells = blank_as_missing(series)
    if cells.dtype.kind in "iuf":
        as_numbers(cells)
    categories = pd.Categorical(cells)
    if kind == "binary" and len(categories.categories) > 2:
        categories = categories.remove_unused_categories()
    levels = tuple(plain_level(level) for level in categories.categories)
    codes = np.where(categories.codes < 0, np.nan, categories.codes)
    if kind == "binary" and len(levels) == 1 and levels[0] in (0, 1):
        codes += levels[0]
        levels = (False, True) if isinstance(levels[0], bool) else (0, 1)
    if kind == "binary" and len(levels) != 2:
        raise ValueError(f"Column {name!r} is binary, but has {len(levels)} distinct values.")
    _require_few(name, levels)
    warn_of_spellings(f"Column {name!r}", levels)
    return Column(name, kind, levels), codes


def _encode_numbers(series: pd.Series, kind: str) -> tuple[Column, np.ndarray]:
    column, x = Column(str(series.name), kind), as_numbers(series, counts=kind == "count")
    advice = f"Set types={{{column.name!r}: 'real'}} (--type)."
    if kind == "count":
        why = f"Counts are exact only up to 2**53. {advice}"
        _refuse(series, x > LARGEST_COUNT, "is a count, but has", why)
    if kind == "ordinal":
        column = column._replace(levels=tuple(map(plain_level, scale_of(x))), numeric=True)
        _require_few(column.name, column.levels)
    _refuse(series, outside(column, x), f"has the type {kind!r}, but holds", advice)
    return column, x


def _require_few(name: str, levels: Sequence[Hashable]) -> None:
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(levels)} categories, and the limit is {MOST_LEVELS}. "
            "Group the rare ones or drop the column."
        )


def _warn_of_text(series: pd.Series) -> bool:
    """Tell the user of dates or sentences that become categories. Return whether there are any."""
    present = _present(series)
    if text := text_kind(present):
        warn(
            f"Column {series.name!r} holds {text}, such as {str(present.iloc[0])[:40]!r}, and is "
            f"modelled as unrelated categories. {REMEDIES[text]}, drop the column, or confirm it "
            "with types= (--type).",
            DataWarning,
        )
    return text is not None


def _warn_of_numbers(column: Column) -> None:
    """Tell the user of labels that may be measurements, such as "<0.5" or "3 kg" beside "40 g"."""
    labels = map(str, column.levels)
    found = [x for x in labels if re.match(r"[<>=~≤≥ ]*[-+$€£(]?[.,]?\d", x)]
    fractions = any(re.search(r"\d[.,]\d", level) for level in found)
    if 2 * len(found) > len(column.levels) and len(found) > (1 if fractions else FEW_LEVELS):
        warn(
            f"Column {column.name!r} is modelled as categories, since most of its cells are not "
            f"plain numbers: {quoted(column.levels[::-1])}. Correct them, or confirm it with "
            "types= (--type).",
            DataWarning,
        )


def warn_of_spellings(owner: str, levels: Iterable[object]) -> None:
    """Tell the user of labels that differ only as typing makes them differ."""
    seen: dict[str, str] = {}
    for level in (level for level in levels if isinstance(level, str)):
        plain = unicodedata.normalize("NFKC", level).casefold().strip(" .\0")
        if seen.setdefault(plain, level) != level:
            both = f"{seen[plain]!r} and {level!r}"
            warn(f"{owner} has {both}, which count as two labels.", DataWarning)
            return


def plain_level(level: Hashable) -> Hashable:
    """Return a category as a value that JSON can hold."""
    level = level.item() if isinstance(level, np.generic) else level
    if isinstance(level, float) and level.is_integer():
        return int(level)
    return level if isinstance(level, bool | int | float | str) else str(level)
