"""The tables that stand apart from the readings, and which unit and time their rows are of."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.bins import bin_width, end_of_bin
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.schema import ROW_ORDER, SECONDS, KeyColumns, Schema
from lightning_rul.tables.sources import Source, columns_of, data_row, open_cells
from lightning_rul.tables.timeline import Timeline
from lightning_rul.tables.units import joined_names
from lightning_rul.tables.values import (
    is_dates,
    to_categories,
    to_dates,
    to_flags,
    to_numbers,
    to_text,
)
from lightning_rul.tables.workbooks import SeveralSheets

OPTIONS = ("failures", "overhauls", "events", "attributes")
EPOCH = pd.Timestamp(0, tz="UTC")
DAY = pd.Timedelta(days=1)
INSTANT = pd.Timedelta(seconds=1)

Separate: TypeAlias = Mapping[str, Source]  # by `OPTIONS`


class Matches(NamedTuple):
    """How many rows of a separate table were used, and by each reason how many were not."""

    label: str
    used: int
    unused: dict[str, int]

    def __str__(self) -> str:
        rows = self.used + sum(self.unused.values())
        reasons = "".join(f"; {count:,} {why}" for why, count in self.unused.items() if count)
        return f"{self.used:,} of {rows:,} rows of {self.label} matched{reasons}"


def separate_of(options: Mapping[str, Source | None]) -> Separate:
    """The separate tables among `options`."""
    return {name: table for name in OPTIONS if (table := options.get(name)) is not None}


def read_separate(option: str, source: Source, form: FileFormat) -> pd.DataFrame:
    """The cells of `source` as typed. Of several sheets, the one called like `option` is read."""

    def read(sheet: str | None) -> pd.DataFrame:
        with open_cells(
            source, replace(form, sheet=sheet), label=f"the table of {option}"
        ) as cells:
            return cells.table(text_columns=lambda columns: columns)

    try:
        return read(None)
    except SeveralSheets as error:
        sheet = names.find(option, error.sheets)
        require(sheet, f"{source} has several sheets. Call one {option}, or save it on its own.")
        return read(sheet)


def counterparts(table: pd.DataFrame, trained: KeyColumns | None, schema: Schema) -> KeyColumns:
    """The columns of `table` that are called as in training, or else by usual names."""
    columns = columns_of(table)
    keys = trained or KeyColumns(
        unit=schema.unit_columns or ["unit"],
        time=schema.time_column,
        kind="kind" if schema.components else None,
    )

    def need(role: str, name: str) -> str:
        found = names.counterpart(role, name, columns)
        require(found, f"There is no column {name} in {table.attrs['label']}.")
        return str(found)

    role = "unit" if len(keys["unit"]) == 1 else "place"
    return KeyColumns(
        unit=[need(role, name) for name in keys["unit"]],
        time=keys["time"] and need("time", keys["time"]),
        kind=keys["kind"] and need("kind", keys["kind"]),
    )


def located(
    table: pd.DataFrame, keys: KeyColumns, timeline: Timeline, schema: Schema
) -> pd.DataFrame:
    """For each row of `table`: its `unit` on the timeline or -1, and its `kind` and times.

    Its `time` is NaN where that is empty. It is `known` from the end of its bin or, if it has only
    a date, of its day. Then it `is_vague`.
    """
    rows = pd.DataFrame({"unit": _units(table, keys["unit"], timeline)})
    rows["kind"] = to_categories(table[keys["kind"]]) if keys["kind"] else None
    if keys["time"] is None:
        return rows
    rows = rows.join(_times(table, keys["time"], timeline, schema))
    unread = rows["time"].isna() & (rows["unit"] >= 0) & to_categories(table[keys["time"]]).notna()
    if unread.any():
        row = int(unread.argmax())
        raise UserError(
            f"{data_row(table, row, name_source=True)} has {table[keys['time']].iloc[row]!r} in "
            f"the time column {keys['time']}. Mend or remove it."
        )
    return rows


def marks_an_event(table: pd.DataFrame) -> np.ndarray:
    """Which rows of a table of failures are such. It may list the units that still run too."""
    is_event = np.ones(len(table), bool)
    for name in names.usual("failed", columns_of(table)):
        is_empty = to_categories(table[name]).isna().to_numpy()
        is_event &= to_flags(table[name], any_word=True) | is_empty
    for name in names.usual("censored", columns_of(table)):
        is_event &= ~to_flags(table[name])
    return is_event


def rows_by(timeline: Timeline, unit: pd.Series, time: pd.Series, after: bool) -> np.ndarray:
    """Each `unit`'s last row by its `time` or, with `after`, its first from then on; -1 if none."""
    rows = np.full(len(unit), -1)
    bounds = np.searchsorted(timeline.unit, np.arange(len(timeline.units) + 1))
    margin = timeline.margin
    for number, chosen in unit.groupby(unit).indices.items():
        first, stop = bounds[number : number + 2]
        limits = time.to_numpy()[chosen] + (-margin if after else margin)
        found = first + np.searchsorted(timeline.time[first:stop], limits) - (not after)
        rows[chosen] = np.where((first <= found) & (found < stop), found, -1)
    return rows


