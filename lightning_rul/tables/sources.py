"""A file, a DataFrame or a folder of files as one table."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import names
from lightning_rul.tables.cells import SUFFIXES, cells_of_frame, read_cells
from lightning_rul.tables.file_format import FileFormat, require_size
from lightning_rul.tables.text_files import TextColumns

Source: TypeAlias = str | Path | pd.DataFrame
FILE = "(file)"  # the column that says where a folder's row came from


def files_of(source: Source | None) -> list[Path]:
    """The files that `source` consists of."""
    if source is None or isinstance(source, pd.DataFrame):
        return []
    path = Path(source).expanduser()
    if not path.is_dir():
        return [path]
    # Office keeps a lock file, "~$name", beside each open workbook.
    visible = [file for file in path.iterdir() if not file.name.startswith((".", "~"))]
    files = [file for file in visible if file.suffix.lower() in SUFFIXES]
    require(files, f"{path} holds no tables: no file ends in {', '.join(SUFFIXES)}.")
    return sorted(files)


def columns_of(table: pd.DataFrame) -> list[str]:
    """The columns that the user's table has."""
    return [name for name in table.columns.tolist() if name != FILE]


def read_source(source: Source, form: FileFormat, unit_column: str | None) -> pd.DataFrame:
    """The cells of `source`.

    `attrs["name"]` is a single file's name. `attrs["partial"]` lists the columns that some of a
    folder's files lack.
    """
    if isinstance(source, pd.DataFrame):
        return cells_of_frame(source, form)

    def unit_columns(columns: list[str]) -> list[str]:
        """These stay text, so that 007 is not 7."""
        named = names.find(unit_column, columns) if unit_column else None
        return names.usual("unit", columns) + ([named] if named else [])

    path = Path(source).expanduser()
    if path.is_dir():
        return _read_folder(path, form, unit_columns)
    table = read_cells(path, form, unit_columns)
    table.attrs["name"] = path.stem
    return table


def _read_folder(folder: Path, form: FileFormat, text_columns: TextColumns) -> pd.DataFrame:
    files = files_of(folder)
    require(
        len({file.stem for file in files}) == len(files),
        f"{folder} has files that differ only in their endings. Keep one of each.",
    )
    tables: list[pd.DataFrame] = []
    columns: list[str] = []
    for file in files:
        table = read_cells(file, form, text_columns)
        earlier_spelling = {name: names.find(name, columns) or name for name in table.columns}
        if len(set(earlier_spelling.values())) == len(earlier_spelling):
            table = table.rename(columns=earlier_spelling)
        columns += [name for name in table.columns if name not in columns]
        tables.append(table.assign(**{FILE: file.stem}))
        require_size(sum(part.size for part in tables), folder)
    decimal_marks = {table.attrs["decimal"] for table in tables} - {None}
    joined = pd.concat(tables, ignore_index=True)
    joined.attrs = {
        "decimal": decimal_marks.pop() if len(decimal_marks) == 1 else None,
        "partial": [name for name in columns if not all(name in table for table in tables)],
    }
    return joined
