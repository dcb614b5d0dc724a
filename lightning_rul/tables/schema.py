"""How a table is read."""

from dataclasses import dataclass, field
from typing import Literal

TimeUnit = Literal["weeks", "days", "hours", "minutes", "seconds"]
ROW_ORDER = "row"  # in place of a time column


@dataclass(frozen=True)
class Schema:
    """What each column means. None is for the table to show; a checkpoint stores what it showed in training."""

    unit_column: str | None = None
    time_column: str | None = None
    rul_column: str | None = None
    failed_column: str | None = None
    failed_when: str | None = None
    overhaul_column: str | None = None
    run_to_failure: bool = False
    time_is_age: bool | None = None
    time_unit: TimeUnit | None = None  # of ages that come from dates
    day_first: bool | None = None
    new_margin: float | None = (
        None  # how far a new unit's reading is from the limit in `failed_when`
    )
    constants: dict[str, float] = field(default_factory=dict)  # the columns that never changed
    categories: dict[str, list[str]] = field(default_factory=dict)  # the values of each text column
