"""Tables in Excel and OpenDocument workbooks."""

from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from lightning_rul.errors import UserError
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.grid import SAMPLE_ROWS, find_header, tidy


def read_workbook(path: Path, form: FileFormat) -> pd.DataFrame:
    """The table on the sheet that `form` names, or on the only sheet that has one."""
    with_merges = path.suffix.lower() != ".ods"  # calamine cannot read those of OpenDocument
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheets = {name: _read_sheet(book, name, with_merges) for name in book.sheet_names}
    except CalamineError as error:
        raise UserError(f"{path} is not a whole workbook ({error}). Save it again.") from error
    tables = [name for name, rows in sheets.items() if len(rows) > 1 and len(rows[0]) > 1]
    chosen = form.sheet or (tables[0] if len(tables) == 1 else None)
    if chosen is None or chosen not in tables:
        listed = ", ".join(tables) or "none"
        raise UserError(f"Choose the sheet of {path} with --data.sheet. Its tables: {listed}.")

    rows = sheets[chosen]
    sample = [[str(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]
    names, first_data_row = find_header(sample, len(rows[0]), path)
    table = pd.DataFrame(rows[first_data_row:], columns=names, dtype=object)
    return tidy(table.mask(table == "").infer_objects(), path, form.decimal_mark)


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
