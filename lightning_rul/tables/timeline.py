"""A table's rows in order: by unit, and then by time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.fleet.duplicates import refuse_repeated_times, sorted_distinct_rows
from lightning_rul.tables.schema import ROW_ORDER, SECONDS, Schema
from lightning_rul.tables.sources import FILE
from lightning_rul.tables.units import content_columns, read_units
from lightning_rul.tables.values import is_dates, to_dates, to_flags, to_numbers

# The fewest rows in a life whose time starts again. Shuffled rows also rise for a while, by chance.
LEAST_LIFE_ROWS = 8
LEAST_LIFE_ROWS_IF_TIMES_REPEAT = 3


@dataclass(frozen=True)
class Timeline:
    """A table's N distinct rows, by unit and then by time."""

    table: pd.DataFrame
    rows: np.ndarray  # [N] positions in the table
    unit: np.ndarray  # [N] indices into `units`
    units: list[str]
    time: np.ndarray  # [N] float64; dates count in the schema's `time_unit`
    starts: np.ndarray  # [N] True where a unit begins, or its time starts again
    unit_column: str | None
    time_column: str | None  # None for the order of the rows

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
        if column is not None and pd.api.types.is_integer_dtype(column) and FILE not in self.table:
            return column.to_numpy()[self.rows[rows]]
        return np.array(self.units, dtype=object)[self.unit[rows]]

    def time_as_given(self, rows: np.ndarray) -> np.ndarray:
        """The time of `rows` as the user gave it."""
        if self.time_column is None:
            return self.time[rows].astype(int)
        return self.table[self.time_column].to_numpy()[self.rows[rows]]

    def place(self, row: int) -> str:
        """Words that lead the user to `row`."""
        return f"unit {self.units[self.unit[row]]} at time {self.time_as_given(np.array([row]))[0]}"


def read_timeline(table: pd.DataFrame, schema: Schema) -> Timeline:
    """Sort the rows by the schema's unit and time columns, and drop exact copies."""
    time_column = None if is_row_order(schema.time_column, table) else schema.time_column
    if time_column is None:
        unit, units = read_units(table, schema.unit_column, time=None)
        time = pd.Series(unit).groupby(unit).cumcount().to_numpy(float) + 1
    else:
        time = _read_times(table, time_column, schema)
        unit, units = read_units(table, schema.unit_column, time)

    rows = sorted_distinct_rows(unit, time, lambda rows: table.iloc[rows][content_columns(table)])
    restarts = np.zeros(len(rows), bool)
    if schema.time_is_age is not False:
        rows, restarts = _order_restarted_lives(rows, unit, time)
    starts = restarts | (np.diff(unit[rows], prepend=-1) != 0)
    timeline = Timeline(
        table, rows, unit[rows], units, time[rows], starts, schema.unit_column, time_column
    )
    refuse_repeated_times(starts.cumsum(), timeline.time, timeline.place)
    return timeline


def is_row_order(time_column: str | None, table: pd.DataFrame) -> bool:
    """Whether `time_column` stands for the order of the rows, and not for a column."""
    return time_column == ROW_ORDER and ROW_ORDER not in table


def seconds_since_first(column: pd.Series, day_first: bool | None) -> np.ndarray:
    """A column of dates as the seconds since its earliest; NaN where a cell is no date."""
    dates, _ = to_dates(column, day_first)
    return (dates - dates.min()).dt.total_seconds().to_numpy(float)


def _read_times(table: pd.DataFrame, name: str, schema: Schema) -> np.ndarray:
    column = table[name]
    is_durations = pd.api.types.is_timedelta64_dtype(column)
    if is_durations or is_dates(column):
        if not is_durations and schema.time_is_age:
            raise UserError(f"The column {name} holds dates, but ages are expected in it.")
        if schema.time_unit is None:
            raise UserError(f"The column {name} must hold plain numbers, as it did in training.")
        if is_durations:
            seconds = column.dt.total_seconds().to_numpy(float)
        else:
            seconds = seconds_since_first(column, schema.day_first)
        time = seconds / SECONDS[schema.time_unit]
    else:
        require(
            schema.time_unit is None,
            f"The column {name} must hold dates, as time counts in {schema.time_unit}.",
        )
        time = to_numbers(column, table.attrs["decimal"])

    missing = np.isnan(time)
    if missing.any():
        cell = column.iloc[missing.argmax()]
        found = "nothing" if pd.isna(cell) else repr(str(cell))
        raise UserError(
            f"Data row {missing.argmax() + 1} has {found} in the time column {name}. "
            "Mend or remove it."
        )
    return time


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
        start_alike = np.ptp(times[first_rows]) <= 0.05 * np.ptp(times)
        if long_enough and start_alike:
            rows[start:stop] = as_in_file
            restarts[start + first_rows[1:]] = True
    return rows, restarts
