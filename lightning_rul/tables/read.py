"""Reading a table by a schema.

No role is inferred from a column's values here. A column is found by its name in the schema or, if
the table lacks that, by a usual name for its role.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from lightning_rul.errors import UserError, require
from lightning_rul.fleet import Fleet
from lightning_rul.tables import names
from lightning_rul.tables.condition import Condition
from lightning_rul.tables.countdown import read_rul
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.joins import join_tables
from lightning_rul.tables.lives import Lives, find_lives
from lightning_rul.tables.readings import read_inputs
from lightning_rul.tables.resample import resampled
from lightning_rul.tables.schema import Schema, as_list
from lightning_rul.tables.separate import Matches, Separate, counterparts, locate, read_separate
from lightning_rul.tables.sources import (
    FILE,
    SAMPLE_ROWS,
    Source,
    columns_of,
    files_of,
    open_cells,
    require_rows,
    unit_text,
)
from lightning_rul.tables.stream import Stream
from lightning_rul.tables.tags import name_series
from lightning_rul.tables.timeline import is_row_order, read_timeline
from lightning_rul.tables.values import is_dates


@dataclass(frozen=True)
class Records:
    """A table's lives, and the schema that they were read by, in the table's own spelling."""

    lives: Lives
    schema: Schema
    matches: dict[str, Matches]  # by the option of each separate table

    @property
    def remarks(self) -> list[str]:
        """What was joined to the table, and what was passed over."""
        attrs = self.lives.timeline.table.attrs
        passed_over = {
            "files that are no tables are skipped": attrs["skipped"],
            "tags that data.tag_pattern does not fit are left out": attrs.get("unused_tags"),
        }
        lines = [str(matches) for matches in self.matches.values()]
        for what, found in passed_over.items():
            if found:
                examples = ", ".join(found[:3]) + (", ..." if found[3:] else "")
                lines.append(f"{len(found):,} {what}: {examples}")
        if count := attrs.get("open_cycles"):
            lines.append(f"{count:,} last cycles seem to be still running, and are left out")
        return lines

    def all_run_to_failure(self) -> "Records":
        """These records with each life ending in failure, unless it ends in an overhaul."""
        schema = replace(self.schema, run_to_failure=True, rul_column=None)
        return Records(find_lives(self.lives.timeline, schema), schema, self.matches)

    def rows_until_failure(self) -> np.ndarray:
        """The timeline's rows, less those after a failure."""
        lives = self.lives
        life = lives.starts.cumsum() - 1
        return np.flatnonzero((lives.timeline.time <= lives.end[life]) | lives.starts)

    def fleet(self, inputs: list[str], origin: float, rows: np.ndarray | None = None) -> Fleet:
        """The fleet with these `inputs`, of the timeline's `rows` or else of all.

        A life's age counts from `origin` at its first row if the time is a calendar's, or has run
        on from the unit's life before. It counts from an event before the unit's rows, if the
        schema says that ages are known.
        """
        lives = self.lives
        timeline = lives.timeline
        if rows is None:
            rows = np.arange(len(timeline.rows))
        first = np.flatnonzero(lives.starts)
        life = (lives.starts.cumsum() - 1)[rows]
        time_is_age = timeline.starts[first] & bool(self.schema.time_is_age)
        origin *= bool(self.schema.time_is_age)
        shift = np.where(time_is_age, 0, timeline.time[first] - origin)
        if timeline.renewals and self.schema.ages_known:
            birth = timeline.renewals.birth[timeline.unit[first]]
            shift = np.where(timeline.starts[first] & ~np.isnan(birth), birth, shift)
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
            runs = Condition.parse(running_when, "running_when").truth(timeline.table)[
                timeline.rows[rows]
            ]
            return np.insert(others, inputs.index(running_when), runs, axis=1)
        if not inputs:
            return np.empty((len(rows), 0), np.float32)
        return read_inputs(timeline.table, timeline.rows[rows], inputs, self.schema.categories)


def read_records(
    source: Source, form: FileFormat, schema: Schema, labels: bool, separate: Separate
) -> Records:
    """The lives in `source` and the `separate` tables, read by the `schema` of a model's training.

    The columns that labelled the training table split this one's lives, where it has them. With
    `labels`, so does a RUL column that training did not use.
    """
    trained = schema
    table, schema = _read_table(source, form, schema, separate)
    schema = _with_label_columns(columns_of(table), schema, labels and "failures" not in separate)
    timeline = read_timeline(table, schema)
    if schema.rul_column and np.isnan(read_rul(timeline, schema)).all():
        schema = replace(schema, rul_column=None)  # an empty column holds no labels
    _require_labels_and_tables(trained, schema, separate)
    tables = {option: read_separate(option, each, form) for option, each in separate.items()}
    keys = {
        option: counterparts(each, schema.joined.get(option), schema, form)
        for option, each in tables.items()
    }
    schema = replace(schema, joined=keys)
    timeline, matches = join_tables(timeline, locate(tables, timeline, schema), schema)
    return Records(find_lives(timeline, schema), schema, matches)


