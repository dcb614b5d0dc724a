"""From a stream of readings to a table with a row for each unit and time, or bin of time."""

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.features.screen import SENTINELS
from lightning_rul.tables import names
from lightning_rul.tables.bins import bin_width, end_of_bin_in_sql
from lightning_rul.tables.condition import comparisons_in
from lightning_rul.tables.cycles import without_open_cycles
from lightning_rul.tables.engine import Relation
from lightning_rul.tables.file_format import require_size
from lightning_rul.tables.grid import clean_names
from lightning_rul.tables.schema import Schema, Summary
from lightning_rul.tables.sources import UNIT
from lightning_rul.tables.stream import TAGGED, Stream
from lightning_rul.tables.values import NO, first_cell

# Of a bin's readings. A placeholder would hide in a mean, so it counts only where it is alone.
SUMMARIES: dict[Summary, str] = {
    "mean": "avg(reading)",
    "min": "min(reading)",
    "max": "max(reading)",
    "range": "max(reading) - min(reading)",
    "last": "(max({'time': time, 'value': reading}) "
    "FILTER (summary = 'last' AND reading IS NOT NULL)).value",
}


def resampled(stream: Stream, series: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The table of the named `series` in the bins of `schema`, or with a row for each moment."""
    label = stream.cells.label
    require(
        not stream.starts_again(),
        f"In {label}, {schema.time_column} starts again within a unit, and the rows of its lives "
        "would be mixed. Give each life its own name, in a column or as a file.",
    )
    is_used = series["column"].notna() & series["unit"].notna()
    unused = series["name"][~is_used].unique().tolist()
    series = series[is_used]
    unit, units = pd.factorize(series["unit"], sort=True)
    column, columns = pd.factorize(series["column"], sort=True)
    columns = clean_names([schema.time_column, *columns], label)[1:]

    how = _treatments(columns, schema).iloc[column].set_axis(series.index)
    plan = series[stream.identity].assign(unit=unit, place=column).join(how)
    bins = stream.engine.stored(_bins(stream, plan, schema))
    if not schema.resample:
        _refuse_two_values(bins, units.tolist(), columns, stream)
    table, readings = _pivoted(bins, columns, stream)
    table = without_open_cycles(table, readings, schema)
    open_cycles = len(readings) - len(table)

    of_tags = set(series["column"][series["field"] == TAGGED])
    states = [name for name in of_tags if _is_state(table[name], schema)]
    table[states] = table.groupby(UNIT)[states].ffill()
    table[UNIT] = pd.Categorical.from_codes(table[UNIT], units)
    table[schema.time_column] = _as_given(table[schema.time_column], stream)
    absent = [tag for tag in schema.tags if not names.find(tag, columns)]
    if len(absent) <= len(schema.tags) / 2:  # a sensor that has stopped leaves no row at all
        table = table.assign(**dict.fromkeys(absent, np.nan))
    table.attrs = stream.cells.remarks | {
        "tags": sorted(of_tags),
        "unused_tags": unused,
        "open_cycles": open_cycles,
        "a_time": first_cell(stream.times),
    }
    return table


def _label_columns(schema: Schema) -> list[str]:
    """Those in which one row of a bin can mark an event."""
    states = [each.column for each in comparisons_in(schema.failed_when) if not each.is_limit]
    return [name for name in (schema.failed_column, schema.overhaul_column, *states) if name]


def _treatments(columns: list[str], schema: Schema) -> pd.DataFrame:
    """For each column: the `summary` of its numbers, and whether it `is_label`."""
    labels = {names.find(name, columns) for name in _label_columns(schema)}
    given = {names.find(name, columns): how for name, how in schema.resample_by.items()}
    zero_fails = [each.column for each in comparisons_in(schema.failed_when) if each.value == 0]
    if schema.flags == "censored":
        zero_fails.append(str(schema.failed_column))
    summaries = {
        **dict.fromkeys([*names.usual("rul", columns), schema.rul_column], "last"),
        **dict.fromkeys(labels, "max"),
        **dict.fromkeys(labels & {names.find(name, columns) for name in zero_fails}, "min"),
        **given,
    }
    return pd.DataFrame(
        {
            "summary": [summaries.get(name, "mean") for name in columns],
            "is_label": [name in labels for name in columns],
        }
    )


def _bins(stream: Stream, plan: pd.DataFrame, schema: Schema) -> Relation:
    """The `number` or else the `word` of each `unit`, `place` among the columns, and `stamp`."""
    stamp = "time"
    if schema.resample:
        stamp = end_of_bin_in_sql("time", bin_width(schema.resample, stream.per_second))
    rows = (
        stream.of_series(plan)
        .filter("time IS NOT NULL")
        .project(
            f"""*, {stamp} AS stamp,
        CASE WHEN is_label OR number NOT IN {SENTINELS} THEN number END AS reading"""
        )
    )
    used = plan["summary"].unique()
    cases = " ".join(f"WHEN '{name}' THEN {SUMMARIES[name]}" for name in used)
    summary = f"CASE any_value(summary) {cases} END" if len(used) > 1 else SUMMARIES[used[0]]
    # Of a label's words, one that shows a failure wins. Of others, the last does.
    failing = [str(each.value).lower() for each in comparisons_in(schema.failed_when)]
    rank = f"""is_label::INT * (2 * (lower(word) IN (FROM {{failing}}))::INT
        + (lower(word) NOT IN {tuple(sorted(NO))})::INT)"""
    word = "(max((rank, time, word)) FILTER (word IS NOT NULL))[3]" if stream.has_text else "NULL"
    rows = stream.engine.sql(
        f"SELECT *, {rank if stream.has_text else 0} AS rank FROM {{rows}}",
        rows=rows,
        failing=pd.DataFrame({"word": pd.Series(failing, dtype="string")}),
    )
    differs = "false" if schema.resample else "min(number) < max(number) AND min(field) < 0"
    return rows.aggregate(
        f"""unit, place, stamp, coalesce({summary}, min(number)) AS number,
        {word}::VARCHAR AS word, bool_or(is_label) AS is_label,
        count(*) AS readings, {differs} AS differs""",
        "unit, place, stamp",
    )


def _refuse_two_values(
    bins: Relation, units: list[str], columns: list[str], stream: Stream
) -> None:
    for unit, place, stamp in (
        bins.filter("differs").select("unit, place, stamp").limit(1).fetchall()
    ):
        time = _as_given(pd.Series([stamp]), stream)[0]
        raise UserError(
            f"There are two different values of {columns[place]} for unit {units[unit]} at time "
            f"{time}. If they come from two machines, name each by two columns, as in "
            "--data.unit_column [site,pump]. To take their mean, give --data.resample."
        )


def _pivoted(bins: Relation, columns: list[str], stream: Stream) -> tuple[pd.DataFrame, np.ndarray]:
    """The `bins` with a column for each place, and how many readings each row has in one.

    The unit and the time are still plain numbers.
    """
    engine = stream.engine
    rows = engine.stored(
        engine.sql(
            """SELECT unit, stamp, max(readings) AS most,
            row_number() OVER (ORDER BY unit, stamp) - 1 AS row FROM {bins} GROUP BY unit, stamp""",
            bins=bins,
        )
    )
    require_size(len(rows) * len(columns), f"Once resampled, {stream.cells.label}")
    cells = engine.sql("FROM {bins} JOIN {rows} USING (unit, stamp)", bins=bins, rows=rows)
    numbers = np.full((len(columns), len(rows)), np.nan)
    for batch in cells.select("place, row, number").to_arrow_reader():
        place, row, number = (each.to_numpy(zero_copy_only=False) for each in batch.columns)
        numbers[place, row] = number
    table = pd.DataFrame(numbers.T, columns=columns, copy=False)
    is_word = "word IS NOT NULL AND (number IS NULL OR (is_label AND number = 0))"
    for place, words in cells.filter(is_word).select("place, row, word").df().groupby("place"):
        mixed = numbers[place].astype(object)
        mixed[words["row"]] = words["word"]
        table[columns[place]] = mixed
    keys = rows.order("row").fetchnumpy()
    table = table.assign(**{UNIT: keys["unit"], str(stream.schema.time_column): keys["stamp"]})
    return table, keys["most"]


def _is_state(column: pd.Series, schema: Schema) -> bool:
    """Whether a tag holds until its next value. A historian logs such only when they change."""
    name = [str(column.name)]
    if any(names.find(label, name) for label in _label_columns(schema)):
        return False
    if any(names.find(each.column, name) for each in comparisons_in(schema.running_when)):
        return True
    if pd.api.types.is_numeric_dtype(column):
        return False
    return bool(column.dropna().map(type).eq(str).mean() > 0.5)


def _as_given(stamps: pd.Series, stream: Stream) -> pd.Series:
    """Times of the stream as the kind that the table has."""
    if not stream.is_clocked:
        return stamps if (stamps % 1).any() else stamps.astype("int64")
    return stamps.astype("int64").astype("datetime64[us]" if stream.is_dated else "timedelta64[us]")
