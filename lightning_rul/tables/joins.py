"""Joining the separate tables to a timeline. No row gets anything from after its own time."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError
from lightning_rul.tables import names, renewals
from lightning_rul.tables.schema import KeyColumns, Schema
from lightning_rul.tables.separate import Located, Matches, rows_by
from lightning_rul.tables.sources import columns_of, data_row
from lightning_rul.tables.timeline import Timeline

OTHER_ALARMS = "(other)"
NO_FAILURES = "show no failure"
OF_OTHER_UNITS = "are of units without readings"
OF_OTHER_COMPONENTS = "are of no component that failed in training"


def join_tables(
    timeline: Timeline, tables: Mapping[str, Located], schema: Schema
) -> tuple[Timeline, dict[str, Matches]]:
    """`timeline` with what the `tables` add, and how many rows of each matched."""
    matches = {}
    added: dict[str, np.ndarray | pd.Series] = {}
    ends = []
    for option, (table, rows) in tables.items():
        keys = schema.joined[option]
        if option == "failures":
            _refuse_incomplete(table, rows[rows["is_failure"]], keys, schema)
        rows, matches[option] = _matched(option, table, rows, timeline, schema)
        if option == "attributes":
            added |= _attributes(table, rows, keys, timeline)
        elif option == "events":
            added |= _alarm_counts(rows, timeline, schema.alarms)
        else:
            ends.append(rows)
    timeline = timeline.with_columns(added)

    if schema.components:
        for column in filter(None, (schema.failed_column, schema.overhaul_column)):
            ends.append(renewals.events_in(timeline, column, column == schema.failed_column))
        timeline = renewals.by_component(timeline, schema.components)
        ends = [renewals.of_components(events, schema.components) for events in ends]
    if ends:
        timeline = renewals.with_renewals(timeline, pd.concat(ends), schema)
    return timeline, matches


def alarm_column(kind: str) -> str:
    """The name of the column that counts the events of this `kind`."""
    return f"events.{kind}"


def _matched(
    option: str, table: pd.DataFrame, rows: pd.DataFrame, timeline: Timeline, schema: Schema
) -> tuple[pd.DataFrame, Matches]:
    """The `rows` that concern the timeline."""
    is_unnamed = table[schema.joined[option]["unit"]].isna().any(axis=1)
    reasons = {"name no unit": is_unnamed, OF_OTHER_UNITS: rows["unit"] < 0}
    if option == "failures":
        reasons[NO_FAILURES] = ~rows["is_failure"]
    if "time" in rows:
        reasons["have no time"] = rows["time"].isna()
        # Ages have no common end: a unit may be known to have failed long after its last row.
        end = np.inf if schema.time_is_age else timeline.time.max() + timeline.step
        reasons["lie after the readings"] = rows["time"] > end
    if option == "events":
        first_times = np.append(timeline.time[timeline.starts], np.nan)[rows["unit"]]
        reasons["lie before the readings"] = rows["known"] < first_times - timeline.margin
    elif schema.components and option != "attributes":
        is_other = rows["kind"].notna() & ~rows["kind"].isin(schema.components)
        reasons[OF_OTHER_COMPONENTS] = is_other
    is_used = np.ones(len(rows), bool)
    unused = {}
    for why, applies in reasons.items():
        unused[why] = int((is_used & applies).sum())
        is_used &= ~np.asarray(applies)
    return rows[is_used], Matches(table.attrs["label"], int(is_used.sum()), unused)


def _refuse_incomplete(
    table: pd.DataFrame, failures: pd.DataFrame, keys: KeyColumns, schema: Schema
) -> None:
    """A failure that is passed over would teach that its unit ran on."""
    needed = {"time": keys["time"]} | ({"kind": keys["kind"]} if schema.components else {})
    for field, column in needed.items():
        lacks = failures[field].isna() & (failures["unit"] >= 0)
        if lacks.any():
            row = data_row(table, lacks.idxmax(), name_source=True)
            raise UserError(f"{row} has no {column or field}. Fill it in, or remove that failure.")


def _alarm_counts(
    events: pd.DataFrame, timeline: Timeline, kinds: list[str]
) -> dict[str, np.ndarray]:
    """For each of the `kinds`, how many events each row has had since the row before."""
    rows = rows_by(timeline, events["unit"], events["known"], after=True)
    kind = events["kind"].where(events["kind"].isin(kinds), OTHER_ALARMS).to_numpy()
    return {
        alarm_column(each): np.bincount(
            rows[(rows >= 0) & (kind == each)], minlength=len(timeline.rows)
        ).astype(np.float32)
        for each in kinds
    }


def _attributes(
    table: pd.DataFrame, rows: pd.DataFrame, keys: KeyColumns, timeline: Timeline
) -> dict[str, pd.Series]:
    """Each other column of `table`, as it stood for each row's unit at that row's time."""
    columns = [name for name in columns_of(table) if name not in (*keys["unit"], keys["time"])]
    columns = [name for name in columns if not names.is_unnamed(name)]
    known = rows.get("known", pd.Series(-np.inf, rows.index)).sort_values(kind="stable")
    rows = rows.assign(known=known).loc[known.index]
    content = pd.concat([rows[["unit", "known"]], table.loc[rows.index, columns]], axis=1)
    rows = rows[~content.set_axis(range(content.shape[1]), axis=1).duplicated()]
    twice = rows.duplicated(["unit", "known"])
    if twice.any():
        raise UserError(
            f"There are two different rows for unit {timeline.units[rows['unit'][twice].iloc[0]]} "
            f"in {table.attrs['label']}. Keep one, or add the time from which each holds."
        )
    since = rows_by(timeline, rows["unit"], rows["known"], after=True)
    source = pd.Series(rows.index[since >= 0], since[since >= 0], float)
    source = source[~source.index.duplicated(keep="last")].reindex(range(len(timeline.rows)))
    source = source.groupby(timeline.unit).ffill().fillna(-1).to_numpy(int)

    joined = {}
    for name in columns:
        # A machine's `age` in years must not stand in for the readings' own.
        is_taken = names.find(name, timeline.table.columns)
        values = table[name].astype("category").array.take(source, allow_fill=True)
        joined[f"attributes.{name}" if is_taken else name] = pd.Series(values)
    return joined
