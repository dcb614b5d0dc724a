"""How a table is laid out in text: CSV, TSV or columns between spaces."""

import csv
import io
import itertools
import re
from functools import lru_cache
from typing import NamedTuple

from lightning_rul.errors import UserError, require
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.grid import SAMPLE_ROWS, find_header
from lightning_rul.tables.values import decimal_mark

# A table has too few words to tell every encoding from every other. These are what programs save.
ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le cp1252 cp1251 gb18030 cp932"
SPACES = " "


class TextLayout(NamedTuple):
    """All that it takes to read the rows of a text file."""

    encoding: str
    separator: str  # `SPACES` stands for any run of blanks
    quote: str
    names: list[str]
    header_lines: int  # above the first row of data
    decimal: str | None


def detect_layout(sample: bytes, name: str, form: FileFormat) -> TextLayout:
    """The layout of the file `name`, which begins with `sample`."""
    try:
        encoding = form.encoding or _detect_encoding(sample, name)
        text = io.TextIOWrapper(io.BytesIO(sample), encoding, errors="replace")
        lines = [
            line.lstrip("\ufeff").replace("\0", " ") for line in itertools.islice(text, SAMPLE_ROWS)
        ]
        separator, quote = _detect_dialect(lines, name)
        if separator == SPACES:
            lines = [between_single_spaces(line) for line in lines]
        reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
        rows = []
        lines_above = [0]  # a quoted cell may span several
        for row in reader:
            rows.append(row)
            lines_above.append(reader.line_num)
    except (LookupError, UnicodeError) as error:
        raise undecodable(name, error) from error
    except csv.Error as error:
        raise UserError(f"{name} cannot be read as a table: {error}") from error
    names, first_data_row = find_header(rows, max(map(len, rows)), name)
    decimal = form.decimal_mark or decimal_mark(itertools.chain(*rows[first_data_row:]))
    return TextLayout(encoding, separator, quote, names, lines_above[first_data_row], decimal)


def between_single_spaces(line: str) -> str:
    """A `line` of aligned columns, with one space from each cell to the next."""
    return " ".join(line.split()) + "\n"


def undecodable(name: str, error: Exception) -> UserError:
    """The error for a file that is not in the encoding that it was taken for."""
    return UserError(f"{name} cannot be decoded ({error}). Name its encoding with --data.encoding.")


def _detect_encoding(sample: bytes, name: str) -> str:
    import chardet

    # Digits show no encoding, and would drown the few words that do.
    lines = b",".join(line for line in sample.splitlines() if not line.isascii())
    words = dict.fromkeys(cell for cell in re.split(rb"[,;\t]", lines) if not cell.isascii())
    evidence = b" ".join(words) or sample[:1000]
    encoding = chardet.detect(evidence, include_encodings=ENCODINGS.split())["encoding"]
    require(
        encoding,
        f"{name} is not a table in text, Excel or Parquet form. "
        "If it is text, give --data.encoding.",
    )
    return "utf-8" if encoding == "ascii" else str(encoding)  # for what follows the sample


def _detect_dialect(lines: list[str], name: str) -> tuple[str, str]:
    """The separator and the quote."""
    body = [line.strip(" \n") + "\n" for line in lines if line.strip()]
    require(body, f"{name} is empty.")
    below_titles = "".join(body[len(body) // 3 :])
    # With all numbers alike, the files of a folder are too, and one slow search serves them all.
    return _dialect_of(re.sub(r"(?:(?<!\d)-)?\d+", "11", below_titles))


@lru_cache(maxsize=100)
def _dialect_of(text: str) -> tuple[str, str]:
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(text, delimiters=[",", ";", "\t", "|"])
    if dialect is None:
        return SPACES, '"'
    return dialect.delimiter or SPACES, dialect.quotechar or '"'
