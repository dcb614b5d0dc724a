"""What makes a prediction doubtful, as data. The text of the `note` column is made last."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

MOST_NAMED = 4  # columns in one note


class Code(Enum):
    """Each kind of warning, with its text."""

    UNSEEN_CONDITION = "an operating condition that training did not see"
    OUT_OF_RANGE = "{column} is outside the range of training"
    NO_RECENT_VALUE = "no recent value of {column}"
    WAS_EMPTY = "{column} was empty for a while"
    FROZEN = "frozen values of {column} are left out"
    PLACEHOLDER = "placeholders (such as 0 or -999) in {column} are left out"
    IDLE = "the unit is not running, so this is as of its last running row"
    SENSOR_DISAGREES = "{column} may read wrongly: it does not fit the rest of the record"
    AGE_MISFITS = "its age does not fit its readings, as with a wrong counter or a very long life"
    UNFLAGGED_REPAIR = "its readings look as if it was repaired, and no flag says so"
    OTHER_PACE = "it wears at a pace unlike that of the units in training"
    CONSTANT_CHANGED = "{column} was always {value:g} in training"
    UNSEEN_CATEGORY = "a value of {column} that training did not see"
    TIME_RESTARTED = "its time starts again, so earlier rows count as another life"
    FEW_ROWS = "{count} rows or fewer to go on"
    FAILED = "the unit has failed"
    RENEWED = "it failed or was overhauled after its last reading, so this is of its life before"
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


def of_columns(code: Code, flags: np.ndarray, columns: Sequence[str]) -> list[PredictionWarning]:
    """A warning for each column of `flags` [B, C], or one for all where many have the flag."""
    counts = flags.sum(1)
    many = counts > MOST_NAMED
    warnings = [
        PredictionWarning(code, counts == count, column=f"each of {count} columns")
        for count in np.unique(counts[many])
    ]
    for index in np.flatnonzero(flags.any(0)).tolist():
        warnings.append(PredictionWarning(code, flags[:, index] & ~many, column=columns[index]))
    return warnings


def notes(warnings: Sequence[PredictionWarning], count: int) -> np.ndarray:
    """[count] Each prediction's warnings as one text. Rows with the same ones share its string."""
    texts = [""]
    text_of_row = np.zeros(count, int)
    for warning in warnings:
        extended, which = np.unique(text_of_row[warning.rows], return_inverse=True)
        text_of_row[warning.rows] = len(texts) + which
        texts += [f"{texts[index]}; {warning}" if index else str(warning) for index in extended]
    return np.array(texts, dtype=object)[text_of_row]
