"""Which columns give the unit and the time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import names
from lightning_rul.tables.infer.time import rough_times
from lightning_rul.tables.moments import holds_times_of_day
from lightning_rul.tables.origins import date_in, lasting_name
from lightning_rul.tables.schema import FILE_DATE, ROW_ORDER, Schema
from lightning_rul.tables.sources import FILE, Cells, columns_of
from lightning_rul.tables.timeline import is_row_order
from lightning_rul.tables.units import read_units
from lightning_rul.tables.values import is_dates, to_numbers


def with_unit_and_time(sample: pd.DataFrame, schema: Schema, cells: Cells) -> Schema:
    """`schema` with the unit and time columns of the table that begins with `sample`."""
    taken = (schema.tag_column, schema.value_column)
    columns = [name for name in columns_of(sample) if name not in taken]
    if isinstance(schema.unit_column, list):
        schema = replace(schema, unit_column=[names.need(n, columns) for n in schema.unit_column])
    elif schema.unit_column or not schema.has_units_in_tags:
        candidates = _unit_candidates(sample, columns, schema)
        schema = replace(schema, unit_column=names.choose("unit", schema.unit_column, candidates))
        if schema.unit_column is None:
            schema = replace(
                schema, unit_column=_partitions_of_units(sample, columns, schema, cells)
            )
    if is_row_order(schema.time_column, sample):
        return schema

    start, stop = _interval(sample, columns, schema)
    given = schema.time_column and names.need(schema.time_column, columns)
    candidates = [given] if given else _time_candidates(sample, columns, schema)
    if stop and {start, stop} >= set(candidates):  # an event comes at the end of its row's interval
        return replace(schema, time_column=stop, start_column=start)
    time_column = given or names.choose("time", None, candidates)
    if cells.listing.is_folder and all(date_in(str(file.name)) for file in cells.listing.files):
        is_once_a_file = not sample.duplicated([FILE, *schema.unit_columns]).any()
        if time_column is None and schema.unit_columns and is_once_a_file:
            return replace(schema, time_column=FILE_DATE)
        if names.stem(time_column or "") == "time" and holds_times_of_day(sample[time_column]):
            return replace(schema, time_column=FILE_DATE)  # which then gets that time of day
    if time_column is None:
        _refuse_unnamed_time(sample, schema)
    return replace(schema, time_column=time_column or ROW_ORDER)


def _unit_candidates(sample: pd.DataFrame, columns: list[str], schema: Schema) -> list[str]:
    """In a long table, "unit" may be the unit of measure, and "id" that of a row."""
    usual = names.usual("unit", columns)
    if schema.unit_column or not schema.tag_column:
        return columns
    others = [name for name in usual if names.key(name) != "unit" and not sample[name].is_unique]
    return others or [name for name in usual if not sample[name].is_unique]


def _partitions_of_units(
    sample: pd.DataFrame, columns: list[str], schema: Schema, cells: Cells
) -> list[str] | None:
    """Folders like "rig=A", if nothing else in the paths tells the files' units apart."""
    if len({lasting_name(file.name) for file in cells.listing.files}) > 1:
        return None
    others = [name for name in columns if name in sample.attrs["partitions"]]
    others = [name for name in others if not names.find(name, {*schema.role_columns, FILE_DATE})]
    return [name for name in others if not names.is_usual("calendar", name)] or None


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
        or "cyc" in names.key(name)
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
            if starts.isin(stops).mean() <= 0.5 or stops.duplicated().mean() > 0.1:
                continue
            both = pd.DataFrame({stop: pd.concat([sample[start], sample[stop]], ignore_index=True)})
            both.attrs = sample.attrs
            begins, ends = rough_times(both, stop, schema).to_numpy().reshape(2, -1)
            if (begins < ends).mean() > 0.9:
                return start, stop
    return None, None


def _refuse_unnamed_time(table: pd.DataFrame, schema: Schema) -> None:
    """The order of the rows stands for time only if no column could."""
    unit = read_units(table, schema, time=None).of_row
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
