"""A user's own table as a data module."""

from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.errors import require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet.fleet import Fleet
from lightning_rul.tables.cells import FileFormat
from lightning_rul.tables.records import (
    TrainingTable,
    read_for_model,
    read_for_training,
    with_readings,
)
from lightning_rul.tables.schema import ROW_ORDER, Schema, TimeUnit
from lightning_rul.tables.sources import Source, files_of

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
        sensors: list[str] | None = None,
        settings: list[str] | None = None,
        time_is_age: bool | None = None,
        time_unit: TimeUnit | None = None,
        day_first: bool | None = None,
        decimal: Literal["point", "comma"] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        **kwargs: Any,
    ) -> None:
        """Say where the table is and how it shows failures. All else is found, unless the table is ambiguous.

        Args:
            table: A CSV, text, Excel or Parquet file, or a folder of them.
            test_table: Other labelled units, for `test`.
            unit_column: The column that names the machine. Null: one with a usual name, else each file is a unit.
            time_column: Ages or dates; "row" for the order of the rows. Null: one with a usual name.
            rul_column: The time left to failure, capped or not; empty for a unit that is still running.
            failed_column: 1 on the row at which a unit fails, or on all rows of a unit that failed at its last.
            failed_when: A limit on a reading, such as "capacity < 1.4".
            run_to_failure: Whether every unit failed at its last row.
            overhaul_column: 1 on the last row before a unit was made as new.
            sensors: The columns to learn from. Null: all that can be used.
            settings: The columns that set the operating condition. Null: found by name or by their effect.
            time_is_age: Whether a time in numbers is the unit's age, and not a calendar's. Null: if most start at 0.
            time_unit: The unit in which time between dates counts. Null: that of the RUL column, or days or hours.
            day_first: Whether 01/02/2024 is the first of February.
            decimal: The decimal mark, if the table has only numbers like 1,234.
            sheet: The sheet of a workbook with several.
            encoding: The encoding of a text file, if its names come out garbled.
            **kwargs: The settings of any fleet.
        """
        super().__init__(**kwargs)
        require(
            table is not None,
            "Give the table: --data.table FILE, or a folder with one file for each unit.",
        )
        self.table, self.test_table = (
            Path(source).expanduser().absolute() if isinstance(source, str | Path) else source
            for source in (table, test_table)
        )
        self.unit_column, self.time_column, self.rul_column = unit_column, time_column, rul_column
        self.failed_column, self.failed_when, self.run_to_failure = (
            failed_column,
            failed_when,
            run_to_failure,
        )
        self.overhaul_column, self.sensors, self.settings = overhaul_column, sensors, settings
        self.time_is_age, self.time_unit, self.day_first = time_is_age, time_unit, day_first
        self.decimal, self.sheet, self.encoding = decimal, sheet, encoding
        self.has_test_units = test_table is not None
        self.form = FileFormat(sheet, encoding, decimal, day_first)

    @cached_property
    def reading(self) -> TrainingTable:
        """The table, and what was decided in reading it."""
        given = {
            entry.name: getattr(self, entry.name)
            for entry in fields(Schema)
            if hasattr(self, entry.name)
        }
        return read_for_training(
            self.table, self.form, Schema(**given), self.sensors, self.settings
        )

    @property
    def label(self) -> str:
        """The table's name."""
        return self.table.stem if isinstance(self.table, Path) else "table"

    def files(self) -> list[Path]:
        """The files of both tables."""
        return files_of(self.table) + files_of(self.test_table)

    def inputs(self) -> tuple[list[str], list[str]]:
        """The usable columns."""
        return self.reading.sensors, self.reading.settings

    def read_fleet(self) -> Fleet:
        """The table's lives."""
        return self.reading.fleet

    def read_test_fleet(self) -> Fleet:
        """The test table's lives, read as the training table was."""
        require(
            self.has_test_units,
            "There are no test units. Give --data.test_table, or use `validate`.",
        )
        lives = read_for_model(self.test_table, self.form, self.schema, labels=True)
        fleet = with_readings(
            lives, self.preprocessor.layout.columns, float(self.preprocessor.origin), True
        )
        require(
            fleet.failed.any(),
            "No unit in the test table has a known failure. Add a RUL column to it.",
        )
        return fleet

    def default_cap(self) -> float:
        """The cap of the RUL column, or a share of the training units' median life, in whole steps of time."""
        if self.reading.rul_cap:
            return self.reading.rul_cap
        fleet = self.fleet.take(self.split[0])
        steps = fleet.age.diff()[fleet.position[1:] > 0]
        require(
            len(steps),
            "Every training unit has a single row. Give --data.max_rul, or longer records.",
        )
        median, step = self.survival.median() - float(fleet.age.min()), float(steps.median())
        return max(round(CAP_PER_LIFE * median / step + 1e-6), 1) * step

    def new_preprocessor(self) -> Preprocessor:
        """Settings that fall into no distinct conditions are readings like any other."""
        fitted, layout = super().new_preprocessor(), self.layout
        if layout.settings and len(fitted.centres) == 1:
            return self.fit_preprocessor(replace(layout, sensors=layout.columns, settings=[]))
        return fitted

    def report_table(self) -> Source:
        """The table itself: its running units are the ones to plan for."""
        return self.table

    @cached_property
    def schema(self) -> Schema:
        """How the training table was read."""
        return self.reading.schema

    def summary(self) -> dict[str, str]:
        """Also the role of each column, and why any is left out."""
        schema = self.reading.schema
        time = "the order of the rows" if schema.time_column == ROW_ORDER else schema.time_column
        clock = (
            "the unit's age"
            if schema.time_is_age
            else f"{schema.time_unit or 'time'} since each life's first row"
        )
        sources = [
            schema.rul_column and f"the RUL column {schema.rul_column}",
            schema.failed_column and f"the failed column {schema.failed_column}",
            schema.failed_when and f"the first time that {schema.failed_when}",
            schema.run_to_failure and "your word that every unit ran to failure",
        ]
        by_file = isinstance(self.table, Path) and self.table.is_dir()
        lines = super().summary() | {
            "unit": f"{schema.unit_column or ('one for each file' if by_file else 'a new one where time starts again')}"
            f": {', '.join(list(dict.fromkeys(self.fleet.units))[:3])}, ...",
            "time": f"{time}, as {clock}",
            "labels": " and ".join(source for source in sources if source),
            "left out": "\n".join(
                f"{name}: {reason}" for name, reason in self.reading.left_out.items()
            ),
            "remarks": "\n".join(self.reading.remarks),
        }
        return {name: text for name, text in lines.items() if text}
