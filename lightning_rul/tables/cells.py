"""From a file to a table of cells under their column names."""

import codecs
import csv
import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import nasa
from lightning_rul.tables.names import key
from lightning_rul.tables.values import MISSING, decimal_mark

MAX_CELLS = 300_000_000
SAMPLE_BYTES, SAMPLE_ROWS = 4_000_000, 60
EXCEL, PARQUET = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *EXCEL, *PARQUET)
# A table is mostly digits, too little to tell every encoding from every other. These are what spreadsheets save.
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "gb18030", "cp932", "cp1251"]

TextColumns = Callable[[list[str]], list[str]]  # picks the columns to keep as typed


@dataclass(frozen=True)
class FileFormat:
    """What a user can say about a file that it does not show itself.

    Args:
        sheet: The sheet of a workbook with several.
        encoding: The encoding of a text file, if its names come out garbled.
        decimal: The decimal mark, if the table has only numbers like 1,234.
        day_first: Whether 01/02/2024 is the first of February. Null: as the table shows, else as in training.
        unit_column: The column that names the machine, if it is not called as in training.
        time_column: The time column, if it is not called as in training. Its unit of time must be the same.
    """

    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    day_first: bool | None = None
    unit_column: str | None = None
    time_column: str | None = None

    @property
    def mark(self) -> str | None:
        """The decimal mark as a character."""
        return {"point": ".", "comma": ","}.get(self.decimal or "")


def read_cells(
    source: Path | pd.DataFrame, form: FileFormat, text_columns: TextColumns
) -> pd.DataFrame:
    """The table in `source`, without empty rows. `attrs["decimal"]` is its decimal mark, if that is known."""
    if isinstance(source, pd.DataFrame):
        levels = [name for name in source.index.names if name and name not in source]
        return _tidy(
            (source.reset_index(levels) if levels else source).reset_index(drop=True),
            "The table",
            form.mark,
        )
    require(source.is_file(), f"{source} does not exist.")
    try:
        if source.suffix.lower() in PARQUET:
            from pyarrow.parquet import read_metadata

            metadata = read_metadata(source)
            require_size(metadata.num_rows * metadata.num_columns, source)
            return read_cells(pd.read_parquet(source), form, text_columns)
        if source.suffix.lower() in EXCEL or zipfile.is_zipfile(source):
            return _read_workbook(source, form)
        return _read_text(source, form, text_columns)
    except UserError:
        raise
    except (UnicodeError, LookupError) as error:
        raise UserError(
            f"{source} cannot be decoded ({error}). Name its encoding with --data.encoding."
        ) from error
    except (ValueError, csv.Error) as error:
        raise UserError(f"{source} cannot be read as a table: {str(error).strip()}") from error


def require_size(cells: float, source: Any) -> None:
    """Refuse a table that would take more than about 8 GB."""
    require(
        cells <= MAX_CELLS,
        f"{source} has about {cells:,.0f} cells, and the limit is {MAX_CELLS:,}. "
        "Average the readings over each cycle or hour, or leave out units or columns.",
    )


def _read_text(path: Path, form: FileFormat, text_columns: TextColumns) -> pd.DataFrame:
    import clevercsv

    encoding = form.encoding or _encoding(path)
    encoding = "utf_8_sig" if codecs.lookup(encoding).name in ("ascii", "utf-8") else encoding
    with path.open(encoding=encoding) as file:
        lines = [line for _, line in zip(range(SAMPLE_ROWS), file, strict=False)]
    body = [line.strip(" \n") + "\n" for line in lines if line.strip()]
    require(body, f"{path} is empty.")
    dialect = clevercsv.Sniffer().sniff(
        "".join(body[len(body) // 3 :]), delimiters=[",", ";", "\t", "|"]
    )
    separator = (dialect and dialect.delimiter) or " "
    quote = (dialect and dialect.quotechar) or '"'
    split = csv.reader(
        (line.strip() if separator == " " else line for line in lines),
        delimiter=separator,
        quotechar=quote,
        skipinitialspace=True,
    )
    rows = list(split)
    width = max(map(len, rows))
    require_size(path.stat().st_size / max(len(lines[-1]), width) * width, path)
    start, names = _header(rows, width, path)
    decimal = form.mark or decimal_mark(cell for row in rows[start:] for cell in row)
    typed = text_columns(names)
    with (
        warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        path.open(encoding=encoding) as file,
    ):
        table = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            quotechar=quote,
            skipinitialspace=True,
            skiprows=start,
            header=None,
            names=range(width),
            decimal=decimal or ".",
            dtype={index: str for index, name in enumerate(names) if name in typed},
            keep_default_na=False,
            na_values={
                index: [""] if name in typed else MISSING for index, name in enumerate(names)
            },
        )
    table = _tidy(table.set_axis(names, axis=1), path, decimal)
    _refuse_cut(path, separator, table.shape[1])
    if separator == " " and (short := table.iloc[:, -1].isna() & table.iloc[:, 1].notna()).any():
        raise UserError(
            f"Row {short.argmax() + 1} of {path} lacks a value, and spaces cannot show which. Use commas."
        )
    return table


def _encoding(path: Path) -> str:
    import charset_normalizer

    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        sample += b"" if b"\0" in sample else file.readline()  # do not end within a character
    found = [
        match.encoding for match in charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS)
    ]
    require(
        found,
        f"{path} is not a table in text, Excel or Parquet form. If it is text, give --data.encoding.",
    )
    return (
        "utf_8" if "utf_8" in found else found[0]
    )  # even if another reading scores as better prose


