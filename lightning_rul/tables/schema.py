"""How a table is read."""

from dataclasses import dataclass, field
from typing import Literal

TimeUnit = Literal["weeks", "days", "hours", "minutes", "seconds"]
SECONDS: dict[TimeUnit, int] = {
    "weeks": 604_800,
    "days": 86_400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
}
ROW_ORDER = "row"  # in place of a time column


@dataclass(frozen=True)
class Schema:
    """What a table's columns mean. A checkpoint stores it, so that new rows are read alike."""

    unit_column: str | None = None  # None: each file is a unit, or each restart of the time
    time_column: str | None = None
    rul_column: str | None = None
    failed_column: str | None = None
    failed_when: str | None = None
    overhaul_column: str | None = None
    run_to_failure: bool = False
    running_when: str | None = None
    # Whether some life followed a failure with nothing but a label to show it.
    has_repairs: bool = False
    time_is_age: bool | None = None
    time_unit: TimeUnit | None = None  # of dates and durations; None for plain numbers
    day_first: bool | None = None
    new_margin: float | None = None  # how far a new unit's reading is from `failed_when`'s limit
    constants: dict[str, float] = field(default_factory=dict)  # the columns that never changed
    categories: dict[str, list[str]] = field(default_factory=dict)  # each text column's values

    @property
    def role_columns(self) -> set[str]:
        """The columns that place or label a row, and so are no readings."""
        roles = (
            self.unit_column,
            self.time_column,
            self.rul_column,
            self.failed_column,
            self.overhaul_column,
        )
        return {name for name in roles if name is not None}
