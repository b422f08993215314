"""Turn a file's columns of text into numbers, labels and missing cells."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnp_models.data.arguments import Code
from bnp_models.data.censoring import SIGN
from bnp_models.data.identifiers import are_padded
from bnp_models.errors import DataWarning, warn

CELLS_TO_JUDGE = 1000
_FAILED_FORMULAS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"}
MISSING = {"", "na", "n/a", "#na", "n.a.", "nan", "null", "<na>", "\\n", "?"} | _FAILED_FORMULAS
MISSING_NUMBER = MISSING | {"none", "nil", "missing", "-", "--", ".", "\u2013", "\u2014"}
_USUAL_CASES = pa.array(
    ["NaN", *(case(cell) for cell in MISSING_NUMBER for case in (str, str.upper, str.title))]
)
_MONEY = "[$€£¥]"
_SIGN = re.compile(f"{_MONEY}|%")
_DECORATED = re.compile(rf"([+-]?){_MONEY}? ?([+-]?[\d.,][\d.,' ]*?) ?({_MONEY}|%)?")
_WITH_UNIT = re.compile(r"([+-]?\d+(?:[.,]\d+)?)( ?)([^\W\d_][^\s\d]{0,7}|°[CF]?)")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+|\d+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"
    return re.compile(rf"[+-]?(?:{digits}|inf|infinity)", re.I | re.A)


NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}  # By the decimal mark.


def bare(cell: str) -> str:
    """Strip what spreadsheets put around a number. Other text may come back changed."""
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    if cell[:1] + cell[-1:] == "()":
        cell = "-" + cell[1:-1]
    elif cell[-1:] == "-":
        cell = "-" + cell[:-1]
    found = _DECORATED.fullmatch(cell)
    return found[1] + found[2] if found else cell


def is_number(cell: str) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return any(pattern.fullmatch(bare(cell)) for pattern in NUMBER.values())


class TextColumn:
    """A column of text, with each distinct cell judged once."""

    def __init__(self, name: str, cells: pa.ChunkedArray) -> None:
        distinct = cells.unique()
        self.name, self.cells = name, distinct.to_numpy(zero_copy_only=False)
        self.codes = pc.index_in(cells, distinct).to_numpy()
        self.absent = np.array([cell.lower() in MISSING_NUMBER for cell in self.cells])
        signs = [SIGN.match(cell) for cell in self.cells]  # Of censored cells, such as "<0,5".
        self.signs = np.array([each[0] if each else "" for each in signs], object)
        self.bare = self._bare(
            np.array(list(map(str.removeprefix, self.cells, self.signs)), object)
        )
        self.valid = {
            mark: np.array([pattern.fullmatch(cell) is not None for cell in self.bare])
            for mark, pattern in NUMBER.items()
        }
        counts, numbers = np.bincount(self.codes), self.valid["."] | self.valid[","]
        plain = numbers & (self.signs == "")
        self.numeric = plain.any() and 2 * counts[numbers].sum() >= counts[~self.absent].sum()
        self.padded = are_padded(self.cells[~self.absent])

    def _bare(self, cells: np.ndarray) -> list[str]:
        # "3 kg" and "2.5kg" are measurements if the whole column has that unit. "2nd" is a label.
        found = [_WITH_UNIT.fullmatch(cell) for cell in cells[~self.absent][:CELLS_TO_JUDGE]]
        units = {each[3] if each else None for each in found}
        measured = any(each and (each[2] or not each[1].isdecimal()) for each in found)
        unit = units.pop() if len(units) == 1 and measured else None
        rest = [cell.removesuffix(unit).rstrip() for cell in cells] if unit else cells
        return [cell if NUMBER["."].fullmatch(cell) else bare(cell) for cell in rest]

    @property
    def marks(self) -> dict[str, str]:
        """Each decimal mark that some cell proves, with one such cell."""
        only = {mark: self.valid[mark] & ~self.valid[other] for mark, other in (".,", ",.")}
        return {
            mark: self.cells[own][0] for mark, own in only.items() if own.any() and self.numeric
        }

    def mark(self, others: set[str], separator: str | None) -> str:
        """Return the decimal mark, given those that the file's other columns show."""
        if len(own := self.marks) == 1:
            return next(iter(own))
        either = self.cells[self.valid["."]]
        doubtful = [cell for cell in either if "," in cell or ("." in cell and separator == ";")]
        if not own and len(others) == 1:
            return next(iter(others))
        if own or doubtful:
            shown = " and ".join(map(repr, own.values() or doubtful[:1]))
            raise ValueError(
                f"Column {self.name!r} has {shown}, so its decimal mark could be a point or a "
                "comma. Say which with decimal= (--decimal)."
            )
        return "."

    def as_numbers(self, mark: str) -> np.ndarray:
        """Return floats. Censored cells stay text, as do those that are not numbers."""
        plain = str.maketrans({",": None, ".": None, "'": None, " ": None} | {mark: "."})
        values = np.where(self.absent, np.nan, self.cells)
        for i in np.flatnonzero(self.valid[mark]):
            number = self.bare[i].translate(plain)
            values[i] = self.signs[i].strip() + number if self.signs[i] else float(number)
        self._require_one_unit(self.cells[self.valid[mark] & (values != 0)])
        clean = np.all(self.valid[mark] | self.absent) and np.all(self.signs == "")
        return (values.astype(float) if clean else values)[self.codes]

    def _require_one_unit(self, cells: np.ndarray) -> None:
        if not _SIGN.search("".join(cells)):
            return
        by_sign = {"".join(_SIGN.findall(cell)): cell for cell in cells}
        if "%" not in by_sign:  # Accountants write the currency on some lines only.
            by_sign.pop("", None)
        if len(by_sign) > 1:
            shown = " and ".join(map(repr, list(by_sign.values())[:2]))
            raise ValueError(f"Column {self.name!r} has {shown}. Give its cells one unit.")

    def as_labels(self) -> np.ndarray:
        """Return text, with NaN for missing cells. Among two-letter codes, "NA" is one."""
        missing = (
            self.absent if self.numeric else np.array([c.lower() in MISSING for c in self.cells])
        )
        labels = self.cells[~missing]
        if "NA" in self.cells and len(labels) and all(re.fullmatch("[A-Z]{2}", c) for c in labels):
            missing &= self.cells != "NA"
            warn(
                f"Column {self.name!r} has codes such as {labels[0]!r}, so 'NA' is read as one of "
                "them. If it means missing, leave those cells empty.",
                DataWarning,
            )
        return np.where(missing, np.nan, self.cells)[self.codes]


