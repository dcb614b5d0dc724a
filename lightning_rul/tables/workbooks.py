"""Tables in Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from lightning_rul.errors import UserError
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.files import File
from lightning_rul.tables.grid import SAMPLE_ROWS, find_header

BYTES_PER_CELL = 25  # of a sheet's XML
START_BYTES = 2000  # within which a sheet states its extent


class SeveralSheets(UserError):
    """It is not clear which of the `sheets` to read."""

    def __init__(self, message: str, sheets: list[str] | None = None) -> None:
        super().__init__(message)
        self.sheets = sheets or []


def read_workbook(path: Path, name: File, form: FileFormat) -> pd.DataFrame:
    """The table on the sheet that `form` names, or on the only sheet that has one."""
    with_merges = name.suffix != ".ods"  # calamine cannot read those of OpenDocument
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheets = {sheet: _read_sheet(book, sheet, with_merges) for sheet in book.sheet_names}
    except CalamineError as error:
        raise UserError(f"{name} is not a whole workbook ({error}). Save it again.") from error
    tables = [sheet for sheet, rows in sheets.items() if rows and len(rows[0]) > 1]
    tables = [sheet for sheet in tables if len(sheets[sheet]) > 1] or tables
    chosen = form.sheet or (tables[0] if len(tables) == 1 else None)
    if chosen is None or chosen not in tables:
        listed = ", ".join(tables) or "none"
        message = f"Choose the sheet of {name} with --data.sheet. Its tables: {listed}."
        raise SeveralSheets(message, tables)

    rows = sheets[chosen]
    sample = [[str(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]
    names, first_data_row = find_header(sample, len(rows[0]), name)
    table = pd.DataFrame(rows[first_data_row:], columns=names, dtype=object)
    return table.mask(table == "").infer_objects()


def workbook_cells(path: Path) -> float:
    """About how many cells the workbook has, without reading them."""
    if not zipfile.is_zipfile(path):  # the old binary form, which is not packed
        return path.stat().st_size / BYTES_PER_CELL
    cells = 0.0
    with zipfile.ZipFile(path) as book:
        for entry in book.infolist():
            with book.open(entry) as content:
                stated = _stated_cells(content.read(START_BYTES))
            cells += max(stated, entry.file_size / BYTES_PER_CELL)
    return cells


def _stated_cells(start: bytes) -> int:
    """The cells from A1 to the corner that a sheet states. The empty ones take memory too."""
    corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', start)
    if corner is None:
        return 0
    columns = 0
    for letter in corner[1]:
        columns = 26 * columns + letter - ord("A") + 1
    return columns * int(corner[2])


def _read_sheet(book: CalamineWorkbook, name: str, with_merges: bool) -> list[list[Any]]:
    """A sheet's cells. One merged over several rows, as a unit's name often is, holds for each."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=with_merges)
    rows = sheet.to_python()
    if not with_merges:
        return rows
    first_row, first_column = sheet.start or (0, 0)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        top -= first_row
        bottom -= first_row
        left -= first_column
        if top >= 0 and 0 <= left < sheet.width:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows
