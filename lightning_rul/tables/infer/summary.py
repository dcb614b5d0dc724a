"""What was decided about a table: in words, and as the options that say the same."""

from typing import Any

from lightning_rul.tables.infer import TrainingTable
from lightning_rul.tables.readings import inputs_of
from lightning_rul.tables.schema import COMPONENT, FILE_DATE, ROW_ORDER, RULShape, Schema

SHAPES: dict[RULShape, str] = {
    "time": "",
    "negative": ", which rises to 0",
    "lifetime": ", which has each unit's lifetime",
    "at the end": ", which holds for each unit's last row",
    "own scale": ", where it reaches 0: it does not count in the unit of time, but predictions do",
}


def describe_decisions(table: TrainingTable) -> dict[str, str]:
    """The role of each column, and why any is left out, under a heading each."""
    schema = table.schema
    first_units = ", ".join(list(dict.fromkeys(table.fleet.units))[:3])
    lines = {
        "shape": _describe_shape(schema),
        "unit": f"{_describe_unit(schema, table.is_folder)}: {first_units}, ...",
        "components": ", ".join(schema.components),
        "time": _describe_time(schema),
        "labels": _describe_labels(schema),
        "left out": "\n".join(f"{name}: {why}" for name, why in table.left_out.items()),
        "remarks": "\n".join(table.remarks + _lacking(table)),
    }
    return {heading: text for heading, text in lines.items() if text}


def decisions_as_options(table: TrainingTable) -> dict[str, Any]:
    """The options of `FleetDataModule` that leave it no role to guess."""
    schema = table.schema
    options = {
        "unit_column": schema.unit_column,
        "time_column": schema.time_column,
        "time_is_age": schema.time_is_age,
        "time_unit": schema.time_unit,
        "day_first": schema.day_first,
        "time_zone": schema.time_zone,
        "tag_column": schema.tag_column,
        "value_column": schema.value_column,
        "tag_pattern": schema.tag_pattern,
        "resample": schema.resample,
        "resample_by": schema.resample_by or None,
        "rul_column": schema.rul_column,
        "censored_column" if schema.flags == "censored" else "failed_column": schema.failed_column,
        "failed_when": schema.failed_when or schema.failures_where,
        "run_to_failure": schema.run_to_failure or None,
        "overhaul_column": schema.overhaul_column,
        "running_when": schema.running_when,
        "by_component": bool(schema.components) or None,
        "sensors": _columns_behind(table.sensors, schema),
        "settings": _columns_behind(table.settings, schema),
    }
    return {name: value for name, value in options.items() if value is not None}


def _columns_behind(inputs: list[str], schema: Schema) -> list[str]:
    column_of = {
        name: column
        for column in schema.categories
        for name in inputs_of([column], schema.categories)
    }
    columns = dict.fromkeys(column_of.get(name, name) for name in inputs)
    return [name for name in columns if not (schema.components and name == COMPONENT)]


def _describe_shape(schema: Schema) -> str:
    lines = []
    if schema.value_column:
        lines.append(
            f"a row for each reading: {len(schema.tags):,} tags in {schema.tag_column}, with their "
            f"values in {schema.value_column}"
        )
        if schema.quality_column:
            lines.append(f"readings that {schema.quality_column} grades as bad are left out")
    elif schema.tag_column:
        lines.append("a file for each group of sensors, joined by unit and time")
    if schema.resample:
        others = "".join(f"; the {how} of {name}" for name, how in schema.resample_by.items())
        width = schema.resample if isinstance(schema.resample, str) else f"{schema.resample:g}"
        lines.append(f"the mean over bins of {width}, each stamped at its end{others}")
    return "\n".join(lines)


def _describe_unit(schema: Schema, is_folder: bool) -> str:
    parts = schema.unit_columns + ["from the tag"] * schema.has_units_in_tags
    without_column = "one for each file" if is_folder else "a new one where time starts again"
    return " and ".join(parts) or without_column


def _describe_time(schema: Schema) -> str:
    stand_ins = {ROW_ORDER: "the order of the rows", FILE_DATE: "the date in each file's name"}
    source = stand_ins.get(str(schema.time_column), schema.time_column)
    if schema.start_column:
        source = f"{source} (each row's interval runs from {schema.start_column})"
    if schema.time_is_age:
        return f"{source}, as the unit's age"
    start = "first row, or the event before the record" if schema.ages_from_events else "first row"
    return f"{source}, as {schema.time_unit or 'time'} since each life's {start}"


def _describe_labels(schema: Schema) -> str:
    sources = []
    if schema.rul_column:
        sources.append(f"the RUL column {schema.rul_column}{SHAPES[schema.rul_shape]}")
    if schema.failed_column:
        column = schema.failed_column
        meanings = {
            "failures": f"the failed column {column}",
            "codes": f"any code in the failed column {column}",
            "censored": f"the column {column}, which marks the units that have not failed",
        }
        sources.append(meanings[schema.flags])
    if "failures" in schema.joined:
        where = f", where {schema.failures_where}" if schema.failures_where else ""
        sources.append(f"the table of failures{where}")
    if schema.failed_when:
        sources.append(f"the first time that {schema.failed_when}")
    if schema.run_to_failure:
        sources.append("your word that every unit ran to failure")
    return " and ".join(sources)


def _lacking(table: TrainingTable) -> list[str]:
    counts = {"rows of machines at rest are left out (data.running_when decides)": table.idle_rows}
    empty = table.fleet.readings.isnan().sum(0).tolist()
    for name, count in zip(table.fleet.columns, empty, strict=True):
        counts[f"cells of {name} hold no value"] = count
    return [f"{count:,} {what}" for what, count in counts.items() if count]
