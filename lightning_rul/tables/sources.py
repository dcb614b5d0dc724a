"""A file, a DataFrame or a folder of files as one table of cells."""

import zipfile
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias
from urllib.parse import unquote

import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import names
from lightning_rul.tables.engine import Engine, Relation
from lightning_rul.tables.file_format import FileFormat, require_size
from lightning_rul.tables.files import (
    EXCEL,
    PARQUET,
    File,
    Listing,
    list_files,
    may_hold_tables,
    paths_under,
)
from lightning_rul.tables.grid import tidy
from lightning_rul.tables.moments import (
    joined_in_sql,
    may_have_pieces,
    split_moments,
    with_whole_moments,
)
from lightning_rul.tables.origins import date_in, tag_in
from lightning_rul.tables.parts import FramePart, ParquetPart, Part, TextColumns, WorkbookPart
from lightning_rul.tables.schema import FILE_DATE, FILE_NAME, Schema
from lightning_rul.tables.text_part import TextPart

Source: TypeAlias = str | Path | pd.DataFrame
FILE = "(file)"  # the column that says where a folder's row came from
UNIT = "(unit)"  # the column that names the units of a resampled table
SAMPLE_ROWS = 50_000  # that show a table's shape
NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Cells:
    """A source that is open but not yet read."""

    engine: Engine
    parts: list[Part]
    listing: Listing
    label: str  # for messages
    schema: Schema = field(default_factory=Schema)  # for the columns that it makes of others

    @cached_property
    def of_files(self) -> pd.DataFrame:
        """By each file's number: its name as `FILE`, and what folders like "site=north" say."""
        files = self.listing.files
        table = pd.DataFrame(index=range(max(len(files), 1)))
        if self.listing.is_folder:
            table = pd.DataFrame([_partitions(file.name) for file in files], table.index)
            table = table[[name for name in table if not names.find(name, self.parts[0].names)]]
            table[FILE] = pd.Categorical([str(file.name) for file in files])
        for name, read in {FILE_DATE: date_in, FILE_NAME: tag_in}.items():
            is_wanted = name in (self.schema.time_column, self.schema.tag_column)
            if files and is_wanted and not names.find(name, self.parts[0].names):
                table[name] = [read(str(file.name)) for file in files]
        return table

    def for_schema(self, schema: Schema) -> "Cells":
        """These cells, with the columns that `schema` takes from files' names or joins."""
        return replace(self, schema=schema)

    @property
    def name(self) -> str:
        """What the only unit is called, if nothing else names it."""
        if self.listing.is_folder:
            return Path(self.label).stem
        return self.listing.files[0].stem if self.listing.files else "1"

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if that is known and the same in all files."""
        marks = {part.decimal for part in self.parts} - {None}
        return marks.pop() if len(marks) == 1 else None

    @property
    def remarks(self) -> dict[Hashable, Any]:
        """The `attrs` of every table that is made from these cells."""
        return {
            "name": self.name,
            "label": self.label,
            "is_folder": self.listing.is_folder,
            "decimal": self.decimal,
            "skipped": self.listing.skipped,
            "partitions": columns_of(self.of_files),
        }

    def relation(self, part: Part) -> tuple[Relation, dict[str, str]]:
        """The rows of `part` in the engine, and what each column is called there."""
        columns = {name: f"c{index}" for index, name in enumerate(part.names)}
        rows = part.relation()
        added = {name: f"p{index}" for index, name in enumerate(columns_of(self.of_files))}
        if added:
            files = self.of_files[list(added)].astype("string").rename(columns=added)
            rows = self.engine.sql(
                "FROM {rows} JOIN {files} USING (file)",
                rows=rows,
                files=files.reset_index(names="file"),
            )
        columns |= added
        if may_have_pieces(list(columns), self.schema.time_parts):
            moments = split_moments(self._with_files(self.head(part)), self.schema.time_parts)
            for index, (name, pieces) in enumerate(moments.items()):
                in_engine = [each._replace(column=columns.pop(each.column)) for each in pieces]
                columns[name] = f"m{index}"
                rows = rows.project(f"*, {joined_in_sql(in_engine)} AS m{index}")
        return rows, columns

    def head(self, part: Part) -> pd.DataFrame:
        """The first rows of `part`."""
        return tidy(part.head, self.name_of(min(part.files)))

    def distinct(self, columns: list[str]) -> pd.DataFrame:
        """The combinations of cells that these `columns` have anywhere, as text."""
        found = []
        for part in self.parts:
            rows, in_engine = self.relation(part)
            in_engine[FILE] = "file"
            cells = [in_engine.get(names.find(name, in_engine) or "", "NULL") for name in columns]
            as_text = ", ".join(f"{cell}::VARCHAR AS t{index}" for index, cell in enumerate(cells))
            found.append(rows.project(as_text).distinct().df().set_axis(columns, axis=1))
        table = pd.concat(found).drop_duplicates(ignore_index=True)
        if FILE in table:
            table[FILE] = self.of_files[FILE].to_numpy(object)[table[FILE].astype(int)]
        return table[table[columns[0]] != columns[0]]  # a header that comes again

    def table(
        self, text_columns: TextColumns, rows: int | None = None, least_cells: int = 2
    ) -> pd.DataFrame:
        """The first so many `rows`, or all, less those with fewer than `least_cells`.

        Beside the `remarks`, `attrs["partial"]` has a file for each column that some lack.
        """
        if rows is None:
            self.require_size()
        tables: list[pd.DataFrame] = []
        columns: list[str] = []
        for part in self.parts:
            if rows and sum(map(len, tables)) >= rows:
                break
            table = tidy(part.frame(text_columns, rows), self.name_of(min(part.files)), least_cells)
            table = with_whole_moments(self._with_files(table), self.schema.time_parts)
            earlier_spelling = {name: names.find(name, columns) or name for name in table.columns}
            if columns and len(set(earlier_spelling.values())) == len(earlier_spelling):
                table = table.rename(columns=earlier_spelling)
            columns += [name for name in table.columns if name not in columns]
            tables.append(table)
        tables = [table for table in tables if len(table)] or tables[:1]  # a day without readings
        partial = {
            name: self.name_of(table.index[0])
            for table in tables[::-1]
            for name in columns
            if name not in table and len(table)
        }
        joined = pd.concat(tables) if len(tables) > 1 else tables[0]
        joined = joined.reset_index(drop=True)
        joined.attrs = self.remarks | {"partial": partial}
        return joined

    def _with_files(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of a part, with the columns `of_files`."""
        numbers = table.index.to_numpy()
        return table.assign(
            **{name: cells.array.take(numbers) for name, cells in self.of_files.items()}
        )

    def require_size(self) -> None:
        """Refuse cells that are too many to hold in memory."""
        require_size(sum(part.cells for part in self.parts), self.label)

    def name_of(self, number: int) -> str:
        """What messages call the file with this `number`."""
        return str(self.listing.files[number]) if self.listing.files else self.label


