"""Whether columns of numbers, such as year, month, day and hour, together are the time."""

from dataclasses import replace
from itertools import takewhile

import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.moments import DATE, PADDING, date_columns, holds_times_of_day
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import FILE, columns_of
from lightning_rul.tables.values import is_dates, to_numbers

CALENDAR = {"year": (1900, 2200), "month": (1, 12), "day": (1, 31)}
CLOCK = {"hour": (0, 23), "minute": (0, 59), "second": (0, 60)}


def with_time_parts(sample: pd.DataFrame, schema: Schema) -> Schema:
    """`schema` with those numbers and their time column, if there is no other time."""
    by_stem = {names.stem(name): name for name in columns_of(sample)}

    def counts(part: str) -> bool:
        if part not in by_stem:
            return False
        numbers = pd.Series(to_numbers(sample[by_stem[part]], ".")).dropna()
        return bool(len(numbers) and numbers.between(*(CALENDAR | CLOCK)[part]).all())

    clock = list(takewhile(counts, CLOCK))
    if all(map(counts, CALENDAR)) and not any(is_dates(sample[name]) for name in by_stem.values()):
        date, parts = DATE, [*CALENDAR, *clock]
    elif (
        clock and len(dates := date_columns(sample)) == 1 and _needs_hours(sample, dates[0], schema)
    ):
        date, parts = dates[0], clock
    else:
        return schema
    if schema.time_column:
        is_the_time = bool(names.find(schema.time_column, [date]))
    else:
        others = set(names.usual("time", by_stem.values())) - {date, *map(by_stem.get, parts)}
        is_the_time = all(holds_times_of_day(sample[name]) for name in others)
    return replace(schema, time_column=date, time_parts=parts) if is_the_time else schema


def _needs_hours(sample: pd.DataFrame, date: str, schema: Schema) -> bool:
    """Whether `date` has whole days, on each of which a unit has several rows."""
    days = sample[date].astype("string").str.replace(PADDING, "", regex=True)
    units = [names.need(name, columns_of(sample)) for name in schema.unit_columns]
    keys = units or names.usual("unit", sample.columns) or sample.columns.intersection([FILE])
    return bool(not days.str.contains(":").any() and sample.duplicated([*keys, date]).mean() > 0.25)
