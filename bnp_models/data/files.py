"""Read a table from a file, as people save them."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnp_models.data.arguments import Code, MissingCodes, check_choice, check_count
from bnp_models.data.codes import chosen_codes, without_codes
from bnp_models.data.doubts import warn_of_last_row
from bnp_models.data.layout import as_grid
from bnp_models.data.numerals import typed
from bnp_models.data.sizes import require_room, zip_size
from bnp_models.data.text import quoted
from bnp_models.data.text_files import text_lines, text_of
from bnp_models.data.typed_files import (
    JSON,
    PARQUET,
    STATA,
    read_json,
    read_parquet,
    read_parts,
    read_stata,
    start_of,
)
from bnp_models.data.workbooks import sheet_lines

ZIP, XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # How .xlsx or .ods, and .xls, begin.


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_lines: int = 0,
    text: bool | Collection[str] = False,
    missing: MissingCodes = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, JSON Lines or Stata file.

    The separator, the decimal mark, the encoding, title lines, blank lines and the usual
    spellings of a missing value are recognised. Where a file could be read in two ways, the error
    names the argument that settles it.

    Parameters
    ----------
    path : str or path
        The kind of file is told from its content. Text may be compressed with gzip. A folder
        must hold the parts of one Parquet table. What is compressed may expand to 1 GB.
    header : bool, default True
        Whether the table's first line names the columns. If not, they are ``x0``, ``x1``, ...
    separator : str, optional
        The character between cells. Default: whichever of tab, ``;``, ``|`` and ``,`` fits, or
        else spaces.
    decimal : {".", ","}, optional
        The decimal mark. The other one may group thousands.
    encoding : str, optional
        Default: UTF-8, UTF-16 or Windows-1252, whichever fits.
    sheet : str, optional
        Which sheet of a workbook, if several visible ones have cells. It may be a hidden one.
    skip_lines : int, default 0
        Ignore this many lines at the top.
    text : bool or collection of str, default False
        Columns of codes, such as ``07`` or ``250.10``, that must not become numbers. With True,
        every cell is kept as it was typed and only empty ones are missing, as suits an edge list.
    missing : list or dict, optional
        More codes that mean "no answer", such as ``[99, "refused"]``, for all columns or by column.
        Default: numbers stay as they are. A model looks for codes among them in either case,
        unless it is given `missing` too.

    Returns
    -------
    pandas.DataFrame
        Numbers are floats, unless the file stores another type. Codes such as ``02134`` stay text.
        A first column with no name becomes the row labels.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> bnp.datasets.faithful().to_csv("geyser.csv", sep=";", decimal=",", index=False)
    >>> bnp.read_table("geyser.csv")["eruptions"].head(2).tolist()
    [3.6, 1.8]
    """
    file, skipped = Path(path), check_count("skip_lines", skip_lines, 0)
    check_choice("decimal", decimal, (None, ".", ","))
    if separator is not None and len(separator := separator.replace("\\t", "\t")) != 1:
        raise ValueError(f"separator must be one character, got {separator!r}.")
    if not file.is_file() and not file.is_dir():
        raise FileNotFoundError(f"There is no file {file}.")
    codes = [text] if isinstance(text, str) else [] if isinstance(text, bool) else list(text)
    try:
        if file.is_dir():
            frame, padded = read_parts(file)
            return _from_stored(frame, decimal, text is True, [*codes, *padded], missing)
        if (start := start_of(file)) == PARQUET or STATA.match(start):
            frame = read_parquet(file) if start == PARQUET else read_stata(file, missing)
            return _from_stored(frame, decimal, text is True, codes, missing)
        if start in (ZIP, XLS):
            require_room(zip_size(file) if start == ZIP else 0)
            lines = sheet_lines(file, sheet, decimal)
        elif JSON.match(raw := text_of(file, separator, encoding)):
            return _from_stored(read_json(raw), decimal, text is True, codes, missing)
        else:
            lines, separator = text_lines(raw, separator)
            del raw  # So that the file's bytes are freed with its last line.
        columns, rows = as_grid(lines, header, skipped)
        _require_columns(codes, list(columns))
        absent = chosen_codes(missing, columns)
        if text is True:
            cells = {name: column.to_numpy() for name, column in columns.items()}
            return _without(pd.DataFrame(cells, rows).replace("", None), absent)
        frame = pd.DataFrame(typed(columns, decimal, separator, codes, absent), rows, copy=False)
        warn_of_last_row(frame)
        return _without(frame, absent)
    except (OSError, MemoryError, Warning):
        raise
    except Exception as error:  # Each parser has its own errors for a damaged file.
        raise ValueError(f"Cannot read {file.name or file}. {error}") from None


def _require_columns(wanted: list[str], names: list[str]) -> None:
    if unknown := [name for name in wanted if name not in names]:
        raise ValueError(f"It has no column {quoted(unknown)}. The columns are {quoted(names)}.")


def _from_stored(
    frame: pd.DataFrame, decimal: str | None, as_is: bool, codes: list[str], missing: MissingCodes
) -> pd.DataFrame:
    """Keep the stored types, but read columns of text as those of any other file."""
    _require_columns(codes, names := list(map(str, frame)))
    texts, absent = {}, chosen_codes(missing, names)
    for name, cells in frame.items():
        if not as_is and _has_text(cells):
            spelled = cells.where(cells.notna(), "").astype(str).to_numpy(object)
            texts[name] = pc.utf8_trim_whitespace(pa.chunked_array([spelled], pa.string()))
    for name, values in typed(texts, decimal, None, codes, absent).items():
        frame[name] = values
    return _without(frame, absent)


def _has_text(cells: pd.Series) -> bool:
    """Tell a column of text. In JSON, text may be mixed with numbers."""
    content = pd.api.types.infer_dtype(cells)
    mixed = content in ("mixed", "mixed-integer") and all(map(pd.api.types.is_scalar, cells))
    return len(cells) > 0 and (content == "string" or mixed)


def _without(frame: pd.DataFrame, absent: Mapping[str, Collection[Code]]) -> pd.DataFrame:
    for name in (name for name in frame if absent.get(str(name))):
        frame[name] = without_codes(frame[name], absent[str(name)])
    return frame
