"""A table of any shape and size as a stream in the engine, with a row for each reading."""

from functools import cached_property

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError
from lightning_rul.tables import names
from lightning_rul.tables.engine import Relation
from lightning_rul.tables.parts import Part
from lightning_rul.tables.quality import is_bad_in_sql
from lightning_rul.tables.schema import Schema, as_list
from lightning_rul.tables.sources import Cells, columns_of
from lightning_rul.tables.timeline import LEAST_LIFE_ROWS
from lightning_rul.tables.units import NEAR_THE_START
from lightning_rul.tables.values import EPOCH, MISSING, is_dates, to_dates, to_numbers

TAGGED = -1  # the `field` of the readings in the value column
MICROSECOND = pd.Timedelta(microseconds=1)
TEXT = ("varchar", "enum")
MOMENTS = ("timestamp", "date", "interval")
NO_VALUES = (*MOMENTS, "time", "list", "array", "struct", "map", "blob")


class Stream:
    """Each reading has a `file`, its unit's `key0`, `key1` and so on, and a `time`.

    It is named by its `tag` or else by its `field`, an index into `fields`, and is a `number` or a
    `word`. Dates and durations count in microseconds. The engine reads the plain spellings of
    numbers and dates. The others go through `values`, once each.
    """

    def __init__(self, cells: Cells, sample: pd.DataFrame, schema: Schema) -> None:
        self.cells = cells
        self.engine = cells.engine
        self.schema = schema
        self.keys = [f"key{index}" for index in range(len(schema.unit_columns))]
        self.times = sample[schema.time_column]
        self.is_dated = is_dates(self.times)
        self.is_clocked = self.is_dated or pd.api.types.is_timedelta64_dtype(self.times)
        self.per_second = 1e6 if self.is_clocked else None
        self.day_first = schema.day_first
        self.value_columns = value_columns(schema, columns_of(sample))
        others = {
            *self.value_columns,
            *schema.unit_columns,
            *schema.tag_details,
            *filter(lambda name: names.is_usual("calendar", name), sample.attrs["partitions"]),
            *(schema.time_column, schema.tag_column, schema.quality_column),
        }
        columns = columns_of(sample)
        for name in dict.fromkeys(name for part in cells.parts for name in part.names):
            if not names.find(name, columns):  # it begins in a file beyond the sample
                columns.append(name)
        self.fields = [name for name in columns if not (name in others or names.is_unnamed(name))]
        self.has_text = False

    @cached_property
    def readings(self) -> Relation:
        """All that have a value."""
        rows = self._as_written
        if not self.has_text:
            return rows
        return self.engine.sql(
            """SELECT * EXCLUDE (text, parsed, word_text, parsed_word) REPLACE (
                coalesce(time, parsed) AS time,
                coalesce(number, parsed_word) AS number,
                CASE WHEN parsed_word IS NULL THEN word END AS word
            )
            FROM {rows}
            LEFT JOIN {times} ON time_text = text
            LEFT JOIN {numbers} AS numbers (word_text, parsed_word) ON word = word_text""",
            rows=rows,
            times=self._other_times(rows),
            numbers=self._other_numbers(rows),
        )

    @cached_property
    def series(self) -> pd.DataFrame:
        """The `count`, and the `first` and `last` time, of each file's readings of one name."""
        series = self.readings.aggregate(
            f"""{", ".join(self.identity)}, count(time) AS count,
            min(time) AS first, max(time) AS last, count(number) AS numbers,
            count(*) FILTER (number = 0) AS zeros,
            arg_min(number, time) AS first_value, arg_max(number, time) AS last_value,
            count(number) FILTER (time IS NULL) AS undated,
            min(time_text) FILTER (time IS NULL AND number IS NOT NULL) AS no_time"""
        ).df()
        self._refuse_unplaced(series)
        is_placed = series[self.keys].notna().all(axis=1) & (series["count"] > 0)
        is_named = (series["field"] != TAGGED) | series["tag"].notna()
        return series[is_placed & is_named].sort_values(self.identity, ignore_index=True)

    @property
    def identity(self) -> list[str]:
        """The columns that tell the `series` apart."""
        return ["file", *self.keys, "tag", "field"]

    def of_series(self, chosen: pd.DataFrame) -> Relation:
        """The readings of the `chosen` series, each with the other columns that `chosen` has."""
        text = dict.fromkeys([*self.keys, "tag"], "string")
        same = " AND ".join(f"r.{name} IS NOT DISTINCT FROM s.{name}" for name in self.identity)
        return self.engine.sql(
            f"""SELECT r.*, s.* EXCLUDE ({", ".join(self.identity)})
            FROM {{readings}} AS r JOIN {{chosen}} AS s ON {same}""",
            readings=self.readings,
            chosen=self.engine.table(chosen.astype(text)),
        )

    def starts_again(self) -> bool:
        """Whether a time in numbers goes back to its start within a unit, in the rows' order."""
        if self.is_clocked:
            return False
        series = f"hash({', '.join(self.identity)})"
        steps = self._as_written.filter(f"field = {self.series['field'].min()}").project(
            f"time, CASE WHEN {series} = lag({series}) OVER () "
            "THEN time - lag(time) OVER () END AS step"
        )
        counts = "count_if(step < 0), count_if(step > 0), max(time) FILTER (step < 0)"
        falls, rises, again, first, last = steps.aggregate(
            f"{counts}, min(time), max(time)"
        ).fetchall()[0]
        is_rare = falls and falls * LEAST_LIFE_ROWS <= rises
        return bool(is_rare and again <= first + NEAR_THE_START * (last - first))

    @cached_property
    def _as_written(self) -> Relation:
        selects = " UNION ALL ".join(map(self._select, self.cells.parts))
        rows = self.engine.connection.sql(
            f"SELECT * FROM ({selects}) WHERE number IS NOT NULL OR word IS NOT NULL"
        )
        return self.engine.stored(rows) if self.has_text else rows  # text is slow to read again

    def _select(self, part: Part) -> str:
        schema = self.schema
        rows, columns = self.cells.relation(part)
        types = {name: kind.id for name, kind in zip(rows.columns, rows.types, strict=True)}

        def column(name: str | None) -> tuple[str, str]:
            """Its name and type in the engine."""
            found = name and names.find(name, columns)
            return (columns[found], types[columns[found]]) if found else ("NULL", "null")

        placing = [*schema.unit_columns, schema.time_column, schema.tag_column, schema.value_column]
        for name in filter(None, placing):
            if not names.find(name, columns):
                raise UserError(f"{self.cells.name_of(min(part.files))} has no column {name}.")
        tag = f"{column(schema.tag_column)[0]}::VARCHAR"
        # The tag, field, number and word of each reading in a row.
        readings = [
            (
                tag if schema.tag_pattern else "NULL::VARCHAR",
                str(index),
                *self._value(*column(name), part.decimal),
            )
            for index, name in enumerate(self.fields)
        ]
        if schema.value_column:
            values = (self._value(*column(name), part.decimal) for name in self.value_columns)
            value = [f"coalesce({', '.join(each)})" for each in zip(*values, strict=True)]
            if schema.quality_column:
                is_bad = is_bad_in_sql(column(schema.quality_column)[0], schema.good_code)
                value = [f"CASE WHEN {is_bad} THEN NULL ELSE {each} END" for each in value]
            readings.append((tag, str(TAGGED), *value))
        if not readings:
            raise UserError(f"There is no column of readings in {self.cells.label}.")
        selected = [
            each[0] if len(each) == 1 else f"unnest([{', '.join(each)}])"
            for each in zip(*readings, strict=True)
        ]
        keys = [_as_name(*column(name)) for name in schema.unit_columns]
        selected += [*keys, *self._time(*column(schema.time_column), part.decimal)]
        called = ["tag", "field", "number", "word", *self.keys, "time", "time_text"]
        pairs = ", ".join(f"{sql} AS {name}" for sql, name in zip(selected, called, strict=True))
        return f"SELECT file, {pairs} FROM {self.engine.view(rows)}"

    def _value(self, cell: str, kind: str, decimal: str | None) -> tuple[str, ...]:
        """A cell as a number, and as a word where it is none."""
        if kind.startswith(NO_VALUES):
            return "NULL::DOUBLE", "NULL::VARCHAR"
        number = f"try_cast({cell} AS DOUBLE)"
        if kind not in TEXT:
            return f"CASE WHEN isfinite({number}) THEN {number} END", "NULL::VARCHAR"
        self.has_text = True
        text = f"trim({cell}::VARCHAR)"
        if decimal == ",":
            number = f"try_cast(replace(replace({text}, '.', '?'), ',', '.') AS DOUBLE)"
        is_word = f"{number} IS NULL AND {text} NOT IN {tuple(MISSING)}"
        return (
            f"CASE WHEN isfinite({number}) THEN {number} END",
            f"CASE WHEN {is_word} THEN {text} END",
        )

    def _time(self, cell: str, kind: str, decimal: str | None) -> tuple[str, ...]:
        """A cell as a time, and as text where the engine cannot read it."""
        if kind.startswith(MOMENTS):
            return f"epoch_us({cell})::DOUBLE", "NULL::VARCHAR"
        if not self.is_clocked:
            return self._value(cell, kind, decimal)
        if not self.is_dated:  # Parquet holds a duration as a plain number
            ticks = pd.Timedelta(1, self.times.dt.unit) / MICROSECOND
            return f"{cell}::DOUBLE * {ticks}", "NULL::VARCHAR"
        self.has_text = True
        text = f"trim({cell}::VARCHAR)"
        iso = rf"""CASE
            WHEN regexp_full_match({text}, '\d{{4}}-\d\d-\d\d[ T\d:.]*Z?')
            THEN epoch_us(try_cast({text} AS TIMESTAMP))
            WHEN regexp_full_match({text}, '\d{{4}}-\d\d-\d\d[ T\d:.]*[-+][\d:]+')
            THEN epoch_us(try_cast({text} AS TIMESTAMPTZ))
        END::DOUBLE"""
        return iso, f"CASE WHEN {iso} IS NULL THEN {text} END"

    def _other_times(self, rows: Relation) -> pd.DataFrame:
        text = _distinct(rows, "time_text", "true").rename(self.schema.time_column)
        if not self.is_dated:
            return _lookup(text, to_numbers(text, self.cells.decimal))
        dates, self.day_first = to_dates(text, self.day_first)
        return _lookup(text, ((dates - EPOCH) / MICROSECOND).to_numpy(float))

    def _other_numbers(self, rows: Relation) -> pd.DataFrame:
        text = _distinct(rows, "word", r"regexp_full_match(word, '[\p{N}\pZ.,''()+−eE-]+')")
        named = text.rename(self.schema.value_column or "of some reading")
        return _lookup(text, to_numbers(named, self.cells.decimal))

    def _refuse_unplaced(self, series: pd.DataFrame) -> None:
        """Refuse a number without a time, a unit or a tag. Words without them are remarks."""
        schema = self.schema
        has_numbers = series["numbers"] > 0
        lacking = {
            schema.time_column: series["undated"] > 0,
            schema.tag_column: has_numbers & (series["field"] == TAGGED) & series["tag"].isna(),
        }
        for name, key in zip(schema.unit_columns, self.keys, strict=True):
            lacking[name] = has_numbers & series[key].isna()
        for column, lacks in lacking.items():
            if lacks.any():
                file, text = series.loc[lacks.idxmax(), ["file", "no_time"]]
                found = "nothing" if pd.isna(text) or column != schema.time_column else repr(text)
                raise UserError(
                    f"A row of {self.cells.name_of(file)} has {found} in the column {column}. "
                    "Mend or remove it."
                )


def value_columns(schema: Schema, columns: list[str]) -> list[str]:
    """A historian may keep whole numbers, fractions and text each in a column of their own."""
    if schema.value_column is None or not names.is_usual("value", schema.value_column):
        return as_list(schema.value_column)
    return list(dict.fromkeys([schema.value_column, *names.usual("value", columns)]))


def _as_name(cell: str, kind: str) -> str:
    text = f"{cell}::VARCHAR"
    return rf"regexp_replace({text}, '\.0$', '')" if kind in ("float", "double") else text


def _distinct(rows: Relation, column: str, condition: str) -> pd.Series:
    chosen = rows.filter(f"{column} IS NOT NULL AND {condition}").select(column).distinct()
    return chosen.order(column).df()[column].astype(object)


def _lookup(text: pd.Series, parsed: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"text": text.astype("string"), "parsed": parsed}).dropna()
