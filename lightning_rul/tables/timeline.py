"""A table's rows in order: by unit, and then by time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.fleet.duplicates import sorted_distinct_rows
from lightning_rul.tables.repeats import refuse_repeats
from lightning_rul.tables.schema import ROW_ORDER, SECONDS, Schema
from lightning_rul.tables.sources import FILE, UNIT
from lightning_rul.tables.units import NEAR_THE_START, content_columns, read_units, refuse_missing
from lightning_rul.tables.values import first_cell, is_dates, to_dates, to_flags, to_numbers

# The fewest rows in a life whose time starts again. Shuffled rows also rise for a while, by chance.
LEAST_LIFE_ROWS = 8
LEAST_LIFE_ROWS_IF_TIMES_REPEAT = 3


class Renewals(NamedTuple):
    """The failures and overhauls of separate tables, on a timeline of N rows."""

    time: np.ndarray  # [N] of the event that ends a life after this row; NaN without one
    is_failure: np.ndarray  # [N]
    birth: np.ndarray  # [units] the time of the last event before the first row; NaN without one


@dataclass(frozen=True)
class Timeline:
    """A table's N distinct rows, by unit and then by time."""

    table: pd.DataFrame
    rows: np.ndarray  # [N] positions in the table
    unit: np.ndarray  # [N] indices into `units`
    units: list[str]  # a machine's name comes once for each component that has its own lives
    time: np.ndarray  # [N] float64; dates count in the schema's `time_unit`
    starts: np.ndarray  # [N] True where a unit begins, or its time starts again
    unit_column: str | None  # None unless one column alone names the units
    time_column: str | None  # None for the order of the rows
    zero: pd.Timestamp | None  # the moment at which a time in dates is 0
    has_dates_alone: bool  # and no times of day
    renewals: Renewals | None = None

    @cached_property
    def step(self) -> float:
        """The usual time from a row to the next."""
        steps = np.diff(self.time)[~self.starts[1:]]
        return float(np.median(steps)) if len(steps) else 1.0

    @property
    def margin(self) -> float:
        """Two times that differ by less are the same but for rounding."""
        return 1e-7 * self.step

    def with_columns(self, columns: Mapping[str, np.ndarray | pd.Series]) -> "Timeline":
        """This timeline with more `columns` [N] in its table."""
        if not columns:
            return self
        table = self.table.take(self.rows).reset_index(drop=True).assign(**columns)
        return replace(self, table=table, rows=np.arange(len(table)))

    @property
    def is_latest(self) -> np.ndarray:
        """[N] True at each unit's last row."""
        return np.append(np.diff(self.unit) != 0, True)

    def numbers(self, column: str) -> np.ndarray:
        """[N] A column as float64."""
        return to_numbers(self.table[column], self.table.attrs["decimal"])[self.rows]

    def flags(self, column: str) -> np.ndarray:
        """[N] A column as booleans."""
        return to_flags(self.table[column])[self.rows]

    def unit_as_given(self, rows: np.ndarray) -> np.ndarray:
        """The unit of `rows` as the user gave it: a DataFrame's numbers stay numbers."""
        column = self.table.get(self.unit_column)
        if column is not None and pd.api.types.is_integer_dtype(column):
            return column.to_numpy()[self.rows[rows]]
        return np.array(self.units, dtype=object)[self.unit[rows]]

    def time_as_given(self, rows: np.ndarray) -> np.ndarray:
        """The time of `rows` as the user gave it."""
        if self.time_column is None:
            return self.time[rows].astype(int)
        return self.table[self.time_column].to_numpy()[self.rows[rows]]

    def place(self, row: int) -> str:
        """Words that lead the user to `row`."""
        time = self.time_as_given(np.array([row]))[0]
        file = f" in {self.table[FILE].iloc[self.rows[row]]}" if FILE in self.table else ""
        return f"unit {self.units[self.unit[row]]} at time {time}{file}"


