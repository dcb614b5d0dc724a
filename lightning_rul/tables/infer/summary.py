"""What was decided about a table: in words, and as the options that say the same."""

from typing import Any

from lightning_rul.tables.infer import TrainingTable
from lightning_rul.tables.readings import inputs_of
from lightning_rul.tables.schema import ROW_ORDER, Schema


def describe_decisions(table: TrainingTable, is_folder: bool) -> dict[str, str]:
    """The role of each column, and why any is left out, under a heading each."""
    schema = table.schema
    without_column = "one for each file" if is_folder else "a new one where time starts again"
    first_units = ", ".join(list(dict.fromkeys(table.fleet.units))[:3])
    lines = {
        "unit": f"{schema.unit_column or without_column}: {first_units}, ...",
        "time": _describe_time(schema),
        "labels": _describe_labels(schema),
        "left out": "\n".join(f"{name}: {why}" for name, why in table.left_out.items()),
        "remarks": "\n".join(_remarks(table)),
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
        "rul_column": schema.rul_column,
        "failed_column": schema.failed_column,
        "failed_when": schema.failed_when,
        "run_to_failure": schema.run_to_failure or None,
        "overhaul_column": schema.overhaul_column,
        "running_when": schema.running_when,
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
    return list(dict.fromkeys(column_of.get(name, name) for name in inputs))


def _describe_time(schema: Schema) -> str:
    source = "the order of the rows" if schema.time_column == ROW_ORDER else schema.time_column
    if schema.time_is_age:
        return f"{source}, as the unit's age"
    return f"{source}, as {schema.time_unit or 'time'} since each life's first row"


def _describe_labels(schema: Schema) -> str:
    sources = []
    if schema.rul_column:
        sources.append(f"the RUL column {schema.rul_column}")
    if schema.failed_column:
        sources.append(f"the failed column {schema.failed_column}")
    if schema.failed_when:
        sources.append(f"the first time that {schema.failed_when}")
    if schema.run_to_failure:
        sources.append("your word that every unit ran to failure")
    return " and ".join(sources)


def _remarks(table: TrainingTable) -> list[str]:
    counts = {
        "exact copies of rows count once": table.copied_rows,
        "rows after a failure are not used": table.rows_after_failure,
        "rows of machines at rest are left out (data.running_when decides)": table.idle_rows,
    }
    for name, readings in zip(table.fleet.columns, table.fleet.readings.T, strict=True):
        missing = int(readings.isnan().sum())
        counts[f"cells of {name} hold no value"] = missing
    return [f"{count:,} {what}" for what, count in counts.items() if count]
