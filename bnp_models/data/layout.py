"""Find the table among a file's lines: its title, its header, its cells and its row labels."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnp_models.data.doubts import warn_of_empty_rows
from bnp_models.data.numerals import MISSING, MISSING_NUMBER, is_number
from bnp_models.data.text_files import Line
from bnp_models.errors import DataWarning, warn

LINES_TO_JUDGE = 1000
LINES_AT_ONCE = 250  # As Python's strings. More take memory, and keep the garbage collector busy.
TOTALS = {"total", "totals", "sum", "grand total", "mean", "average"}


class Grid(NamedTuple):
    """Named columns of text, and the row labels."""

    columns: dict[str, pa.ChunkedArray]
    rows: pd.Index


def as_grid(source: Iterable[Line], header: bool, skip_lines: int) -> Grid:
    """Return the table that these lines hold."""
    top, lines = itertools.tee(itertools.dropwhile(lambda line: line[0] <= skip_lines, source))
    head = _without_notes(_first_filled(top), header)
    del top  # Otherwise `tee` would keep every line for it.
    body, names = head[header:], _names(head) if header else None
    if not body:
        raise ValueError("It has a header, but no rows.")
    length = len(names) if names else max(_used(cells) for _, cells in body)
    rows = itertools.dropwhile(lambda line: line[0] < body[0][0], lines)
    columns, n_empty = _without_empty_rows(_columns(rows, length))
    _refuse_totals(columns[0])
    if names is None:
        warn_of_empty_rows(n_empty)
        columns = list(itertools.dropwhile(lambda cells: not _filled(cells), columns))
        return Grid({f"x{j}": c for j, c in enumerate(columns)}, pd.RangeIndex(len(columns[0])))
    _check_header(names, body, columns)
    grid = _labelled(columns, names)
    if isinstance(grid.rows, pd.RangeIndex):  # Rows with labels do not depend on their positions.
        warn_of_empty_rows(n_empty)
    return grid


def _first_filled(lines: Iterable[Line]) -> list[Line]:
    """Return the first lines that are not blank, by which the layout is judged."""
    stripped = ((number, [cell.strip() for cell in cells]) for number, cells in lines)
    if found := list(itertools.islice((line for line in stripped if any(line[1])), LINES_TO_JUDGE)):
        return found
    raise ValueError("It is empty.")


def _columns(lines: Iterable[Line], length: int) -> list[pa.ChunkedArray]:
    """Return the lines' cells by column, without the spaces around them."""
    parts = []
    for batch in itertools.batched(lines, LINES_AT_ONCE):
        rows = [cells if len(cells) == length else _resized(n, cells, length) for n, cells in batch]
        arrays = (pa.array(cells, pa.string()) for cells in zip(*filter(None, rows), strict=True))
        parts.append(list(map(pc.utf8_trim_whitespace, arrays)))
    return [pa.chunked_array(chunks) for chunks in zip(*filter(None, parts), strict=True)]


def _resized(number: int, cells: list[str], length: int) -> list[str]:
    """Drop a line's empty cells beyond the table, or refuse it. A short blank line gives none."""
    cells = [cell.strip() for cell in cells] or [""]
    if any(cells[length:]) or (len(cells) < length and any(cells)):
        raise ValueError(
            f"Line {number} has {len(cells)} cells, and the table has {length} columns. "
            "Correct or remove it, or set separator= (--separator) or skip_lines= (--skip-lines)."
        )
    return cells[:length] if len(cells) >= length else []


def _without_empty_rows(columns: list[pa.ChunkedArray]) -> tuple[list[pa.ChunkedArray], int]:
    """Drop the empty rows, and count those that lay between others."""
    used = np.zeros(len(columns[0]), bool)
    for cells in columns:
        used |= pc.binary_length(cells).to_numpy() > 0
    if not used.all():
        for j, cells in enumerate(columns):  # In place, so that the file is never held twice.
            columns[j] = cells.filter(used)
    return columns, int(np.sum(~np.trim_zeros(used)))


def _refuse_totals(cells: pa.ChunkedArray) -> None:
    """Refuse a last line such as "Total", unless earlier ones have that word, as a rating may."""
    last = cells[-1].as_py()
    if last.lower().rstrip(":") in TOTALS and pc.index(cells, last).as_py() == len(cells) - 1 > 1:
        raise ValueError(f"Its last line holds {last!r}, not a row. Remove it.")


