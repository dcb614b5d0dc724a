"""How a table shows its failures, and labels that are likely a mistake."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.limits import margin_to_failure
from lightning_rul.tables.lives import Lives, find_lives, first_and_last
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import columns_of
from lightning_rul.tables.timeline import Timeline
from lightning_rul.tables.values import to_flags

FAILURE_OPTIONS = ("failed_column", "failed_when", "run_to_failure")


def with_label_columns(schema: Schema, table: pd.DataFrame) -> Schema:
    """`schema` with the source of its labels settled. Only a RUL column is recognised unasked."""
    columns = columns_of(table)
    given = [f"--data.{option}" for option in FAILURE_OPTIONS if getattr(schema, option)]
    require(len(given) < 2, f"Give only one of {' and '.join(given)}.")
    if schema.rul_column and given and not schema.failed_column:
        raise UserError(f"Give only one of --data.rul_column and {given[0]}.")

    rul = None
    if schema.rul_column or not given:
        rul = names.choose("rul", schema.rul_column, columns)
    if not (rul or given):
        candidates = names.usual("failed", columns)
        hint = f" The column {candidates[0]} may be the failed column." if candidates else ""
        raise UserError(
            "Say how the table shows failures, with --data.rul_column, --data.failed_column, "
            f"--data.failed_when 'capacity < 1.4' or --data.run_to_failure true.{hint}"
        )
    return replace(
        schema,
        rul_column=rul,
        failed_column=schema.failed_column and names.need(schema.failed_column, columns),
        overhaul_column=schema.overhaul_column and names.need(schema.overhaul_column, columns),
    )


def new_margin(timeline: Timeline, schema: Schema) -> float:
    """How far a new unit's reading is from the limit."""
    margins = pd.Series(margin_to_failure(timeline, schema))
    # Some records start in mid-life, so the median of the first readings would be too low.
    margin = margins.groupby(timeline.unit).first().quantile(0.75)
    require(
        margin > 0,
        f"Most units start with {schema.failed_when} already, or have no such reading. "
        "Check the comparison.",
    )
    return float(margin)


def has_repairs(lives: Lives, schema: Schema) -> bool:
    """Whether a table without its failed or RUL column would join some of these lives."""
    if not (schema.failed_column or schema.rul_column):
        return False
    without_labels = replace(schema, failed_column=None, rul_column=None)
    return bool((lives.starts != find_lives(lives.timeline, without_labels).starts).any())


def refuse_unlikely_labels(lives: Lives, schema: Schema) -> None:
    """Refuse labels that would make failures of running units."""
    if schema.failed_column:
        _refuse_inverted_flags(lives.timeline, schema.failed_column)
    elif not schema.failed_when:
        _refuse_failures_without_event(lives)


def _refuse_inverted_flags(timeline: Timeline, column: str) -> None:
    flags = timeline.flags(column)
    first, _ = first_and_last(timeline.starts)
    changes = np.logical_or.reduceat(flags, first) & ~np.logical_and.reduceat(flags, first)
    most_start_set = flags[first][changes].sum() > changes.sum() / 2
    if most_start_set and flags.mean() >= 0.5:
        raise UserError(
            f"Most units start with {column} set, and it clears later. "
            "It must be 1 at a failure: swap its values."
        )


def _refuse_failures_without_event(lives: Lives) -> None:
    timeline = lives.timeline
    first, last = first_and_last(lives.starts)
    fails_in_record = lives.failed & (lives.end <= timeline.time[last])
    for column in names.usual("failed", timeline.table.columns):
        events = to_flags(timeline.table[column], any_word=True)[timeline.rows]
        without_event = fails_in_record & ~np.logical_or.reduceat(events, first)
        if without_event.any():
            raise UserError(
                f"The labels make {timeline.place(last[without_event.argmax()])} a failure, but "
                f"the column {column} shows none. If that unit is still running, give "
                f"--data.failed_column {column}; if not, leave that column out."
            )
