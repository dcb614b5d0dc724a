"""Reading a table by a schema.

No role is inferred from a column's values here. A column is found by its name in the schema or, if
the table lacks that, by a usual name for its role.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from lightning_rul.errors import require
from lightning_rul.fleet import Fleet
from lightning_rul.tables import names
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.limits import Limit
from lightning_rul.tables.lives import Lives, find_lives
from lightning_rul.tables.readings import read_inputs
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import FILE, Source, columns_of, read_source
from lightning_rul.tables.timeline import is_row_order, read_timeline
from lightning_rul.tables.values import is_dates


@dataclass(frozen=True)
class Records:
    """A table's lives, and the schema that they were read by, in the table's own spelling."""

    lives: Lives
    schema: Schema

    def all_run_to_failure(self) -> "Records":
        """These records with each life ending in failure, unless it ends in an overhaul."""
        schema = replace(self.schema, run_to_failure=True, rul_column=None)
        return Records(find_lives(self.lives.timeline, schema), schema)

    def rows_until_failure(self) -> np.ndarray:
        """The timeline's rows, less those after a failure."""
        lives = self.lives
        life = lives.starts.cumsum() - 1
        return np.flatnonzero((lives.timeline.time <= lives.end[life]) | lives.starts)

    def fleet(self, inputs: list[str], origin: float, rows: np.ndarray | None = None) -> Fleet:
        """The fleet with these `inputs`, of the timeline's `rows` or else of all.

        A life's age counts from `origin` at its first row if the time is a calendar's, or has run
        on from the unit's life before.
        """
        lives = self.lives
        timeline = lives.timeline
        if rows is None:
            rows = np.arange(len(timeline.rows))
        first = np.flatnonzero(lives.starts)
        life = (lives.starts.cumsum() - 1)[rows]
        time_is_age = timeline.starts[first] & bool(self.schema.time_is_age)
        shift = np.where(time_is_age, 0, timeline.time[first] - origin)
        return Fleet(
            units=[timeline.units[unit] for unit in timeline.unit[first]],
            lengths=torch.from_numpy(np.bincount(life)),
            end=torch.from_numpy(lives.end - shift),
            failed=torch.from_numpy(lives.failed.copy()),
            age=torch.from_numpy(timeline.time[rows] - shift[life]),
            readings=torch.from_numpy(self._readings(inputs, rows)),
            columns=inputs,
        )

    def _readings(self, inputs: list[str], rows: np.ndarray) -> np.ndarray:
        """[rows, inputs] The input that is named like `running_when` says where that holds."""
        timeline = self.lives.timeline
        running_when = self.schema.running_when
        if running_when in inputs:
            others = self._readings([name for name in inputs if name != running_when], rows)
            runs = Limit.parse(running_when, "running_when").as_input(timeline)[rows]
            return np.insert(others, inputs.index(running_when), runs, axis=1)
        if not inputs:
            return np.empty((len(rows), 0), np.float32)
        return read_inputs(timeline.table, timeline.rows[rows], inputs, self.schema.categories)


def read_records(source: Source, form: FileFormat, schema: Schema, labels: bool) -> Records:
    """The lives in `source`, read by the `schema` of a model's training table.

    The columns that labelled that table split this one's lives, where it has them. With `labels`,
    so does a RUL column that training did not use.
    """
    table = read_source(source, form, form.unit_column or schema.unit_column)
    schema = replace(
        schema,
        unit_column=_unit_column(table, schema, form.unit_column),
        time_column=_time_column(table, schema, form.time_column),
        day_first=schema.day_first if form.day_first is None else form.day_first,
        run_to_failure=False,  # that was the user's word on the training table alone
    )
    failed_column = schema.failed_column or "failed"
    schema = _with_label_columns(columns_of(table), schema, labels)
    timeline = read_timeline(table, schema)
    if schema.rul_column and np.isnan(timeline.numbers(schema.rul_column)).all():
        schema = replace(schema, rul_column=None)  # an empty column holds no labels
    require(
        not schema.has_repairs or schema.failed_column or schema.rul_column,
        "The model was trained on machines that were repaired after their failures, and this table "
        f"cannot show a repair. Add the column {failed_column}, with 1 on each row at which a "
        "machine failed and else 0. If each machine's rows begin after its last repair, it is 0 "
        "throughout.",
    )
    return Records(find_lives(timeline, schema), schema)


def _counterpart(role: str, trained: str | None, columns: list[str]) -> str | None:
    """The column that had `role` in training, by its name or by another usual one."""
    if trained is None:
        return None
    return names.find(trained, columns) or next(iter(names.usual(role, columns)), None)


def _unit_column(table: pd.DataFrame, schema: Schema, given: str | None) -> str | None:
    columns = columns_of(table)
    name = given or _counterpart("unit", schema.unit_column, columns)
    if name is None and FILE not in table:
        name = schema.unit_column
    return names.choose("unit", name, columns)


def _time_column(table: pd.DataFrame, schema: Schema, given: str | None) -> str:
    columns = columns_of(table)
    trained = str(schema.time_column)

    def has_same_clock(name: str) -> bool:  # hours in place of cycles would pass unnoticed
        if schema.time_unit:
            return is_dates(table[name])
        return "cycle" in names.key(name) and "cycle" in names.key(trained)

    alike = filter(has_same_clock, names.usual("time", columns))
    name = given or names.find(trained, columns) or next(alike, trained)
    return name if is_row_order(name, table) else names.need(name, columns)


def _with_label_columns(columns: list[str], schema: Schema, labels: bool) -> Schema:
    trained = schema.failed_column or ("failed" if schema.has_repairs else None)
    failed = _counterpart("failed", trained, columns)
    if labels:
        rul = _counterpart("rul", schema.rul_column, columns)
        if not (rul or failed):
            rul = names.choose("rul", None, columns)
    else:
        rul = schema.rul_column and names.find(schema.rul_column, columns)
    overhaul = schema.overhaul_column and names.need(schema.overhaul_column, columns)
    return replace(schema, rul_column=rul, failed_column=failed, overhaul_column=overhaul)
