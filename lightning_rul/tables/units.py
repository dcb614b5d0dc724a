"""Which unit each row of a table belongs to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.sources import FILE, columns_of
from lightning_rul.tables.values import to_text


class Units(NamedTuple):
    """The units of a table's rows."""

    of_row: np.ndarray  # [rows] indices into `names`
    names: list[str]  # in their natural order


def read_units(table: pd.DataFrame, column: str | None, time: np.ndarray | None) -> Units:
    """The units by `column`, else by file, else by where the `time` starts again."""
    if column:
        unit = _named_units(table, column, time)
    elif FILE in table:
        unit = table[FILE]
    else:
        unit = _unnamed_units(table, time)
    codes, found = pd.factorize(unit.to_numpy())
    with_one_row = found[np.bincount(codes) == 1]
    if totals := names.usual("summary", with_one_row):
        row = (unit == totals[0]).argmax()
        raise UserError(f"Data row {row + 1}, {totals[0]}, sums up the others. Remove it.")
    order = sorted(range(len(found)), key=lambda index: names.natural(found[index]))
    return Units(np.argsort(order)[codes], found[order].tolist())


def content_columns(table: pd.DataFrame) -> list[str]:
    """The columns in which two copies of a row agree."""
    return [name for name in columns_of(table) if not names.is_unnamed(name)]


def _named_units(table: pd.DataFrame, column: str, time: np.ndarray | None) -> pd.Series:
    unit = to_text(table[column])
    missing = pd.isna(unit.to_numpy())
    if missing.any():
        raise UserError(
            f"Data row {missing.argmax() + 1} has nothing in the unit column {column}. Fill it in."
        )
    return _told_apart_by_file(unit, table, time) if FILE in table else unit


def _told_apart_by_file(unit: pd.Series, table: pd.DataFrame, time: np.ndarray | None) -> pd.Series:
    """Names that start again in each file, each with its file's name before it.

    Two records are of two machines only if they run side by side and differ. Exports of one
    machine follow each other, or repeat its rows.
    """
    file = table[FILE]
    rows = pd.DataFrame({"unit": unit, "file": file, "time": 0 if time is None else time})
    spans = rows.groupby(["unit", "file"])["time"].agg(["min", "max"]).reset_index()
    spans = spans.sort_values(["unit", "min"])
    repeated = spans[spans["unit"].duplicated(keep=False)]
    if repeated.empty:
        return unit

    before = repeated.groupby("unit")[["min", "max"]].shift()
    overlap = np.minimum(repeated["max"], before["max"]) - repeated["min"]
    shorter_span = np.minimum(repeated["max"] - repeated["min"], before["max"] - before["min"])
    side_by_side = (overlap >= shorter_span / 2).any()

    if time is None:
        rows["time"] = file.groupby([unit, file]).cumcount()
    in_an_earlier_file = rows.duplicated(["unit", "time"]) & ~rows.duplicated()
    is_copy = table[content_columns(table)].duplicated()[in_an_earlier_file]
    differ = is_copy.sum() <= len(is_copy) / 2

    first = repeated.iloc[0]
    second = repeated.iloc[1]
    require(
        side_by_side and differ,
        f"Unit {first['unit']} is in the files {first['file']} and {second['file']}, at different "
        "times or with the same rows. If that is one machine, join the files into one. "
        "If not, give each machine its own name.",
    )
    return file.astype(object) + "/" + unit


def _unnamed_units(table: pd.DataFrame, time: np.ndarray | None) -> pd.Series:
    """Without a unit column, a new unit begins where the time starts again."""
    candidates = _possible_unit_columns(table, time)
    require(
        not candidates,
        "Which column names the unit? Give --data.unit_column, "
        f"perhaps {' or '.join(candidates[:3])}.",
    )
    if time is None or pd.Series(time).is_unique:
        return pd.Series(table.attrs.get("name", "1"), table.index)
    restarts = np.diff(time, prepend=time[0]) < 0
    near_the_start = time[restarts] <= time.min() + 0.05 * np.ptp(time)
    require(
        restarts.any() and near_the_start.all(),
        "Times repeat, but no column names the unit. "
        "Add such a column, or name it with --data.unit_column.",
    )
    return pd.Series(restarts.cumsum() + 1).astype(str)


def _possible_unit_columns(table: pd.DataFrame, time: np.ndarray | None) -> list[str]:
    labels = [name for name in table if _holds_labels(table[name])]
    if time is None:
        return labels
    rows = pd.DataFrame({"time": time})
    if rows["time"].is_unique:  # one machine, or several that were read at different moments
        labels = [name for name in labels if not pd.api.types.is_numeric_dtype(table[name])]
    return [name for name in labels if rows.assign(unit=table[name]).duplicated().mean() < 0.01]


def _holds_labels(column: pd.Series) -> bool:
    """Whether it is text or whole numbers, with several rows for each value, and no counter."""
    name = str(column.name)
    if names.is_usual("time", name) or names.is_usual("rul", name):
        return False
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any():
        return False
    return bool(1 < column.nunique() <= len(column) / 3)
