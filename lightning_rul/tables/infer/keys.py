"""Which columns give the unit and the time, and signs that those chosen do not do."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.origins import date_in
from lightning_rul.tables.schema import FILE_DATE, ROW_ORDER, Schema
from lightning_rul.tables.sources import FILE, UNIT, Cells, columns_of
from lightning_rul.tables.timeline import Timeline, is_row_order
from lightning_rul.tables.units import read_units
from lightning_rul.tables.values import is_dates, to_categories, to_numbers

MOST_VALUES = 50  # of a column that may be part of a unit's name
ALONE_ROWS = 3  # at an end of a record, in which one of two alternating values is missing
SAMPLE_ROWS = 200_000


def with_unit_and_time(sample: pd.DataFrame, schema: Schema, cells: Cells) -> Schema:
    """`schema` with the unit and time columns of the table that begins with `sample`."""
    taken = (schema.tag_column, schema.value_column)
    columns = [name for name in columns_of(sample) if name not in taken]
    if isinstance(schema.unit_column, list):
        schema = replace(schema, unit_column=[names.need(n, columns) for n in schema.unit_column])
    elif schema.unit_column or "(?P<unit>" not in (schema.tag_pattern or ""):
        candidates = _unit_candidates(sample, columns, schema)
        schema = replace(schema, unit_column=names.choose("unit", schema.unit_column, candidates))
    if is_row_order(schema.time_column, sample):
        return schema

    start, stop = _interval(sample, columns, schema)
    given = schema.time_column and names.need(schema.time_column, columns)
    if stop and given in (None, start, stop):  # a row's event happens at the end of its interval
        return replace(schema, time_column=stop, start_column=start)
    time_column = given or names.choose("time", None, _time_candidates(sample, columns, schema))
    if time_column is None and cells.listing.is_folder and schema.unit_columns:
        has_dates = all(date_in(str(file.name)) for file in cells.listing.files)
        is_once_a_file = not sample.duplicated([FILE, *schema.unit_columns]).any()
        time_column = FILE_DATE if has_dates and is_once_a_file else None
    if time_column is None:
        _refuse_unnamed_time(sample, schema)
    return replace(schema, time_column=time_column or ROW_ORDER)


def refuse_mixed_records(timeline: Timeline, schema: Schema, asked_for: list[str]) -> None:
    """Refuse a unit whose rows come from several machines, which another column tells apart."""
    table = timeline.table
    if UNIT in table:
        return
    rows = timeline.rows[:SAMPLE_ROWS]
    for name in _possible_keys(table, schema, asked_for):
        column = table[name].take(rows)
        is_text = not (pd.api.types.is_numeric_dtype(column) or is_dates(column))
        if (is_text or names.is_usual("place", name)) and 1 < column.nunique() <= MOST_VALUES:
            records = pd.DataFrame({"unit": timeline.unit, "time": timeline.time}).iloc[: len(rows)]
            records = records.assign(value=to_categories(column).to_numpy(), row=rows).dropna()
            if _has_records_side_by_side(records, is_place=names.is_usual("place", name)):
                raise _two_column_key(name, schema)


def refuse_shared_names(
    cells: Cells, sample: pd.DataFrame, schema: Schema, asked_for: list[str]
) -> None:
    """Before rows are averaged: refuse names of units that come again in several places."""
    for name in names.usual("place", _possible_keys(sample, schema, asked_for)):
        pairs = cells.distinct([*schema.unit_columns, name]).dropna()
        if pairs.groupby(schema.unit_columns).size().gt(1).mean() >= 0.5:
            raise _two_column_key(name, schema)


def _possible_keys(table: pd.DataFrame, schema: Schema, asked_for: list[str]) -> list[str]:
    if not isinstance(schema.unit_column, str):  # a list is the user's last word
        return []
    taken = [*schema.role_columns, *asked_for, schema.tag_column or "", *schema.tag_details]
    return [name for name in columns_of(table) if not names.find(name, taken)]


def _two_column_key(name: str, schema: Schema) -> UserError:
    return UserError(
        f"The same {schema.unit_column} has rows of more than one {name}, as if there were a "
        f"machine of that name in each. If so, give --data.unit_column '[{name},"
        f"{schema.unit_column}]'. If it is one machine, give --data.unit_column "
        f"'[{schema.unit_column}]'."
    )


def _has_records_side_by_side(rows: pd.DataFrame, is_place: bool) -> bool:
    """Whether the `rows` of each value are a record of their own, unlike those of a mode."""
    ends = {"first": ("time", "min"), "last": ("time", "max"), "size": ("row", "size")}
    spans = rows.groupby(["unit", "value"]).agg(**ends)
    by_unit = spans.groupby("unit")
    shared = by_unit.agg(start=("first", "max"), stop=("last", "min"), values=("size", "size"))
    shared = shared[(shared["values"] > 1) & (shared["start"] < shared["stop"])]
    rows = rows.join(shared, "unit", how="inner")
    if rows.empty or is_place:
        return not rows.empty

    def switches(ordered: pd.DataFrame) -> pd.Series:
        return (ordered["value"] != ordered.groupby("unit")["value"].shift()).groupby(
            ordered["unit"]
        )

    is_shared = rows["time"].between(rows["start"], rows["stop"])
    switch_rate = switches(rows[is_shared].sort_values(["unit", "time"])).mean()
    comes_in_blocks = switches(rows.sort_values("row")).sum() == shared["values"]
    ends_apart = (~is_shared).groupby(rows["unit"]).sum() > ALONE_ROWS * shared["values"]
    is_two = (switch_rate > 0.3) & comes_in_blocks | (switch_rate > 0.9) & ends_apart
    return bool(is_two.mean() >= 0.5)


def _unit_candidates(sample: pd.DataFrame, columns: list[str], schema: Schema) -> list[str]:
    """In a long table, "unit" may be the unit of measure, and "id" that of a row."""
    usual = names.usual("unit", columns)
    if schema.unit_column or not schema.tag_column:
        return columns
    others = [name for name in usual if names.key(name) != "unit" and not sample[name].is_unique]
    return others or [name for name in usual if not sample[name].is_unique]


def _time_candidates(sample: pd.DataFrame, columns: list[str], schema: Schema) -> list[str]:
    """Those with usual names, less a machine's fixed `age` and the names of daily folders."""
    units = [sample[name] for name in schema.unit_columns] or [np.zeros(len(sample))]
    usual = names.usual("time", columns)
    own = [name for name in usual if name not in sample.attrs["partitions"]] or usual
    has_records = sample.groupby(units, observed=True).size().median() > 1
    return [
        name
        for name in own
        if not has_records
        or is_dates(sample[name])
        or name in sample.attrs["partitions"]
        or schema.tag_column
        or "cycle" in names.key(name)
        or sample[name].groupby(units, observed=True).nunique().max() > 1
    ]


