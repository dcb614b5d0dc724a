"""Which unit each row of a table belongs to."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.origins import origins_of, without_dates
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import FILE, UNIT, columns_of, data_row
from lightning_rul.tables.values import to_text

NEAR_THE_START = 0.05  # of all times, within which one starts again
SPREADSHEET_ZEROS = r"^0+|\.0$"  # that saving a file drops or adds
NO_HISTORY = (
    "A table with one row for each machine is a list of lifetimes, and shows nothing of how they "
    "wear. Give each machine's readings over time, and this table as --data.attributes."
)


class Units(NamedTuple):
    """The units of a table's rows."""

    of_row: np.ndarray  # [rows] indices into `names`
    names: list[str]  # in their natural order


def read_units(table: pd.DataFrame, schema: Schema, time: np.ndarray | None) -> Units:
    """The units by their columns and files, or else by where the `time` starts again."""
    columns = [UNIT] if UNIT in table else schema.unit_columns
    unit = unit_names(table, columns) if columns else None
    if FILE in table:
        unit = unit if unit is None else in_one_spelling(unit, table[FILE])
        origin = table[FILE].map(_origins(table, unit, time, schema))
        unit = with_origins(origin, unit, table.attrs["name"])
    elif unit is None:
        unit = _unnamed_units(table, time, schema)
    codes, found = pd.factorize(unit.to_numpy())
    with_one_row = found[np.bincount(codes) == 1]
    if totals := names.usual("summary", with_one_row):
        row = data_row(table, int((unit == totals[0]).argmax()))
        raise UserError(f"{row}, {totals[0]}, sums up the others. Remove it.")
    order = sorted(range(len(found)), key=lambda index: names.natural(found[index]))
    return Units(np.argsort(order)[codes], found[order].tolist())


