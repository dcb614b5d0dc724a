"""When a unit is down by `failed_when`: from the crossing of a limit until it is as new again."""

from typing import NamedTuple

import numpy as np

from lightning_rul.features.screen import RANGE_MARGIN, SENTINELS
from lightning_rul.tables import names
from lightning_rul.tables.condition import UNKNOWN, Comparison, Condition
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.timeline import Timeline

RENEWED = 0.75  # of the way back from the limit to a new unit's reading
GLITCH_ROWS = 3


class Evidence(NamedTuple):
    """What N rows show. Where they show neither, a unit stays as it was."""

    beyond: np.ndarray  # [N] the condition holds
    as_new: np.ndarray  # [N] nothing speaks against the unit being as good as new


def is_down(timeline: Timeline, schema: Schema, starts: np.ndarray) -> np.ndarray:
    """[N] Where the unit has failed and is not yet renewed. Each record `starts` [N] running."""
    condition = Condition.parse(str(schema.failed_when))

    def down(evidence: Evidence) -> np.ndarray:
        decides = evidence.beyond | evidence.as_new | starts
        return evidence.beyond[np.maximum.accumulate(np.where(decides, np.arange(len(starts)), 0))]

    def all_of(parts: list[Evidence]) -> Evidence:
        return Evidence(*np.all(parts, axis=0))

    def any_of(parts: list[Evidence]) -> Evidence:
        either = np.any([down(part) for part in parts], axis=0)
        return Evidence(either, ~either)

    parts = [_evidence(each, timeline, schema, starts) for each in condition.comparisons]
    return down(condition.combine(parts, all_of, any_of))


def is_measured(comparison: Comparison, schema: Schema) -> bool:
    """Whether it sets a limit to a reading, and does not ask for a state."""
    return comparison.is_limit and not names.find(comparison.column, schema.state_columns)


def margin_to_failure(limit: Comparison, timeline: Timeline, schema: Schema) -> np.ndarray:
    """[N] The margin of `limit`; NaN at a placeholder, and while the machine stands still."""
    readings = limit.readings(timeline.table)[timeline.rows]
    is_no_reading = _is_placeholder(readings)
    if schema.running_when:
        is_no_reading |= (
            Condition.parse(schema.running_when, "running_when").truth(timeline.table)[
                timeline.rows
            ]
            == 0
        )
    return np.where(is_no_reading, np.nan, limit.margin(readings))


def _evidence(
    comparison: Comparison, timeline: Timeline, schema: Schema, starts: np.ndarray
) -> Evidence:
    new_margin = schema.new_margins.get(str(comparison), np.inf)
    # A limit that new units meet too, such as a load, only says when the others count.
    if not is_measured(comparison, schema) or new_margin <= 0:
        truth = comparison.truth(timeline.table)[timeline.rows]
        # An empty cell shows no repair, unless the column is filled in only for events.
        is_known = truth != UNKNOWN
        return Evidence(truth == 1, is_known | ((truth == 0).mean() < 0.5))
    margin = margin_to_failure(comparison, timeline, schema)
    beyond = comparison.is_met(margin)
    known = np.flatnonzero(~np.isnan(margin))
    for rows in np.split(known, np.searchsorted(known, np.flatnonzero(starts)[1:])):
        beyond[rows] &= ~_glitches(margin[rows], beyond[rows], new_margin)
    return Evidence(beyond, margin > RENEWED * new_margin)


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
