"""A user's own table as a data module."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import torch
from torch import Tensor

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.provenance import DataRequest
from lightning_rul.data.split import Split
from lightning_rul.errors import require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet import Fleet
from lightning_rul.tables import names
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.infer import TrainingTable, infer_schema
from lightning_rul.tables.infer.summary import describe_decisions
from lightning_rul.tables.limits import Limit
from lightning_rul.tables.read import read_records
from lightning_rul.tables.schema import Schema, TimeUnit
from lightning_rul.tables.sources import Source, columns_of, files_of, read_source

CAP_PER_LIFE = 0.625  # as for the turbofans: 125 cycles of a median 200


class FleetDataModule(WindowDataModule):
    """A table with a row for each unit and time."""

    def __init__(
        self,
        table: str | Path | pd.DataFrame | None = None,
        *,
        test_table: str | Path | pd.DataFrame | None = None,
        unit_column: str | None = None,
        time_column: str | None = None,
        rul_column: str | None = None,
        failed_column: str | None = None,
        failed_when: str | None = None,
        run_to_failure: bool = False,
        overhaul_column: str | None = None,
        running_when: str | None = None,
        sensors: list[str] | None = None,
        settings: list[str] | None = None,
        time_is_age: bool | None = None,
        time_unit: TimeUnit | None = None,
        day_first: bool | None = None,
        decimal: Literal["point", "comma"] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        fold_column: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Say where the table is and how it shows failures. All else is found, unless ambiguous.

        Args:
            table: A CSV, text, Excel or Parquet file, or a folder of them.
            test_table: Other labelled units, for `test`.
            unit_column: The column that names the machine. Null: one with a usual name, else each
                file is a unit.
            time_column: Ages or dates; "row" for the order of the rows. Null: one with a usual
                name.
            rul_column: The time left to failure, capped or not; empty for a unit that still runs.
            failed_column: 1 on the row at which a unit fails, or on all rows of a unit that failed
                at its last.
            failed_when: A limit on a reading, such as "capacity < 1.4".
            run_to_failure: Whether every unit failed at its last row.
            overhaul_column: 1 on the last row before a unit was made as new.
            running_when: A limit that shows a machine to be running, such as "speed > 100". Null:
                it stands still where half of its sensors have dropped towards 0.
            sensors: The columns to learn from. Null: all that can be used.
            settings: The columns that set the operating condition. Null: found by name or by their
                effect.
            time_is_age: Whether a time in numbers is the unit's age, and not a calendar's. Null: if
                most units start at 0.
            time_unit: The unit in which time between dates counts. Null: that of the RUL column, or
                days or hours.
            day_first: Whether 01/02/2024 is the first of February.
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
        self.unit_column = unit_column
        self.time_column = time_column
        self.rul_column = rul_column
        self.failed_column = failed_column
        self.failed_when = failed_when
        self.run_to_failure = run_to_failure
        self.overhaul_column = overhaul_column
        self.running_when = running_when and str(Limit.parse(running_when, "running_when"))
        self.sensors = sensors
        self.settings = settings
        self.time_is_age = time_is_age
        self.time_unit = time_unit
        self.day_first = day_first
        self.decimal = decimal
        self.sheet = sheet
        self.encoding = encoding
        self.fold_column = fold_column
        self.form = FileFormat(sheet, encoding, decimal, day_first)

    @cached_property
    def training_table(self) -> TrainingTable:
        """The table, and what was decided in reading it."""
        given = Schema(
            run_to_failure=self.run_to_failure,
            running_when=self.running_when,
            time_is_age=self.time_is_age,
            time_unit=self.time_unit,
            day_first=self.day_first,
            **self._named_columns(),
        )
        cells = read_source(self.table, self.form, self.unit_column)
        if self.fold_column:
            cells = cells.drop(columns=names.need(self.fold_column, columns_of(cells)))
        return infer_schema(cells, given, self.sensors, self.settings)

    @property
    def label(self) -> str:
        """The table's name."""
        return self.table.stem if isinstance(self.table, Path) else "table"

    @property
    def schema(self) -> Schema:
        """How the training table was read."""
        return self.training_table.schema

    def files(self) -> list[Path]:
        """The files of both tables."""
        return files_of(self.table) + files_of(self.test_table)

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
        schema = replace(request.provenance.schema, **self._named_columns())
        records = read_records(self.test_table, self.form, schema, labels=True)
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
        records = read_records(self.table, self.form, self.schema, labels=False)
        rows = records.fleet([self.fold_column], origin=0.0)
        values = rows.readings[:, 0]
        of_lives = values[rows.first]
        distinct, fold = torch.unique(of_lives, return_inverse=True)
        require(
            len(distinct) == folds and values.equal(of_lives[rows.life]),
            f"The column {self.fold_column} must give all rows of a unit one of {folds} numbers.",
        )
        return fold

    def default_cap(self) -> float:
        """The RUL column's cap, or a share of the median life in whole steps of time."""
        if self.training_table.rul_cap:
            return self.training_table.rul_cap
        fleet = self.all_lives
        steps = fleet.age.diff()[fleet.position[1:] > 0]
        require(
            len(steps),
            "Every training unit has a single row. Give --data.max_rul, or longer records.",
        )
        step = float(steps.median())
        return max(round(CAP_PER_LIFE * self.median_life / step + 1e-6), 1) * step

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
        is_folder = isinstance(self.table, Path) and self.table.is_dir()
        return super().summary(request) | describe_decisions(self.training_table, is_folder)

    def _named_columns(self) -> dict[str, Any]:
        """The schema's fields that the user gave to name columns."""
        fields = {
            "unit_column": self.unit_column,
            "time_column": self.time_column,
            "rul_column": self.rul_column,
            "failed_column": self.failed_column,
            "failed_when": self.failed_when,
            "overhaul_column": self.overhaul_column,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _absolute(source: Source | None) -> Any:
    return Path(source).expanduser().absolute() if isinstance(source, str | Path) else source
