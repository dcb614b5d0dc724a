"""Failure as a reading that crosses a limit, such as "capacity < 1.4"."""

import re
from typing import NamedTuple

import numpy as np

from lightning_rul.errors import UserError
from lightning_rul.tables import names
from lightning_rul.tables.timeline import Timeline

RENEWED = 0.75  # of the way back from the limit to a new unit's reading
GLITCH_ROWS = 3
NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"


class Limit(NamedTuple):
    """The condition under which a unit has failed."""

    column: str
    comparison: str
    value: float

    @classmethod
    def parse(cls, failed_when: str) -> "Limit":
        """The limit in a text like "capacity < 1.4"."""
        match = re.fullmatch(rf"\s*(.+?)\s*([<>]=?)\s*({NUMBER})\s*", failed_when)
        if match is None:
            raise UserError(
                "data.failed_when must be like 'capacity < 1.4' or 'crack >= 20', "
                f"not {failed_when!r}."
            )
        return cls(match[1], match[2], float(match[3]))

    def margin(self, timeline: Timeline) -> np.ndarray:
        """[N] How far each reading still is from the limit; negative beyond it."""
        readings = timeline.numbers(names.need(self.column, timeline.table.columns))
        return readings - self.value if "<" in self.comparison else self.value - readings

    def is_down(self, margin: np.ndarray, new_margin: float) -> np.ndarray:
        """In one record: True from each crossing until the reading is as good as new again."""
        is_known = ~np.isnan(margin)
        known = margin[is_known]
        beyond = known <= 0 if "=" in self.comparison else known < 0
        beyond &= ~_glitches(known, beyond, new_margin)
        # Between the limit and a new unit's reading, a unit stays as it was.
        decides = beyond | (known > RENEWED * new_margin)
        latest_decision = np.maximum.accumulate(np.where(decides, np.arange(len(known)), 0))
        # A row without a reading is as the one before, and a unit starts out running.
        return np.append(False, beyond[latest_decision])[is_known.cumsum()]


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
