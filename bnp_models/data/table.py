"""One validated table: a float matrix, with the type of each column."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bnp_models.data import doubts
from bnp_models.data.arguments import Code, ColumnTypes, MissingCodes, TableLike, check_choice
from bnp_models.data.cells import blank_as_missing, encode, mostly_numbers, present_cells
from bnp_models.data.censoring import EXACT, Limits, as_intervals, with_windows, without_limits
from bnp_models.data.codes import answers, chosen_codes, spelled, without_codes
from bnp_models.data.columns import TRAITS, TYPES, UNORDERED, Column
from bnp_models.data.frames import as_frame
from bnp_models.data.inference import BROAD_TYPES, are_labels, infer_type, predictor_type
from bnp_models.data.labels import text_kind
from bnp_models.data.ranges import with_leeway
from bnp_models.data.recording import in_words, with_recording
from bnp_models.data.repeats import warn_of_repeats
from bnp_models.data.text import listing, quoted
from bnp_models.data.wild import with_knots
from bnp_models.errors import DataWarning, warn


class Table(NamedTuple):
    """Cells as floats, rows by columns, with NaN where one is missing."""

    values: np.ndarray
    columns: tuple[Column, ...]
    rows: pd.Index

    @property
    def names(self) -> list[str]:
        """The column names."""
        return [column.name for column in self.columns]

    def select(self, names: Iterable[str]) -> "Table":
        """Return some of its columns, in the order given."""
        places = {name: j for j, name in enumerate(self.names)}
        chosen = [places[name] for name in names]
        return Table(self.values[:, chosen], tuple(self.columns[j] for j in chosen), self.rows)

    def to_frame(self) -> pd.DataFrame:
        """Return the cells with categories spelled out."""
        cells = {
            column.name: pd.Categorical.from_codes(
                np.nan_to_num(values, nan=-1).astype(int),
                pd.Index(column.levels),
                ordered=column.traits.ordered,
            )
            if column.labelled
            else values
            for column, values in zip(self.columns, self.values.T, strict=True)
        }
        return pd.DataFrame(cells, index=self.rows)

    def with_limits(self) -> pd.DataFrame:
        """Return `to_frame`, with each censored cell as a ``pandas.Interval``."""
        pairs = zip(self.columns, self.values.T, strict=True)
        return self.to_frame().assign(**{c.name: as_intervals(c, x) for c, x in pairs if c.windows})

    def as_given(self) -> pd.DataFrame:
        """Return `to_frame`, with flags as the numbers or booleans that they were."""
        flags = {
            column.name: pd.Series(values).map(dict(enumerate(column.levels))).to_numpy()
            for column, values in zip(self.columns, self.values.T, strict=True)
            if column.traits.n_levels == 2 and not any(isinstance(x, str) for x in column.levels)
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
        ``recorded`` has any step, levels, spikes or censoring that the default base measure sees.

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
        cells, codes, limits = _read(frame[name], chosen.get(name), given.get(name))
        typed = (chosen[name], "chosen by you") if name in chosen else None
        kind, reason = typed or infer_type(present_cells(cells), None, BROAD_TYPES, limits)
        if codes and name not in given:
            reason += f"; {spelled(codes)} read as missing"
        recorded = _recorded(cells, kind, limits, alone=frame.shape[1] == 1)
        rows.append((kind, reason, int(blank_as_missing(cells).isna().sum()), recorded))
    return pd.DataFrame(rows, frame.columns, ["type", "reason", "missing", "recorded"])


def _recorded(cells: pd.Series, kind: str, limits: Limits, alone: bool) -> str:
    if kind not in TRAITS or not TRAITS[kind].ordered:
        return ""
    try:
        column, x = with_windows(*encode(cells, kind), limits)
    except ValueError:  # The type was chosen, and a model will say why it does not fit.
        return ""
    return in_words(with_recording(with_knots(column, x), x, alone))


def as_table(
    data: TableLike,
    types: ColumnTypes = None,
    numbers: str | None = None,
    narrow: Container[str] = (),
    missing: MissingCodes = None,
    counted: bool = False,
) -> Table:
    """Validate `data`. Numeric columns that `types` leaves open get the type `numbers`, if set.

    An inferred type among `narrow` gives way to one with a range, if the cells suggest it. Rows
    that were `counted` are known to repeat.
    """
    frame = as_frame(data)
    chosen, given = chosen_types(types, frame), chosen_codes(missing, frame)
    columns, values, left_out = [], [], []
    for name in frame:
        series, codes, limits = _read(frame[name], kind := chosen.get(name), given.get(name))
        if kind is None:
            kind, reason = infer_type(present_cells(series), numbers, narrow, limits)
            if kind == "ignore":
                left_out.append(f"{name!r} ({reason})")
        if kind != "ignore":
            column, cells = with_windows(*_encoded(series, kind, name not in chosen), limits)
            column = column if name in chosen else with_leeway(column, cells)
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
    doubts.warn_of_codes([column for column in columns if column.name not in given])
    table = Table(np.array(values).T, tuple(columns), frame.index)
    if not counted:
        warn_of_repeats(table.values, [column.labelled for column in columns])
    return table


def _read(
    series: pd.Series, kind: str | None, codes: tuple[Code, ...] | None
) -> tuple[pd.Series, tuple[Code, ...], Limits]:
    """Take a column's codes for no answer out of it, and the limits of its censored cells."""
    series, codes = answers(series, kind, codes)
    if kind in TRAITS and TRAITS[kind].has_levels:
        return series, codes, EXACT
    series, limits = without_limits(series)
    return series, codes, limits


