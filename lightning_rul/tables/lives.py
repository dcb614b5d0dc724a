"""Where each unit's lives begin and end, and whether they end in failure."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.timeline import SECONDS, Timeline
from lightning_rul.tables.values import to_flags

RENEWED = 0.75  # of the way back from the limit to a new unit's reading
GLITCH_ROWS = 3
LABELS = "--data.rul_column, --data.failed_column, --data.failed_when 'capacity < 1.4' or --data.run_to_failure true"


@dataclass(frozen=True)
class Lives:
    """The U lives on a timeline of N rows."""

    timeline: Timeline
    starts: np.ndarray  # [N] True at each life's first row
    end: np.ndarray  # [U] the time of failure, or the last time known to be running
    failed: np.ndarray  # [U]
    rul_cap: float | None = None  # of the RUL column, if it has one


def labelled(schema: Schema, columns: list[str]) -> Schema:
    """`schema` with the source of its labels settled. Only a RUL column is recognised unasked."""
    given = [
        option
        for option in ("failed_column", "failed_when", "run_to_failure")
        if getattr(schema, option)
    ]
    require(
        len(given) < 2, f"Give only one of {' and '.join(f'--data.{option}' for option in given)}."
    )
    require(
        not schema.rul_column or given in ([], ["failed_column"]),
        f"Give only one of --data.rul_column and --data.{''.join(given)}.",
    )
    rul = (
        names.choose("rul", schema.rul_column, columns) if schema.rul_column or not given else None
    )
    hint = "".join(
        f" The column {name} may be the failed column."
        for name in names.usual("failed", columns)[:1]
    )
    require(rul or given, f"Say how the table shows failures, with {LABELS}.{hint}")
    failed, overhaul = (
        name and names.need(name, columns)
        for name in (schema.failed_column, schema.overhaul_column)
    )
    return replace(schema, rul_column=rul, failed_column=failed, overhaul_column=overhaul)


def limit_of(failed_when: str) -> tuple[str, str, float]:
    """The column, comparison and limit in a text like "capacity < 1.4"."""
    match = re.fullmatch(r"\s*(.+?)\s*([<>]=?)\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)\s*", failed_when)
    if match is None:
        raise UserError(
            f"data.failed_when must be like 'capacity < 1.4' or 'crack >= 20', not {failed_when!r}."
        )
    return match[1], match[2], float(match[3])


def find_lives(timeline: Timeline) -> Lives:
    """Split the units into lives, by each label that the timeline's schema names."""
    schema, starts = timeline.schema, timeline.starts.copy()
    down = np.zeros(len(starts), bool)  # rows at or after a failure, until the unit runs again
    if schema.overhaul_column:
        starts[1:] |= _flags(timeline, schema.overhaul_column)[:-1]
    overhauled = starts & ~timeline.starts
    if schema.failed_column:
        down = _flags(timeline, schema.failed_column)
    elif schema.failed_when:
        down = _beyond_limit(timeline, schema.failed_when, starts)
    starts[1:] |= down[:-1] & ~down[1:]
    if schema.rul_column:
        return _from_rul(timeline, starts, down)
    first, last = _bounds(starts)
    failed = np.logical_or.reduceat(down, first)
    if schema.run_to_failure:
        return Lives(
            timeline, starts, timeline.time[last], ~np.append(overhauled[first[1:]], False)
        )
    # A flag on every row of a life is its outcome. Otherwise the first flagged row is the failure.
    outcome = np.logical_and.reduceat(down, first) & bool(schema.failed_column)
    failure = np.minimum.reduceat(np.where(down, timeline.time, np.inf), first)
    return Lives(
        timeline, starts, np.where(failed & ~outcome, failure, timeline.time[last]), failed
    )


