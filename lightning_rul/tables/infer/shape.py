"""A table's shape: which columns place a row, and whether rows must be pivoted or reduced."""

import re
from dataclasses import replace

import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import names
from lightning_rul.tables.condition import comparisons_in
from lightning_rul.tables.infer import bins, keys, mixed, tags
from lightning_rul.tables.infer.moments import with_time_parts
from lightning_rul.tables.origins import lasting_name
from lightning_rul.tables.quality import find_quality
from lightning_rul.tables.resample import resampled
from lightning_rul.tables.schema import FILE_DATE, FILE_NAME, ROW_ORDER, Schema
from lightning_rul.tables.sources import SAMPLE_ROWS, Cells, columns_of, require_rows, unit_text
from lightning_rul.tables.stream import Stream
from lightning_rul.tables.tags import name_series
from lightning_rul.tables.values import first_cell


def read_shaped(cells: Cells, given: Schema, asked_for: list[str]) -> tuple[pd.DataFrame, Schema]:
    """The table with a row for each unit and time, and `given` with all that it took.

    The columns that the user `asked_for` as inputs place no row.
    """
    cells = cells.for_schema(given)
    if not given.resample:
        cells.require_size()
    sample = cells.table(unit_text(given), SAMPLE_ROWS)
    require_rows(sample)
    if not given.time_parts and (joined := with_time_parts(sample, given)).time_parts:
        return read_shaped(cells, joined, asked_for)
    if given.tag_column is None and _has_a_file_for_each_tag(cells, sample, given):
        return read_shaped(cells, replace(given, tag_column=FILE_NAME), asked_for)
    schema = _with_tag_columns(cells, sample, given, asked_for)
    schema = keys.with_unit_and_time(sample, schema, cells)
    if schema.time_column == FILE_DATE != given.time_column:
        return read_shaped(cells, replace(given, time_column=FILE_DATE), asked_for)
    if not schema.tag_column:
        schema = bins.for_cycles(sample, schema)
    if not schema.is_reshaped:
        is_whole = len(sample) < SAMPLE_ROWS / 2 and len(cells.parts) == 1
        return sample if is_whole else cells.table(unit_text(schema)), schema

    require(
        schema.time_column != ROW_ORDER,
        "A table that is resampled, or has a row for each tag, needs a --data.time_column.",
    )
    if schema.tag_column:
        schema = tags.with_details_and_pattern(cells, sample, schema, given)
    mixed.refuse_mixed_sample(cells, sample, schema, asked_for)
    stream = Stream(cells, sample, schema)
    series = name_series(stream)
    if schema.tag_column and not schema.resample:
        schema = replace(schema, resample=bins.for_tags(stream, series))
    if schema.resample:
        schema = replace(schema, resample_by=bins.for_trips(series, schema) | schema.resample_by)
    table = resampled(stream, series, schema)
    for name in schema.resample_by:
        names.need(name, columns_of(table))
    return table, replace(schema, tags=table.attrs["tags"], day_first=stream.day_first)


def _with_tag_columns(
    cells: Cells, sample: pd.DataFrame, schema: Schema, asked_for: list[str]
) -> Schema:
    """`schema` with the columns of a long table, if they were named or it seems to be one."""
    columns = [name for name in columns_of(sample) if not names.find(name, schema.unit_columns)]
    is_told = schema.tag_column or schema.value_column
    if schema.tag_column == "" or not (is_told or _is_long(cells, sample, schema, asked_for)):
        return replace(schema, tag_column=None)
    tag = names.choose("tag", schema.tag_column, columns)
    value = min(names.usual("value", columns), key=_rank_of_values, default=None)
    if schema.value_column:
        value = names.need(schema.value_column, columns)
    require(
        tag == FILE_NAME or (tag and value), "Give both --data.tag_column and --data.value_column."
    )
    labels = [schema.failed_column, *(each.column for each in comparisons_in(schema.failed_when))]
    others = [name for name in columns if not names.find(name, filter(None, labels))]
    quality, good = find_quality(sample, others) if value else (None, None)
    return replace(
        schema, tag_column=tag, value_column=value, quality_column=quality, good_code=good
    )


def _rank_of_values(name: str) -> tuple[bool, bool]:
    """A plain "value" comes first, and then one like "floatvalue"."""
    return names.stem(name) != "value", not names.stem(name).startswith(("float", "double"))


def _is_long(cells: Cells, sample: pd.DataFrame, schema: Schema, asked_for: list[str]) -> bool:
    """Whether it has usual names for a tag and its value, and a unit has several such tags."""
    columns = columns_of(sample)
    units = [names.need(name, columns) for name in schema.unit_columns]
    others = [name for name in columns if name not in units and not names.find(name, asked_for)]
    measured = [name for name in others if _holds_fractions(sample[name])]
    tag = next((name for name in names.usual("tag", others) if name not in measured), None)
    values = names.usual("value", others)
    if not (tag and values):
        return False
    if names.key(tag) == "path" and not re.search(r"[/\\|.]", first_cell(sample[tag])):
        return False  # a historian's path has several steps
    places = [name for role in ("time", "rul") for name in names.usual(role, columns)]
    if set(measured) - {*values, *places, *schema.role_columns}:  # as a wide table has them
        return False
    units = units or [name for name in names.usual("unit", columns) if names.key(name) != "unit"]
    units = [name for name in units or names.usual("unit", columns) if not sample[name].is_unique]
    pairs = cells.distinct([tag, *units[:1]])
    if (pairs.groupby(units[0]).size().max() if units else len(pairs)) > 1:
        return True
    return not schema.unit_column and tags.name_units_and_sensors(pairs[tag].dropna())


def _has_a_file_for_each_tag(cells: Cells, sample: pd.DataFrame, schema: Schema) -> bool:
    """Whether the files are each of other sensors, and are called like P1/vib.csv or P1.vib.csv.

    Beside a unit column, they may have any names.
    """
    if not cells.listing.is_folder:
        return False
    columns = [name for name in columns_of(sample) if not names.is_usual("quality", name)]
    if _files_share_no_reading(cells, schema):
        if schema.unit_column or names.usual("unit", columns):
            return True
    elif len(columns) != 2 or not names.usual("value", columns) or schema.unit_column:
        return False
    paths = pd.Series([lasting_name(file.name) for file in cells.listing.files])
    return tags.name_units_and_sensors(paths)


def _files_share_no_reading(cells: Cells, schema: Schema) -> bool:
    """Whether each file has measured numbers, but no column of them is in all."""
    by_header = {tuple(part.names): part for part in cells.parts}
    if len(by_header) < 2:
        return False
    readings = []
    for part in by_header.values():
        start = cells.head(part)
        places = {name for role in ("time", "rul") for name in names.usual(role, part.names)}
        others = [name for name in start if not names.find(name, {*places, *schema.role_columns})]
        readings.append([name for name in others if _holds_fractions(start[name])])
    is_in_all = (all(names.find(name, header) for header in by_header) for name in readings[0])
    return all(readings) and not any(is_in_all)


def _holds_fractions(column: pd.Series) -> bool:
    """Whether it has many numbers that are not whole, as readings do."""
    is_float = pd.api.types.is_float_dtype(column)
    return bool(is_float and column[column % 1 > 0].nunique() > len(column) ** 0.5)
