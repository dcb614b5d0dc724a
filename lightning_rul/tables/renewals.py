"""Failures and overhauls as events: which row of a timeline each ends a life at."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import names
from lightning_rul.tables.schema import COMPONENT, SECONDS, Schema
from lightning_rul.tables.separate import rows_by
from lightning_rul.tables.timeline import Renewals, Timeline
from lightning_rul.tables.values import YES, to_categories, to_flags

# Records are of one event if they are less than a row apart. With dates, this share of the usual
# time between events is near enough too, up to a day.
SAME_EVENT = 0.02


def events_in(timeline: Timeline, column: str, are_failures: bool) -> pd.DataFrame:
    """The flagged rows of a `column` that names components, as events."""
    cells = timeline.table[column]
    kind = to_categories(cells).to_numpy()[timeline.rows]
    flagged = to_flags(cells, any_word=True)[timeline.rows]
    goes_on = np.append(False, kind[1:] == kind[:-1]) & ~timeline.starts
    events = pd.DataFrame(
        {
            "unit": timeline.unit,
            "time": timeline.time,
            "known": timeline.time,
            "is_vague": False,
            "kind": kind,
            "is_failure": are_failures & ~goes_on,
        }
    )[flagged]
    names_no_part = events["kind"].isin(YES).all() and not are_failures
    return events.assign(kind=None) if names_no_part else events


def by_component(timeline: Timeline, components: list[str]) -> Timeline:
    """`timeline` with a unit for each machine and component. It has all the machine's rows."""
    require(
        not names.find(COMPONENT, timeline.table.columns),
        f"data.by_component adds the column {COMPONENT}, which the table has already. Rename it.",
    )
    count = len(components)
    unit = (timeline.unit * count + np.arange(count)[:, None]).ravel()
    order = np.argsort(unit, kind="stable")
    unit = unit[order]
    rows = order % len(timeline.rows)
    table = timeline.table.take(timeline.rows[rows]).reset_index(drop=True)
    table[COMPONENT] = pd.Categorical.from_codes(unit % count, components)
    return replace(
        timeline,
        table=table,
        rows=np.arange(len(table)),
        unit=unit,
        units=np.repeat(np.array(timeline.units, object), count).tolist(),
        time=timeline.time[rows],
        starts=timeline.starts[rows],
    )


def of_components(events: pd.DataFrame, components: list[str]) -> pd.DataFrame:
    """`events` on the timeline of `by_component`. One of no kind concerns every component."""
    parts = []
    for index, component in enumerate(components):
        chosen = events[(events["kind"] == component) | events["kind"].isna()]
        parts.append(chosen.assign(unit=chosen["unit"] * len(components) + index))
    return pd.concat(parts)


def with_renewals(timeline: Timeline, events: pd.DataFrame, schema: Schema) -> Timeline:
    """`timeline` with the `events` of its units.

    Every event starts a new life at the next row, whatever follows, so that later records never
    change a prediction. Only whether a life failed depends on the records just after its end.
    """
    events = events.reset_index(drop=True)
    events["row"] = rows_by(timeline, events["unit"], events["known"], after=False)
    is_before = events["row"] < 0
    birth = events[is_before].groupby("unit")["time"].max().reindex(range(len(timeline.units)))

    events = events[~is_before]
    of_its_row = np.fmax(events["time"], timeline.time[events["row"]])
    events = events.assign(time=of_its_row.where(events["is_vague"], events["time"]))
    events = events.sort_values(["unit", "row", "time"], ignore_index=True)
    gap = events.groupby("unit")["time"].diff()
    occasion = (~(gap < _nearness(gap, timeline, schema))).cumsum()
    # The first record of an occasion has its failure, at the failure's own time if it shares a row.
    failure_time = events["time"].where(events["is_failure"])
    is_failure = events["is_failure"].groupby(occasion).transform("any") & ~occasion.duplicated()
    own_time = failure_time.groupby([occasion, events["row"]]).transform("min")
    events = events.assign(is_failure=is_failure, time=own_time.fillna(events["time"]))
    events = events.drop_duplicates("row")

    time = np.full(len(timeline.rows), np.nan)
    time[events["row"]] = events["time"]
    fails = np.zeros(len(timeline.rows), bool)
    fails[events["row"]] = events["is_failure"]
    return replace(timeline, renewals=Renewals(time, fails, birth.to_numpy(float)))


def _nearness(gaps: pd.Series, timeline: Timeline, schema: Schema) -> float:
    """The time within which two records are of one event."""
    within_a_row = timeline.step - timeline.margin
    if schema.per_second is None or not (gaps > within_a_row).any():
        return within_a_row
    day = SECONDS["days"] * schema.per_second - timeline.margin
    return max(within_a_row, min(SAME_EVENT * gaps[gaps > within_a_row].median(), day))
