"""The parts of a table: runs of files that are read alike, into memory or by the engine."""

import glob
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa

from lightning_rul.errors import UserError
from lightning_rul.tables.engine import Engine, Relation
from lightning_rul.tables.file_format import FileFormat, require_size
from lightning_rul.tables.files import File
from lightning_rul.tables.grid import clean_names
from lightning_rul.tables.workbooks import read_workbook, workbook_cells

TextColumns = Callable[[list[str]], list[str]]  # picks the columns to keep as they were typed
HEAD_ROWS = 100


class Part(ABC):
    """Files with the same columns and layout. Making one reads no more than a file's start."""

    joins: ClassVar[bool] = True  # whether alike files can be read as one

    def __init__(self, engine: Engine, layout: Any, cells: float, decimal: str | None) -> None:
        self.engine = engine
        self.layout = layout
        self.cells = cells  # roughly
        self.decimal = decimal
        self.files: dict[int, Any] = {}  # by their numbers in the table

    def add(self, other: "Part") -> bool:
        """Take over the files of `other`, if they are read as these are."""
        is_alike = self.joins and type(other) is type(self) and other.layout == self.layout
        if is_alike:
            self.files |= other.files
            self.cells += other.cells
        return is_alike

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Those of its columns."""

    @abstractmethod
    def frame(self, text_columns: TextColumns, rows: int | None) -> pd.DataFrame:
        """The first so many `rows`, or all. The index is the number of each row's file."""

    @cached_property
    def head(self) -> pd.DataFrame:
        """Its first rows."""
        return self.frame(lambda _: [], HEAD_ROWS)

    @abstractmethod
    def relation(self) -> Relation:
        """The rows, not yet read, as the columns `file`, `c0`, `c1` and so on."""

    def numbered(self, rows: Relation) -> Relation:
        """`relation`, from the `rows` that the engine reads from these files in their order."""
        numbers = ", ".join(map(str, self.files))
        cells = ", ".join(f"#{index + 1} AS c{index}" for index in range(len(self.names)))
        return rows.project(f"([{numbers}])[file_index::BIGINT + 1] AS file, {cells}")


class InMemoryPart(Part):
    """A table that pandas holds."""

    joins = False
    table: pd.DataFrame

    @property
    def names(self) -> list[str]:
        return clean_names(self.table.columns.tolist(), "The table")

    def frame(self, text_columns: TextColumns, rows: int | None) -> pd.DataFrame:
        table = self.table.iloc[:rows]
        return table.set_axis(np.full(len(table), min(self.files)))

    def relation(self) -> Relation:
        table = self.table.set_axis([f"c{index}" for index in range(self.table.shape[1])], axis=1)
        mixed = [name for name in table if table[name].dtype == object]
        table = table.astype(dict.fromkeys(mixed, "string"))
        return self.engine.table(table.assign(file=min(self.files)))


class FramePart(InMemoryPart):
    """A user's DataFrame. It is in memory already, and so counts against no limit."""

    def __init__(self, engine: Engine, table: pd.DataFrame, form: FileFormat) -> None:
        super().__init__(engine, None, cells=0, decimal=form.decimal_mark)
        self.files = {0: None}
        self.table = with_index_as_columns(table)


class WorkbookPart(InMemoryPart):
    """A sheet of a workbook."""

    def __init__(self, engine: Engine, file: File, number: int, form: FileFormat) -> None:
        self.path = engine.unpacked(file)
        super().__init__(engine, None, workbook_cells(self.path), form.decimal_mark)
        self.files = {number: file}
        self.form = form

    @cached_property
    def table(self) -> pd.DataFrame:
        """The sheet, read on first use."""
        require_size(self.cells, self.files[min(self.files)])
        return read_workbook(self.path, self.files[min(self.files)], self.form)


class ParquetPart(Part):
    """Parquet files. Arrow reads them into memory, because it restores pandas' types and index."""

    def __init__(self, engine: Engine, file: File, number: int, form: FileFormat) -> None:
        from pyarrow.parquet import read_metadata

        path = engine.unpacked(file)
        with _refusing_unreadable(file):
            metadata = read_metadata(path)
        cells = metadata.num_rows * metadata.num_columns
        super().__init__(engine, metadata.schema.to_arrow_schema(), cells, form.decimal_mark)
        self.files = {number: path}

    @property
    def names(self) -> list[str]:
        stored = ["" if name.startswith("__index_level_") else name for name in self.layout.names]
        return clean_names(stored, next(iter(self.files.values())))

    def frame(self, text_columns: TextColumns, rows: int | None) -> pd.DataFrame:
        tables: list[pd.DataFrame] = []
        for number, path in self.files.items():
            table = _read_parquet(path, rows)
            tables.append(table.set_axis(np.full(len(table), number)))
            if rows and sum(map(len, tables)) >= rows:
                break
        return pd.concat(tables).iloc[:rows]

    def relation(self) -> Relation:
        paths = [glob.escape(str(path)) for path in self.files.values()]
        return self.numbered(self.engine.connection.read_parquet(paths, hive_partitioning=False))


def with_index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with the named levels of its index as columns."""
    levels = [name for name in table.index.names if name and name not in table]
    return table.reset_index(levels) if levels else table


def _read_parquet(path: Path, rows: int | None) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    with _refusing_unreadable(path), ParquetFile(path) as file:
        is_whole = rows is None or rows >= file.metadata.num_rows
        cells = file.read() if is_whole else next(file.iter_batches(rows))
        return with_index_as_columns(cells.to_pandas())


@contextmanager
def _refusing_unreadable(name: object) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        raise UserError(f"{name} cannot be read as a table: {str(error).strip()}") from error
