"""Rows that pass for one record but are of several machines, or of several sensors."""

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.condition import comparisons_in
from lightning_rul.tables.infer.time import rough_times
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import FILE, UNIT, Cells, columns_of
from lightning_rul.tables.stream import value_columns
from lightning_rul.tables.timeline import Timeline
from lightning_rul.tables.units import ask_for_unit, possible_unit_columns
from lightning_rul.tables.values import is_dates, to_categories, to_numbers

SAMPLE_ROWS = 100_000
MOST_PLACES = 50
INTERLEAVED = 0.3  # the least share of rows at which a column changes
ALONE_ROWS = 3  # at an end of a record, in which one of two alternating values is missing


def refuse_mixed_records(timeline: Timeline, schema: Schema, asked_for: list[str]) -> None:
    """Refuse a unit whose rows another column tells apart, unless that was `asked_for` as input."""
    if UNIT not in timeline.table:
        rows = pd.DataFrame({"unit": timeline.unit, "time": timeline.time, "row": timeline.rows})
        _refuse_mixed(timeline.table, rows.iloc[:SAMPLE_ROWS], schema, asked_for)


def refuse_mixed_sample(
    cells: Cells, sample: pd.DataFrame, schema: Schema, asked_for: list[str]
) -> None:
    """The same, before such rows are averaged. Beyond the `sample`, only usual names count."""
    keys = [name for name in (*schema.unit_columns, FILE) if name in sample][:1]
    rows = pd.DataFrame({"time": rough_times(sample, str(schema.time_column), schema)})
    rows = rows.assign(unit=sample[keys[0]] if keys else 0, row=sample.index)
    if not (schema.unit_columns or schema.has_units_in_tags):
        candidates = _columns_of_machines(cells, sample, rows["time"], schema, asked_for)
        require(not candidates, ask_for_unit(candidates, may_be_one=True))
    if len(schema.unit_columns) < 2:
        _refuse_mixed(sample, rows.sort_values(["unit", "time"]), schema, asked_for)
    if isinstance(schema.unit_column, str):
        for name in names.usual("place", _other_columns(sample, schema, asked_for)):
            pairs = cells.distinct([schema.unit_column, name]).dropna()
            if pairs.groupby(schema.unit_column).size().gt(1).mean() >= 0.5:
                raise UserError(_as_machines(name, schema))


def _columns_of_machines(
    cells: Cells, sample: pd.DataFrame, time: pd.Series, schema: Schema, asked_for: list[str]
) -> list[str]:
    """The columns that may tell apart the machines within a file."""
    comparisons = comparisons_in(schema.failed_when) + comparisons_in(schema.running_when)
    columns = _other_columns(sample, schema, asked_for + [each.column for each in comparisons])
    one_series = np.ones(len(sample), bool)
    for name in sample.columns.intersection([FILE, schema.tag_column]):
        one_series &= (sample[name] == sample[name].iloc[0]).to_numpy(bool, na_value=False)
    time = time[one_series]
    # The steps of a cycle are no machines, and nor are the modes in one machine's file.
    is_cycle = "cyc" in names.key(str(schema.time_column))
    if not (is_cycle or (FILE in sample and time.is_unique)):
        found = possible_unit_columns(sample[one_series][columns], time.to_numpy())
        if found:
            return found
    # The sample may be all of the first machine.
    words = [name for name in columns if not pd.api.types.is_numeric_dtype(sample[name])]
    steady = [name for name in words if sample[name].nunique() == 1]
    if not steady:
        return []
    files = [FILE] if FILE in sample else []
    beyond = cells.distinct([*steady, *files])
    values = beyond.groupby(files or np.zeros(len(beyond))).nunique().max()
    return [name for name in steady if values[name] > 1]


def _refuse_mixed(
    table: pd.DataFrame, rows: pd.DataFrame, schema: Schema, asked_for: list[str]
) -> None:
    """`rows` has the `unit` and `time` of each `row` of `table` that is looked at, in order."""
    columns = _other_columns(table, schema, asked_for)
    reading = None if schema.tag_column else _lone_reading(table, schema)
    for name in columns:
        is_place = names.is_usual("place", name)
        if name == reading or (pd.api.types.is_numeric_dtype(table[name]) and not is_place):
            continue
        column = table[name].take(rows["row"])
        if not 1 < column.nunique() <= len(column) / 3 or is_dates(column):
            continue
        records = rows.assign(value=to_categories(column).to_numpy()).dropna()
        # A list of columns is the user's last word.
        may_be_key = isinstance(schema.unit_column, str) and column.nunique() <= MOST_PLACES
        are_machines = may_be_key and _has_records_side_by_side(records, is_place)
        ways = [_as_machines(name, schema)] if are_machines else []
        if reading and not is_place and not names.is_usual("setting", name):
            values = to_numbers(table[reading], table.attrs["decimal"])[records["row"]]
            if are_machines or _sets_the_level(records["value"], pd.Series(values, records.index)):
                ways.insert(0, _as_sensors(name, reading))
        if ways:
            raise UserError(" ".join(ways))


def _other_columns(table: pd.DataFrame, schema: Schema, asked_for: list[str]) -> list[str]:
    of_tags = filter(None, (schema.tag_column, schema.quality_column))
    taken = [*schema.role_columns, *asked_for, *of_tags, *schema.tag_details]
    taken += value_columns(schema, columns_of(table))
    return [name for name in columns_of(table) if not names.find(name, taken)]


def _lone_reading(table: pd.DataFrame, schema: Schema) -> str | None:
    """The only column of measured numbers, if there is just one."""
    start = table.iloc[:1000]
    measured = [
        name
        for name in _other_columns(table, schema, [])
        if not (names.is_unnamed(name) or names.is_usual("rul", name) or is_dates(start[name]))
        and pd.Series(to_numbers(start[name], table.attrs["decimal"] or ".")).nunique() > 2
    ]
    return measured[0] if len(measured) == 1 else None


def _sets_the_level(tag: pd.Series, values: pd.Series) -> bool:
    """Whether `tag` changes from row to row, and most of the variance of `values` with it."""
    within_tags = (values - values.groupby(tag).transform("mean")).var()
    return bool((tag != tag.shift()).mean() > INTERLEAVED and within_tags < values.var() / 2)


def _as_sensors(name: str, reading: str) -> str:
    return (
        f"The column {name} seems to say which sensor {reading} is from. If so, give "
        f"--data.tag_column '{name}' --data.value_column '{reading}'. If it is an operating "
        f"condition, give --data.settings '[{name}]'."
    )


def _as_machines(name: str, schema: Schema) -> str:
    unit = schema.unit_column
    return (
        f"The same {unit} has rows of more than one {name}. If each has a machine of that name, "
        f"give --data.unit_column '[{name},{unit}]', and if it is one machine, '[{unit}]'."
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
    is_two = (switch_rate > INTERLEAVED) & comes_in_blocks | (switch_rate > 0.9) & ends_apart
    return bool(is_two.mean() >= 0.5)
