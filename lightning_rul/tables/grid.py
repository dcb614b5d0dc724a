"""Finding the table in a grid of cells: its header, and the rows and columns that hold data."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import nasa
from lightning_rul.tables.names import is_unnamed, key

SAMPLE_ROWS = 60  # in which the header is looked for


class Header(NamedTuple):
    """A table's column names, and where its data starts."""

    names: list[str]
    first_data_row: int


def find_header(rows: list[list[str]], width: int, path: object) -> Header:
    """The header among the first `rows`: the fullest row above the numbers, or the first such."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    numbers = [sum(map(_looks_numeric, row)) for row in filled]
    widths = sorted((len(row) for row in filled if row), reverse=True)
    usual_width = widths[len(widths) // 2]
    require(
        usual_width > 1,
        f"{path} has only one column. Separate them with commas, semicolons, tabs or spaces.",
    )
    wide_rows = [index for index, row in enumerate(filled) if len(row) > usual_width / 2]
    wide_rows = _below_preamble(wide_rows, filled, numbers)
    data_rows = [index for index in wide_rows if numbers[index] >= max(1, max(numbers) / 2)]
    if not data_rows:  # words alone, as a list of machines and their types is
        return Header(
            _padded([cell.strip() for cell in rows[wide_rows[0]]], width), wide_rows[0] + 1
        )
    first_data_row = data_rows[0]

    rows_with_words = [
        index
        for index in wide_rows
        if index < first_data_row and numbers[index] < len(filled[index])
    ]
    if not rows_with_words:
        return Header(_padded(_default_names(usual_width), width), first_data_row)

    def misfit(index: int) -> tuple[int, bool, int]:
        is_annotation = re.match("#[a-z]", filled[index][0]) is not None  # as InfluxDB writes them
        return abs(len(rows[index]) - len(rows[first_data_row])), is_annotation, -len(filled[index])

    header_row = min(rows_with_words, key=misfit)
    return Header(_padded([cell.strip() for cell in rows[header_row]], width), header_row + 1)


def tidy(table: pd.DataFrame, source: object, least_cells: int = 2) -> pd.DataFrame:
    """`table`, which this may change, with clean names and without remarks or empty columns.

    A row with fewer than `least_cells` is a remark.
    """
    names = clean_names(table.columns.tolist(), source)
    if names != table.columns.tolist():
        table.columns = names
    dtypes = table.dtypes.tolist()
    for name, dtype in zip(names, dtypes, strict=True):
        if dtype == np.dtype(object) and _holds_lists(table[name]):
            table[name] = table[name].astype(str)  # spectra, say, are then left out as long text

    filled = ~table.isna().to_numpy(bool)
    keep_rows = filled.sum(1) >= least_cells
    if len(names) > 1 and not any(pd.api.types.is_numeric_dtype(dtype) for dtype in dtypes[:2]):
        # The header comes again where two exports were joined.
        is_header = (table.iloc[:, 0] == names[0]) & (table.iloc[:, 1] == names[1])
        keep_rows &= ~is_header.to_numpy(bool, na_value=False)
    has_name = np.array([not is_unnamed(name) for name in names], bool)
    keep_columns = has_name | filled.any(0)
    if not (keep_rows.all() and keep_columns.all()):
        table = table.loc[keep_rows, keep_columns]
    return table


def _below_preamble(rows: list[int], filled: list[list[str]], numbers: list[int]) -> list[int]:
    """Lines like "Sample rate,1000" are no data if an empty line and a header follow them."""
    for place, index in enumerate(rows):
        is_header = index > 0 and not filled[index - 1] and numbers[index] == 0
        if is_header and max(numbers[:index]) == 1 < max(numbers[index:]):
            return rows[place:]
    return rows


def _looks_numeric(cell: str) -> bool:
    return cell.lstrip("+-−.,")[:1].isdigit() and not cell[-1].isalpha()


def _default_names(count: int) -> list[str]:
    if count == len(nasa.COLUMNS):
        return nasa.COLUMNS
    return [f"column_{number}" for number in range(1, count + 1)]


def _padded(names: list[str], width: int) -> list[str]:
    return names + [""] * (width - len(names))


def clean_names(typed: list[object], source: object) -> list[str]:
    """The `typed` names with single spaces. Two that differ only in spelling are refused."""
    names = [
        " ".join(str(name).split()) or f"unnamed {number}" for number, name in enumerate(typed, 1)
    ]
    keys = [key(name) for name in names]
    alike = [name for name in names if keys.count(key(name)) > 1]
    require(
        not alike,
        f"{source} has columns that cannot be told apart: {', '.join(alike)}. Rename one.",
    )
    return names


def _holds_lists(column: pd.Series) -> bool:
    return not all(map(pd.api.types.is_scalar, column.dropna().iloc[:10]))
