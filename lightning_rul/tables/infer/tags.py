"""What the tags of a long table hold beside the sensor, and which columns only describe them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.origins import lasting_name
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import FILE, UNIT, Cells, columns_of
from lightning_rul.tables.stream import value_columns
from lightning_rul.tables.tags import split_tags
from lightning_rul.tables.values import to_text

# Such as plant/P1.vib, P1.vib.PV, P1_oil_temp, PUMP_01_VIB and vib_P1.
PATTERNS = [
    *(
        rf"(?P<unit>.+)[./:\\|](?P<sensor>[^./:\\|]+(?:[./:\\|][^./:\\|]+){{{n}}})"
        for n in range(3)
    ),
    r"(?P<unit>.*?\d+)[-_ ](?P<sensor>\D.*)",
    r"(?P<unit>.+)[-_ ](?P<sensor>[^-_ ]+)",
    r"(?P<sensor>.+)[-_ ./](?P<unit>[^-_ ./]+)",
]
FULL = 0.75  # of all pairs of a unit and a sensor, that must have a tag


def with_details_and_pattern(
    cells: Cells, sample: pd.DataFrame, schema: Schema, given: Schema
) -> Schema:
    """`schema` with the columns that follow from the tag, and with the unit if that is in it."""
    tag = str(schema.tag_column)
    values = value_columns(schema, columns_of(sample))
    placing = {schema.time_column, tag, *values, schema.quality_column}
    labels = {names.find(name, sample.columns) for name in given.role_columns}
    keys = [tag, *schema.unit_columns, *([FILE] if FILE in sample else [])]
    others = [name for name in columns_of(sample) if name not in {*placing, *labels, *keys}]
    steady = [name for name in others if _follows(sample, name, keys)]
    found = cells.distinct([*keys, *steady]).dropna(subset=tag)
    steady = [name for name in steady if _follows(found, name, keys)]  # beyond the sample too
    found[tag] = to_text(found[tag])

    # Without a unit column, the files may name the units.
    owners = schema.unit_columns
    if FILE in found and not owners:
        found[FILE] = found[FILE].map(lasting_name)
        owners = [FILE]
    pattern = schema.tag_pattern
    if pattern is None and all(_follows(found, name, [tag]) for name in owners):
        pattern = fleet_pattern(found[tag])
    split = split_tags(found[tag], pattern or "(?P<sensor>.*)")
    # A column called "id" may well number the tags, and one called "unit" hold °C and bar.
    are_tag_numbers = (
        bool(pattern)
        and split["sensor"].nunique() > 1
        and _follows(found, tag, schema.unit_columns)
    )
    found[tag] = split["sensor"]
    measures = [
        name
        for name in schema.unit_columns
        if not given.unit_column
        and found[name].nunique() > 1
        and (are_tag_numbers or _follows(found, name, [tag]))
    ]
    if pattern and schema.unit_columns and not (measures or schema.tag_pattern):
        pattern = pattern.replace("?P<unit>", "?:")
    elif "unit" in split:
        found[UNIT] = split["unit"]
        owners = [UNIT]
    details = [name for name in steady if not _follows(found, name, owners)]
    grades = names.usual("quality", others) if schema.quality_column else []
    details += [name for name in grades if "status" not in names.key(name)]
    return replace(
        schema,
        unit_column=None if measures else schema.unit_column,
        tag_pattern=pattern or None,
        tag_details=measures + details,
    )


def _follows(table: pd.DataFrame, column: str, keys: list[str]) -> bool:
    """Whether `column` has one value for each combination of the `keys`."""
    groups = [table[key] for key in keys] or np.zeros(len(table))
    return bool(table[column].groupby(groups, observed=True).nunique().max() <= 1)


def fleet_pattern(tags: pd.Series) -> str | None:
    """The first that fits. One that leaves a single sensor, such as "PV", comes last."""
    tags = tags.drop_duplicates()
    fitting = [each for each in PATTERNS if _makes_a_fleet(tags, each)]
    if any(_are_parts(split_tags(tags, each)["unit"]) for each in fitting):
        return None
    return min(
        fitting, key=lambda each: split_tags(tags, each)["sensor"].nunique() < 2, default=None
    )


def name_units_and_sensors(tags: pd.Series) -> bool:
    """Whether the `tags` are of several units, which share several sensors."""
    pattern = fleet_pattern(tags)
    return pattern is not None and split_tags(tags, pattern)["sensor"].nunique() > 1


def _makes_a_fleet(tags: pd.Series, pattern: str) -> bool:
    """Whether `pattern` splits most `tags` into several units that share their sensors."""
    pairs = split_tags(tags, pattern).dropna()
    units = pairs["unit"].nunique()
    is_full = len(pairs) >= FULL * max(units * pairs["sensor"].nunique(), len(tags))
    # Machines are numbered more often than sensors, and in "sensor_1" the number is neither.
    numbered = {side: pairs[side].astype(str).str.contains(r"\d").all() for side in pairs}
    is_reversed = numbered["sensor"] and not numbered["unit"]
    is_bare = pairs["sensor"].astype(str).str.isdigit().all() or (
        pairs["unit"].astype(str).str.isdigit().all() and pairs["sensor"].nunique() == 1
    )
    return units > 1 and is_full and not (is_reversed or is_bare)


def _are_parts(units: pd.Series) -> bool:
    """As in motor.temp and gearbox.temp, which are of one machine."""
    found = units.dropna().unique()
    return 2 * len(names.usual("part", found)) >= len(found)
