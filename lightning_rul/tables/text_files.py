"""Tables in text: CSV, TSV and columns between spaces."""

import codecs
import csv
import itertools
import re
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables.file_format import FileFormat, require_size
from lightning_rul.tables.grid import SAMPLE_ROWS, find_header, tidy
from lightning_rul.tables.values import MISSING, decimal_mark

SAMPLE_BYTES = 4_000_000
LAST_ROW_BYTES = 100_000
# A table is mostly digits, too little to tell every encoding from every other. These are what
# spreadsheets save.
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "gb18030", "cp932", "cp1251"]
SPACES = " "

TextColumns = Callable[[list[str]], list[str]]  # picks the columns to keep as they were typed


def read_text(path: Path, form: FileFormat, text_columns: TextColumns) -> pd.DataFrame:
    """The table in the text file `path`."""
    encoding = form.encoding or _detect_encoding(path)
    if codecs.lookup(encoding).name in ("ascii", "utf-8"):
        encoding = "utf_8_sig"
    with path.open(encoding=encoding) as file:
        lines = list(itertools.islice(file, SAMPLE_ROWS))
    separator, quote = _detect_dialect(lines, path)
    stripped = [line.strip() for line in lines] if separator == SPACES else lines
    rows = list(csv.reader(stripped, delimiter=separator, quotechar=quote, skipinitialspace=True))
    width = max(map(len, rows))
    estimated_rows = path.stat().st_size / max(len(lines[-1]), width)
    require_size(estimated_rows * width, path)

    names, first_data_row = find_header(rows, width, path)
    decimal = form.decimal_mark or decimal_mark(itertools.chain(*rows[first_data_row:]))
    text_names = text_columns(names)
    as_text = [index for index, name in enumerate(names) if name in text_names]
    with (
        warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        path.open(encoding=encoding) as file,
    ):
        table = pd.read_csv(
            file,
            sep=r"\s+" if separator == SPACES else separator,
            quotechar=quote,
            skipinitialspace=True,
            skiprows=first_data_row,
            header=None,
            names=range(width),
            decimal=decimal or ".",
            dtype=dict.fromkeys(as_text, str),
            keep_default_na=False,
            na_values={index: [""] if index in as_text else MISSING for index in range(width)},
        )
    table = tidy(table.set_axis(names, axis=1), path, decimal)
    if separator == SPACES:
        _refuse_short_rows(table, path)
    else:
        _refuse_cut_file(path, separator, table.shape[1])
    return table


def _detect_encoding(path: Path) -> str:
    import charset_normalizer

    with path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        if b"\0" not in sample:
            sample += file.readline()  # do not end within a character
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS)
    found = [match.encoding for match in matches]
    require(
        found,
        f"{path} is not a table in text, Excel or Parquet form. "
        "If it is text, give --data.encoding.",
    )
    # Valid UTF-8 is UTF-8, even if another reading scores as better prose.
    return "utf_8" if "utf_8" in found else found[0]


def _detect_dialect(lines: list[str], path: Path) -> tuple[str, str]:
    """The separator and the quote."""
    import clevercsv

    body = [line.strip(" \n") + "\n" for line in lines if line.strip()]
    require(body, f"{path} is empty.")
    below_titles = "".join(body[len(body) // 3 :])
    dialect = clevercsv.Sniffer().sniff(below_titles, delimiters=[",", ";", "\t", "|"])
    if dialect is None:
        return SPACES, '"'
    return dialect.delimiter or SPACES, dialect.quotechar or '"'


def _refuse_short_rows(table: pd.DataFrame, path: Path) -> None:
    short = table.iloc[:, -1].isna() & table.iloc[:, 1].notna()
    if short.any():
        raise UserError(
            f"Row {short.argmax() + 1} of {path} lacks a value, and spaces cannot show which. "
            "Use commas."
        )


def _refuse_cut_file(path: Path, separator: str, columns: int) -> None:
    """A file that stops within its last row gives wrong readings for the row that matters most."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - LAST_ROW_BYTES))
        unended_row = re.split(rb"[\r\n]", file.read())[-1]
    cells = unended_row.count(separator.encode()) + 1
    ends_in_a_number = re.search(rb"\d[.,]?$", unended_row)
    if 1 < cells < columns and ends_in_a_number:
        raise UserError(
            f"{path} is cut short: its last row stops after {cells} of {columns} columns."
        )
