"""Where each unit's lives begin and end, and whether they end in failure."""

from dataclasses import dataclass

import numpy as np

from lightning_rul.errors import UserError, require
from lightning_rul.tables.limits import Limit, margin_to_failure
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.timeline import Timeline


@dataclass(frozen=True)
class Lives:
    """The U lives on a timeline of N rows."""

    timeline: Timeline
    starts: np.ndarray  # [N] True at each life's first row
    end: np.ndarray  # [U] the time of failure, or the last time known to be running
    failed: np.ndarray  # [U]
    rul_cap: float | None = None  # of the RUL column, if it has one


def find_lives(timeline: Timeline, schema: Schema) -> Lives:
    """Split the units into lives, by each label that `schema` names."""
    starts = timeline.starts.copy()
    if schema.overhaul_column:
        starts[1:] |= timeline.flags(schema.overhaul_column)[:-1]
    follows_overhaul = starts & ~timeline.starts
    down = _is_down(timeline, schema, starts)
    starts[1:] |= down[:-1] & ~down[1:]
    if schema.rul_column:
        failure_flags = down if schema.failed_column else None
        return _lives_by_rul(timeline, schema.rul_column, starts, failure_flags)

    first, last = first_and_last(starts)
    if schema.run_to_failure:
        ends_in_overhaul = np.append(follows_overhaul[first[1:]], False)
        return Lives(timeline, starts, timeline.time[last], failed=~ends_in_overhaul)
    failed = np.logical_or.reduceat(down, first)
    first_time_down = np.minimum.reduceat(np.where(down, timeline.time, np.inf), first)
    # A flag on every row of a life only tells its outcome: it failed at its last row.
    flags_outcome = np.logical_and.reduceat(down, first) & bool(schema.failed_column)
    end = np.where(failed & ~flags_outcome, first_time_down, timeline.time[last])
    return Lives(timeline, starts, end, failed)


def first_and_last(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each stretch that `starts` [N] marks."""
    first = np.flatnonzero(starts)
    return first, np.append(first[1:], len(starts)) - 1


def _is_down(timeline: Timeline, schema: Schema, starts: np.ndarray) -> np.ndarray:
    """[N] True at and after a failure, until the unit runs again."""
    if schema.failed_column:
        return timeline.flags(schema.failed_column)
    if schema.failed_when:
        limit = Limit.parse(schema.failed_when)
        records = np.split(margin_to_failure(timeline, schema), np.flatnonzero(starts)[1:])
        new_margin = schema.new_margin or np.inf
        return np.concatenate([limit.is_down(margin, new_margin) for margin in records])
    return np.zeros(len(starts), bool)


def _lives_by_rul(
    timeline: Timeline, column: str, starts: np.ndarray, failure_flags: np.ndarray | None
) -> Lives:
    """Time + RUL is the time of failure, on every row of a life that is not at the column's cap."""
    rul = _read_rul(timeline, column)
    time = timeline.time
    step = np.diff(time)
    highest = np.nanmax(rul)
    # Whole numbers beside uneven times were rounded.
    was_rounded = np.nansum(rul % 1) == 0 and (step[~starts[1:]] % 1).any()
    tolerance = 1e-6 * highest + float(was_rounded)

    stays_highest = (rul[1:] == highest) & (rul[:-1] == highest) & ~starts[1:]
    plateau_lengths = np.bincount((~stays_highest).cumsum(), step * stays_highest)
    at_cap = (rul == highest) & (plateau_lengths > tolerance).any()

    ran_out = rul[:-1] <= step + tolerance
    counts_on = rul[1:] <= rul[:-1]
    starts = starts | np.append(False, ran_out & ~counts_on)
    first, last = first_and_last(starts)
    life = starts.cumsum() - 1

    failure_time = time + rul
    end = np.fmin.reduceat(np.where(at_cap, np.nan, failure_time), first)
    excess = failure_time - end[life]
    disagrees = np.where(at_cap, excess, np.abs(excess)) > tolerance
    if disagrees.any():
        row = int(disagrees.argmax())
        raise UserError(
            f"The RUL column {column} does not count down with time: it is {rul[row]:g} for "
            f"{timeline.place(row)}, but {end[life[row]] - time[row]:g} by another row. "
            "RUL and time must have one unit, and 0 is the failure."
        )
    failed = ~np.isnan(end)
    end = np.where(failed, end, np.fmax.reduceat(failure_time, first))
    end = np.fmax(end, time[last])  # rounding must not put a failure before the life's last row
    if failure_flags is not None:  # the RUL then counts down to the record's end, failure or not
        failed &= np.logical_or.reduceat(failure_flags, first)
    return Lives(timeline, starts, end, failed, rul_cap=float(highest) if at_cap.any() else None)


def _read_rul(timeline: Timeline, column: str) -> np.ndarray:
    rul = timeline.numbers(column)
    require(not np.isnan(rul).all(), f"The RUL column {column} holds no numbers.")
    if (rul < 0).any():
        place = timeline.place(int((rul < 0).argmax()))
        raise UserError(f"The RUL column {column} is negative for {place}.")
    return rul