def _refuse_cut(path: Path, separator: str, columns: int) -> None:
    """A file that stops within its last row would give that row, the one that a prediction is for, wrong readings."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 100_000))
        unended = re.split(rb"[\r\n]", file.read())[-1]
    require(
        separator == " "
        or not 0 < unended.count(separator.encode()) < columns - 1
        or not re.search(rb"\d[.,]?$", unended),
        f"{path} is cut short: its last row stops after {unended.count(separator.encode()) + 1} of {columns} columns.",
    )


def _read_workbook(path: Path, form: FileFormat) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            merges = path.suffix.lower() != ".ods"  # calamine cannot read those
            sheets = {name: _rows(book, name, merges) for name in book.sheet_names}
    except CalamineError as error:
        raise UserError(f"{path} is not a whole workbook ({error}). Save it again.") from error
    tables = [name for name, rows in sheets.items() if len(rows) > 1 and len(rows[0]) > 1]
    chosen = form.sheet or (tables[0] if len(tables) == 1 else None)
    require(
        chosen in tables,
        f"Choose the sheet of {path} with --data.sheet. Its tables: {', '.join(tables) or 'none'}.",
    )
    rows = sheets[str(chosen)]
    start, names = _header(
        [[str(cell) for cell in row] for row in rows[:SAMPLE_ROWS]], len(rows[0]), path
    )
    table = pd.DataFrame(rows[start:], columns=names, dtype=object)
    return _tidy(table.mask(table == "").infer_objects(), path, form.mark)


def _rows(book: Any, name: str, merges: bool) -> list[list[Any]]:
    """The sheet's cells. One that is merged over several rows, as a unit's name often is, holds for each of them."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows, (above, before) = sheet.to_python(), sheet.start or (0, 0)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        if top >= above and 0 <= left - before < sheet.width:
            for row in rows[top - above + 1 : bottom - above + 1]:
                row[left - before] = rows[top - above][left - before]
    return rows


def _header(rows: list[list[str]], width: int, path: Path) -> tuple[int, list[str]]:
    """The first row of data, and the column names: the fullest row above the numbers, and of equals the first."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    numbers = [
        sum(cell.lstrip("+-−.,")[:1].isdigit() and not cell[-1].isalpha() for cell in row)
        for row in filled
    ]
    words = [len(row) - count for row, count in zip(filled, numbers, strict=True)]
    typical = sorted(count for count in map(len, filled) if count)[-1 - sum(map(bool, filled)) // 2]
    require(
        typical > 1,
        f"{path} has only one column. Separate them with commas, semicolons, tabs or spaces.",
    )
    data = [
        i
        for i, row in enumerate(filled)
        if len(row) > typical / 2 and numbers[i] >= max(1, max(numbers) / 2)
    ]
    require(data, f"{path} has no rows with numbers.")
    above = [i for i in range(data[0]) if len(filled[i]) > typical / 2 and words[i]]
    if not above:
        is_nasa = typical == len(nasa.COLUMNS)
        names = nasa.COLUMNS if is_nasa else [f"column_{number + 1}" for number in range(typical)]
        return data[0], [*names, *[""] * (width - len(names))]
    header = min(above, key=lambda i: (abs(len(rows[i]) - len(rows[data[0]])), -len(filled[i])))
    return header + 1, [
        *(cell.strip() for cell in rows[header]),
        *[""] * (width - len(rows[header])),
    ]


def _tidy(table: pd.DataFrame, source: Any, decimal: str | None) -> pd.DataFrame:
    """`table`, which this may change, with clean names and without remarks or empty columns."""
    typed = table.columns.tolist()
    names = [
        " ".join(str(name).split()) or f"unnamed {number + 1}" for number, name in enumerate(typed)
    ]
    keys = [key(name) for name in names]
    twice = [name for name in names if keys.count(key(name)) > 1]
    require(
        not twice,
        f"{source} has columns that cannot be told apart: {', '.join(twice)}. Rename one.",
    )
    if names != typed:
        table.columns = names
    kinds = table.dtypes.tolist()
    for name, kind in zip(names, kinds, strict=True):
        if kind == np.dtype(object) and not all(
            map(pd.api.types.is_scalar, table[name].dropna()[:10])
        ):
            table[name] = table[name].astype(
                str
            )  # lists, such as spectra, are then left out like any long text
    filled = ~table.isna().to_numpy(bool)
    # A row with one cell is a remark, and one that repeats the header is where two exports were joined.
    keep = filled.sum(1) > 1
    if len(names) > 1 and not any(pd.api.types.is_numeric_dtype(kind) for kind in kinds[:2]):
        keep &= ~((table.iloc[:, 0] == names[0]) & (table.iloc[:, 1] == names[1])).to_numpy(
            bool, na_value=False
        )
    used = [
        bool(some) or not name.startswith("unnamed ")
        for name, some in zip(names, filled.any(0), strict=True)
    ]
    if not (keep.all() and all(used)):
        table = table.loc[keep, used].reset_index(drop=True)
    require(len(table), f"{source} has no rows.")
    table.attrs = {"decimal": decimal}
    return table
