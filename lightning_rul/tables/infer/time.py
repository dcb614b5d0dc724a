"""Which columns give the unit and the time, and what that time counts."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import names
from lightning_rul.tables.schema import ROW_ORDER, SECONDS, Schema, TimeUnit
from lightning_rul.tables.sources import columns_of
from lightning_rul.tables.timeline import Timeline, is_row_order, seconds_since_first
from lightning_rul.tables.units import read_units
from lightning_rul.tables.values import is_dates, to_dates, to_numbers

DAY = SECONDS["days"]
HOUR = SECONDS["hours"]


def with_unit_and_time(table: pd.DataFrame, schema: Schema) -> Schema:
    """`schema` with its unit and time columns and, for dates, their order and unit."""
    columns = columns_of(table)
    schema = replace(schema, unit_column=names.choose("unit", schema.unit_column, columns))
    if is_row_order(schema.time_column, table):
        return schema
    time_column = names.choose("time", schema.time_column, columns)
    if time_column is None:
        _refuse_unnamed_time(table, schema)
        return replace(schema, time_column=ROW_ORDER)

    schema = replace(schema, time_column=time_column)
    column = table[time_column]
    if pd.api.types.is_timedelta64_dtype(column):
        return replace(schema, time_unit=schema.time_unit or "hours")
    if is_dates(column):
        dates, day_first = to_dates(column, schema.day_first)
        return replace(
            schema,
            time_unit=schema.time_unit or _unit_of_dates(dates),
            day_first=day_first,
            time_is_age=bool(schema.time_is_age),
        )
    return schema


def in_unit_of_rul(timeline: Timeline, schema: Schema) -> tuple[Timeline, Schema]:
    """Dates counted in the unit in which the RUL column falls. Other tables stay as they are."""
    if schema.rul_column is None or schema.time_unit is None:
        return timeline, schema
    fall = -np.diff(timeline.numbers(schema.rul_column))
    # A rounded RUL stands still for a step before it falls. A capped one stands still for longer.
    falls_now_or_next = (fall > 0) | np.append(fall[1:] > 0, True)
    steps = ~timeline.starts[1:] & (fall >= 0) & falls_now_or_next
    if not fall[steps].any():
        return timeline, schema
    seconds_passed = np.diff(timeline.time)[steps].sum() * SECONDS[schema.time_unit]
    seconds_per_rul = seconds_passed / fall[steps].sum()
    nearest = min(SECONDS, key=lambda unit: abs(np.log(SECONDS[unit] / seconds_per_rul)))
    factor = SECONDS[schema.time_unit] / SECONDS[nearest]
    return replace(timeline, time=timeline.time * factor), replace(schema, time_unit=nearest)


def is_age(timeline: Timeline, schema: Schema) -> bool:
    """Whether a time in numbers is an age. Ages start near 0, and a calendar anywhere."""
    first_rows = np.flatnonzero(timeline.starts)
    starts = timeline.time[first_rows]
    longest = (np.maximum.reduceat(timeline.time, first_rows) - starts).max()
    if abs(starts.min()) > longest:
        return False
    share_near_0 = (starts <= starts.min() + 0.05 * longest).mean()
    require(
        not 0.25 < share_near_0 < 0.75,
        f"Only {share_near_0:.0%} of the units start near 0 in {schema.time_column}. "
        "Give --data.time_is_age true if it is each unit's age and some records start in mid-life, "
        "or false if it is a calendar that all share.",
    )
    return bool(share_near_0 >= 0.75)


def _unit_of_dates(dates: pd.Series) -> TimeUnit:
    seconds = seconds_since_first(dates, day_first=None)
    # Whole days may still be an hour off, where the clocks changed.
    on_a_whole_day = np.abs((seconds + DAY / 2) % DAY - DAY / 2) <= HOUR
    return "days" if on_a_whole_day.mean() > 0.5 and np.nanmax(seconds) > HOUR else "hours"


def _refuse_unnamed_time(table: pd.DataFrame, schema: Schema) -> None:
    """The order of the rows stands for time only if no column could."""
    unit = read_units(table, schema.unit_column, time=None).of_row
    others = [
        name
        for name in columns_of(table)
        if name not in (schema.unit_column, schema.rul_column) and not names.is_usual("rul", name)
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
    is_counter = (values % 1 == 0).all() and not repeats
    steps = values.groupby(unit).diff().dropna()
    always_rises = len(steps) > 0 and (steps > 0).all()
    return bool(is_counter or always_rises or is_dates(table[name]))
