"""The times of a separate table, on the clock of the readings."""

import re
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables.bins import bin_width, end_of_bin
from lightning_rul.tables.schema import ROW_ORDER, SECONDS, KeyColumns, Schema
from lightning_rul.tables.timeline import Timeline
from lightning_rul.tables.values import EPOCH, first_cell, is_dates, to_dates, to_numbers

ALMOST_A_DAY = pd.Timedelta(days=1) - pd.Timedelta(seconds=1)
ZONE = r":\d\d(\.\d+)? ?(Z|UTC|[-+]\d\d(:?\d\d)?)$"
UNIX_SECONDS = (3e8, 4e9)  # from 1979 to 2096


def event_times(
    table: pd.DataFrame, keys: KeyColumns, timeline: Timeline, schema: Schema
) -> pd.DataFrame:
    """Each row's `time`, or NaN, and from when it is `known`.

    That is the end of its bin or, if it has only a date and so `is_vague`, of its day.
    """
    column = table[keys["time"]]
    label = table.attrs["label"]
    require(
        timeline.starts.sum() == len(timeline.units),
        f"Some unit's {schema.time_column} starts again, so a time in {label} fits several rows. "
        "Join them by a time that runs on, such as a date.",
    )
    is_vague = np.zeros(len(table), bool)
    zero, per_second = _clock(timeline, schema)
    if zero is None or (timeline.zero is None and not is_dates(column)):
        time = known = _plain_times(column, table, schema)
        if schema.resample:
            known = end_of_bin(time, bin_width(schema.resample, schema.per_second))
        return pd.DataFrame({"time": time, "known": known, "is_vague": is_vague})

    whole_numbers = pd.to_numeric(column.astype(object), errors="coerce")  # such as 20240131
    require(
        column.isna().all() or is_dates(column) or is_dates(whole_numbers.dropna()),
        f"The readings have dates, but the column {column.name} of {label} does not. "
        "Name its dates with --data.event_time_column.",
    )
    dates = to_dates(column, keys["day_first"])[0].dt.as_unit("us")
    if not (timeline.has_dates_alone or pd.api.types.is_datetime64_any_dtype(column)):
        is_vague = ~column.astype(str).str.contains(":").to_numpy(bool)
    moments = (dates, dates.mask(is_vague, dates + ALMOST_A_DAY))
    earliest, latest = (
        (_in_zone_of_readings(each, first_cell(column), label, timeline, schema) - EPOCH)
        .dt.total_seconds()
        .to_numpy(float)
        for each in moments
    )
    if schema.resample:
        latest = end_of_bin(latest, bin_width(schema.resample, schema.per_second) / per_second)
    time, known = ((seconds - zero) * per_second for seconds in (earliest, latest))
    return pd.DataFrame({"time": time, "known": known, "is_vague": is_vague})


def _clock(timeline: Timeline, schema: Schema) -> tuple[float | None, float]:
    """The Unix time at which the readings' time is 0, if it tells the date, and its pace."""
    if timeline.zero is not None and schema.per_second:
        return (timeline.zero.as_unit("us") - EPOCH).total_seconds(), schema.per_second
    for per_second in (1, 1e3):
        if UNIX_SECONDS[0] < timeline.time.min() / per_second < UNIX_SECONDS[1]:
            return 0, per_second
    return None, 1


def _plain_times(column: pd.Series, table: pd.DataFrame, schema: Schema) -> np.ndarray:
    own = "their order" if schema.time_column == ROW_ORDER else schema.time_column
    require(
        not is_dates(column),
        f"The column {column.name} of {table.attrs['label']} holds dates, but the readings go by "
        f"{own}, which does not. If they have a date too, give that as --data.time_column.",
    )
    if pd.api.types.is_timedelta64_dtype(column) and schema.time_unit:
        return column.dt.total_seconds().to_numpy(float) / SECONDS[schema.time_unit]
    return to_numbers(column, table.attrs["decimal"])


def _in_zone_of_readings(
    dates: pd.Series, example: str, label: str, timeline: Timeline, schema: Schema
) -> pd.Series:
    """`dates` that are written like `example`. Those without a zone were read as if in UTC."""
    has_zone = bool(re.search(ZONE, example))
    readings_have_zone = timeline.zero is None or re.search(ZONE, timeline.table.attrs["a_time"])
    if has_zone == bool(readings_have_zone) or dates.isna().all():
        return dates
    with_zone, without = (label, "the readings") if has_zone else ("the readings", label)
    require(
        schema.time_zone,
        f"The times of {with_zone} have a time zone, and those of {without} do not. Give theirs "
        "with --data.time_zone, such as UTC or Europe/Berlin.",
    )
    try:
        zone = ZoneInfo(str(schema.time_zone))
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise UserError(
            f"data.time_zone must be like UTC or Europe/Berlin, not {schema.time_zone}."
        ) from error
    if has_zone:
        return dates.dt.tz_convert(zone).dt.tz_localize(None).dt.tz_localize("UTC")
    # Of an hour that the clocks repeat, the later is taken, which tells nothing of the future.
    later = np.zeros(len(dates), bool)
    local = dates.dt.tz_localize(None).clip(upper=pd.Timestamp("2200-01-01"))
    return local.dt.tz_localize(zone, later, nonexistent="shift_forward").dt.tz_convert("UTC")
