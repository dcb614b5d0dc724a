"""Which columns a model learns from."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError
from lightning_rul.fleet import Fleet
from lightning_rul.tables import names
from lightning_rul.tables.condition import comparisons_in
from lightning_rul.tables.infer.leaks import LeakFinder
from lightning_rul.tables.infer.reasons import LeftOut, Reason
from lightning_rul.tables.read import Records
from lightning_rul.tables.schema import COMPONENT
from lightning_rul.tables.sources import columns_of
from lightning_rul.tables.timeline import Timeline
from lightning_rul.tables.values import is_dates, to_categories

MAX_CATEGORIES = 20


@dataclass
class Columns:
    """What becomes of the columns that neither place nor label a row."""

    kept: list[str] = field(default_factory=list)
    sensors: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    left_out: dict[str, LeftOut] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict)
    constants: dict[str, float] = field(default_factory=dict)


class Verdict(NamedTuple):
    """What a column's values show."""

    left_out: LeftOut | None
    categories: tuple[str, ...] = ()  # if it is text
    constant: float | None = None  # if it is one number throughout


def choose_columns(
    records: Records,
    fleet: Fleet,
    rows: np.ndarray,
    sensors: list[str] | None,
    settings: list[str] | None,
) -> Columns:
    """Judge each column on the timeline's `rows`, which are those of `fleet`."""
    schema = records.schema
    timeline = records.lives.timeline
    present = columns_of(timeline.table)
    named_sensors = [names.need(name, present) for name in sensors or ()]
    named_settings = [names.need(name, present) for name in settings or ()]
    asked_for = named_sensors + named_settings
    setting_columns = names.usual("setting", present) if settings is None else named_settings
    # The reading that defines failure follows the RUL by right.
    limited = [names.need(each.column, present) for each in comparisons_in(schema.failed_when)]
    leaks = LeakFinder(fleet)

    columns = Columns()
    candidates = set(present) - schema.role_columns
    if len(schema.components) > 1:  # nothing else tells one machine's components apart
        columns.categories[COMPONENT] = schema.components
        columns.kept.append(COMPONENT)
        columns.sensors.append(COMPONENT)
        candidates.remove(COMPONENT)
    for name in sorted(candidates, key=lambda name: names.natural(names.key(name))):
        verdict = _judge(timeline, name, rows, None if name in limited else leaks)
        if verdict.constant is not None:
            columns.constants[name] = verdict.constant
        if sensors is not None and name not in named_sensors + setting_columns:
            columns.left_out[name] = LeftOut(Reason.NOT_LISTED)
        elif left_out := _with_name_in_view(verdict.left_out, name, name in asked_for):
            columns.left_out[name] = left_out
        else:
            columns.kept.append(name)
            if verdict.categories:
                columns.categories[name] = list(verdict.categories)
            if name in setting_columns:
                columns.settings.append(name)
            if name in named_sensors or name not in setting_columns:
                columns.sensors.append(name)
    _refuse_unusable(columns, asked_for)
    return columns


def _with_name_in_view(by_values: LeftOut | None, name: str, asked_for: bool) -> LeftOut | None:
    """The reason to leave a column out, once its name and the user's wish count too."""
    if names.is_usual("rul", name):
        return LeftOut(Reason.NAMED_AS_RUL)
    if by_values and not (asked_for and by_values.reason is Reason.MAY_LEAK):
        return by_values
    is_label = any(names.is_usual(role, name) for role in ("failed", "censored", "censoring"))
    return LeftOut(Reason.NAMED_AS_FAILURE) if is_label else None


def _refuse_unusable(columns: Columns, asked_for: list[str]) -> None:
    for name in asked_for:
        if name not in columns.kept:
            why = columns.left_out.get(name, "it has another role")
            raise UserError(f"The column {name} cannot be a feature: {why}.")
    if not columns.kept:
        reasons = "".join(f"\n  {name}: {why}" for name, why in columns.left_out.items())
        raise UserError(f"The table has no column of readings to learn from.{reasons}")


def _judge(timeline: Timeline, name: str, rows: np.ndarray, leaks: LeakFinder | None) -> Verdict:
    column = timeline.table[name]
    if file := timeline.table.attrs.get("partial", {}).get(name):
        return Verdict(LeftOut(Reason.NOT_IN_ALL_FILES, file=file))
    if name in timeline.table.attrs["partitions"] and names.is_usual("calendar", name):
        return Verdict(LeftOut(Reason.DATES))
    if not pd.api.types.is_numeric_dtype(column) and is_dates(column):
        return Verdict(LeftOut(Reason.DATES))
    values, categories = _numbers_or_categories(timeline, name, rows)
    if len(categories) > MAX_CATEGORIES:
        return Verdict(LeftOut(Reason.FREE_TEXT, count=len(categories), example=categories[0]))
    if np.isnan(values).all():
        return Verdict(LeftOut(Reason.EMPTY))
    if leaks and (leak := leaks.find(values)):
        return Verdict(leak, categories)
    if np.nanmin(values) == np.nanmax(values):
        constant = None if categories else float(np.nanmax(values))
        return Verdict(LeftOut(Reason.CONSTANT), constant=constant)
    if np.ptp(values) == len(values) - 1 and (np.diff(np.sort(values)) == 1).all():
        return Verdict(LeftOut(Reason.ROW_NUMBERS))
    if names.is_unnamed(name):
        return Verdict(LeftOut(Reason.UNNAMED))
    if len(categories) == len(set(timeline.units)) > 2:
        machine = pd.factorize(pd.Series(timeline.units))[0]
        pairs = pd.DataFrame(
            {"unit": machine[timeline.unit[rows]], "value": values}
        ).drop_duplicates()
        if len(pairs) == len(categories):
            return Verdict(LeftOut(Reason.UNIT_NAMES))
    return Verdict(None, categories)


def _numbers_or_categories(
    timeline: Timeline, name: str, rows: np.ndarray
) -> tuple[np.ndarray, tuple[str, ...]]:
    """A column's numbers or, if it has more words, its categories and each row's index in them."""
    column = timeline.table[name]
    numbers = timeline.numbers(name)[rows]
    if pd.api.types.is_numeric_dtype(column):
        return numbers, ()
    text = to_categories(column).iloc[timeline.rows[rows]]
    share_of_words = np.isnan(numbers).mean() - text.isna().mean()
    if share_of_words <= np.isfinite(numbers).mean():
        return numbers, ()
    codes, categories = pd.factorize(text, sort=True)
    return np.where(codes < 0, np.nan, codes), tuple(categories)