@contextmanager
def open_cells(
    source: Source, form: FileFormat, besides: Collection[Path] = (), label: str = "the table"
) -> Iterator[Cells]:
    """The cells of `source`, less a folder's files `besides`. A DataFrame is called `label`."""
    with Engine() as engine:
        if isinstance(source, pd.DataFrame):
            parts: list[Part] = [FramePart(engine, source, form)]
            yield Cells(engine, parts, Listing([], [], is_folder=False), label)
            return
        path = Path(source).expanduser()
        listing = list_files(path, besides)
        parts = []
        for number, file in enumerate(listing.files):
            part = _kind_of(file)(engine, file, number, form)
            if not (parts and parts[-1].add(part)):
                parts.append(part)
        yield Cells(engine, parts, listing, str(path))


def files_of(*sources: Source | None) -> list[Path]:
    """The files on the disk that the `sources` consist of."""
    paths = [Path(source).expanduser() for source in sources if isinstance(source, str | Path)]
    found = (file for path in paths for file in paths_under(path))
    return [
        file for file in found if file in paths or may_hold_tables(file.name) or not file.suffix
    ]


def columns_of(table: pd.DataFrame) -> list[str]:
    """The columns that the user's table has."""
    return [name for name in table.columns.tolist() if name not in (FILE, UNIT)]


def data_row(table: pd.DataFrame, position: int, name_source: bool = False) -> str:
    """Words that lead the user to the row at `position`."""
    if FILE not in table:
        return f"Data row {position + 1}" + (f" of {table.attrs['label']}" if name_source else "")
    file = table[FILE].iloc[position]
    number = (table[FILE].iloc[: position + 1] == file).sum()
    return f"Data row {number} of {file} in {table.attrs['label']}"


def unit_text(schema: Schema) -> TextColumns:
    """The columns that may name units or tags stay as they were typed, so that 007 is not 7."""

    def chosen(columns: list[str]) -> list[str]:
        named = [
            names.find(name, columns) for name in (*schema.unit_columns, schema.tag_column or "")
        ]
        return [*names.usual("unit", columns), *filter(None, named)]

    return chosen


def require_rows(table: pd.DataFrame) -> None:
    """Refuse a table that has only a header."""
    require(len(table), f"There are no rows in {table.attrs['label']}.")


def _kind_of(file: File) -> type[ParquetPart | WorkbookPart | TextPart]:
    if file.suffix in PARQUET:
        return ParquetPart
    is_workbook = file.suffix in EXCEL or (not file.is_packed and zipfile.is_zipfile(file.path))
    return WorkbookPart if is_workbook else TextPart


def _partitions(name: PurePosixPath) -> dict[str, str | None]:
    pairs = [unquote(folder).split("=", 1) for folder in name.parent.parts if "=" in folder]
    return {key: None if value == NO_PARTITION else value for key, value in pairs}