def unit_names(table: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Each row's unit, like "north/P1" if several `columns` name it."""
    parts = [to_text(table[column]) for column in columns]
    for column, part in zip(columns, parts, strict=True):
        refuse_missing(table, column, pd.isna(part.to_numpy()), "the unit column")
    return joined_names(parts)


def joined_names(parts: list[pd.Series]) -> pd.Series:
    """The `parts` of each name with slashes between them, and None where one is missing."""
    if len(parts) == 1:
        return parts[0]
    codes, distinct = pd.MultiIndex.from_arrays([part.fillna("") for part in parts]).factorize()
    joined = pd.Series(["/".join(each) if all(each) else None for each in distinct], dtype=object)
    twice = joined[joined.duplicated()].dropna()
    require(
        twice.empty, f"Two units would both be called {twice.max()}. Take / out of their names."
    )
    return pd.Series(joined.to_numpy()[codes], parts[0].index, dtype=object)


def in_one_spelling(unit: pd.Series, file: pd.Series) -> pd.Series:
    """Each `unit` as the first `file` spells it. Within one file, "007" and "7" are two."""
    listed = pd.DataFrame({"unit": unit.dropna().unique()})
    plain = listed["unit"].astype("string").str.casefold()
    listed["likeness"] = plain.replace(SPREADSHEET_ZEROS, "", regex=True)
    listed = listed[listed.duplicated("likeness", keep=False)]
    if listed.empty:
        return unit
    in_files = pd.DataFrame({"unit": unit, "file": file}).drop_duplicates().merge(listed)
    side_by_side = in_files["likeness"][in_files.duplicated(["file", "likeness"])]
    listed = listed[~listed["likeness"].isin(side_by_side)].set_index("unit", drop=False)
    return unit.map(listed.groupby("likeness", sort=False)["unit"].transform("first")).fillna(unit)


def with_origins(origin: pd.Series, unit: pd.Series | None, folder: str) -> pd.Series:
    """The names of units, with what their files add. Without either, it is the `folder`'s."""
    origin = origin.astype(object)
    if unit is None:
        return origin.replace("", folder)
    if (origin == "").all():
        return unit
    return joined_names([origin.replace("", folder), unit])


def refuse_missing(table: pd.DataFrame, column: str, missing: np.ndarray, role: str) -> None:
    """Refuse the rows that are `missing` a usable cell in `column`, which has that `role`."""
    if not missing.any():
        return
    if file := table.attrs.get("partial", {}).get(column):
        other = table[FILE][~missing].iloc[0] if not missing.all() else "another file"
        raise UserError(
            f"{file} lacks {role} {column}, which {other} has. If one of them is another kind of "
            "table, or repeats the other files, move it out of the folder."
        )
    row = int(missing.argmax())
    cell = table[column].iloc[row]
    found = "nothing" if pd.isna(cell) or not str(cell).strip() else repr(str(cell))
    raise UserError(f"{data_row(table, row)} has {found} in {role} {column}. Mend or remove it.")


def content_columns(table: pd.DataFrame) -> list[str]:
    """The columns in which two copies of a row agree."""
    partitions = table.attrs.get("partitions", ())
    of_files = [name for name in partitions if names.is_usual("calendar", name)]
    return [
        name for name in columns_of(table) if not names.is_unnamed(name) and name not in of_files
    ]


def _origins(
    table: pd.DataFrame, unit: pd.Series | None, time: np.ndarray | None, schema: Schema
) -> dict[str, str]:
    file = table[FILE]
    rows = pd.DataFrame({"file": file, "unit": 0 if unit is None else pd.factorize(unit)[0]})
    if time is None:  # only files that differ in their dates alone can then continue each other
        rows["time"] = rows.groupby([file.map(without_dates), "unit"], observed=True).cumcount()
        rows["content"] = np.arange(len(rows))
    else:
        rows["time"] = time
        shared = rows.duplicated(["unit", "time"], keep=False) & (unit is not None)
        cells = table.loc[shared, content_columns(table)]
        rows["content"] = np.arange(len(rows), dtype=np.uint64)
        rows.loc[shared, "content"] = pd.util.hash_pandas_object(cells, index=False)
    return origins_of(file.unique(), rows, unit is not None, schema)


def _unnamed_units(table: pd.DataFrame, time: np.ndarray | None, schema: Schema) -> pd.Series:
    """Without a unit column, a new unit begins where the time starts again."""
    found = possible_unit_columns(table, time)
    candidates = [name for name in found if not names.find(name, schema.categories)]
    may_be_one = time is None or pd.Series(time).is_unique
    require(not candidates, ask_for_unit(candidates, may_be_one))
    if time is None or may_be_one:
        return pd.Series(table.attrs["name"], table.index)
    restarts = np.diff(time, prepend=time[0]) < 0
    if not restarts.any():
        return pd.Series(table.attrs["name"], table.index)
    near_the_start = time[restarts] <= time.min() + NEAR_THE_START * np.ptp(time)
    require(
        near_the_start.all(),
        "Times repeat, but no column names the unit. Add such a column, or name it with "
        f"--data.unit_column. Or is each row another machine? {NO_HISTORY}",
    )
    return pd.Series(restarts.cumsum() + 1).astype(str)


def ask_for_unit(candidates: list[str], may_be_one: bool) -> str:
    """The question for a table whose units, unless it `may_be_one`, a candidate names."""
    question = "Which column names the unit? Give --data.unit_column"
    question += f", perhaps {' or '.join(candidates[:3])}."
    if may_be_one:
        question += (
            f" If all rows are of one machine, give --data.settings '[{','.join(candidates)}]'."
        )
    return question


def possible_unit_columns(table: pd.DataFrame, time: np.ndarray | None) -> list[str]:
    """The columns by which the rows would fall into records."""
    labels = [name for name in columns_of(table) if _holds_labels(table[name])]
    if time is None:
        return [name for name in labels if _comes_in_turn(table[name])]
    rows = pd.DataFrame({"time": time})
    if rows["time"].is_unique:  # one machine, or several that were read at different moments
        labels = [name for name in labels if not pd.api.types.is_numeric_dtype(table[name])]
    return [name for name in labels if _makes_records(rows.assign(unit=table[name].to_numpy()))]


def _comes_in_turn(column: pd.Series) -> bool:
    """Whether its values come one after another or in a fixed round, and not at random."""
    codes = pd.Series(pd.factorize(column)[0])
    turns = pd.DataFrame({"value": codes, "next": codes.shift(-1)}).dropna()
    is_usual_next = turns.value_counts().groupby("value").max().sum() / len(turns)
    return bool(is_usual_next > 0.8)


def _makes_records(rows: pd.DataFrame) -> bool:
    """Whether each unit's times differ, and either run one way or are evenly spaced."""
    if rows.duplicated().mean() >= 0.01:
        return False
    as_given = rows.groupby("unit")["time"].diff().dropna()
    in_order = rows.sort_values("time").groupby("unit")["time"].diff().dropna().round(6)
    runs_one_way = max((as_given > 0).mean(), (as_given < 0).mean()) > 0.9
    return bool(runs_one_way or in_order.value_counts(normalize=True).max() > 0.7)


def _holds_labels(column: pd.Series) -> bool:
    """Whether it is text or whole numbers, with several rows for each value, and no counter."""
    name = str(column.name)
    if any(names.is_usual(role, name) for role in ("time", "rul", "failed", "censored")):
        return False
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any():
        return False
    return bool(1 < column.nunique() <= len(column) / 3)