def _some_padded(cells: pa.ChunkedArray) -> bool:
    """Look through the whole column, as sorted postcodes have their zeros at one end."""
    return bool(pc.any(pc.match_substring_regex(cells, r"^0\d\d+$")).as_py())


def _plain_numbers(cells: pa.ChunkedArray, mark: str | None) -> np.ndarray | None:
    """Convert a column at once, if it has only bare numbers with this decimal mark, or none."""
    cells = pc.if_else(pc.is_in(cells, _USUAL_CASES), None, cells)
    if mark != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    try:
        cells = pc.replace_substring(cells, ",", ".") if mark == "," else cells
        return np.require(cells.cast(pa.float64()).to_numpy(), requirements="W")
    except pa.ArrowInvalid:
        return None


def typed(
    columns: dict[str, pa.ChunkedArray],
    decimal: str | None,
    separator: str | None,
    text: Collection[str],
    absent: Mapping[str, Collection[Code]],
) -> dict[str, np.ndarray]:
    """Return columns of text as numbers and labels. `columns` is emptied, to free its memory."""
    found: dict[str, Any] = {}
    marks: set[str] = set()
    for name in list(columns):
        cells = columns.pop(name)
        if words := [code for code in absent.get(name, ()) if isinstance(code, str)]:
            cells = pc.if_else(pc.is_in(cells, pa.array(words)), "", cells)
        if name in text:
            found[name] = TextColumn(name, cells).as_labels()
            continue
        column, values = TextColumn(name, cells[:CELLS_TO_JUDGE]), None
        if len(cells) > CELLS_TO_JUDGE:
            if not _some_padded(cells):
                values = _plain_numbers(cells, decimal or next(iter(column.marks), None))
            column = TextColumn(name, cells) if values is None else column
        found[name] = column if values is None else values
        marks.update(column.marks)
    for name, column in found.items():
        if isinstance(column, TextColumn) and column.numeric and not column.padded:
            found[name] = column.as_numbers(decimal or column.mark(marks, separator))
        elif isinstance(column, TextColumn):
            found[name] = column.as_labels()
    return found