def _interval(
    sample: pd.DataFrame, columns: list[str], schema: Schema
) -> tuple[str, str] | tuple[None, None]:
    """The columns of each row's start and stop, if most rows start where another stops."""
    units = [sample[name] for name in schema.unit_columns]
    for start in names.usual("start", columns):
        for stop in names.usual("stop", columns) + names.usual("time", columns):
            starts, stops = (pd.MultiIndex.from_arrays([*units, sample[n]]) for n in (start, stop))
            if starts.isin(stops).mean() > 0.5 and (sample[start] != sample[stop]).mean() > 0.5:
                return start, stop
    return None, None


def _refuse_unnamed_time(table: pd.DataFrame, schema: Schema) -> None:
    """The order of the rows stands for time only if no column could."""
    unit = read_units(table, schema.unit_columns, time=None).of_row
    others = [
        name
        for name in columns_of(table)
        if name not in schema.role_columns and not names.is_usual("rul", name)
    ]
    candidates = [name for name in others if _could_be_time(table, name, unit)]
    require(
        not candidates,
        f"Which column is the time? Give --data.time_column, perhaps {' or '.join(candidates[:3])}."
        f" If only the order of the rows tells it, give --data.time_column {ROW_ORDER}.",
    )


def _could_be_time(table: pd.DataFrame, name: str, unit: np.ndarray) -> bool:
    values = pd.Series(to_numbers(table[name], table.attrs["decimal"]))
    repeats = pd.DataFrame({"unit": unit, "value": values}).duplicated().any()
    steps = values.groupby(unit).diff().dropna()
    is_counter = (values % 1 == 0).all() and not repeats and len(steps) > 0
    always_rises = len(steps) > 0 and (steps > 0).all()
    return bool(is_counter or always_rises or is_dates(table[name]))
