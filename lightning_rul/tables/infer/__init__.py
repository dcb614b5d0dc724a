"""All that is guessed about a training table, in one step that gives its `Schema`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from lightning_rul.errors import require
from lightning_rul.features.screen import Screen
from lightning_rul.fleet import Fleet
from lightning_rul.tables.infer import labels, time
from lightning_rul.tables.infer.columns import choose_columns
from lightning_rul.tables.infer.reasons import LeftOut
from lightning_rul.tables.infer.settings import hidden_settings
from lightning_rul.tables.lives import find_lives
from lightning_rul.tables.read import Records
from lightning_rul.tables.readings import inputs_of
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.timeline import read_timeline

MAX_LIFE_ROWS = 100_000


@dataclass(frozen=True)
class TrainingTable:
    """What was decided about a labelled table, and its fleet as read by that."""

    schema: Schema
    fleet: Fleet
    sensors: list[str]  # among the fleet's columns
    settings: list[str]
    left_out: dict[str, LeftOut]
    rul_cap: float | None
    copied_rows: int
    rows_after_failure: int
    idle_rows: int


def infer_schema(
    table: pd.DataFrame, given: Schema, sensors: list[str] | None, settings: list[str] | None
) -> TrainingTable:
    """Settle what `given` leaves open. `sensors` and `settings` name columns; None: find them."""
    records = _infer_lives(table, given)
    timeline = records.lives.timeline
    rows = records.rows_until_failure()
    origin = timeline.time.min() if records.schema.time_is_age else 0.0
    lives_alone = records.fleet([], origin, rows)
    _refuse_long_lives(lives_alone)

    columns = choose_columns(records, lives_alone, rows, sensors, settings)
    schema = replace(records.schema, categories=columns.categories, constants=columns.constants)
    inputs = inputs_of(columns.kept, schema.categories)
    state = [schema.running_when] if schema.running_when else []
    fleet = Records(records.lives, schema).fleet(inputs + state, origin, rows)
    sensor_inputs = inputs_of(columns.sensors, schema.categories) or inputs
    screen = Screen.of(fleet, sensor_inputs, schema.running_when)
    idle = screen.idle_rows(fleet, sensor_inputs, schema.running_when)
    _refuse_standstill(idle, schema)
    setting_inputs = inputs_of(columns.settings, schema.categories)
    if settings is None and not setting_inputs:
        running = fleet.column(inputs).masked_fill(idle[:, None], torch.nan)
        setting_inputs = hidden_settings(replace(fleet, readings=running, columns=inputs))
    return TrainingTable(
        schema=schema,
        fleet=fleet.failing_at_stops(idle).until_failure(),
        sensors=sensor_inputs,
        settings=setting_inputs,
        left_out=columns.left_out,
        rul_cap=records.lives.rul_cap,
        copied_rows=len(table) - len(timeline.rows),
        rows_after_failure=len(timeline.rows) - len(rows),
        idle_rows=int(idle.sum()),
    )


def _infer_lives(table: pd.DataFrame, given: Schema) -> Records:
    schema = time.with_unit_and_time(table, given)
    timeline = read_timeline(table, schema)
    schema = labels.with_label_columns(schema, table)
    if given.time_unit is None:
        timeline, schema = time.in_unit_of_rul(timeline, schema)
    if schema.failed_when:
        schema = replace(schema, new_margin=labels.new_margin(timeline, schema))
    lives = find_lives(timeline, schema)
    labels.refuse_unlikely_labels(lives, schema)
    if schema.time_is_age is None:
        schema = replace(schema, time_is_age=time.is_age(timeline, schema))
    return Records(lives, replace(schema, has_repairs=labels.has_repairs(lives, schema)))


def _refuse_standstill(idle: torch.Tensor, schema: Schema) -> None:
    running = schema.running_when or "the readings of a running machine"
    require(not idle.all(), f"No row has {running}. Check data.running_when.")


def _refuse_long_lives(fleet: Fleet) -> None:
    longest = int(np.argmax(fleet.lengths.numpy()))
    rows = int(fleet.lengths[longest])
    require(
        rows <= MAX_LIFE_ROWS,
        f"Unit {fleet.units[longest]} has {rows:,} rows in one life, and the limit is "
        f"{MAX_LIFE_ROWS:,}. Average the readings over each cycle or hour.",
    )
