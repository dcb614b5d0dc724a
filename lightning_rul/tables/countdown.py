"""The failures that a RUL column tells of, in each of its shapes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables.bins import bin_width
from lightning_rul.tables.schema import SECONDS, Schema
from lightning_rul.tables.timeline import Timeline, first_and_last

LAST_STEPS = 1.5  # of its falls, within which a RUL has run out
FEW_ROWS = 3
STRAIGHT = 0.02  # of its whole fall, by which a RUL may stray from a line


class Countdowns(NamedTuple):
    """The U lives of a timeline of N rows, as its RUL column has them."""

    starts: np.ndarray  # [N]
    end: np.ndarray  # [U]
    failed: np.ndarray  # [U]
    cap: float | None = None


def read_countdowns(timeline: Timeline, schema: Schema, starts: np.ndarray) -> Countdowns:
    """Split the records that `starts` [N] marks, by the schema's RUL column and its shape."""
    rul = read_rul(timeline, schema)
    if schema.rul_shape == "own scale":
        return _on_its_own_scale(timeline, str(schema.rul_column), rul, starts)
    if schema.rul_shape == "negative":
        rul = -rul
    elif schema.rul_shape == "lifetime":
        rul = rul - timeline.time
    elif schema.rul_shape == "at the end":
        rul = np.where(np.append(starts[1:], True), rul, np.nan)
    return _in_time(timeline, schema, rul, starts)


def read_rul(timeline: Timeline, schema: Schema) -> np.ndarray:
    """[N] The numbers in the RUL column, or NaN. Durations count in the unit of time."""
    column = timeline.table[schema.rul_column]
    if pd.api.types.is_timedelta64_dtype(column) and schema.time_unit:
        rul = column.dt.total_seconds().to_numpy(float)[timeline.rows] / SECONDS[schema.time_unit]
    else:
        rul = timeline.numbers(str(schema.rul_column))
    if schema.rul_shape == "at the end":
        return rul
    # A record that has 0 throughout counts down to nothing: the 0 stands for "not known".
    first, last = first_and_last(timeline.starts)
    is_unknown = np.logical_and.reduceat(rul == 0, first)
    if not is_unknown.all():
        is_unknown &= last - first >= FEW_ROWS
    return np.where(np.repeat(is_unknown, last - first + 1), np.nan, rul)


def stays_of(rul: np.ndarray, starts: np.ndarray) -> tuple[float, int]:
    """For how many rows `rul` usually keeps a value in mid-record, and for how many at most."""
    first, last = first_and_last(starts | (np.diff(rul, prepend=np.nan) != 0))
    rows = last - first + 1
    is_inner = ~starts[first] & ~np.append(starts[1:], True)[last]
    return float(np.median(rows[is_inner])) if is_inner.any() else 1.0, rows.max()


