"""How a table is read."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

TimeUnit = Literal["weeks", "days", "hours", "minutes", "seconds"]
SECONDS: dict[TimeUnit, int] = {
    "weeks": 604_800,
    "days": 86_400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
}
ROW_ORDER = "row"  # in place of a time column
FILE_DATE = "file date"  # in place of one too: the date in the name of each file
FILE_NAME = "file name"  # in place of a tag column
COMPONENT = "component"  # the column that `by_component` adds

Summary = Literal["mean", "min", "max", "last", "range"]
Flags = Literal["failures", "codes", "censored"]
RULShape = Literal["time", "negative", "lifetime", "at the end", "own scale"]


class KeyColumns(TypedDict):
    """The columns of a separate table that say where, when and what."""

    unit: list[str]  # empty for a table of the only machine
    time: str | None
    kind: str | None
    day_first: bool | None


@dataclass(frozen=True)
class Schema:
    """What a table's columns mean. A checkpoint stores it, so that new rows are read alike."""

    # None: each file is a unit, or each restart of the time
    unit_column: str | list[str] | None = None
    time_column: str | None = None
    time_is_age: bool | None = None
    time_unit: TimeUnit | None = None  # of dates and durations; None for plain numbers
    day_first: bool | None = None
    time_parts: list[str] = field(default_factory=list)  # like "hour", that join a date
    dates_name_units: bool | None = None  # in the paths of a folder without a unit column
    start_column: str | None = None  # of a row's interval, which ends at its time

    # How the cells become a row for each unit and time.
    tag_column: str | None = None
    value_column: str | None = None
    quality_column: str | None = None
    good_code: int | None = None  # in that column, if it is not OPC's
    tag_details: list[str] = field(default_factory=list)  # the columns that describe the tag
    tag_pattern: str | None = None  # finds the groups `unit` and `sensor` in a tag
    tags: list[str] = field(default_factory=list)  # the columns that the tags gave in training
    resample: str | float | None = None
    resample_by: dict[str, Summary] = field(default_factory=dict)  # the mean, for all others

    # The labels.
    rul_column: str | None = None
    rul_shape: RULShape = "time"
    failed_column: str | None = None
    flags: Flags = "failures"  # what that column marks
    failed_when: str | None = None
    # By each limit in that condition, how far a new unit's reading is from it.
    new_margins: dict[str, float] = field(default_factory=dict)
    state_columns: list[str] = field(default_factory=list)  # in it, and no readings
    overhaul_column: str | None = None
    run_to_failure: bool = False
    # Whether some life followed a failure with nothing but a label to show it.
    has_repairs: bool = False

    # The separate tables.
    joined: dict[str, KeyColumns] = field(default_factory=dict)  # by their options
    failures_where: str | None = None  # the condition that a failure's row in that table meets
    time_zone: str | None = None  # of these or of the readings, whichever state none
    alarms: list[str] = field(default_factory=list)  # the kinds of `events` that are counted
    components: list[str] = field(default_factory=list)  # each has lives of its own
    ages_from_events: bool = False  # whether a first life begins at the event before its rows

    running_when: str | None = None
    constants: dict[str, float] = field(default_factory=dict)  # the columns that never changed
    categories: dict[str, list[str]] = field(default_factory=dict)  # each text column's values

    @property
    def unit_columns(self) -> list[str]:
        """The columns that together name a unit."""
        return as_list(self.unit_column)

    @property
    def is_reshaped(self) -> bool:
        """Whether the rows to learn from are made by `resampled`."""
        return bool(self.resample or self.tag_column or self.tag_pattern)

    @property
    def has_units_in_tags(self) -> bool:
        """Whether `tag_pattern` finds a unit."""
        return "(?P<unit>" in (self.tag_pattern or "")

    @property
    def per_second(self) -> float | None:
        """By how much the time advances in a second; None for plain numbers."""
        return 1 / SECONDS[self.time_unit] if self.time_unit else None

    @property
    def ages_known(self) -> bool:
        """Whether a record that starts in mid-life shows it."""
        return bool(self.time_is_age) or self.ages_from_events

    @property
    def role_columns(self) -> set[str]:
        """The columns that place or label a row, and so are no readings."""
        roles = (
            *self.unit_columns,
            self.time_column,
            self.start_column,
            self.rul_column,
            self.failed_column,
            *self.state_columns,
            self.overhaul_column,
        )
        return {name for name in roles if name is not None}


def as_list(names: str | list[str] | None) -> list[str]:
    """One name, several or none."""
    return [names] if isinstance(names, str) else list(names or ())
