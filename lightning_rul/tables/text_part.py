"""Text files as a part of a table."""

import csv
import glob
import io
import itertools
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute

from lightning_rul.errors import UserError, require
from lightning_rul.tables.engine import Engine, Relation
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.files import File
from lightning_rul.tables.grid import clean_names
from lightning_rul.tables.names import is_unnamed
from lightning_rul.tables.parts import Part, TextColumns
from lightning_rul.tables.text_layout import (
    SPACES,
    TextLayout,
    between_single_spaces,
    detect_layout,
    undecodable,
)
from lightning_rul.tables.values import MISSING

BLOCK_CHARACTERS = 1_000_000
NO_CELL = "\n"  # as the text of a NULL. It leaves NULL for the cells that a short row lacks.
TRIAL_CELLS = 100  # on which a type is tried first, because Arrow is slow to fail


class TextPart(Part):
    """The engine reads copies of the files: unpacked, in UTF-8, and without their headers."""

    layout: TextLayout

    def __init__(self, engine: Engine, file: File, number: int, form: FileFormat) -> None:
        start, size = file.sample()
        layout = detect_layout(start, str(file), form)
        lines = max(start.count(b"\n"), start.count(b"\r"), 1)
        super().__init__(
            engine, layout, size / len(start) * lines * len(layout.names), layout.decimal
        )
        self.files = {number: file}
        self._has_quotes = False
        self._is_sound = False

    @cached_property
    def names(self) -> list[str]:
        return clean_names(list(self.layout.names), self.files[min(self.files)])

    def frame(self, text_columns: TextColumns, rows: int | None) -> pd.DataFrame:
        import duckdb

        found = self.numbered(self._read(self._copies, empty=NO_CELL))
        try:
            cells = (found.limit(rows) if rows else found).to_arrow_table()
        except duckdb.InvalidInputException:
            self._check()
            raise
        if cells[f"c{self._width - 1}"].null_count:
            self._check()
        as_typed = text_columns(self.names)
        columns = {
            name: _trimmed(column) if name in as_typed else _typed(column, self.decimal)
            for name, column in zip(self.names, cells.columns[1:], strict=True)
        }
        return pa.table(columns).to_pandas().set_axis(cells["file"].to_numpy())

    def relation(self) -> Relation:
        self._check()
        return self.numbered(self._read(self._copies, empty=""))

    @cached_property
    def _copies(self) -> list[str]:
        return [self._copy(file) for file in self.files.values()]

    def _check(self) -> None:
        """Refuse a file with damaged or short rows. This reads all the files, once."""
        import duckdb

        with suppress(duckdb.InvalidInputException):
            self._is_sound = self._is_sound or not self._has_short_rows(self._copies)
        if self._is_sound:
            return
        # One by one, to name the one at fault.
        for file, copy in zip(self.files.values(), self._copies, strict=True):
            try:
                if self._has_short_rows([copy]):
                    self._refuse_short_rows(file, copy)
            except duckdb.InvalidInputException as error:
                cause = " ".join(str(error).splitlines()[:3])
                raise UserError(f"{file} cannot be read as a table. {cause}") from error
        self._is_sound = True

    def _copy(self, file: File) -> str:
        path = self.engine.new_path()
        quotes = 0
        with file.open() as content, path.open("w", encoding="utf-8", newline="") as copy:
            text = io.TextIOWrapper(content, self.layout.encoding)
            try:
                # Empty lines in the header's place keep the numbers of the others.
                copy.writelines("\n" for _ in itertools.islice(text, self.layout.header_lines))
                blocks: Iterator[str] = iter(partial(text.read, BLOCK_CHARACTERS), "")
                if self.layout.separator == SPACES:
                    blocks = map(between_single_spaces, text)
                for block in blocks:
                    quotes += block.count(self.layout.quote)
                    copy.write(block)
            except UnicodeError as error:
                raise undecodable(str(file), error) from error
        self._has_quotes |= quotes > 0
        if quotes % 2:  # which may be no more than a size in inches
            self._refuse_open_quote(file, path)
        return glob.escape(str(path))

    def _refuse_open_quote(self, file: File, copy: Path) -> None:
        """The engine would take the rest of the file for one cell."""
        with copy.open(encoding="utf-8", newline="") as lines:
            rows = csv.reader(lines, delimiter=self.layout.separator, quotechar=self.layout.quote)
            last_line = 0
            with suppress(csv.Error):  # the cell has become too long
                for row in rows:
                    if not (row and row[-1].endswith("\n") and row[-1].count("\n") > 1):
                        last_line = rows.line_num
        require(
            last_line == rows.line_num,
            f"Line {last_line + 1} of {file} opens a quote that is never closed. Mend it.",
        )

    def _read(self, copies: list[str], empty: str) -> Relation:
        """Text cells, NULL where they are `empty` and where a row has ended."""
        return self.engine.connection.read_csv(
            copies,
            auto_detect=False,
            header=False,
            columns={f"c{index}": "VARCHAR" for index in range(len(self.names))},
            sep=self.layout.separator,
            quotechar=self.layout.quote,
            escapechar=self.layout.quote,
            na_values=empty,
            null_padding=True,  # for remarks between and below the rows
            parallel=not self._has_quotes,  # that cannot be done where a quoted cell spans lines
            hive_partitioning=False,
        )

    @cached_property
    def _width(self) -> int:
        """The columns up to the last that has a name."""
        return 1 + max((i for i, name in enumerate(self.names) if not is_unnamed(name)), default=0)

    def _short(self, rows: Relation) -> Relation:
        return rows.filter(f"c{self._width - 1} IS NULL AND c1 <> ''")

    def _has_short_rows(self, copies: list[str]) -> bool:
        return self._short(self._read(copies, empty=NO_CELL)).limit(1).fetchall() != []

    def _refuse_short_rows(self, file: File, copy: str) -> None:
        """Such a row cannot show which cells it lacks, unless the last are mostly empty anyway."""
        columns = [f"c{index}" for index in range(self._width)]
        cells = " + ".join(f"({name} IS NOT NULL)::INT" for name in columns)
        rows = self._read([copy], empty=NO_CELL).project(
            f"*, row_number() OVER () AS row, {cells} AS n"
        )
        shares = ", ".join(f"avg(coalesce(trim({name}) <> '', false)::INT)" for name in columns)
        count, *filled = rows.aggregate(f"count(*), {shares}").fetchall()[0]
        complete = 1 + max(index for index, share in enumerate([1, *filled[1:]]) if share > 0.5)
        least = self._width if self.layout.separator == SPACES else complete
        for row, found in (
            self._short(rows).filter(f"n < {least}").select("row, n").limit(1).fetchall()
        ):
            if row == count:
                raise UserError(
                    f"{file} is cut short: its last row lacks a value, and stops after {found} of "
                    f"{self._width} columns."
                )
            raise UserError(
                f"Data row {row} of {file} lacks a value: it has {found} cells under "
                f"{self._width} columns, and cannot show which are missing. Mend it, with a "
                "separator for each empty cell."
            )


def _trimmed(text: pa.ChunkedArray, missing: list[str] | None = None) -> pa.ChunkedArray:
    text = compute.utf8_trim_whitespace(text)
    return compute.if_else(compute.is_in(text, pa.array(missing or [""])), None, text)


def _typed(text: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
    """A column as numbers or flags if all its cells are such, and else as text."""
    if compute.any(is_empty := compute.equal(text, "")).as_py():
        text = compute.if_else(is_empty, None, text)
    if decimal != "," and (plain := _cast(text)) is not None:
        return plain
    text = _trimmed(text, MISSING)
    if decimal != ",":
        numbers = _cast(text)
    elif compute.any(compute.match_substring(text, ".")).as_py():  # thousands, or dates
        numbers = None
    else:
        numbers = _cast(compute.replace_substring(text, ",", "."))
    return text if numbers is None else numbers


def _cast(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            text[:TRIAL_CELLS].cast(kind)
            return text.cast(kind)
    return None
