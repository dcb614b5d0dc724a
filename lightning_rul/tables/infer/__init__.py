"""All that is guessed about a training table, in one step that gives its `Schema`."""

from dataclasses import dataclass, field, replace

import pandas as pd
import torch

from lightning_rul.errors import require
from lightning_rul.features.screen import Screen
from lightning_rul.fleet import Fleet
from lightning_rul.tables import names
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.infer import diagnosis, labels, mixed, time
from lightning_rul.tables.infer import separate as joining
from lightning_rul.tables.infer.columns import choose_columns
from lightning_rul.tables.infer.reasons import LeftOut
from lightning_rul.tables.infer.settings import hidden_settings
from lightning_rul.tables.infer.shape import read_shaped
from lightning_rul.tables.joins import join_tables
from lightning_rul.tables.lives import find_lives
from lightning_rul.tables.origins import has_date
from lightning_rul.tables.read import Records
from lightning_rul.tables.readings import inputs_of
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.separate import Separate, locate, read_separate
from lightning_rul.tables.sources import Source, columns_of, files_of, open_cells
from lightning_rul.tables.timeline import read_timeline


@dataclass(frozen=True)
class Wishes:
    """What a user said about a table that is no part of its schema."""

    sensors: list[str] | None = None  # None: find them
    settings: list[str] | None = None
    ignored: str | None = None  # a column
    by_component: bool = False
    event_columns: joining.Named = field(default_factory=lambda: joining.Named([], [], []))

    @property
    def inputs(self) -> list[str]:
        """The columns that were asked for."""
        return [*(self.sensors or ()), *(self.settings or ())]


@dataclass(frozen=True)
class TrainingTable:
    """What was decided about a labelled table, and its fleet as read by that."""

    schema: Schema
    is_folder: bool
    fleet: Fleet
    overhauled: torch.Tensor  # [U] the lives that have ended, but not in failure
    sensors: list[str]  # among the fleet's columns
    settings: list[str]
    left_out: dict[str, LeftOut]
    rul_cap: float | None
    idle_rows: int
    remarks: list[str]  # on what was joined, passed over or counted once
    why_few_failures: str  # if there are too few to train on


def infer_schema(
    source: Source, separate: Separate, form: FileFormat, given: Schema, wishes: Wishes
) -> TrainingTable:
    """Read `source` and the `separate` tables, and settle what `given` leaves open."""
    # The columns that were asked for name no unit. `choose_columns` settles which are categories.
    given = replace(given, categories={name: [] for name in wishes.inputs})
    with open_cells(source, form, besides=files_of(*separate.values())) as cells:
        table, schema = read_shaped(cells, given, wishes.inputs)
    if wishes.ignored:
        table = table.drop(columns=names.need(wishes.ignored, columns_of(table)))
    tables = {option: read_separate(option, each, form) for option, each in separate.items()}
    records = _infer_lives(table, tables, schema, wishes)
    timeline = records.lives.timeline
    rows = records.rows_until_failure()
    origin = timeline.time.min() if records.schema.time_is_age else 0.0
    lives_alone = records.fleet([], origin, rows)
    diagnosis.refuse_long_lives(lives_alone)

    columns = choose_columns(records, lives_alone, rows, wishes.sensors, wishes.settings)
    schema = replace(records.schema, categories=columns.categories, constants=columns.constants)
    records = replace(records, schema=schema)
    inputs = inputs_of(columns.kept, schema.categories)
    state = [schema.running_when] if schema.running_when else []
    fleet = records.fleet(inputs + state, origin, rows)
    diagnosis.refuse_repeated_lives(fleet, records)
    sensor_inputs = inputs_of(columns.sensors, schema.categories) or inputs
    screen = Screen.of(fleet, sensor_inputs, schema.running_when)
    idle = screen.idle_rows(fleet, sensor_inputs, schema.running_when)
    _refuse_standstill(idle, schema)
    setting_inputs = inputs_of(columns.settings, schema.categories)
    if wishes.settings is None and not setting_inputs:
        running = fleet.column(inputs).masked_fill(idle[:, None], torch.nan)
        setting_inputs = hidden_settings(replace(fleet, readings=running, columns=inputs))

    distinct_rows = len(timeline.rows) // max(len(schema.components), 1)
    counts = {
        "exact copies of rows count once": len(table) - distinct_rows,
        "rows after a failure are not used": len(timeline.rows) - len(rows),
    }
    return TrainingTable(
        schema=schema,
        is_folder=table.attrs["is_folder"],
        fleet=fleet.failing_at_stops(idle).until_failure(),
        overhauled=torch.from_numpy(records.lives.overhauled),
        sensors=sensor_inputs,
        settings=setting_inputs,
        left_out=columns.left_out,
        rul_cap=records.lives.rul_cap,
        idle_rows=int(idle.sum()),
        remarks=records.remarks + [f"{count:,} {what}" for what, count in counts.items() if count],
        why_few_failures=diagnosis.why_few_failures(records) if fleet.failed.sum() < 2 else "",
    )


def _infer_lives(
    table: pd.DataFrame, tables: dict[str, pd.DataFrame], given: Schema, wishes: Wishes
) -> Records:
    schema = time.with_unit_of_time(table, given)
    timeline = read_timeline(table, schema)
    mixed.refuse_mixed_records(timeline, schema, wishes.inputs)
    if table.attrs["is_folder"] and not schema.unit_columns:
        schema = replace(schema, dates_name_units=any(map(has_date, timeline.units)))
    schema = labels.with_label_columns(schema, timeline, has_failures="failures" in tables)
    if given.time_unit is None:
        timeline, schema = time.in_unit_of_rul(timeline, schema)
    if schema.time_is_age is None:
        time.refuse_times_of_day(timeline, schema)
        schema = replace(schema, time_is_age=time.is_age(timeline, schema))

    schema = joining.with_key_columns(
        schema, tables, timeline, wishes.event_columns, wishes.by_component
    )
    located = locate(tables, timeline, schema)
    schema = joining.with_kinds(schema, located, timeline, wishes.by_component)
    timeline, matches = join_tables(timeline, located, schema)
    for option, each in tables.items():
        joining.refuse_unmatched(matches[option], each, schema.joined[option], timeline, schema)
    schema = replace(schema, ages_from_events=joining.knows_ages(timeline))

    if schema.failed_when:
        schema = labels.with_limits(schema, timeline)
    if schema.rul_column:
        schema = labels.with_rul_shape(schema, timeline)
    lives = find_lives(timeline, schema)
    labels.refuse_failures_of_running_units(lives, schema)
    diagnosis.refuse_lifetimes_alone(lives, schema)
    return Records(lives, replace(schema, has_repairs=labels.has_repairs(lives, schema)), matches)


def _refuse_standstill(idle: torch.Tensor, schema: Schema) -> None:
    running = schema.running_when or "the readings of a running machine"
    require(not idle.all(), f"No row has {running}. Check data.running_when.")