def _in_time(timeline: Timeline, schema: Schema, rul: np.ndarray, starts: np.ndarray) -> Countdowns:
    """Time + RUL is the time of failure, on every row of a life that is not at the column's cap."""
    require(
        not np.isnan(rul).all(), f"The RUL column {schema.rul_column} holds no numbers, or only 0."
    )
    time = timeline.time
    step = np.diff(time)
    highest = np.nanmax(rul)
    # Whole numbers beside uneven times were rounded.
    was_rounded = np.nansum(rul % 1) == 0 and (step[~starts[1:]] % 1).any()
    tolerance = 1e-6 * abs(highest) + float(was_rounded)
    # A bin has the RUL of its last reading, which may lie at its start.
    lag = bin_width(schema.resample, schema.per_second) if schema.resample else 0.0

    stays_highest = (rul[1:] == highest) & (rul[:-1] == highest) & ~starts[1:]
    plateau_lengths = np.bincount((~stays_highest).cumsum(), step * stays_highest)
    at_cap = (rul == highest) & (highest > 0) & (plateau_lengths > tolerance).any()

    ran_out = rul[:-1] <= step + tolerance
    counts_on = rul[1:] <= rul[:-1]
    starts = starts | np.append(False, ran_out & ~counts_on)
    first, last = first_and_last(starts)
    life = starts.cumsum() - 1

    # After the failure a RUL may stay at 0 or go below. Below 0 all along, it means "not known".
    is_over = np.append(False, rul[:-1] <= 0) & ~starts
    failure_time = np.where(is_over | (rul < 0), np.nan, time + rul)
    end = np.fmin.reduceat(np.where(at_cap, np.nan, failure_time), first)
    excess = failure_time - end[life]
    disagrees = np.where(at_cap, excess, np.abs(excess)) > tolerance + lag
    if disagrees.any():
        row = int(disagrees.argmax())
        raise UserError(
            f"The RUL column {schema.rul_column} does not count down with time: it is "
            f"{rul[row]:g} for {timeline.place(row)}, but {end[life[row]] - time[row]:g} by "
            "another row. It must fall towards 0, which is the failure."
        )
    failed = ~np.isnan(end)
    end = np.where(failed, end, np.fmax(np.fmax.reduceat(failure_time, first), time[last]))
    # Rounding must not put a failure before the last row that counts down to it.
    last_count = np.fmax.reduceat(np.where(np.isnan(failure_time), np.nan, time - lag), first)
    cap = float(highest) if at_cap.any() else None
    return Countdowns(starts, np.fmax(end, last_count), failed, cap)


def _on_its_own_scale(
    timeline: Timeline, column: str, rul: np.ndarray, starts: np.ndarray
) -> Countdowns:
    """A share of the life, or a count in another unit, still shows when it reaches 0."""
    fall = np.append(np.nan, -np.diff(rul))
    has_run_out = (rul <= 0) | (rul <= LAST_STEPS * np.where(starts, np.nan, fall))
    starts = starts | np.append(False, has_run_out[:-1] & ~(fall[1:] >= 0))
    rises = (fall < 0) & ~starts
    if rises.any():
        raise UserError(
            f"The RUL column {column} does not count down: it rises for "
            f"{timeline.place(int(rises.argmax()))}. It must fall towards 0, which is the failure."
        )
    first, last = first_and_last(starts)
    lives = zip(np.split(timeline.time, first[1:]), np.split(rul, first[1:]), strict=True)
    stay, _ = stays_of(rul, starts)
    end = np.array([_time_of_zero(time[rul >= 0], rul[rul >= 0], stay) for time, rul in lives])
    return Countdowns(starts, np.where(np.isnan(end), timeline.time[last], end), ~np.isnan(end))


def _time_of_zero(time: np.ndarray, rul: np.ndarray, usual_stay: float) -> float:
    """When one life's falling `rul` is 0; NaN if that cannot be told."""
    if (rul == 0).any():
        # A rounded RUL stays at each value for a while, and so also at 0 before the failure.
        usual_stay = max(usual_stay, len(rul) / len(np.unique(rul)))
        is_rounded = usual_stay > 2 and (rul == 0).sum() <= LAST_STEPS * usual_stay
        return time[-1] if is_rounded else time[(rul == 0).argmax()]
    if len(rul) < 3 or rul[0] == rul[-1]:
        return np.nan
    if rul[-1] <= LAST_STEPS * (rul[-2] - rul[-1]):
        return time[-1] + rul[-1] * (time[-1] - time[-2]) / (rul[-2] - rul[-1])
    falling = slice((rul == rul[0]).sum() - 1, None)  # from the end of a cap
    pace, at_0 = np.polyfit(time[falling] - time[-1], rul[falling], 1)
    off_line = np.abs(at_0 + pace * (time[falling] - time[-1]) - rul[falling]).max()
    is_straight = len(rul[falling]) > 2 and off_line <= STRAIGHT * (rul[0] - rul[-1])
    return time[-1] - at_0 / pace if is_straight else np.nan
