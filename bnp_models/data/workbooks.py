"""Read a workbook's sheet as lines of text cells."""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from bnp_models.data.sizes import require_room
from bnp_models.data.text import quoted
from bnp_models.data.text_files import FORMATS, Line

BYTES_PER_CELL = 32  # The reader holds every cell between a sheet's corners, filled or not.
MANY_CELLS, LEAST_FILLED = 1_000_000, 0.01


def sheet_lines(path: Path, name: str | None, decimal: str | None) -> Iterator[Line]:
    """Return the lines of a workbook's one visible sheet with cells, or of the chosen one."""
    try:
        with path.open("rb") as stream:  # Given a path, the reader would trust the suffix.
            workbook = CalamineWorkbook.from_filelike(stream)
    except CalamineError as error:
        raise ValueError(
            f"It is an archive or a document, not a table, or else a damaged workbook "
            f"({error}). {FORMATS}"
        ) from None
    with workbook:
        sheet = _chosen(workbook, name)
    _require_table(sheet)

    def as_text(cell: object) -> str:
        if not isinstance(cell, float):
            return unicodedata.normalize("NFC", str(cell))
        if cell.is_integer():
            return str(int(cell))
        # A stored number is never in doubt, so 1.234 must not look like grouped thousands.
        return re.sub(r"\.\d{3}$", r"\g<0>0", str(cell)).replace(".", decimal or ".")

    return ((n, list(map(as_text, row))) for n, row in enumerate(sheet.iter_rows(), 1))


def _chosen(workbook: CalamineWorkbook, name: str | None) -> CalamineSheet:
    shown = {
        each.name: each.visible == SheetVisibleEnum.Visible
        for each in workbook.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet
    }
    load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if name in shown and (sheet := load(str(name))).height:
        return sheet
    visible, hidden, found = list[str](), list[str](), None
    for each in shown:
        if (sheet := load(each)).height:
            (visible if shown[each] else hidden).append(each)
            found = sheet if shown[each] else found
    if not visible and not hidden:
        raise ValueError("It is empty.")
    if name is None and found and len(visible) == 1:
        return found
    names = [quoted(visible)] * bool(visible) + [f"the hidden {quoted(hidden)}"] * bool(hidden)
    raise ValueError(f"Choose one of its sheets, {' or '.join(names)}, with sheet= (--sheet).")


def _require_table(sheet: CalamineSheet) -> None:
    """Refuse a sheet that a stray cell has stretched, or that is too large."""
    last_row, last_column = sheet.end or (0, 0)
    if (n_cells := (last_row + 1) * sheet.width) > MANY_CELLS:
        filled = sum(len(row) - row.count("") for row in sheet.iter_rows())
        if filled < LEAST_FILLED * n_cells:
            raise ValueError(
                f"Its sheet {sheet.name!r} spans {last_row + 1:,} rows and {last_column + 1:,} "
                f"columns, and only {filled:,} cells are filled. Remove those outside the table."
            )
    require_room(BYTES_PER_CELL * n_cells)
