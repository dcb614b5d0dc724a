"""Why a column is no input of the model. Code compares the `Reason`; the text is made last."""

from enum import Enum
from typing import Any


class Reason(Enum):
    """Each reason, with its text."""

    NOT_LISTED = "it is not among data.sensors"
    NOT_IN_ALL_FILES = "some of the files lack it, such as {file}"
    DATES = "it holds dates"
    FREE_TEXT = "it is text with {count:,} different values, such as {example!r}"
    EMPTY = "it is empty"
    CONSTANT = "it never changes"
    ROW_NUMBERS = "it numbers the rows"
    UNNAMED = "it has no name"
    UNIT_NAMES = "it names the unit"
    NAMED_AS_RUL = "it gives the answer away: it is a RUL"
    NAMED_AS_FAILURE = "it gives the answer away: it records failures"
    LEAKS = "it gives the answer away: it follows from {answer}"
    LEAKS_WHERE_EMPTY = "it gives the answer away: where it is empty follows from {answer}"
    # A property known from the start, such as a material, can look like a leak.
    MAY_LEAK = (
        "it goes with the unit's lifetime and may give the answer away; "
        "if it is known early, name it in data.sensors"
    )


class LeftOut:
    """A `reason`, and the `values` that its text names."""

    def __init__(self, reason: Reason, **values: Any) -> None:
        self.reason = reason
        self.values = values

    def __str__(self) -> str:
        return self.reason.value.format(**self.values)