def _bounds(starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    first = np.flatnonzero(starts)
    return first, np.append(first[1:], len(starts)) - 1


def _flags(timeline: Timeline, column: str) -> np.ndarray:
    return to_flags(timeline.table[column])[timeline.rows]


def _margin(timeline: Timeline, failed_when: str) -> np.ndarray:
    """[N] How far each reading still is from the limit; negative beyond it."""
    name, comparison, limit = limit_of(failed_when)
    return (timeline.numbers(names.need(name, timeline.table.columns)) - limit) * (
        1 if "<" in comparison else -1
    )


def new_margin(timeline: Timeline, failed_when: str) -> float:
    """The margin of a new unit, from the units' first readings. Some records start in mid-life, so not their median."""
    margin = pd.Series(_margin(timeline, failed_when)).groupby(timeline.unit).first().quantile(0.75)
    require(
        margin > 0,
        f"Most units start with {failed_when} already, or have no such reading. Check the comparison.",
    )
    return float(margin)


def _beyond_limit(timeline: Timeline, failed_when: str, starts: np.ndarray) -> np.ndarray:
    """[N] From each crossing of the limit until the reading is as good as new again."""
    margin, new = _margin(timeline, failed_when), timeline.schema.new_margin or np.inf
    down = np.zeros(len(margin), bool)
    for first, last in zip(*_bounds(starts), strict=True):
        rows = first + np.flatnonzero(~np.isnan(margin[first : last + 1]))
        if not len(rows):
            continue
        values = margin[rows]
        beyond = values <= 0 if "=" in limit_of(failed_when)[1] else values < 0
        # A leap past the limit for a few rows, and back to the level before, is a sensor's glitch.
        for start, stop in np.flatnonzero(np.diff(beyond, prepend=False, append=False)).reshape(
            -1, 2
        ):
            if stop - start <= GLITCH_ROWS and stop < len(values):
                before = values[start - 1] if start else values[stop]
                leap = before - values[start:stop].max()
                beyond[start:stop] = leap < new / 4 or abs(values[stop] - before) > leap / 4
        settled = beyond | (values > RENEWED * new)
        latest = np.maximum.accumulate(np.where(settled, np.arange(len(rows)), 0))
        known = np.searchsorted(rows, np.arange(rows[0], last + 1), side="right") - 1
        down[rows[0] : last + 1] = beyond[latest][known]
    return down


def _from_rul(timeline: Timeline, starts: np.ndarray, down: np.ndarray) -> Lives:
    """Time + RUL is the time of failure, on every row of a life that is not at the column's cap."""
    name = str(timeline.schema.rul_column)
    rul, time = timeline.numbers(name), timeline.time
    require(not np.isnan(rul).all(), f"The RUL column {name} holds no numbers.")
    if (rul < 0).any():
        raise UserError(
            f"The RUL column {name} is negative for {timeline.place(int((rul < 0).argmax()))}."
        )
    top = np.nanmax(rul)
    # Whole numbers beside uneven times were rounded.
    slack = 1e-6 * top + float(np.nansum(rul % 1) == 0 and (np.diff(time)[~starts[1:]] % 1).any())
    flat = (rul[1:] == top) & (rul[:-1] == top) & ~starts[1:]
    at_cap = (rul == top) & (np.bincount((~flat).cumsum(), np.diff(time) * flat) > slack).any()
    starts = starts.copy()
    starts[1:] |= ~(rul[1:] <= rul[:-1]) & (
        rul[:-1] <= np.diff(time) + slack
    )  # it failed, and runs on
    first, last = _bounds(starts)
    life, failure = starts.cumsum() - 1, time + rul
    end = np.fmin.reduceat(np.where(at_cap, np.nan, failure), first)
    off = np.where(at_cap, failure - end[life], np.abs(failure - end[life])) > slack
    if off.any():
        row = int(off.argmax())
        raise UserError(
            f"The RUL column {name} does not count down with time: it is {rul[row]:g} for {timeline.place(row)}, but "
            f"{end[life[row]] - time[row]:g} by another row. RUL and time must have one unit, and 0 is the failure."
        )
    failed = ~np.isnan(end)
    # Rounding must not put a failure before the life's last row.
    end = np.fmax(np.where(failed, end, np.fmax.reduceat(failure, first)), time[last])
    if (
        timeline.schema.failed_column
    ):  # the column counts down to the end of the record, whatever happened there
        failed &= np.logical_or.reduceat(down, first)
    return Lives(timeline, starts, end, failed, float(top) if at_cap.any() else None)


def refuse_inverted_flags(timeline: Timeline) -> None:
    """A column that is 1 while a unit runs would make every running unit a failure."""
    name, first = str(timeline.schema.failed_column), np.flatnonzero(timeline.starts)
    flags = _flags(timeline, name)
    changing = np.logical_or.reduceat(flags, first) & ~np.logical_and.reduceat(flags, first)
    require(
        flags[first][changing].sum() <= changing.sum() / 2 or flags.mean() < 0.5,
        f"Most units start with {name} set, and it clears later. It must be 1 at a failure: swap its values.",
    )


def refuse_running_failures(lives: Lives) -> None:
    """Taking each unit's last row for its failure mislabels those still running. An event column shows them."""
    timeline = lives.timeline
    first, last = _bounds(lives.starts)
    for name in names.usual("failed", timeline.table.columns):
        events = np.logical_or.reduceat(
            to_flags(timeline.table[name], others=True)[timeline.rows], first
        )
        if len(
            running := np.flatnonzero(lives.failed & (lives.end <= timeline.time[last]) & ~events)
        ):
            raise UserError(
                f"The labels make {timeline.place(last[running[0]])} a failure, but the column {name} shows none. "
                f"If that unit is still running, give --data.failed_column {name}; if not, leave that column out."
            )


def in_unit_of_rul(timeline: Timeline) -> Timeline:
    """A timeline of dates, counted in the unit in which its RUL column falls."""
    fall = -np.diff(timeline.numbers(str(timeline.schema.rul_column)))
    steps = ~timeline.starts[1:] & (fall >= 0)
    steps &= np.append(fall[1:] > 0, True) | (fall > 0)
    if not fall[steps].any():
        return timeline
    seconds = (
        np.diff(timeline.time)[steps].sum()
        * SECONDS[timeline.schema.time_unit or "seconds"]
        / fall[steps].sum()
    )
    return timeline.in_unit(min(SECONDS, key=lambda unit: abs(np.log(SECONDS[unit] / seconds))))
