"""What the tags of a long table hold beside the sensor, and which columns only describe them."""

import re
from dataclasses import replace

import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.origins import table_of, without_dates
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import Cells, columns_of
from lightning_rul.tables.tags import split_tags
from lightning_rul.tables.values import to_text

# Such as plant/P1.vibration, P1_oil_temp and PUMP_01_VIB.
PATTERNS = [
    r"(?P<unit>.+)[./:\\|](?P<sensor>[^./:\\|]+)",
    r"(?P<unit>[^./:\\|]+)[./:\\|](?P<sensor>.+)",
    r"(?P<unit>.*?\d+)[-_ ](?P<sensor>\D.*)",
    r"(?P<unit>.+)[-_ ](?P<sensor>[^-_ ]+)",
]
FULL = 0.75  # of all pairs of a unit and a sensor, that must have a tag


def with_details_and_pattern(
    cells: Cells, sample: pd.DataFrame, schema: Schema, given: Schema
) -> Schema:
    """`schema` with the columns that follow from the tag, and with the unit if that is in it."""
    tag = str(schema.tag_column)
    placing = {schema.time_column, tag, schema.value_column, schema.quality_column}
    labels = {names.find(name, sample.columns) for name in given.role_columns}
    others = [name for name in columns_of(sample) if name not in placing | labels]
    steady = [name for name in others if _follows(sample[name], sample[tag])]
    found = cells.distinct([tag, *dict.fromkeys([*schema.unit_columns, *steady])]).dropna(
        subset=tag
    )
    found[tag] = to_text(found[tag])

    has_own_tags = all(_follows(found[name], found[tag]) for name in schema.unit_columns)
    pattern = schema.tag_pattern
    if pattern is None and has_own_tags and (schema.unit_columns or not _is_by_machine(cells)):
        pattern = next((each for each in PATTERNS if _makes_a_fleet(found[tag], each)), None)
    sensor = split_tags(found[tag], pattern)["sensor"] if pattern else found[tag]
    # A column called "unit" may well hold °C and bar.
    details = [name for name in steady if sensor.nunique() > 1 and _follows(found[name], sensor)]
    units = [
        name for name in schema.unit_columns if name not in details or found[name].nunique() == 1
    ]
    if pattern and units and not schema.tag_pattern:
        pattern = pattern.replace("?P<unit>", "?:")
    return replace(
        schema,
        unit_column=schema.unit_column if units else None,
        tag_pattern=pattern or None,
        tag_details=[name for name in details if name not in units],
    )


def _follows(column: pd.Series, key: pd.Series) -> bool:
    """Whether `column` has one value for each of `key`."""
    return bool(column.groupby(key.to_numpy()).nunique(dropna=False).max() <= 1)


def _is_by_machine(cells: Cells) -> bool:
    """Whether a folder's files have names of their own, beside dates and numbers of parts."""
    return len({without_dates(table_of(str(file.name))) for file in cells.listing.files}) > 1


def _makes_a_fleet(tags: pd.Series, pattern: str) -> bool:
    """Whether `pattern` splits most `tags` into several units that share their sensors."""
    tags = tags.drop_duplicates()
    pairs = split_tags(tags, pattern).dropna()
    units = pairs["unit"].nunique()
    is_full = len(pairs) >= FULL * max(units * pairs["sensor"].nunique(), len(tags))
    # In "sensor_1" and "temp_1" the number is no sensor.
    return units > 1 and is_full and not all(re.fullmatch(r"\d+", each) for each in pairs["sensor"])
