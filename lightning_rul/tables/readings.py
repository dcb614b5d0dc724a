"""A model's inputs, as numbers from a table's cells."""

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError
from lightning_rul.tables import names
from lightning_rul.tables.values import finite, to_categories, to_numbers

BLOCK_ROWS = 20_000
HUGE = 1e30  # still a float32

Categories = dict[str, list[str]]  # the values of each text column


def inputs_of(columns: list[str], categories: Categories) -> list[str]:
    """The model's inputs. A text column gives one for each value, named like "site=north"."""
    inputs = []
    for name in columns:
        if name in categories:
            inputs += [f"{name}={value}" for value in categories[name]]
        else:
            inputs.append(name)
    return inputs


def read_inputs(
    table: pd.DataFrame, rows: np.ndarray, inputs: list[str], categories: Categories
) -> np.ndarray:
    """[len(rows), len(inputs)] Float32, NaN where missing.

    A value of a category that training never saw is 0 in all of that category's inputs.
    """
    category_of = {
        input_name: (name, value)
        for name, values in categories.items()
        for input_name, value in zip(inputs_of([name], categories), values, strict=True)
    }
    needed = [category_of[name][0] if name in category_of else name for name in inputs]
    found = _find_columns(table, needed)
    texts = {
        name: to_categories(table[found[name]]).iloc[rows] for name in found if name in categories
    }
    dtypes = dict(zip(table.columns.tolist(), table.dtypes.tolist(), strict=True))

    readings = np.empty((len(rows), len(inputs)), np.float32)
    numeric = {}  # by the input's index, its column's place in the table
    for index, name in enumerate(inputs):
        if name in category_of:
            column, value = category_of[name]
            readings[:, index] = np.where(texts[column].isna(), np.nan, texts[column] == value)
        elif pd.api.types.is_numeric_dtype(dtypes[found[name]]):
            numeric[index] = table.columns.get_loc(found[name])
        else:
            readings[:, index] = _numbers_in_text(table, found[name], rows)
    # Column by column pandas is slow, and all rows at once would be a large copy.
    for start in range(0, len(rows), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        cells = table.take(rows[block]).take(list(numeric.values()), axis=1)
        readings[block, list(numeric)] = finite(cells).clip(-HUGE, HUGE)
    return readings


def _find_columns(table: pd.DataFrame, needed: list[str]) -> dict[str, str]:
    """What the `needed` columns are called in `table`."""
    columns = table.columns.tolist()
    found = {name: column for name in needed if (column := names.find(name, columns))}
    missing = [name for name in dict.fromkeys(needed) if name not in found]
    if missing:
        raise UserError(
            f"The model needs the column {', '.join(missing)}. The table has {', '.join(columns)}."
        )
    return found


def _numbers_in_text(table: pd.DataFrame, name: str, rows: np.ndarray) -> np.ndarray:
    numbers = to_numbers(table[name], table.attrs["decimal"])[rows]
    if np.isnan(numbers).all():
        words = to_categories(table[name]).dropna()
        if not words.empty:
            raise UserError(f"The column {name} must hold numbers, not {words.iloc[0]!r}.")
    return numbers.clip(-HUGE, HUGE)
