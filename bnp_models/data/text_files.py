"""Read a text file as lines of text cells."""

import csv
import gzip
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from bnp_models.data.numerals import NUMBER, is_number
from bnp_models.data.sizes import gzip_size, require_room

Line = tuple[int, list[str]]  # A line's number in the file, and its cells.
SEPARATORS = "\t;|,"  # In order of preference, as only the comma is common inside cells.
SET_ENCODING = "Set encoding= (--encoding), such as cp1251, cp932 or utf-16-le"
LINES_TO_JUDGE = 200
GZIP = b"\x1f\x8b"
NOT_TABLES: dict[bytes | tuple[bytes, ...], str] = {
    b"\x89HDF": "a netCDF or HDF5 file, not a table. Open a result with xarray.open_datatree",
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"): "a netCDF file, not a table. Open it with xarray",
    b"%PDF-": "a PDF file, not a table",
}
FORMATS = "Save the table as CSV, Excel or Parquet."


def text_of(path: Path, separator: str | None, encoding: str | None) -> bytes:
    """Return a file's text, unpacked and in UTF-8."""
    if (raw := path.read_bytes()).startswith(GZIP):
        require_room(gzip_size(path))
        raw = gzip.decompress(raw)
    for start, what in NOT_TABLES.items():
        if raw.startswith(start):
            raise ValueError(f"It is {what}.")
    try:
        text = raw.decode(encoding) if encoding else _decoded(raw, separator or ",")
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"Its encoding is unknown: {error}. {SET_ENCODING}.") from None
    # Fixed-width exports pad text with NULs, and DOS ends a file with Ctrl-Z.
    text = text.removeprefix("\ufeff").removesuffix("\x1a").replace("\0", "")
    return unicodedata.normalize("NFC", text).encode()


def _decoded(raw: bytes, separator: str) -> str:
    """Decode a file, and refuse it if the result is not text."""
    found = UnicodeDammit(raw or b" ", user_encodings=["utf-8", "cp1252"])
    text = found.unicode_markup or ""
    head = text[:8192].replace(separator, ",")
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", head)) > 2 + len(head) / 500:  # Control codes.
        raise ValueError(
            f"It is a binary file, not a table of text. {FORMATS} If it is text: {SET_ENCODING}."
        )
    if found.contains_replacement_characters:
        raise UnicodeError("it is not UTF-8, Windows-1252, or UTF-16 with a byte-order mark")
    return text


def text_lines(raw: bytes, separator: str | None) -> tuple[Iterator[Line], str]:
    """Return the lines of a delimited file, and the separator between their cells."""
    if hint := re.match(rb"sep=([ -~\t])(?=[\r\n])", raw):  # Excel's way to name it.
        raw, separator = raw[hint.end() :], separator or hint[1].decode()
    separator = separator or _separator(raw[:1_000_000].decode(errors="ignore"))
    return _parsed(io.TextIOWrapper(io.BytesIO(raw), "utf-8", newline=""), separator), separator


def _parsed(stream: Iterable[str], separator: str) -> Iterator[Line]:
    # The parser silently closes a quote at the end. An added line shows if one was open.
    reader, number = _reader(itertools.chain(stream, ["\0"]), separator), 1
    try:
        for cells in reader:
            if cells == ["\0"]:
                return
            yield number, cells
            last, number = number, reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"Line {number} is not valid CSV: {error}. Check its quotes.") from None
    raise ValueError(f"Line {last} opens a quote that is never closed.")


def _reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _are_spaced_columns(lines: list[str]) -> bool:
    """Tell whether spaces separate columns, and not just a number from its unit."""
    header, *rows = (next(_reader([line[:10_000]], " ")) for line in lines)
    widths = {len(row) - len(header) for row in rows}
    if len(header) < 2 or widths not in ({0}, {1}):  # R puts no name above its row names.
        return False
    columns = [set(cells) for cells in zip(*rows, strict=True)]
    numeric = any(all(map(is_number, cells - {"NA"})) for cells in columns)
    return numeric and min(map(len, columns)) > 1


def _separator(text: str) -> str:
    """Return the separator that gives most lines the same number of cells."""
    lines = [line.strip() for line in text.splitlines() if line.strip()][:LINES_TO_JUDGE]
    if lines and not set(SEPARATORS) & set(lines[0]):
        if all(map(NUMBER[","].fullmatch, lines[1:])):
            return "\t"  # One column, perhaps with decimal commas.
        aligned = all(is_number(cell) for line in lines[1:] for cell in line.split(" ") if cell)
        if (aligned and not all(map(is_number, lines[1:]))) or _are_spaced_columns(lines):
            return " "

    def evenness(separator: str) -> int:
        try:
            reader = _reader(io.StringIO(text, newline=""), separator)
            rows = list(itertools.islice(reader, LINES_TO_JUDGE))
        except csv.Error:
            return 0
        widths = Counter(len(row) for row in rows if "".join(row).strip())
        width, count = (widths.most_common(1) or [(1, 0)])[0]
        return count if width > 1 else 0

    return max(SEPARATORS, key=evenness)
