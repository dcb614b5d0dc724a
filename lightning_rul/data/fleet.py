"""A user's own table as a data module."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Literal, get_args

import pandas as pd
import torch
from torch import Tensor

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.provenance import DataRequest
from lightning_rul.data.split import Split, require_failures
from lightning_rul.errors import require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.cap import Cap, suitable_cap
from lightning_rul.tables.bins import parse_resample
from lightning_rul.tables.condition import Condition
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.files import without_endings
from lightning_rul.tables.infer import TrainingTable, Wishes, infer_schema
from lightning_rul.tables.infer.separate import Named
from lightning_rul.tables.infer.summary import describe_decisions
from lightning_rul.tables.read import read_records
from lightning_rul.tables.schema import Schema, Summary, TimeUnit, as_list
from lightning_rul.tables.separate import Separate, separate_of
from lightning_rul.tables.sources import Source, files_of


class FleetDataModule(WindowDataModule):
    """A plant's own records: its readings, and what happened to its machines."""

    def __init__(
        self,
        table: str | Path | pd.DataFrame | None = None,
        *,
        test_table: str | Path | pd.DataFrame | None = None,
        failures: str | Path | pd.DataFrame | None = None,
        overhauls: str | Path | pd.DataFrame | None = None,
        events: str | Path | pd.DataFrame | None = None,
        attributes: str | Path | pd.DataFrame | None = None,
        by_component: bool = False,
        event_unit_column: str | list[str] | None = None,
        event_time_column: str | list[str] | None = None,
        event_kind_column: str | list[str] | None = None,
        unit_column: str | list[str] | None = None,
        time_column: str | None = None,
        tag_column: str | None = None,
        value_column: str | None = None,
        tag_pattern: str | None = None,
        resample: float | str | None = None,
        resample_by: dict[str, Summary] | None = None,
        rul_column: str | None = None,
        failed_column: str | None = None,
        censored_column: str | None = None,
        failed_when: str | None = None,
        run_to_failure: bool = False,
        overhaul_column: str | None = None,
        running_when: str | None = None,
        sensors: list[str] | None = None,
        settings: list[str] | None = None,
        time_is_age: bool | None = None,
        time_unit: TimeUnit | None = None,
        day_first: bool | None = None,
        time_zone: str | None = None,
        decimal: Literal["point", "comma"] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        fold_column: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Say where the table is and how it shows failures. All else is found, unless ambiguous.

        Args:
            table: The readings: a CSV, text, Excel or Parquet file, or a folder or archive of them.
            test_table: Other labelled units, for `test`.
            failures: A table with a row for each failure: the unit, the time and perhaps the kind.
            overhauls: Likewise for each time that a unit or component was made as new.
            events: Likewise for alarms and other events. Their counts become features.
            attributes: A table with a row for each machine, such as its type. They become features.
            by_component: Whether each kind of failure is a component with lives of its own.
            event_unit_column: What those four tables call the unit. Null: as the readings do.
            event_time_column: What they call the time; a list if they differ.
            event_kind_column: What they call the kind or the component; a list if they differ.
            unit_column: The column that names the machine, or a list that do together. Null: one
                with a usual name, else each file is a unit.
            time_column: Ages or dates; "row" for the order of the rows. Null: one with a usual
                name.
            tag_column: In a table with a row for each reading, the column that names the sensor.
                Empty: the table is not of that kind.
            value_column: And the column that has its value.
            tag_pattern: A regular expression with the groups `unit` and `sensor`, for tags or
                columns like P1.vib. Null: found for tags. Empty: they are not split.
            resample: Makes one row of the readings in each such time, such as 1h; a number if the
                time is one, such as 1 for each cycle. Null: only where the table needs it.
            resample_by: By column, what stands for its readings in place of their mean.
            rul_column: The time left to failure, capped or not; empty for a unit that still runs.
            failed_column: 1 or a code on the row at which a unit fails, or on all rows of a unit
                that failed at its last.
            censored_column: The opposite: 1 for a unit that has not failed by its last row.
            failed_when: A condition, such as 'capacity < 1.4' or 'wear > 9 or status == "broken"'.
                Beside `failures`, it chooses among that table's rows.
            run_to_failure: Whether every unit failed at its last row.
            overhaul_column: 1 on the last row before a unit was made as new.
            running_when: A condition that shows a machine to be running, such as "speed > 100".
                Null: it stands still where half of its sensors have dropped towards 0.
            sensors: The columns to learn from. Null: all that can be used.
            settings: The columns that set the operating condition. Null: found by name or by their
                effect.
            time_is_age: Whether a time in numbers is the unit's age, and not a calendar's. Null: if
                most units start at 0.
            time_unit: The unit in which time between dates counts. Null: that of the RUL column, or
                days or hours.
            day_first: Whether 01/02/2024 is the first of February.
            time_zone: That of the readings or of a separate table, if only the other states one.
            decimal: The decimal mark, if the table has only numbers like 1,234.
            sheet: The sheet of a workbook with several.
            encoding: The encoding of a text file, if its names come out garbled.
            fold_column: A column that numbers each unit's fold, for `folds`. It is no feature.
            **kwargs: The settings of any fleet.
        """
        super().__init__(**kwargs)
        require(
            table is not None,
            "Give the table: --data.table FILE, or a folder with one file for each unit.",
        )
        self.table = _absolute(table)
        self.test_table = _absolute(test_table)
        self.brings_test_units = test_table is not None
        self.failures = _absolute(failures)
        self.overhauls = _absolute(overhauls)
        self.events = _absolute(events)
        self.attributes = _absolute(attributes)
        self.by_component = by_component
        self.event_unit_column = event_unit_column
        self.event_time_column = event_time_column
        self.event_kind_column = event_kind_column
        self.unit_column = unit_column
        self.time_column = time_column
        self.tag_column = tag_column
        self.value_column = value_column
        self.tag_pattern = tag_pattern
        self.resample = resample
        self.resample_by = resample_by
        self.rul_column = rul_column
        self.failed_column = failed_column
        self.censored_column = censored_column
        self.failed_when = failed_when
        self.run_to_failure = run_to_failure
        self.overhaul_column = overhaul_column
        self.running_when = running_when and str(Condition.parse(running_when, "running_when"))
        self.sensors = sensors
        self.settings = settings
        self.time_is_age = time_is_age
        self.time_unit = time_unit
        self.day_first = day_first
        self.time_zone = time_zone
        self.decimal = decimal
        self.sheet = sheet
        self.encoding = encoding
        self.fold_column = fold_column
        self.form = FileFormat(sheet, encoding, decimal, day_first)
        if resample is not None:
            parse_resample(resample)
        for name, how in (resample_by or {}).items():
            require(
                how in get_args(Summary),
                f"data.resample_by of {name} must be one of {', '.join(get_args(Summary))}.",
            )
        require(
            not (failed_column and censored_column),
            "Give only one of --data.failed_column and --data.censored_column.",
        )

    @property
    def separate(self) -> Separate:
        """The tables beside the readings."""
        return separate_of(vars(self))

    @cached_property
    def training_table(self) -> TrainingTable:
        """The table, and what was decided in reading it."""
        given = Schema(
            run_to_failure=self.run_to_failure,
            running_when=self.running_when,
            time_is_age=self.time_is_age,
            time_unit=self.time_unit,
            day_first=self.day_first,
            tag_pattern=self.tag_pattern,
            resample=self.resample,
            resample_by=self.resample_by or {},
            **self._named_columns(),
        )
        event_columns = (self.event_unit_column, self.event_time_column, self.event_kind_column)
        unit, time, kind = map(as_list, event_columns)
        wishes = Wishes(
            sensors=self.sensors,
            settings=self.settings,
            ignored=self.fold_column,
            by_component=self.by_component,
            event_columns=Named(unit, time, kind, self.day_first),
        )
        return infer_schema(self.table, self.separate, self.form, given, wishes)

    @property
    def label(self) -> str:
        """The table's name."""
        return (
            without_endings(PurePosixPath(self.table.name))
            if isinstance(self.table, Path)
            else "table"
        )

    @property
    def schema(self) -> Schema:
        """How the training table was read."""
        return self.training_table.schema

    def files(self) -> list[Path]:
        """The files of all its tables."""
        return files_of(self.table, self.test_table, *self.separate.values())

    def inputs(self) -> tuple[list[str], list[str]]:
        """The usable columns."""
        return self.training_table.sensors, self.training_table.settings

    def read_fleet(self) -> Fleet:
        """The table's lives."""
        return self.training_table.fleet

    def read_test_fleet(self) -> Fleet:
        """The test table's lives, read as the training table is."""
        return self.read_test_fleet_for(self.default_request)

    def read_test_fleet_for(self, request: DataRequest) -> Fleet:
        """The test table's lives, read by the model's schema and the columns that were named."""
        require(
            self.brings_test_units,
            "There are no test units. Give --data.test_table, or use `validate`.",
        )
        trained = request.provenance.schema
        schema = replace(trained, **self._named_columns())
        if self.failed_column and self.failed_column != trained.failed_column:
            schema = replace(schema, flags="failures")
        records = read_records(self.test_table, self.form, schema, True, self.separate)
        preprocessor = request.preprocessor
        fleet = records.fleet(
            preprocessor.spec.columns, float(preprocessor.origin), records.rows_until_failure()
        )
        fleet = preprocessor.failing_at_stops(fleet).until_failure()
        require(
            fleet.failed.any(),
            "No unit in the test table has a known failure. Add a RUL column to it.",
        )
        return fleet

    def fold_of_lives(self, folds: int) -> Tensor:
        """Those of `fold_column`, in the order of its values, or else dealt at random."""
        if not self.fold_column:
            return super().fold_of_lives(folds)
        records = read_records(self.table, self.form, self.schema, False, self.separate)
        rows = records.fleet([self.fold_column], origin=0.0)
        values = rows.readings[:, 0]
        of_lives = values[rows.first]
        distinct, fold = torch.unique(of_lives, return_inverse=True)
        require(
            len(distinct) == folds and values.equal(of_lives[rows.life]),
            f"The column {self.fold_column} must give all rows of a unit one of {folds} numbers.",
        )
        return fold

    def split_of(self, members: int) -> Split:
        """Too few failures are refused with their likely cause."""
        require_failures(self.all_lives, self.training_table.why_few_failures)
        return super().split_of(members)

    def overhauled_lives(self) -> Tensor:
        """As the table's labels and events show."""
        return self.training_table.overhauled

    def default_cap(self) -> float:
        """The RUL column's cap, or else one that suits the lives."""
        return self.training_table.rul_cap or self._suitable_cap.value

    @cached_property
    def _suitable_cap(self) -> Cap:
        return suitable_cap(self.all_lives, self.median_life)

    def fit_preprocessor(self, split: Split) -> Preprocessor:
        """Settings that fall into no distinct conditions are readings like any other."""
        preprocessor = super().fit_preprocessor(split)
        if not self.spec.settings or len(preprocessor.centres) > 1:
            return preprocessor
        spec = replace(self.spec, sensors=self.spec.columns, settings=[])
        return Preprocessor.fit(self.fleet.take(split.training), spec, self.conditions)

    def report_table(self) -> Source:
        """The table itself: its running units are the ones to plan for."""
        return self.table

    def summary(self, request: DataRequest | None = None) -> dict[str, str]:
        """Also the role of each column, and why any is left out."""
        lines = super().summary(request)
        if not (self.max_rul or self.training_table.rul_cap) and self._suitable_cap.warning:
            lines["warning time"] = (
                f"the sensors change only in about the last {self._suitable_cap.warning:.3g} "
                "before a failure, so the default max_rul is short"
            )
        return lines | describe_decisions(self.training_table)

    def _named_columns(self) -> dict[str, Any]:
        """The schema's fields that the user gave to name columns."""
        fields = {
            "unit_column": self.unit_column,
            "time_column": self.time_column,
            "rul_column": self.rul_column,
            "tag_column": self.tag_column,
            "value_column": self.value_column,
            "failed_column": self.failed_column or self.censored_column,
            "flags": self.censored_column and "censored",
            "failed_when" if self.failures is None else "failures_where": self.failed_when,
            "time_zone": self.time_zone,
            "overhaul_column": self.overhaul_column,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _absolute(source: Source | None) -> Any:
    return Path(source).expanduser().absolute() if isinstance(source, str | Path) else source