def _encoded(series: pd.Series, kind: str, guessed: bool) -> tuple[Column, np.ndarray]:
    """Encode a column, and warn of labels that may not be meant as they are read."""
    doubtful = guessed and series.dtype != "category" and kind in UNORDERED
    # Dates and sentences come first, as they may be why there are too many categories.
    told = doubtful and doubts.warn_of_text(present_cells(series))
    column, cells = encode(series, kind)
    doubts.warn_of_spellings(f"Column {column.name!r}", column.levels)
    if doubtful and not told and not mostly_numbers(present_cells(series)):
        doubts.warn_of_numbers(column)
    return column, cells


def as_real_table(
    data: TableLike, types: ColumnTypes = None, missing: MissingCodes = None
) -> Table:
    """Validate `data` for a model in which every column is a number."""
    frame = as_frame(data)
    chosen, given = chosen_types(types, frame, ("real", "ignore")), chosen_codes(missing, frame)
    for name in (name for name in frame if name not in chosen):
        cells = without_limits(without_codes(frame[name], given.get(name, ())))[0]
        if pd.api.types.infer_dtype(cells) == "boolean":
            chosen[name] = "real"
        elif cells.dtype.kind == "O" and infer_type(present_cells(cells), "real")[0] in UNORDERED:
            held = text_kind(present_cells(cells)) or "labels"
            raise ValueError(
                f"Column {name!r} holds {held}, and this model takes numbers. Drop it."
            )
    table = as_table(frame, chosen, numbers="real", missing=given)
    refuse_censored(table.columns, "Only the mixtures and views take those.")
    return table


def refuse_censored(columns: Sequence[Column], advice: str) -> None:
    """Refuse cells that give only limits."""
    for column in (each for each in columns if each.windows):
        first = pd.Interval(*column.windows[0][1:])
        raise ValueError(f"Column {column.name!r} has censored cells, such as {first}. {advice}")


def encode_predictor(
    series: pd.Series, kind: str | None = None, given: tuple[Code, ...] | None = None
) -> tuple[Column, np.ndarray]:
    """Return a column that is not modelled, as real numbers or else as the labels that occur."""
    check_choice(f"The type of covariate {series.name!r}", kind, (None, "real", "categorical"))
    series, codes = answers(series, kind, given)
    if kind is None:
        kind = predictor_type(present := present_cells(series))
        if are_labels(present):
            doubts.warn_of_text(present)
    if series.dtype == "category":
        series = series.cat.remove_unused_categories()
    column, cells = _encoded(series, kind, guessed=False)
    return column._replace(missing=codes), cells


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
