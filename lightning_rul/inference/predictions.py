"""A table's predictions with their warnings, and the order in which to act on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lightning_rul.inference.warnings import Code, PredictionWarning
from lightning_rul.tables.schema import COMPONENT


@dataclass(frozen=True)
class Predictions:
    """The `table` that users get, and the `warnings` that its notes were made from."""

    table: pd.DataFrame
    warnings: list[PredictionWarning]

    @property
    def subject(self) -> list[str]:
        """The columns that say what a row is about."""
        return [name for name in ("unit", COMPONENT) if name in self.table]

    @cached_property
    def is_latest(self) -> np.ndarray:
        """Which rows are the last of their unit, or of its component."""
        return ~self.table.duplicated(self.subject, keep="last").to_numpy()

    def rows_with(self, code: Code) -> np.ndarray:
        """Which rows have a warning with this `code`."""
        rows = np.zeros(len(self.table), bool)
        for warning in self.warnings:
            if warning.code is code:
                rows |= warning.rows
        return rows

    def by_urgency(self) -> pd.DataFrame:
        """Each unit's latest row: the most urgent first, and last the units that have `failed`."""
        latest = self.table.assign(failed=self.rows_with(Code.FAILED))[self.is_latest]
        return latest.sort_values(["failed", "rul_low", "rul"], kind="stable")
