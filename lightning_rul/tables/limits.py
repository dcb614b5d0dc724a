"""A reading against a limit, such as "capacity < 1.4" for failure."""

import re
from typing import NamedTuple

import numpy as np

from lightning_rul.errors import UserError
from lightning_rul.features.screen import RANGE_MARGIN, SENTINELS
from lightning_rul.tables import names
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.timeline import Timeline

RENEWED = 0.75  # of the way back from the limit to a new unit's reading
GLITCH_ROWS = 3
NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"


class Limit(NamedTuple):
    """The condition under which a unit has failed, or is running."""

    column: str
    comparison: str
    value: float

    @classmethod
    def parse(cls, text: str, option: str = "failed_when") -> "Limit":
        """The limit in a text like "capacity < 1.4", which was given as `option`."""
        match = re.fullmatch(rf"\s*(.+?)\s*([<>]=?)\s*({NUMBER})\s*", text)
        if match is None:
            raise UserError(
                f"data.{option} must be like 'capacity < 1.4' or 'speed >= 20', not {text!r}."
            )
        return cls(match[1], match[2], float(match[3]))

    def __str__(self) -> str:
        return f"{self.column} {self.comparison} {self.value:.15g}"

    def readings(self, timeline: Timeline) -> np.ndarray:
        """[N] The values of the limit's column."""
        return timeline.numbers(names.need(self.column, timeline.table.columns))

    def margin(self, timeline: Timeline) -> np.ndarray:
        """[N] How far each reading still is from the limit; negative beyond it."""
        readings = self.readings(timeline)
        return readings - self.value if "<" in self.comparison else self.value - readings

    def is_met(self, margin: np.ndarray) -> np.ndarray:
        """Whether the condition holds at each `margin`."""
        return margin <= 0 if "=" in self.comparison else margin < 0

    def as_input(self, timeline: Timeline) -> np.ndarray:
        """[N] 1 where the condition holds, 0 where it does not, and NaN without a reading."""
        margin = self.margin(timeline)
        return np.where(np.isnan(margin), np.nan, self.is_met(margin))

    def is_down(self, margin: np.ndarray, new_margin: float) -> np.ndarray:
        """In one record: True from each crossing until the reading is as good as new again."""
        is_known = ~np.isnan(margin)
        known = margin[is_known]
        beyond = self.is_met(known)
        beyond &= ~_glitches(known, beyond, new_margin)
        # Between the limit and a new unit's reading, a unit stays as it was.
        decides = beyond | (known > RENEWED * new_margin)
        latest_decision = np.maximum.accumulate(np.where(decides, np.arange(len(known)), 0))
        # A row without a reading is as the one before, and a unit starts out running.
        return np.append(False, beyond[latest_decision])[is_known.cumsum()]


def margin_to_failure(timeline: Timeline, schema: Schema) -> np.ndarray:
    """[N] The margin of `failed_when`; NaN at a placeholder, and while the machine stands still."""
    assert schema.failed_when
    limit = Limit.parse(schema.failed_when)
    is_no_reading = _is_placeholder(limit.readings(timeline))
    if schema.running_when:
        is_no_reading |= Limit.parse(schema.running_when, "running_when").as_input(timeline) == 0
    return np.where(is_no_reading, np.nan, limit.margin(timeline))


def _is_placeholder(readings: np.ndarray) -> np.ndarray:
    """A value such as 999, unless the other readings come close to it."""
    is_listed = np.isin(readings, SENTINELS)
    others = readings[~is_listed & np.isfinite(readings)]
    if len(others) == 0:
        return is_listed
    margin = RANGE_MARGIN * np.ptp(others)
    return is_listed & ((readings < others.min() - margin) | (readings > others.max() + margin))


def _glitches(margin: np.ndarray, beyond: np.ndarray, new_margin: float) -> np.ndarray:
    """The rows of each leap past the limit that soon comes back to the level before."""
    glitches = np.zeros(len(margin), bool)
    edges = np.flatnonzero(np.diff(beyond, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2):
        if stop - start <= GLITCH_ROWS and stop < len(margin):
            before = margin[start - 1] if start else margin[stop]
            leap = before - margin[start:stop].max()
            comes_back = abs(margin[stop] - before) <= leap / 4
            glitches[start:stop] = leap >= new_margin / 4 and comes_back
    return glitches
