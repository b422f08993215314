"""Read a table from a file, as people save them."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from bnp_models.errors import DataWarning, warn
from bnp_models.inputs.arguments import check_choice, check_count
from bnp_models.inputs.grids import Lines, sheet_lines, text_lines
from bnp_models.inputs.numerals import MISSING_NUMBER, is_number, typed

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How .xlsx or .ods, and .xls, begin.
TOTALS = {"total", "totals", "sum", "grand total", "mean", "average"}


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_lines: int = 0,
    text: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file.

    The separator, the decimal mark, the encoding, title lines, blank lines and the usual
    spellings of a missing value are recognised. Where a file could be read in two ways, the error
    names the argument that settles it.

    Parameters
    ----------
    path : str or path
        The kind of file is told from its content.
    header : bool, default True
        Whether the table's first line names the columns. If not, they are ``x0``, ``x1``, ...
    separator : str, optional
        The character between cells. Default: whichever of tab, ``;``, ``|`` and ``,`` fits.
    decimal : {".", ","}, optional
        The decimal mark. The other one may group thousands.
    encoding : str, optional
        Default: UTF-8, UTF-16 or Windows-1252, whichever fits.
    sheet : str, optional
        Which sheet of a workbook, if several have cells.
    skip_lines : int, default 0
        Ignore this many lines at the top.
    text : bool, default False
        Keep cells as they were typed, as the names of a network's nodes should be.

    Returns
    -------
    pandas.DataFrame
        Numbers are floats. A first column with no name becomes the row labels.
    """
    file, skipped = Path(path), check_count("skip_lines", skip_lines, 0)
    check_choice("decimal", decimal, (None, ".", ","))
    if separator is not None and len(separator := separator.replace("\\t", "\t")) != 1:
        raise ValueError(f"separator must be one character, got {separator!r}.")
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {file}.")
    with file.open("rb") as stream:
        start = stream.read(4)
    try:
        if start == b"PAR1":
            return pd.read_parquet(file)
        if start in WORKBOOKS:
            lines = sheet_lines(file, sheet)
        else:
            lines, separator = text_lines(file, separator, encoding)
        grid = _as_grid([each for each in lines if each[0] > skipped and any(each[1])], header)
        return grid.replace("", None) if text else typed(grid, decimal, separator)
    except (OSError, MemoryError, Warning):
        raise
    except Exception as error:  # Each parser has its own errors for a damaged file.
        raise ValueError(f"Cannot read {file.name}. {error}") from None


def _used(cells: list[str]) -> int:
    """Return the position after the last cell that has anything in it."""
    n = len(cells)
    while not cells[n - 1]:
        n -= 1
    return n


def _as_grid(lines: Lines, header: bool) -> pd.DataFrame:
    """Find the table among a file's lines, none of which is blank."""
    if not lines:
        raise ValueError("It is empty.")
    width = max(Counter(_used(cells) for _, cells in lines[::-1][:1000]).most_common(1)[0][0], 1)
    lines = _without_notes(lines, width, header)
    names = _names(*lines[0], lines[1:]) if header else None
    body = lines[header:]
    if not body:
        raise ValueError("It has a header, but no rows.")
    length = len(names) if names else max(_used(cells) for _, cells in body)
    for number, cells in body:
        if len(cells) < length or (len(cells) > length and _used(cells) > length):
            raise ValueError(
                f"Line {number} has {len(cells)} cells, and the table has {length} columns. "
                "Correct or remove it, or set separator= (--separator) or "
                "skip_lines= (--skip-lines)."
            )
    if len(body) > 2 and body[-1][1][0].lower().rstrip(":") in TOTALS:
        raise ValueError(f"Line {body[-1][0]} holds {body[-1][1][0]!r}, not a row. Remove it.")
    grid = pd.DataFrame(np.array([cells[:length] for _, cells in body], object))
    return _labelled(grid, names) if names else grid.rename(columns="x{}".format)


def _without_notes(lines: Lines, width: int, header: bool) -> Lines:
    """Drop the titles and comments above the table, and say so."""

    def is_note(cells: list[str]) -> bool:
        short = _used(cells) <= max(width // 2, 1) < width
        return cells[0].startswith("# ") or (short and (header or not is_number(cells[0])))

    n = next((i for i, (_, cells) in enumerate(lines) if not is_note(cells)), 0)
    if n:
        shown = repr(" ".join(lines[0][1]).strip()[:40])
        warn(f"Lines before line {lines[n][0]} are read as a title: {shown}.", DataWarning)
    return lines[n:]


def _names(number: int, cells: list[str], body: Lines) -> list[str]:
    names = cells[: _used(cells)]
    counting = names in (
        [str(j) for j in range(len(names))],
        ["", *map(str, range(len(names) - 1))],
    )
    labels = [name for name in names if name.lower() not in MISSING_NUMBER and not is_number(name)]
    fractions = any(is_number(name) and not name.isdecimal() for name in names)
    if not (labels or (counting and len(names) > 2)) or (
        fractions and len(labels) <= len(names) / 2
    ):
        raise ValueError(
            f"Line {number} holds numbers. Name the columns, or pass header=False (--no-header)."
        )
    longer = all(len(row) == len(cells) + 1 and row[-1] for _, row in body)
    return ["", *names] if longer and cells[-1] else names  # R puts no name above its row names.


def _labelled(grid: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Name the columns. Nameless ones are padding, or the row labels."""
    filled = (grid != "").any().to_numpy()
    kept = [j for j, name in enumerate(names) if name or filled[j]]
    grid, names = grid.iloc[:, kept], [names[j] or f"x{j}" * (j != kept[0]) for j in kept]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Column {repeated[0]!r} appears twice. Rename one.")
    grid = grid.set_axis(names, axis=1)
    if names[0] or len(names) == 1:
        return grid
    labels = pd.Index(grid[""].to_numpy())
    return grid.drop(columns="").set_axis(
        labels.astype(int) if labels.str.isdecimal().all() else labels
    )