def read_timeline(table: pd.DataFrame, schema: Schema) -> Timeline:
    """Sort the rows by the schema's unit and time columns, and drop exact copies."""
    time_column = None if is_row_order(schema.time_column, table) else schema.time_column
    dates = None
    if time_column is None:
        unit, units = read_units(table, schema, time=None)
        time = pd.Series(unit).groupby(unit).cumcount().to_numpy(float) + 1
    else:
        time, dates = read_times(table, time_column, schema)
        if dates is not None:
            table.attrs.setdefault("a_time", first_cell(table[time_column]))  # as it was written
        unit, units = read_units(table, schema, time)

    rows = sorted_distinct_rows(unit, time, lambda rows: table.iloc[rows][content_columns(table)])
    restarts = np.zeros(len(rows), bool)
    if schema.time_is_age is not False:
        rows, restarts = _order_restarted_lives(rows, unit, time)
    starts = restarts | (np.diff(unit[rows], prepend=-1) != 0)
    has_one_name = len(schema.unit_columns) == 1 and FILE not in table and UNIT not in table
    timeline = Timeline(
        table=table,
        rows=rows,
        unit=unit[rows],
        units=units,
        time=time[rows],
        starts=starts,
        unit_column=schema.unit_columns[0] if has_one_name else None,
        time_column=time_column,
        zero=None if dates is None else dates.min(),
        has_dates_alone=dates is not None and not schema.resample and _are_whole_days(dates),
    )
    refuse_repeats(table, rows, starts, timeline.time, timeline.place, schema)
    return timeline


def first_and_last(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each stretch that `starts` [N] marks."""
    first = np.flatnonzero(starts)
    return first, np.append(first[1:], len(starts)) - 1


def is_row_order(time_column: str | None, table: pd.DataFrame) -> bool:
    """Whether `time_column` stands for the order of the rows, and not for a column."""
    return time_column == ROW_ORDER and ROW_ORDER not in table


def seconds_since_first(column: pd.Series, day_first: bool | None) -> np.ndarray:
    """A column of dates as the seconds since its earliest; NaN where a cell is no date."""
    dates, _ = to_dates(column, day_first)
    return (dates - dates.min()).dt.total_seconds().to_numpy(float)


def read_times(
    table: pd.DataFrame, name: str, schema: Schema
) -> tuple[np.ndarray, pd.Series | None]:
    """The column `name` as numbers, and also as dates if it holds such."""
    column = table[name]
    dates = None
    is_durations = pd.api.types.is_timedelta64_dtype(column)
    if is_durations or is_dates(column):
        if not is_durations and schema.time_is_age:
            raise UserError(f"The column {name} holds dates, but ages are expected in it.")
        if schema.time_unit is None:
            raise UserError(f"The column {name} must hold plain numbers, as it did in training.")
        if is_durations:
            seconds = column.dt.total_seconds().to_numpy(float)
        else:
            dates, _ = to_dates(column, schema.day_first)
            seconds = seconds_since_first(dates, day_first=None)
        time = seconds / SECONDS[schema.time_unit]
    else:
        require(
            schema.time_unit is None,
            f"The column {name} must hold dates, as time counts in {schema.time_unit}.",
        )
        time = to_numbers(column, table.attrs["decimal"])

    refuse_missing(table, name, np.isnan(time), "the time column")
    return time, dates


def _are_whole_days(dates: pd.Series) -> bool:
    return bool((dates == dates.dt.floor("D")).all())


def _order_restarted_lives(
    rows: np.ndarray, unit: np.ndarray, time: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted `rows`, but with the file's order for each unit whose time starts again.

    The second result is True at the rows where it does.
    """
    rows = rows.copy()
    restarts = np.zeros(len(rows), bool)
    owner = unit[rows]
    out_of_order = (np.diff(owner) == 0) & (np.diff(rows) < 0)
    for index in np.unique(owner[1:][out_of_order]):
        start, stop = np.searchsorted(owner, [index, index + 1])
        as_in_file = np.sort(rows[start:stop])
        times = time[as_in_file]
        first_rows = np.append(0, np.flatnonzero(np.diff(times) <= 0) + 1)
        times_repeat = len(np.unique(times)) < len(times)
        least_rows = LEAST_LIFE_ROWS_IF_TIMES_REPEAT if times_repeat else LEAST_LIFE_ROWS
        long_enough = np.diff([*first_rows, len(times)]).min() >= least_rows
        start_alike = np.ptp(times[first_rows]) <= NEAR_THE_START * np.ptp(times)
        if long_enough and start_alike:
            rows[start:stop] = as_in_file
            restarts[start + first_rows[1:]] = True
    return rows, restarts
