"""Read a table from a file, as people save them."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnp_models.inputs.arguments import check_choice, check_count
from bnp_models.inputs.grids import Line, TextFile, sheet_lines
from bnp_models.inputs.layout import as_grid
from bnp_models.inputs.numerals import typed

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
        The character between cells. Default: whichever of tab, ``;``, ``|`` and ``,`` fits, or
        spaces between numbers.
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
            return pd.read_parquet(file) if text else _read_parquet(file, decimal)
        lines: Iterable[Line]
        if start in WORKBOOKS:
            lines = sheet_lines(file, sheet, decimal)
        else:
            lines = TextFile(file, separator, encoding)
            separator = lines.separator
        columns, rows = as_grid(lines, header, skipped)
        del lines  # The file's bytes need not outlive this.
        if text:
            cells = {name: column.to_numpy() for name, column in columns.items()}
            return pd.DataFrame(cells, rows).replace("", None)
        return pd.DataFrame(typed(columns, decimal, separator), rows, copy=False)
    except (OSError, MemoryError, Warning):
        raise
    except Exception as error:  # Each parser has its own errors for a damaged file.
        raise ValueError(f"Cannot read {file.name}. {error}") from None


def _read_parquet(file: Path, decimal: str | None) -> pd.DataFrame:
    """Keep the stored types, but read columns of text as those of any other file."""
    frame = pd.read_parquet(file)
    texts = {}
    for name, cells in frame.items():
        if len(cells) and pd.api.types.infer_dtype(cells) == "string":
            column = pa.chunked_array([cells.to_numpy(object, na_value="")], pa.string())
            texts[name] = pc.utf8_trim_whitespace(column)
    for name, values in typed(texts, decimal, None).items():
        frame[name] = values
    return frame
