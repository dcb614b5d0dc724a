"""A table's shape: which columns place a row, and whether rows must be pivoted or reduced."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables import names
from lightning_rul.tables.infer import bins, keys, mixed, tags
from lightning_rul.tables.resample import resampled
from lightning_rul.tables.schema import FILE_DATE, ROW_ORDER, Schema
from lightning_rul.tables.sources import SAMPLE_ROWS, Cells, columns_of, require_rows, unit_text
from lightning_rul.tables.stream import Stream
from lightning_rul.tables.values import to_categories

GRADES = r"(good|bad|uncertain|questionable).*"


def read_shaped(cells: Cells, given: Schema, asked_for: list[str]) -> tuple[pd.DataFrame, Schema]:
    """The table with a row for each unit and time, and `given` with all that it took.

    The columns that the user `asked_for` as inputs place no row.
    """
    cells = replace(cells, has_file_dates=given.time_column == FILE_DATE)
    if not given.resample:
        cells.require_size()
    sample = cells.table(unit_text(given), SAMPLE_ROWS)
    require_rows(sample)
    schema = _with_tag_columns(sample, given)
    schema = keys.with_unit_and_time(sample, schema, cells)
    if schema.time_column == FILE_DATE and not cells.has_file_dates:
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
    if schema.tag_column and not schema.resample:
        stream.schema = schema = replace(schema, resample=bins.for_tags(stream))
    table = resampled(stream)
    for name in schema.resample_by:
        names.need(name, columns_of(table))
    return table, replace(schema, tags=table.attrs["tags"], day_first=stream.day_first)


def _with_tag_columns(sample: pd.DataFrame, schema: Schema) -> Schema:
    """A long table is recognised by usual names for both its tag and its value."""
    columns = columns_of(sample)
    if not (schema.tag_column or schema.value_column):
        others = [name for name in columns if not names.find(name, schema.unit_columns)]
        has_tags = any(
            not pd.api.types.is_float_dtype(sample[name]) for name in names.usual("tag", others)
        )
        if not (has_tags and names.usual("value", columns)):
            return schema
    tag = _choose_tag(sample, schema)
    value = names.choose("value", schema.value_column, columns)
    require(tag and value, "Give both --data.tag_column and --data.value_column.")
    graded = [name for name in names.usual("quality", columns) if _holds_grades(sample[name])]
    return replace(
        schema, tag_column=tag, value_column=value, quality_column=next(iter(graded), None)
    )


def _choose_tag(sample: pd.DataFrame, schema: Schema) -> str | None:
    others = [name for name in columns_of(sample) if not names.find(name, schema.unit_columns)]
    return names.choose("tag", schema.tag_column, others)


def _holds_grades(column: pd.Series) -> bool:
    words = to_categories(column).dropna().unique()
    return bool(len(words) and np.all([bool(re.fullmatch(GRADES, word)) for word in words]))
