"""The tables that stand apart from the readings, and which unit and time their rows are of."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.condition import Condition
from lightning_rul.tables.event_times import event_times
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.schema import KeyColumns, Schema
from lightning_rul.tables.sources import Source, columns_of, data_row, open_cells
from lightning_rul.tables.timeline import Timeline
from lightning_rul.tables.units import joined_names
from lightning_rul.tables.values import (
    to_categories,
    to_flags,
    to_text,
)
from lightning_rul.tables.workbooks import SeveralSheets

OPTIONS = ("failures", "overhauls", "events", "attributes")
FEW_UNITS = 5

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


class Located(NamedTuple):
    """A separate table, and where each of its rows belongs."""

    table: pd.DataFrame
    # The `unit` on the timeline or -1, the `kind`, whether it `is_failure`, and the `event_times`.
    rows: pd.DataFrame


def separate_of(options: Mapping[str, Source | None]) -> Separate:
    """The separate tables among `options`."""
    return {name: table for name in OPTIONS if (table := options.get(name)) is not None}


def read_separate(option: str, source: Source, form: FileFormat) -> pd.DataFrame:
    """The cells of `source` as typed. Of several sheets, the one called like `option` is read."""

    def read(sheet: str | None) -> pd.DataFrame:
        with open_cells(
            source, replace(form, sheet=sheet), label=f"the table of {option}"
        ) as cells:
            # An event that lacks its unit or its time must not pass for a remark.
            return cells.table(text_columns=lambda columns: columns, least_cells=1)

    try:
        return read(None)
    except SeveralSheets as error:
        sheet = names.find(option, error.sheets)
        require(sheet, f"{source} has several sheets. Call one {option}, or save it on its own.")
        return read(sheet)


def counterparts(
    table: pd.DataFrame, trained: KeyColumns | None, schema: Schema, form: FileFormat
) -> KeyColumns:
    """The columns of `table` that are called as in training, or else by usual names."""
    columns = columns_of(table)
    keys = trained or KeyColumns(
        unit=schema.unit_columns or ["unit"],
        time=schema.time_column,
        kind="kind" if schema.components else None,
        day_first=None,
    )
    orders = (form.day_first, keys["day_first"], schema.day_first)

    def need(role: str, name: str) -> str:
        found = names.counterpart(role, name, columns)
        require(found, f"There is no column {name} in {table.attrs['label']}.")
        return str(found)

    role = "unit" if len(keys["unit"]) == 1 else "place"
    return KeyColumns(
        unit=[need(role, name) for name in keys["unit"]],
        time=keys["time"] and need("time", keys["time"]),
        kind=keys["kind"] and need("kind", keys["kind"]),
        day_first=next((each for each in orders if each is not None), None),
    )


def locate(
    tables: Mapping[str, pd.DataFrame], timeline: Timeline, schema: Schema
) -> dict[str, Located]:
    """Each of the `tables` beside the places of its rows on the `timeline`."""
    located = {}
    for option, table in tables.items():
        rows = _places(table, schema.joined[option], timeline, schema)
        rows["is_failure"] = _marks_a_failure(table, schema) if option == "failures" else False
        located[option] = Located(table, rows)
    return located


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


def _places(
    table: pd.DataFrame, keys: KeyColumns, timeline: Timeline, schema: Schema
) -> pd.DataFrame:
    rows = pd.DataFrame({"unit": _units(table, keys["unit"], timeline)})
    rows["kind"] = to_categories(table[keys["kind"]]) if keys["kind"] else None
    if keys["time"] is None:
        return rows
    rows = rows.join(event_times(table, keys, timeline, schema))
    unread = rows["time"].isna() & (rows["unit"] >= 0) & to_categories(table[keys["time"]]).notna()
    if unread.any():
        row = int(unread.argmax())
        raise UserError(
            f"{data_row(table, row, name_source=True)} has {table[keys['time']].iloc[row]!r} in "
            f"the time column {keys['time']}. Mend or remove it."
        )
    return rows


def _marks_a_failure(table: pd.DataFrame, schema: Schema) -> np.ndarray:
    """Which rows of a table of failures are such. It may list the units that still run too."""
    if schema.failures_where:
        return Condition.parse(schema.failures_where).truth(table) == 1
    is_event = np.ones(len(table), bool)
    for name in names.usual("failed", columns_of(table)):
        is_empty = to_categories(table[name]).isna().to_numpy()
        is_event &= to_flags(table[name], any_word=True) | is_empty
    for name in names.usual("censored", columns_of(table)):
        is_event &= ~to_flags(table[name])
    return is_event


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
    # A few new machines may well have no rows yet in a whole fleet's table.
    listed = unit.dropna().unique()
    if 0 < min(len(listed), FEW_UNITS) <= len(timeline.units) and (found < 0).all():
        raise UserError(
            f"No row of {label} matches the readings. Its units, in {' and '.join(columns)}, are "
            f"like {examples(listed)}, but those of the readings are like "
            f"{examples(timeline.units)}. Name them alike, or in training give "
            "--data.event_unit_column. If these units have no rows yet, give the header alone."
        )
    return found


def examples(values: Iterable[str | None]) -> str:
    """The first few different `values`."""
    return ", ".join(pd.Series(list(values), dtype=object).dropna().unique()[:3])
