"""Read a text file or a workbook as lines of text cells."""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd

from bnp_models.inputs.numerals import NUMBER
from bnp_models.inputs.table import quoted

Lines = list[tuple[int, list[str]]]  # Each line's number in the file, and its cells.
SEPARATORS = "\t;|,"  # In order of preference, as only the comma is common inside cells.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
LINES_TO_JUDGE = 200


def text_lines(path: Path, separator: str | None, encoding: str | None) -> tuple[Lines, str]:
    """Return a delimited file's lines, and its separator."""
    raw = path.read_bytes()
    try:
        known = charset_normalizer.from_bytes(raw, cp_isolation=ENCODINGS, threshold=1).best()
        text = raw.decode(encoding or (known.encoding if known else "utf_8"))
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Its encoding is unknown: {error}. Set encoding= (--encoding).") from None
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
    if hint := re.match(r"sep=(.)(?=[\r\n])", text):  # Excel's own way to name the separator.
        text, separator = text[hint.end() :], separator or hint[1]
    separator = separator or _separator(text[:200_000])
    reader = _reader(text, separator)
    try:
        return [(reader.line_num, [cell.strip() for cell in row]) for row in reader], separator
    except csv.Error as error:
        raise ValueError(f"Line {reader.line_num} is not valid CSV: {error}.") from None


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _separator(text: str) -> str:
    """Return the separator that gives most lines the same number of cells."""
    lines = [line.strip() for line in text.splitlines() if line.strip()][:LINES_TO_JUDGE]
    one_name = lines and not set(SEPARATORS) & set(lines[0])
    if one_name and all(map(NUMBER[","].fullmatch, lines[1:])):
        return "\t"  # One column, perhaps with decimal commas.

    def evenness(separator: str) -> int:
        try:
            rows = list(itertools.islice(_reader(text, separator), LINES_TO_JUDGE))
        except csv.Error:
            return 0
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        width, count = (widths.most_common(1) or [(1, 0)])[0]
        return count if width > 1 else 0

    return max(SEPARATORS, key=evenness)


def sheet_lines(path: Path, sheet: str | None) -> Lines:
    """Return the lines of a workbook's one sheet with cells, or of the chosen one."""
    options = {"header": None, "dtype": object, "keep_default_na": False, "engine": "calamine"}
    sheets = {k: v for k, v in pd.read_excel(path, sheet_name=None, **options).items() if v.size}
    if sheet is None and len(sheets) < 2:
        chosen = next(iter(sheets.values()), pd.DataFrame())
    elif (chosen := sheets.get(sheet)) is None:
        raise ValueError(
            f"Choose one of its sheets, {quoted(list(sheets))}, with sheet= (--sheet)."
        )
    rows = enumerate(chosen.to_numpy().tolist(), start=1)
    return [
        (n, [unicodedata.normalize("NFC", str(cell)).strip() for cell in row]) for n, row in rows
    ]
