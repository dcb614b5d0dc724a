"""A file, a DataFrame or a folder of files as one table."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import names
from lightning_rul.tables.cells import SUFFIXES, FileFormat, read_cells, require_size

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
    files = [
        file
        for file in path.iterdir()
        if file.suffix.lower() in SUFFIXES and file.name[0] not in ".~"
    ]
    require(files, f"{path} holds no tables: no file ends in {', '.join(SUFFIXES)}.")
    return sorted(files)


def read_source(source: Source, form: FileFormat, unit_column: str | None) -> pd.DataFrame:
    """The cells of `source`. `attrs["partial"]` names the columns that some of a folder's files lack."""

    def text_columns(columns: list[str]) -> list[str]:
        return [
            *names.usual("unit", columns),
            *filter(None, [unit_column and names.find(unit_column, columns)]),
        ]

    if isinstance(source, pd.DataFrame):
        return read_cells(source, form, text_columns)
    files = files_of(source)
    if not Path(source).expanduser().is_dir():
        table = read_cells(files[0], form, text_columns)
        table.attrs["name"] = files[0].stem
        return table
    stems = [file.stem for file in files]
    require(
        len(set(stems)) == len(stems),
        f"{source} has files that differ only in their endings. Keep one of each.",
    )
    tables: list[pd.DataFrame] = []
    columns: list[str] = []
    for file in files:
        table = read_cells(file, form, text_columns)
        known = {name: names.find(name, columns) or name for name in table.columns}
        if len(set(known.values())) == len(known):
            table = table.rename(columns=known)
        columns += [name for name in table.columns if name not in columns]
        tables.append(table.assign(**{FILE: file.stem}))
        require_size(sum(part.size for part in tables), source)
    marks = {table.attrs["decimal"] for table in tables} - {None}
    joined = pd.concat(tables, ignore_index=True)
    joined.attrs = {
        "decimal": marks.pop() if len(marks) == 1 else None,
        "partial": [name for name in columns if not all(name in table for table in tables)],
    }
    return joined
