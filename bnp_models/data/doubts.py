"""Warn of what in a file or a table may not be the data that it was read as."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bnp_models.data.arguments import Code
from bnp_models.data.codes import spelled
from bnp_models.data.columns import Column
from bnp_models.data.labels import REMEDIES, text_kind
from bnp_models.data.text import listing, quoted
from bnp_models.errors import DataWarning, warn

FEW_LEVELS = 8  # Up to this many labels with digits, such as "18-25", are usually meant as labels.
FEWEST_TERMS = 4  # With fewer, a cell equals the sum of the others by chance.


def warn_of_last_row(frame: pd.DataFrame) -> None:
    """Tell the user if it looks like a line of totals, or a footnote."""
    if frame.empty:
        return
    numbers = [cells.to_numpy() for _, cells in frame.items() if cells.dtype.kind == "f"]
    filled = [x for x in numbers if not np.isnan(x[-1])]
    if filled and all(map(_ends_in_its_sum, filled)):
        warn("The last row is the sum of the others. If it holds totals, remove it.", DataWarning)
    first, rest = frame.iloc[-1, 0], frame.iloc[-1, 1:]
    wordy = isinstance(first, str) and " " in first and len(rest) and rest.isna().all()
    if wordy and frame.iloc[:, 0].eq(first).sum() == 1:
        warn(f"The last row has only {first[:40]!r}. If that is a note, remove it.", DataWarning)


def _ends_in_its_sum(x: np.ndarray) -> bool:
    terms = np.nan_to_num(x[:-1], posinf=0, neginf=0)
    return bool(np.count_nonzero(terms) >= FEWEST_TERMS and np.isclose(terms.sum(), x[-1], 1e-3, 0))


def warn_of_empty_rows(count: int) -> None:
    """Tell the user that positions have shifted, as an empty row may have been an observation."""
    if count:
        warn(
            f"Rows with every cell empty are left out ({count:,} here), and the others are counted "
            "without them. To keep such a row, write NA in it.",
            DataWarning,
        )


def warn_of_codes(columns: Sequence[Column]) -> None:
    """Tell the user which values were taken as codes for "no answer"."""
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


def warn_of_text(present: pd.Series) -> bool:
    """Tell the user of dates or sentences that become categories. Return whether there are any."""
    if text := text_kind(present):
        warn(
            f"Column {present.name!r} holds {text}, such as {str(present.iloc[0])[:40]!r}, and is "
            f"modelled as unrelated categories. {REMEDIES[text]}, drop the column, or confirm it "
            "with types= (--type).",
            DataWarning,
        )
    return text is not None


def warn_of_numbers(column: Column) -> None:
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
