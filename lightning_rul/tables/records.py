"""A table as a fleet: for training, and for a trained model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from lightning_rul.errors import UserError, require
from lightning_rul.fleet.fleet import Fleet
from lightning_rul.tables import names
from lightning_rul.tables.cells import FileFormat
from lightning_rul.tables.features import CONSTANT, expand, hidden_settings, judge, read_features
from lightning_rul.tables.leaks import UNSURE, LeakFinder
from lightning_rul.tables.lives import (
    Lives,
    find_lives,
    in_unit_of_rul,
    labelled,
    limit_of,
    new_margin,
    refuse_inverted_flags,
    refuse_running_failures,
)
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import FILE, Source, read_source
from lightning_rul.tables.timeline import read_timeline
from lightning_rul.tables.values import is_dates

MAX_LIFE_ROWS = 100_000


@dataclass(frozen=True)
class TrainingTable:
    """A labelled table's fleet, and what was decided in reading it."""

    fleet: Fleet
    schema: Schema
    sensors: list[str]
    settings: list[str]
    rul_cap: float | None
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each column
    remarks: list[str] = field(default_factory=list)


def read_for_training(
    source: Source,
    form: FileFormat,
    schema: Schema,
    sensors: list[str] | None,
    settings: list[str] | None,
) -> TrainingTable:
    """Read `source`. `sensors` and `settings` name the columns to use; None leaves the choice to the table."""
    table = read_source(source, form, schema.unit_column)
    columns = [name for name in table.columns if name != FILE]
    timeline = read_timeline(table, schema)
    timeline = replace(timeline, schema=labelled(timeline.schema, columns))
    if timeline.schema.rul_column and timeline.schema.time_unit and not schema.time_unit:
        timeline = in_unit_of_rul(timeline)
    if schema.failed_when:
        timeline = replace(
            timeline,
            schema=replace(timeline.schema, new_margin=new_margin(timeline, schema.failed_when)),
        )
    lives = find_lives(timeline)
    if schema.failed_column:
        refuse_inverted_flags(timeline)
    elif not schema.failed_when:
        refuse_running_failures(lives)
    schema = replace(timeline.schema, time_is_age=_time_is_age(lives))
    fleet, rows = fleet_of(lives, bool(schema.time_is_age), origin=None, until_failure=True)
    require(
        fleet.lengths.max() <= MAX_LIFE_ROWS,
        f"Unit {fleet.units[int(fleet.lengths.argmax())]} has {int(fleet.lengths.max()):,} rows in one life, and the "
        f"limit is {MAX_LIFE_ROWS:,}. Average the readings over each cycle or hour.",
    )

    roles = {
        getattr(schema, f"{role}_column") for role in ("unit", "time", "rul", "failed", "overhaul")
    }
    named = None if sensors is None else [names.need(name, columns) for name in sensors]
    chosen = (
        names.usual("setting", columns)
        if settings is None
        else [names.need(name, columns) for name in settings]
    )
    asked = [*(named or []), *(chosen if settings else [])]
    limited = schema.failed_when and names.need(limit_of(schema.failed_when)[0], columns)
    leaks, left_out, kept, constants = LeakFinder(fleet), {}, [], {}
    categories: dict[str, list[str]] = {}
    for name in sorted(set(columns) - roles, key=lambda name: names.natural(names.key(name))):
        reason, values = judge(timeline, name, rows, None if name == limited else leaks)
        if reason == UNSURE and name in asked:
            reason = None
        if reason == CONSTANT and np.isfinite(
            value := np.fmax.reduce(timeline.numbers(name)[rows])
        ):
            constants[name] = float(value)
        if name in names.usual("rul", [name]):
            reason = "it gives the answer away: it is a RUL"
        if reason is None and names.usual("failed", [name]):
            reason = "it gives the answer away: it records failures"
        if named is not None and name not in (*named, *chosen):
            reason = "it is not among data.sensors"
        if reason:
            left_out[name] = reason
        else:
            kept.append(name)
            categories |= {name: values} if values else {}
    for name in asked:
        require(
            name in kept,
            f"The column {name} cannot be a feature: {left_out.get(name, 'it has another role')}.",
        )
    if not kept:
        reasons = "".join(f"\n  {name}: {reason}" for name, reason in left_out.items())
        raise UserError(f"The table has no column of readings to learn from.{reasons}")

    timeline = replace(
        timeline, schema=(schema := replace(schema, categories=categories, constants=constants))
    )
    inputs = expand(kept, categories)
    readings = read_features(timeline, inputs, rows)
    conditions = expand([name for name in kept if name in chosen], categories)
    features = expand(
        [name for name in kept if name not in chosen or name in (named or ())], categories
    )
    if settings is None and not conditions:
        conditions = [inputs[index] for index in hidden_settings(readings, fleet.position.numpy())]
    remarks = _remarks(
        lives, rows, dict(zip(inputs, np.isnan(readings).sum(0).tolist(), strict=True))
    )
    fleet = replace(fleet, readings=torch.from_numpy(readings), columns=inputs)
    return TrainingTable(
        fleet, schema, features or inputs, conditions, lives.rul_cap, left_out, remarks
    )


