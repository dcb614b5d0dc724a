"""Tables that can be read but would teach nothing, or the wrong thing, and the way on for each."""

import re

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError
from lightning_rul.fleet import Fleet
from lightning_rul.tables import names
from lightning_rul.tables.condition import comparisons_in
from lightning_rul.tables.lives import Lives
from lightning_rul.tables.read import Records
from lightning_rul.tables.schema import ROW_ORDER, Schema
from lightning_rul.tables.sources import FILE, columns_of
from lightning_rul.tables.timeline import first_and_last
from lightning_rul.tables.units import NO_HISTORY
from lightning_rul.tables.values import to_categories

MAX_LIFE_ROWS = 100_000
MANY_LIVES = 5
LEAST_TWIN_ROWS = 5


def refuse_lifetimes_alone(lives: Lives, schema: Schema) -> None:
    """Refuse a table whose failures have no rows before them."""
    first, _ = first_and_last(lives.starts)
    has_no_past = (lives.end <= lives.timeline.time[first])[lives.failed]
    is_one_unit = len(lives.timeline.units) == 1 and not schema.unit_columns
    fails_all_the_time = is_one_unit and MANY_LIVES <= len(first) > len(lives.starts) / 6
    if (len(has_no_past) > 1 and has_no_past.mean() > 0.5) or fails_all_the_time:
        by_file = lives.timeline.table.attrs["is_folder"] and schema.time_column == ROW_ORDER
        hint = " If each file is of one moment, put its date in its name or in a column." * by_file
        raise UserError(f"The failures have next to no rows before them.{hint} {NO_HISTORY}")


def refuse_long_lives(fleet: Fleet) -> None:
    """Refuse lives that are too long to prepare at once."""
    longest = int(np.argmax(fleet.lengths.numpy()))
    rows = int(fleet.lengths[longest])
    if rows > MAX_LIFE_ROWS:
        raise UserError(
            f"Unit {fleet.units[longest]} has {rows:,} rows in one life, and the limit is "
            f"{MAX_LIFE_ROWS:,}. Give --data.resample, such as 1h, or a longer one than now."
        )


def refuse_repeated_lives(fleet: Fleet, records: Records) -> None:
    """Refuse a folder in which one life comes under two names. It would validate itself."""
    timeline = records.lives.timeline
    if not timeline.table.attrs["is_folder"] or records.schema.components:
        return
    lives = fleet.readings.nan_to_num().split(fleet.lengths.tolist())
    seen: dict[bytes, int] = {}
    for index, readings in enumerate(lives):
        twin = seen.setdefault(readings.numpy().tobytes(), index)
        # Made-up readings that follow a formula may well be alike.
        is_noisy = (readings.diff(dim=0).sign().diff(dim=0) != 0).sum() >= LEAST_TWIN_ROWS
        if fleet.units[twin] != fleet.units[index] and is_noisy:
            rows = timeline.rows[np.flatnonzero(records.lives.starts)[[twin, index]]]
            files = timeline.table[FILE].take(rows) if FILE in timeline.table else []
            where = [f" in {file}" for file in files] or ["", ""]
            raise UserError(
                f"Unit {fleet.units[index]}{where[1]} repeats the readings of unit "
                f"{fleet.units[twin]}{where[0]}, so that life would be on both sides of the split. "
                f"Move the file that repeats the others out of {timeline.table.attrs['label']}."
            )


def why_few_failures(records: Records) -> str:
    """The likely cause, if fewer than two lives have failed."""
    schema = records.schema
    timeline = records.lives.timeline
    table = timeline.table
    if len(timeline.units) == 1 and (columns := _columns_of_units(table, schema)):
        return _column_for_each_unit(columns)
    if records.lives.failed.any():
        return ""
    found = []
    for comparison in comparisons_in(schema.failed_when):
        name = names.need(comparison.column, table.columns)
        if isinstance(comparison.value, str):
            found.append(
                f"{name} has {', '.join(to_categories(table[name]).dropna().unique()[:8])}"
            )
        else:
            readings = pd.Series(comparison.readings(timeline.table)[timeline.rows])
            found.append(f"{name} runs from {readings.min():g} to {readings.max():g}")
    if found:
        return f"No unit has {schema.failed_when}: {'; '.join(found)}."
    label = schema.failed_column or schema.rul_column
    shows_none = f"The column {label} shows no failure. " if label else ""
    return f"{shows_none}Units that all still run cannot show what comes before one."


def _column_for_each_unit(columns: list[str]) -> str:
    stems = {re.sub(r"[\W_]*\d+$", "", name) for name in columns}
    sensor = stems.pop() if len(stems) == 1 else ""
    pattern = f"(?P<sensor>{re.escape(sensor)}).*" if sensor else ".+"
    return (
        f"All rows are of one unit. If each of the columns {', '.join(columns[:3])}, ... is a "
        f"unit, give --data.tag_pattern '(?P<unit>{pattern})', and call the reading "
        f"{sensor or 'value'} in --data.failed_when. Columns like P1.vib take "
        "'(?P<unit>.+)[.](?P<sensor>.+)'."
    )


def _columns_of_units(table: pd.DataFrame, schema: Schema) -> list[str]:
    """The readings of a table without a unit column, if they are several."""
    if schema.unit_columns or schema.is_reshaped:
        return []
    others = [name for name in columns_of(table) if name not in schema.role_columns]
    numeric = [name for name in others if pd.api.types.is_numeric_dtype(table[name])]
    return numeric if len(numeric) > 1 else []
