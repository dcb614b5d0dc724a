"""Where each unit's lives begin and end, and whether they end in failure."""

from dataclasses import dataclass

import numpy as np

from lightning_rul.tables import limits
from lightning_rul.tables.countdown import read_countdowns
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.timeline import Timeline, first_and_last
from lightning_rul.tables.values import to_categories, to_flags


@dataclass(frozen=True)
class Lives:
    """The U lives on a timeline of N rows."""

    timeline: Timeline
    starts: np.ndarray  # [N] True at each life's first row
    end: np.ndarray  # [U] the time of failure, or the last time known to be running
    failed: np.ndarray  # [U]
    overhauled: np.ndarray  # [U] it has ended, but not in failure
    rul_cap: float | None = None  # of the RUL column, if it has one


def find_lives(timeline: Timeline, schema: Schema) -> Lives:
    """Split the units into lives, by each label that `schema` names and by the events."""
    renewed = _renewed_after(timeline, schema)
    starts = timeline.starts | np.append(False, renewed[:-1])
    down = _is_down(timeline, schema, starts)
    starts[1:] |= down[:-1] & ~down[1:]

    cap = None
    if schema.rul_column:
        starts, end, failed, cap = read_countdowns(timeline, schema, starts)
        first, last = first_and_last(starts)
        if schema.failed_column:  # the RUL then counts down to the record's end, failure or not
            failed &= np.logical_or.reduceat(down, first)
    else:
        first, last = first_and_last(starts)
        end, failed = _ends_by_labels(timeline, schema, down, starts)
        if schema.run_to_failure:
            failed = ~renewed[last]
        if renewals := timeline.renewals:
            ends_in_event = ~failed & ~np.isnan(renewals.time[last])
            end = np.where(ends_in_event, np.fmax(renewals.time[last], timeline.time[first]), end)
            failed |= renewals.is_failure[last]
    has_ended = renewed[last] | ~timeline.is_latest[last]
    return Lives(timeline, starts, end, failed, has_ended & ~failed, cap)


def failure_flags(timeline: Timeline, schema: Schema, starts: np.ndarray) -> np.ndarray:
    """[N] Where the failed column shows a failure, in the records that `starts` [N] marks."""
    column = timeline.table[schema.failed_column]
    flags = to_flags(column, any_word=schema.flags == "codes")[timeline.rows]
    if schema.flags != "censored":
        return flags
    is_filled = to_categories(column).notna().to_numpy()[timeline.rows]
    # Where only the censored rows are filled in, an empty cell says the opposite.
    fails = ~flags & (is_filled | flags[is_filled].all())
    first, last = first_and_last(starts)
    only_marks_the_end = flags[last] & (np.add.reduceat(flags, first, dtype=int) == 1)
    return fails & ~only_marks_the_end[starts.cumsum() - 1]


def _renewed_after(timeline: Timeline, schema: Schema) -> np.ndarray:
    """[N] Whether an overhaul or an event ends a life at this row, or before the next."""
    renewed = np.zeros(len(timeline.rows), bool)
    if renewals := timeline.renewals:
        renewed = ~np.isnan(renewals.time)
        if schema.failed_column and not schema.components:
            # A row shows a failure only afterwards, when its work order may be written already.
            flags = failure_flags(timeline, schema, timeline.starts) & ~timeline.starts
            renewed[:-1] &= ~(flags[1:] & (renewals.time > timeline.time)[:-1])
    if schema.overhaul_column and not schema.components:
        renewed |= timeline.flags(schema.overhaul_column)
    return renewed


def _is_down(timeline: Timeline, schema: Schema, starts: np.ndarray) -> np.ndarray:
    """[N] True at and after a failure, until the unit runs again."""
    if schema.failed_column and not schema.components:  # whose flags have become events
        return failure_flags(timeline, schema, starts)
    if schema.failed_when:
        return limits.is_down(timeline, schema, starts)
    return np.zeros(len(starts), bool)


def _ends_by_labels(
    timeline: Timeline, schema: Schema, down: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[U] each: the time of each life's failure or last row, and whether it failed."""
    first, last = first_and_last(starts)
    failed = np.logical_or.reduceat(down, first)
    first_time_down = np.minimum.reduceat(np.where(down, timeline.time, np.inf), first)
    # A flag on every row of a life only tells its outcome: it failed at its last row.
    is_flag = bool(schema.failed_column or schema.state_columns)
    flags_outcome = np.logical_and.reduceat(down, first) & is_flag
    return np.where(failed & ~flags_outcome, first_time_down, timeline.time[last]), failed
