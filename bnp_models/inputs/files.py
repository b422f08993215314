"""Read a table from a file, as people save them."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnp_models.inputs.arguments import check_choice, check_count
from bnp_models.inputs.doubts import warn_of_last_row
from bnp_models.inputs.grids import Line, TextFile, sheet_lines
from bnp_models.inputs.layout import as_grid
from bnp_models.inputs.numerals import typed
from bnp_models.inputs.table import quoted

WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How .xlsx or .ods, and .xls, begin.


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
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file.

    The separator, the decimal mark, the encoding, title lines, blank lines and the usual
    spellings of a missing value are recognised. Where a file could be read in two ways, the error
    names the argument that settles it.

    Parameters
    ----------
    path : str or path
        The kind of file is told from its content. Text may be compressed with gzip.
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
        Which sheet of a workbook, if several have cells.
    skip_lines : int, default 0
        Ignore this many lines at the top.
    text : bool or collection of str, default False
        Columns of codes, such as ``007`` or ``250.10``, that must not become numbers. With True,
        every cell is kept as it was typed and only empty ones are missing, as suits an edge list.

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
    codes = [text] if isinstance(text, str) else [] if isinstance(text, bool) else list(text)
    try:
        if start == b"PAR1":
            return pd.read_parquet(file) if text is True else _read_parquet(file, decimal, codes)
        lines: Iterable[Line]
        if start in WORKBOOKS:
            lines = sheet_lines(file, sheet, decimal)
        else:
            lines = TextFile(file, separator, encoding)
            separator = lines.separator
        columns, rows = as_grid(lines, header, skipped)
        del lines  # The file's bytes need not outlive this.
        if text is True:
            cells = {name: column.to_numpy() for name, column in columns.items()}
            return pd.DataFrame(cells, rows).replace("", None)
        _require_columns(codes, list(columns))
        frame = pd.DataFrame(typed(columns, decimal, separator, codes), rows, copy=False)
        warn_of_last_row(frame)
        return frame
    except (OSError, MemoryError, Warning):
        raise
    except Exception as error:  # Each parser has its own errors for a damaged file.
        raise ValueError(f"Cannot read {file.name}. {error}") from None


def _require_columns(wanted: list[str], names: list[str]) -> None:
    if unknown := [name for name in wanted if name not in names]:
        raise ValueError(f"It has no column {quoted(unknown)}. The columns are {quoted(names)}.")


def _read_parquet(file: Path, decimal: str | None, codes: list[str]) -> pd.DataFrame:
    """Keep the stored types, but read columns of text as those of any other file."""
    frame = pd.read_parquet(file)
    _require_columns(codes, list(map(str, frame)))
    texts = {}
    for name, cells in frame.items():
        if len(cells) and pd.api.types.infer_dtype(cells) == "string":
            column = pa.chunked_array([cells.to_numpy(object, na_value="")], pa.string())
            texts[name] = pc.utf8_trim_whitespace(column)
    for name, values in typed(texts, decimal, None, codes).items():
        frame[name] = values
    return frame
