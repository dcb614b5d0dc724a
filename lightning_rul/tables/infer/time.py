"""What a table's time counts."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables.origins import date_in
from lightning_rul.tables.schema import SECONDS, Schema, TimeUnit
from lightning_rul.tables.sources import FILE, columns_of
from lightning_rul.tables.timeline import (
    Timeline,
    first_and_last,
    is_row_order,
    seconds_since_first,
)
from lightning_rul.tables.values import first_cell, is_dates, to_dates, to_numbers, to_text

DAY = SECONDS["days"]
HOUR = SECONDS["hours"]
DECADE = pd.Timedelta(days=3650)
FEW_DAYS = 3


def with_unit_of_time(table: pd.DataFrame, schema: Schema) -> Schema:
    """`schema` with the unit of dates or durations, and the order of day and month."""
    if is_row_order(schema.time_column, table):
        return schema
    column = table[schema.time_column]
    if pd.api.types.is_timedelta64_dtype(column):
        return replace(schema, time_unit=schema.time_unit or "hours")
    if is_dates(column):
        dates, day_first = to_dates(column, schema.day_first)
        _refuse_strays(dates, table, str(schema.time_column))
        return replace(
            schema,
            time_unit=schema.time_unit or _unit_of_dates(dates),
            day_first=day_first,
            time_is_age=bool(schema.time_is_age),
        )
    return schema


def rough_times(sample: pd.DataFrame, name: str, schema: Schema) -> pd.Series:
    """The column `name` as numbers in the order of time, with no complaint about any cell."""
    if is_dates(sample[name]):
        return pd.Series(seconds_since_first(sample[name], bool(schema.day_first)))
    return pd.Series(to_numbers(sample[name], sample.attrs["decimal"]))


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
    if not 0.75 < SECONDS[nearest] / seconds_per_rul < 1.33:  # a share of the life, say
        return timeline, schema
    factor = SECONDS[schema.time_unit] / SECONDS[nearest]
    return replace(timeline, time=timeline.time * factor), replace(schema, time_unit=nearest)


def is_age(timeline: Timeline, schema: Schema) -> bool:
    """Whether a time in numbers is an age. Ages start near 0, and a calendar anywhere."""
    first_rows = np.flatnonzero(timeline.starts)
    starts = timeline.time[first_rows]
    longest = (np.maximum.reduceat(timeline.time, first_rows) - starts).max()
    if schema.start_column:  # the record begins where its first interval does
        starts = timeline.numbers(schema.start_column)[first_rows]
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


def refuse_times_of_day(timeline: Timeline, schema: Schema) -> None:
    """Refuse a number that runs through each day, beside dates. Each day would be a life."""
    first, last = first_and_last(timeline.starts)
    if schema.time_unit or not timeline.time_column or len(first) < 3:
        return
    table = timeline.table
    day = next((each for each in (24, 24 * 60, DAY) if timeline.time.max() <= each), np.inf)
    if (timeline.time[last] >= day * 23 / 24).mean() <= 0.5:
        return
    has_dated_files = FILE in table and all(map(date_in, table[FILE].unique()))
    dates = [name for name in columns_of(table) if is_dates(table[name])]
    ends = timeline.rows[np.stack([first, last])]
    is_one_day = (np.equal(*to_text(table[name]).to_numpy()[ends]).all() for name in dates)
    require(
        not (has_dated_files or any(is_one_day)),
        f"The column {schema.time_column} seems to be the time of day, so each day would be a "
        "life. Write it like 14:30:00 in a column called time, which is joined to the date, and "
        "give no --data.time_column. If it is each unit's age, give --data.time_is_age true.",
    )


def _refuse_strays(dates: pd.Series, table: pd.DataFrame, name: str) -> None:
    """A clock that was not set says 1970, and would add decades to a life."""
    if not dates.max() - dates.min() > DECADE:
        return
    days = dates.dt.floor("D")
    low, high = days.quantile([0.05, 0.95], interpolation="nearest")
    reach = max(DECADE, 2 * (high - low))
    is_stray = (low - days > reach) | (days - high > reach)
    if 0 < days[is_stray].nunique() <= FEW_DAYS:
        raise UserError(
            f"The column {name} of {table.attrs['label']} has {first_cell(table[name][is_stray])}, "
            f"many years from the others, in {is_stray.sum():,} of its rows. Was a clock not set? "
            "Mend or remove them."
        )


def _unit_of_dates(dates: pd.Series) -> TimeUnit:
    seconds = seconds_since_first(dates, day_first=None)
    # Whole days may still be an hour off, where the clocks changed.
    on_a_whole_day = np.abs((seconds + DAY / 2) % DAY - DAY / 2) <= HOUR
    return "days" if on_a_whole_day.mean() > 0.5 and np.nanmax(seconds) > HOUR else "hours"
