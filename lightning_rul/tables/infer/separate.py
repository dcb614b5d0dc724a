"""Which columns of a separate table say where, when and what, and why none of its rows match."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.infer.flags import refuse_other_outcomes
from lightning_rul.tables.joins import (
    NO_FAILURES,
    OF_OTHER_COMPONENTS,
    OF_OTHER_UNITS,
    OTHER_ALARMS,
)
from lightning_rul.tables.renewals import events_in
from lightning_rul.tables.schema import KeyColumns, Schema
from lightning_rul.tables.separate import Located, Matches, examples
from lightning_rul.tables.sources import columns_of
from lightning_rul.tables.timeline import Timeline
from lightning_rul.tables.values import YES, first_cell, is_dates, to_dates, to_text

MOST_ALARMS = 20  # kinds. The rarer ones are counted together.
MOST_COMPONENTS = 50
TIME_OF_FAILURE = r"(fail|break|fault|malf|occur).*(date|time|start)|of(fail|break)|failedat"
KNOWN_BIRTHS = 0.5  # of the lives, from which the model goes by their ages


class Named(NamedTuple):
    """What the user said of the separate tables. A name counts in whichever has that column."""

    unit: list[str]
    time: list[str]
    kind: list[str]
    day_first: bool | None = None


def with_key_columns(
    schema: Schema,
    tables: Mapping[str, pd.DataFrame],
    timeline: Timeline,
    named: Named,
    by_component: bool,
) -> Schema:
    """`schema` with the columns of the `tables` that say where, when and what."""
    present = [name for table in tables.values() for name in columns_of(table)]
    for name in (*named.unit, *named.time, *named.kind):
        names.need(name, present)
    joined = {}
    for option, table in tables.items():
        unit = _unit_columns(table, timeline, schema, named.unit)
        others = [name for name in columns_of(table) if name not in unit]
        # An attribute has a time only if it changes.
        is_timed = option != "attributes" or table.drop_duplicates().duplicated(unit).any()
        time = _time_column(table, others, schema, named.time, option) if is_timed else None
        has_kinds = option == "events" or (by_component and option != "attributes")
        others = [name for name in others if name != time and not names.is_unnamed(name)]
        kind = _kind_column(table, others, named.kind) if has_kinds else None
        order = _day_first(table[time], timeline, schema, named.day_first) if time else None
        joined[option] = KeyColumns(unit=unit, time=time, kind=kind, day_first=order)
        if option == "failures" and not schema.failures_where:
            refuse_other_outcomes(table, others)
    return replace(schema, joined=joined)


def with_kinds(
    schema: Schema, tables: Mapping[str, Located], timeline: Timeline, by_component: bool
) -> Schema:
    """`schema` with the kinds of alarms and of failures that the `tables` have."""
    if "events" in tables:
        schema = replace(schema, alarms=_alarms(tables["events"].rows, timeline))
    if by_component:
        schema = replace(schema, components=_components(tables, timeline, schema))
    return schema


def knows_ages(timeline: Timeline) -> bool:
    """Whether most lives begin at a failure or an overhaul that a table lists."""
    if timeline.renewals is None:
        return False
    later_lives = (pd.notna(timeline.renewals.time) & ~timeline.is_latest).sum()
    known = later_lives + pd.notna(timeline.renewals.birth).sum()
    return bool(known >= KNOWN_BIRTHS * (later_lives + len(timeline.units)))


def refuse_unmatched(
    matches: Matches, table: pd.DataFrame, keys: KeyColumns, timeline: Timeline, schema: Schema
) -> None:
    """Refuse a table of which no row was used, with the likely cause."""
    if matches.used:
        return
    cause = "It has no rows."
    if matches.unused.get(OF_OTHER_COMPONENTS):
        kinds = examples(to_text(table[keys["kind"]]))
        cause = (
            f"Its column {keys['kind']} has {kinds}, but the components that fail are "
            f"{examples(schema.components)}. Name their column with --data.event_kind_column."
        )
    elif 0 < len(table) == matches.unused[OF_OTHER_UNITS]:
        cause = f"It has other units than those of the readings, like {examples(timeline.units)}."
    elif matches.unused.get(NO_FAILURES):
        cause = "None of its rows shows a failure. Check data.failed_when."
    elif len(table) and keys["time"]:
        ends = timeline.time_as_given(pd.Series(timeline.time).agg(["idxmin", "idxmax"]).to_numpy())
        cause = (
            f"Its times are like {examples(to_text(table[keys['time']]))}, but the readings run "
            f"from {pd.Series(ends)[0]} to {pd.Series(ends)[1]}. Check the years, the order of day "
            "and month, and the unit of time."
        )
    raise UserError(f"No row of {matches.label} matches the readings. {cause}")


def _named_in(given: list[str], columns: list[str]) -> list[str]:
    return [found for name in given if (found := names.find(name, columns))]


def _unit_columns(
    table: pd.DataFrame, timeline: Timeline, schema: Schema, given: list[str]
) -> list[str]:
    columns = columns_of(table)
    if found := _named_in(given, columns):
        return found
    same = _named_in(schema.unit_columns, columns)
    roles = ["place" if names.is_usual("place", name) else "unit" for name in schema.unit_columns]
    alike = list(map(partial(names.counterpart, columns=columns), roles, schema.unit_columns))
    if len(set(alike) - {None}) == len(alike) > 1:
        return list(map(str, alike))
    shared = {name: to_text(table[name]).isin(timeline.units).mean() for name in columns}
    usual = [*same, *names.usual("unit", columns)]
    has_own_names = not all(unit.isdigit() for unit in timeline.units)
    candidates = [name for name in usual + columns * has_own_names if shared[name] > 0] or usual
    # The "id" of a work order is not that of a machine, though both may count from 1.
    if not has_own_names and any(shared[name] == 1 for name in _numbered(table)):
        candidates = [name for name in candidates if names.key(name) != "id"]
    require(
        candidates or len(timeline.units) == 1,
        f"Which column of {table.attrs['label']} names the unit? Give --data.event_unit_column. "
        f"It has {', '.join(columns)}, and the units are like {examples(timeline.units)}.",
    )
    return candidates[:1]


def _numbered(table: pd.DataFrame) -> list[str]:
    """The columns beside "id" that could name a machine."""
    return [
        name
        for name in columns_of(table)
        if names.key(name) != "id"
        and not any(names.is_usual(role, name) for role in ("time", "failed", "kind"))
        and table[name].nunique() > 1
    ]


def _day_first(
    column: pd.Series, timeline: Timeline, schema: Schema, given: bool | None
) -> bool | None:
    """As the dates show or the user says, or else as in the readings if those are written alike."""
    if not is_dates(column):
        return None
    written = (first_cell(column), timeline.table.attrs.get("a_time", ""))
    own, of_readings = (text.lstrip("0123456789")[:1] for text in written)
    if given is None and own == of_readings:
        given = schema.day_first
    return to_dates(column, given)[1]


def _time_column(
    table: pd.DataFrame, columns: list[str], schema: Schema, given: list[str], option: str
) -> str | None:
    dates = [name for name in columns if is_dates(table[name])]
    usual = names.usual("time", columns)
    if schema.time_unit and not schema.time_is_age:
        candidates = [name for name in usual if name in dates] or dates or usual
    else:
        candidates = [name for name in usual if name not in dates] or usual or dates
    found = _named_in([str(schema.time_column)], columns) or candidates
    if option == "failures":  # A plain "date" may be that of the booking.
        own = [name for name in dates if re.search(TIME_OF_FAILURE, names.key(name))]
        if any(name in dates for name in found):
            found = list(dict.fromkeys(own + found))
    found = _named_in(given, columns) or found
    if len(found) == 1 or (option == "attributes" and not found):
        return next(iter(found), None)
    raise UserError(
        f"Which column of {table.attrs['label']} says when it happened? Give "
        f"--data.event_time_column, one of {', '.join(found or columns)}."
    )


def _kind_column(table: pd.DataFrame, columns: list[str], given: list[str]) -> str | None:
    found = _named_in(given, columns) or names.usual("kind", columns) or columns
    require(
        len(found) < 2,
        f"Which column of {table.attrs['label']} has the kind of event, or the component? Give "
        f"--data.event_kind_column, one of {', '.join(found)}.",
    )
    return next(iter(found), None)


def _alarms(events: pd.DataFrame, timeline: Timeline) -> list[str]:
    kinds = events["kind"][(events["unit"] >= 0) & (events["time"] <= timeline.time.max())]
    counts = kinds.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    has_others = len(counts) > MOST_ALARMS or kinds.isna().any()
    return sorted(counts.index[:MOST_ALARMS]) + [OTHER_ALARMS] * int(has_others)


def _components(tables: Mapping[str, Located], timeline: Timeline, schema: Schema) -> list[str]:
    kinds = pd.Series([], dtype=object)
    if "failures" in tables:
        failures = tables["failures"].rows
        kinds = failures["kind"][failures["is_failure"]]
    elif schema.failed_column:
        kinds = events_in(timeline, schema.failed_column, are_failures=True)["kind"]
    components = sorted(kinds.dropna().unique(), key=names.natural)
    require(
        components and not YES.issuperset(components),
        "data.by_component needs to know what failed: give --data.failures with a column for the "
        "component, or a --data.failed_column that names it.",
    )
    require(
        len(components) <= MOST_COMPONENTS,
        f"The failures are of {len(components):,} kinds, such as {examples(components)}. That is "
        "too many for components. Name their column with --data.event_kind_column.",
    )
    return components
