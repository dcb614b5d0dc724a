"""What makes a prediction doubtful, as data. The text of the `note` column is made last."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np


class Code(Enum):
    """Each kind of warning, with its text."""

    UNSEEN_CONDITION = "an operating condition that training did not see"
    OUT_OF_RANGE = "{sensor} is outside the range of training"
    NO_RECENT_VALUE = "no recent value of {column}"
    CONSTANT_CHANGED = "{column} was always {value:g} in training"
    UNSEEN_CATEGORY = "a value of {column} that training did not see"
    TIME_RESTARTED = "its time starts again, so earlier rows count as another life"
    FEW_ROWS = "{count} rows or fewer to go on"
    FAILED = "the unit has failed"
    LITTLE_CALIBRATION = (
        "a {percent:g}% interval needs {needed} calibration {what}, and there were {count}"
    )
    AGE_ALONE = "the sensors added nothing in validation, so this goes by age alone"
    UNUSUAL_SPACING = "its rows are spaced unlike those in training"
    LONG_GAP = "its record has a gap far longer than any in training"
    STALE = "the last reading is much older than the fleet's latest, and the RUL counts from then"
    SIMULATED = "the model was trained on simulated data"
    UNTRAINED_TASK = "the {task} task had no weight in training: ignore its columns"


class PredictionWarning:
    """A `code`, the predictions that it concerns as a mask `rows`, and the `values` of its text."""

    def __init__(self, code: Code, rows: np.ndarray, **values: Any) -> None:
        self.code = code
        self.rows = rows
        self.values = values

    def __str__(self) -> str:
        return self.code.value.format(**self.values)


def notes(warnings: Sequence[PredictionWarning], count: int) -> np.ndarray:
    """[count] Each prediction's warnings as one text. Rows with the same ones share its string."""
    texts = [""]
    text_of_row = np.zeros(count, int)
    for warning in warnings:
        extended, which = np.unique(text_of_row[warning.rows], return_inverse=True)
        text_of_row[warning.rows] = len(texts) + which
        texts += [f"{texts[index]}; {warning}" if index else str(warning) for index in extended]
    return np.array(texts, dtype=object)[text_of_row]