def _read_table(
    source: Source, form: FileFormat, schema: Schema, separate: Separate
) -> tuple[pd.DataFrame, Schema]:
    """The table with a row for each unit and time, and `schema` with its unit and time columns."""
    with open_cells(source, form, besides=files_of(*separate.values())) as cells:
        cells = cells.for_schema(schema)
        as_typed = unit_text(replace(schema, unit_column=form.unit_column or schema.unit_column))
        table = cells.table(as_typed, SAMPLE_ROWS if schema.is_reshaped else None)
        require_rows(table)
        schema = _with_tag_columns(columns_of(table), schema)
        schema = replace(
            schema,
            unit_column=_unit_column(table, schema, form.unit_column),
            time_column=_time_column(table, schema, form.time_column),
            day_first=schema.day_first if form.day_first is None else form.day_first,
            time_zone=form.time_zone or schema.time_zone,
            run_to_failure=False,  # that was the user's word on the training table alone
        )
        if schema.is_reshaped:
            stream = Stream(cells, table, schema)
            table = resampled(stream, name_series(stream), schema)
    return table, schema


def _with_tag_columns(columns: list[str], schema: Schema) -> Schema:
    """A model of a long table also takes one that has a column for each tag."""
    tag = names.counterpart("tag", schema.tag_column, columns)
    if tag is None:
        return replace(schema, tag_column=None, value_column=None, tags=[])
    value = schema.value_column
    if value:
        value = names.counterpart("value", value, columns) or names.need(value, columns)
    return replace(schema, tag_column=tag, value_column=value)


def _unit_column(
    table: pd.DataFrame, schema: Schema, given: str | list[str] | None
) -> str | list[str] | None:
    columns = columns_of(table)
    if given or len(schema.unit_columns) > 1:
        return [names.need(name, columns) for name in as_list(given or schema.unit_column)]
    trained = next(iter(schema.unit_columns), None)
    if schema.tag_pattern and not trained:
        return None
    name = names.counterpart("unit", trained, columns)
    if name is None and FILE not in table:  # a folder's files can name the units instead
        name = trained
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
    """`schema` with those of its labels that the table has."""
    if not all(names.find(name, columns) for name in schema.state_columns):
        schema = replace(schema, failed_when=None, state_columns=[])
    trained = schema.failed_column or ("failed" if schema.has_repairs else None)
    failed = None
    if not (schema.failed_when or (schema.components and not schema.failed_column)):
        failed = names.counterpart("failed", trained, columns)
    if schema.flags == "censored" and failed != names.find(str(trained), columns):
        schema = replace(schema, flags="failures")
    if labels:
        rul = names.counterpart("rul", schema.rul_column, columns)
        if not (rul or failed or schema.components):
            rul = names.choose("rul", None, columns)
    else:
        rul = schema.rul_column and names.find(schema.rul_column, columns)
    overhaul = schema.overhaul_column and names.find(schema.overhaul_column, columns)
    return replace(schema, rul_column=rul, failed_column=failed, overhaul_column=overhaul)


def _require_labels_and_tables(trained: Schema, found: Schema, separate: Separate) -> None:
    """Without what ended the lives of training, a unit's lives would be joined."""
    shows_failures = found.failed_column or found.rul_column or found.state_columns
    for option in ("events", "attributes"):
        require(
            option in trained.joined or option not in separate,
            f"The model was trained without --data.{option}. Leave that out.",
        )
    needed = set(trained.joined) - set(separate)
    if shows_failures or not trained.has_repairs:
        needed -= {"failures"}
    if needed:
        options = " and ".join(f"--data.{option}" for option in trained.joined if option in needed)
        raise UserError(
            f"The model was trained with {options}. Give that here too, as it stands today. If "
            "nothing has happened yet, a table with only its header will do."
        )
    require(
        found.overhaul_column or not trained.overhaul_column or "overhauls" in separate,
        f"The table has no column {trained.overhaul_column}, which showed overhauls in training.",
    )
    if trained.has_repairs and not (shows_failures or "failures" in separate):
        if trained.state_columns or trained.flags != "failures":
            lacking = ", ".join(trained.state_columns or [str(trained.failed_column)])
            lacking += ", as in training."
        else:
            lacking = (
                f"{trained.failed_column or 'failed'}, with 1 on each row at which a machine "
                "failed and else 0. If each machine's rows begin after its last repair, it is 0 "
                "throughout."
            )
        raise UserError(
            "The model was trained on machines that were repaired after their failures, and this "
            f"table cannot show a repair. Add the column {lacking}"
        )