def _used(cells: list[str]) -> int:
    """Return the position after the last cell that has anything in it."""
    n = len(cells)
    while not cells[n - 1]:
        n -= 1
    return n


def _filled(cells: pa.ChunkedArray) -> bool:
    return bool(pc.max(pc.binary_length(cells)).as_py())


def _without_notes(lines: list[Line], header: bool) -> list[Line]:
    """Drop the titles and comments above the table, and say so."""
    width = Counter(_used(cells) for _, cells in lines[::-1]).most_common(1)[0][0]

    def is_note(cells: list[str]) -> bool:
        short = _used(cells) <= max(width // 2, 1) < width
        return cells[0].startswith("# ") or (short and (header or not is_number(cells[0])))

    n = next((i for i, (_, cells) in enumerate(lines) if not is_note(cells)), 0)
    if width == 1:  # A title is then as wide as the table, and only a blank line sets it apart.
        first = next((i for i, (_, cells) in enumerate(lines[:10]) if is_number(cells[0])), 0)
        top = first - header
        if top > n and lines[top][0] > lines[top - 1][0] + 1:
            n = top if lines[top][1][0].lower() not in MISSING_NUMBER else n
    if n:
        shown = repr(" ".join(lines[0][1]).strip()[:40])
        warn(f"Lines before line {lines[n][0]} are read as a title: {shown}.", DataWarning)
    return lines[n:]


def _names(lines: list[Line]) -> list[str]:
    """Return the header's names, unless it looks like a row of numbers."""
    (number, cells), *body = lines
    names = cells[: _used(cells)]
    positions = [str(j) for j in range(len(names))]  # As pandas names an array's columns.
    counting = len(names) > 2 and names in (positions, ["", *positions[:-1]])
    labels = [name for name in names if name.lower() not in MISSING_NUMBER and not is_number(name)]
    fractions = any(is_number(name) and not name.isdecimal() for name in names)
    if not (labels or counting) or (fractions and len(labels) <= len(names) / 2):
        raise ValueError(
            f"Line {number} holds numbers. Name the columns, or pass header=False (--no-header)."
        )
    longer = all(len(row) == len(cells) + 1 and row[-1] for _, row in body)
    return ["", *names] if longer and cells[-1] else names  # R puts no name above its row names.


def _check_header(names: list[str], body: list[Line], columns: list[pa.ChunkedArray]) -> None:
    """Point out a header that looks like a row, and a first row that looks like a header."""
    sample = list(zip(*(cells[: len(names)] for _, cells in body[:50]), strict=True))
    numeric = [j for j, cells in enumerate(sample) if 2 * sum(map(is_number, cells)) > len(cells)]
    tops = [sample[j][0] for j in numeric]
    if not any(map(is_number, tops)) and (text := [t for t in tops if t.lower() not in MISSING]):
        warn(
            f"Line {body[0][0]} has {text[0]!r} and no numbers. If it holds units, remove it. If "
            f"it is the header, set skip_lines={body[0][0] - 1} (--skip-lines).",
            DataWarning,
        )
    labelled = [j for j, name in enumerate(names) if name and j not in numeric]
    if labelled and all(pc.index(columns[j], names[j]).as_py() >= 0 for j in labelled):
        warn(
            f"The column name {names[labelled[0]]!r} is also one of its cells. If the file has no "
            "header, pass header=False (--no-header). If the header is repeated, remove that line.",
            DataWarning,
        )


def _labelled(columns: list[pa.ChunkedArray], names: list[str]) -> Grid:
    """Name the columns. Empty nameless ones are dropped, and a first nameless one labels rows."""
    kept = [j for j, name in enumerate(names) if name or _filled(columns[j])]
    names = [names[j] or ("" if j == kept[0] else f"x{j}") for j in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"Column {repeated[0]!r} appears twice. Rename one, or pass header=False (--no-header)."
        )
    named = {name: columns[j] for name, j in zip(names, kept, strict=True)}
    if (labels := named.pop("", None)) is None:
        return Grid(named, pd.RangeIndex(len(columns[0])))
    if pc.all(pc.match_substring_regex(labels, r"^(0|-?[1-9]\d{0,17})$")).as_py():  # Not "007".
        labels = labels.cast(pa.int64())
    return Grid(named, pd.Index(labels.to_numpy()))