def read_for_model(source: Source, form: FileFormat, schema: Schema, labels: bool) -> Lives:
    """The lives in `source`, read as the model's training table was.

    The columns that labelled that table split this one's lives, where it has them. With `labels`, so does a RUL column
    that training did not use.
    """
    table = read_source(source, form, form.unit_column or schema.unit_column)
    columns = [name for name in table.columns.tolist() if name != FILE]

    def present(role: str, like: Callable[[str], object] = bool) -> str | None:
        name = getattr(schema, f"{role}_column")
        return name and (
            names.find(name, columns) or next(filter(like, names.usual(role, columns)), None)
        )

    def same_clock(name: str) -> bool:  # hours in place of cycles would pass unnoticed
        return (
            is_dates(table[name])
            if schema.time_unit
            else all("cycle" in names.key(n) for n in (name, str(schema.time_column)))
        )

    rul = present("rul", lambda _: labels)
    if labels and not (rul or present("failed")):
        rul = names.choose("rul", None, columns)
    timeline = read_timeline(
        table,
        replace(
            schema,
            unit_column=form.unit_column
            or present("unit")
            or (None if FILE in table else schema.unit_column),
            time_column=form.time_column or present("time", same_clock) or schema.time_column,
            rul_column=rul,
            failed_column=present("failed"),
            overhaul_column=schema.overhaul_column and names.need(schema.overhaul_column, columns),
            day_first=schema.day_first if form.day_first is None else form.day_first,
            run_to_failure=False,  # that was the user's word on the training table alone
        ),
    )
    if (
        rul and np.isnan(timeline.numbers(rul)).all()
    ):  # the column that the prediction is wanted for
        timeline = replace(timeline, schema=replace(timeline.schema, rul_column=None))
    return find_lives(timeline)


def fleet_of(
    lives: Lives, time_is_age: bool, origin: float | None, until_failure: bool
) -> tuple[Fleet, np.ndarray]:
    """A fleet without readings, and its rows on the timeline. `origin` is the age of a new unit; None: the least.

    A life's age counts from its first row if the time is a calendar's, or has run on from the unit's last life.
    """
    timeline, first = lives.timeline, np.flatnonzero(lives.starts)
    if origin is None:
        origin = timeline.time.min() if time_is_age else 0.0
    shift = np.where(timeline.starts[first] & time_is_age, 0, timeline.time[first] - origin)
    life = lives.starts.cumsum() - 1
    rows = np.flatnonzero((timeline.time <= lives.end[life]) | lives.starts | (not until_failure))
    fleet = Fleet(
        units=[timeline.units[unit] for unit in timeline.unit[first]],
        lengths=torch.from_numpy(np.bincount(life[rows])),
        end=torch.from_numpy(lives.end - shift),
        failed=torch.from_numpy(lives.failed.copy()),
        age=torch.from_numpy((timeline.time - shift[life])[rows]),
        readings=torch.empty(len(rows), 0),
        columns=[],
    )
    return fleet, rows


def with_readings(lives: Lives, inputs: list[str], origin: float, until_failure: bool) -> Fleet:
    """The fleet that a model with these `inputs` and this `origin` reads."""
    fleet, rows = fleet_of(lives, bool(lives.timeline.schema.time_is_age), origin, until_failure)
    return replace(
        fleet,
        readings=torch.from_numpy(read_features(lives.timeline, inputs, rows)),
        columns=inputs,
    )


def _time_is_age(lives: Lives) -> bool:
    """Ages start near 0 for most units. A calendar's numbers start anywhere."""
    timeline = lives.timeline
    if timeline.schema.time_is_age is not None:
        return timeline.schema.time_is_age
    starts = timeline.time[timeline.starts]
    longest = (np.maximum.reduceat(timeline.time, np.flatnonzero(timeline.starts)) - starts).max()
    early = (starts <= starts.min() + 0.05 * longest).mean() * (abs(starts.min()) <= longest)
    require(
        not 0.25 < early < 0.75,
        f"Only {early:.0%} of the units start near 0 in {timeline.schema.time_column}. Give --data.time_is_age true if "
        "it is each unit's age and some records start in mid-life, or false if it is a calendar that all share.",
    )
    return bool(early >= 0.75)


def _remarks(lives: Lives, rows: np.ndarray, gaps: dict[str, int]) -> list[str]:
    timeline = lives.timeline
    counts = {
        "exact copies of rows count once": len(timeline.table) - len(timeline.rows),
        "rows after a failure are not used": len(timeline.rows) - len(rows),
        **{
            f"cells of {name} hold no value and repeat the one before": count
            for name, count in gaps.items()
        },
    }
    return [f"{count:,} {what}" for what, count in counts.items() if count]