def _units(table: pd.DataFrame, columns: list[str], timeline: Timeline) -> np.ndarray:
    label = table.attrs["label"]
    if not columns:
        require(len(timeline.units) == 1, f"No column of {label} names the unit.")
        return np.zeros(len(table), int)
    unit = joined_names([to_text(table[name]) for name in columns])
    found = pd.Index(timeline.units).get_indexer(unit)
    # Left unmatched, another spelling of a name would lose that unit's failures without a word.
    by_likeness = {names.likeness(name): name for name in timeline.units}
    for name in unit[found < 0].dropna().unique():
        if alike := by_likeness.get(names.likeness(name)):
            raise UserError(
                f"The unit {name} of {label} does not match the readings, which have {alike}. "
                "Spell it alike in both. A spreadsheet may have dropped leading zeros."
            )
    return found


def _times(table: pd.DataFrame, name: str, timeline: Timeline, schema: Schema) -> pd.DataFrame:
    column = table[name]
    label = table.attrs["label"]
    require(
        schema.time_column != ROW_ORDER or not is_dates(column),
        f"The readings have no times that the dates in {label} could be matched with.",
    )
    require(
        timeline.starts.sum() == len(timeline.units),
        f"Some unit's {schema.time_column} starts again, so a time in {label} fits several rows. "
        "Join them by a time that runs on, such as a date.",
    )
    is_vague = np.zeros(len(table), bool)
    if timeline.zero is None:
        require(
            not is_dates(column),
            f"The column {name} of {label} holds dates, but {schema.time_column} of the readings "
            "does not. If they have a date too, give that as --data.time_column.",
        )
        if pd.api.types.is_timedelta64_dtype(column) and schema.time_unit:
            time = column.dt.total_seconds().to_numpy(float) / SECONDS[schema.time_unit]
        else:
            time = to_numbers(column, table.attrs["decimal"])
        known = end_of_bin(time, bin_width(schema, schema.per_second)) if schema.resample else time
        return pd.DataFrame({"time": time, "known": known, "is_vague": is_vague})

    dates = _dates(column, schema.day_first, label)
    latest = dates
    if not (timeline.has_dates_alone or pd.api.types.is_datetime64_any_dtype(column)):
        is_vague = ~column.astype(str).str.contains(":").to_numpy(bool)
        latest = dates.mask(is_vague, dates + DAY - INSTANT)
    known = (latest - EPOCH).dt.total_seconds().to_numpy(float)
    if schema.resample:
        known = end_of_bin(known, bin_width(schema, per_second=1))
    seconds = pd.DataFrame({"time": (dates - timeline.zero).dt.total_seconds()})
    seconds["known"] = known - (timeline.zero - EPOCH).total_seconds()
    return (seconds * schema.per_second).assign(is_vague=is_vague)


def _dates(column: pd.Series, day_first: bool | None, label: str) -> pd.Series:
    whole_numbers = pd.to_numeric(column.astype(object), errors="coerce")  # such as 20240131
    require(
        column.isna().all() or is_dates(column) or is_dates(whole_numbers.dropna()),
        f"The readings have dates, but the column {column.name} of {label} does not. "
        "Name its dates with --data.event_time_column.",
    )
    return to_dates(column, day_first)[0].dt.as_unit("us")
