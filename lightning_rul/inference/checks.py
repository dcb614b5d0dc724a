"""Finding the warnings that a table's predictions call for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from lightning_rul.data.windows import BLOCK_ROWS
from lightning_rul.errors import UserError
from lightning_rul.features.timing import (
    FEW_ROWS,
    MOST_STEPS,
    RECENT_ROWS,
    SPACING_TOLERANCE,
    Timing,
)
from lightning_rul.fleet import Fleet
from lightning_rul.inference.warnings import Code, PredictionWarning
from lightning_rul.model.calibration import Calibration, lives_needed
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.model.network import RULNetwork
from lightning_rul.tables import names
from lightning_rul.tables.read import Records
from lightning_rul.tables.readings import inputs_of
from lightning_rul.tables.timeline import seconds_since_first
from lightning_rul.tables.values import is_dates

STALE_AFTER = 0.2  # of the cap
BLANK_ROWS = 3
ROWS_TO_JUDGE_SPACING = 3

Warnings = Iterator[PredictionWarning]


@dataclass(frozen=True)
class Checks:
    """The checks of the predictions at `rows` of `fleet`, which has every row of `records`."""

    checkpoint: Checkpoint
    network: RULNetwork
    records: Records
    fleet: Fleet
    timing: Timing
    rows: np.ndarray
    level: float

    def warnings(self) -> list[PredictionWarning]:
        """Those that concern any row."""
        found = [
            *self._readings(),
            *self._columns(),
            *self._lives(),
            *self._calibration(),
            *self._spacing(),
            *self._staleness(),
            *self._training(),
        ]
        return [warning for warning in found if warning.rows.any()]

    def _readings(self) -> Warnings:
        spec = self.network.spec
        fleet = self.fleet
        blocks = [
            self.network.preprocessor.unfamiliar(fleet.readings[span], fleet.position[span])
            for span in fleet.spans(BLOCK_ROWS)
        ]
        unseen, outside, far = (torch.cat(parts).numpy() for parts in zip(*blocks, strict=True))
        yield PredictionWarning(Code.UNSEEN_CONDITION, self._within(spec.window, unseen))

        # In an unseen condition, no reading can be judged.
        outside &= ~unseen[:, None]
        far &= ~unseen[:, None]
        known = ~np.isnan(fleet.readings.numpy())
        for index in np.flatnonzero(outside.any(0)).tolist():
            is_wild = self._within(spec.window, far[:, index])
            # In another unit of measure, a sensor can also stay just a little outside.
            was_inside = self._within(RECENT_ROWS, known[:, index] & ~outside[:, index])
            was_outside = self._within(RECENT_ROWS, outside[:, index])
            stays_outside = was_outside & ~was_inside & (self._position >= FEW_ROWS)
            sensor = spec.sensors[index]
            yield PredictionWarning(Code.OUT_OF_RANGE, is_wild | stays_outside, sensor=sensor)
        for index in np.flatnonzero(~known.all(0)).tolist():
            is_blank = ~self._within(BLANK_ROWS, known[:, index])
            yield PredictionWarning(Code.NO_RECENT_VALUE, is_blank, column=spec.columns[index])

    def _columns(self) -> Warnings:
        schema = self.records.schema
        timeline = self.records.lives.timeline
        for name, value in schema.constants.items():
            if column := names.find(name, timeline.table.columns):
                changed = np.abs(timeline.numbers(column)[self.rows] - value) > 0.01 * abs(value)
                yield PredictionWarning(Code.CONSTANT_CHANGED, changed, column=name, value=value)
        for name in schema.categories:
            inputs = inputs_of([name], schema.categories)
            if set(inputs) <= set(self.fleet.columns):
                matches_none = (self.fleet.column(inputs).sum(1) == 0).numpy()[self.rows]
                yield PredictionWarning(Code.UNSEEN_CATEGORY, matches_none, column=name)

    def _lives(self) -> Warnings:
        lives = self.records.lives
        timeline = lives.timeline
        restarts = timeline.starts & (np.diff(timeline.unit, prepend=-1) == 0)
        last_unit_to_restart = np.maximum.accumulate(np.where(restarts, timeline.unit, -1))
        has_restarted = last_unit_to_restart[self.rows] == timeline.unit[self.rows]
        yield PredictionWarning(Code.TIME_RESTARTED, has_restarted)
        yield PredictionWarning(Code.FEW_ROWS, self._position < FEW_ROWS, count=FEW_ROWS)
        life = self.fleet.life.numpy()[self.rows]
        has_failed = lives.failed[life] & (timeline.time[self.rows] >= lives.end[life])
        yield PredictionWarning(Code.FAILED, has_failed)

    def _calibration(self) -> Warnings:
        calibration = self.network.calibration
        evidence = calibration.evidence_for(self.timing.extent(torch.from_numpy(self.rows))).numpy()
        needed = lives_needed(self.level)
        for count in np.unique(evidence[evidence < needed]):
            yield PredictionWarning(
                Code.LITTLE_CALIBRATION,
                evidence == count,
                percent=100 * self.level,
                needed=needed,
                what=calibration.counts,
                count=count,
            )
        if isinstance(calibration, Calibration) and calibration.sensor_share == 0:
            yield PredictionWarning(Code.AGE_ALONE, np.ones(len(self.rows), bool))

    def _spacing(self) -> Warnings:
        trained = self.network.preprocessor.row_spacing
        dense = self.timing.recent_spacing < trained.narrowest / SPACING_TOLERANCE
        sparse = self.timing.sparseness > SPACING_TOLERANCE
        unusual = (sparse | dense).numpy()[self.rows]
        can_judge = self._position >= ROWS_TO_JUDGE_SPACING
        yield PredictionWarning(Code.UNUSUAL_SPACING, unusual & can_judge)
        longest = max(MOST_STEPS * trained.usual, SPACING_TOLERANCE * trained.longest_gap)
        is_long = (self.timing.gap > longest).numpy()
        yield PredictionWarning(Code.LONG_GAP, self._within(len(self.fleet), is_long))

    def _staleness(self) -> Warnings:
        calendar = _calendar(self.records)
        if calendar is not None:
            is_latest = self.records.lives.timeline.is_latest[self.rows]
            behind = np.nanmax(calendar) - calendar[self.rows]
            is_stale = behind > STALE_AFTER * self.network.spec.max_rul
            yield PredictionWarning(Code.STALE, is_latest & is_stale)

    def _training(self) -> Warnings:
        every_row = np.ones(len(self.rows), bool)
        if self.checkpoint.provenance.simulated:
            yield PredictionWarning(Code.SIMULATED, every_row)
        if task := self.checkpoint.untrained_task:
            yield PredictionWarning(Code.UNTRAINED_TASK, every_row, task=task)

    @cached_property
    def _position(self) -> np.ndarray:
        return self.fleet.position.numpy()[self.rows]

    def _within(self, span: int, flags: np.ndarray) -> np.ndarray:
        """Whether any of the `span` rows of the same life up to each prediction has its flag."""
        if not flags.any():
            return np.zeros(len(self.rows), bool)
        total = flags.cumsum()
        start = self.rows - np.minimum(self._position, span - 1)
        return (total[self.rows] > total[start]) | flags[start]


def _calendar(records: Records) -> np.ndarray | None:
    """[N] When each row was taken, in the RUL's unit: by its time or, beside ages, by a date."""
    schema = records.schema
    timeline = records.lives.timeline
    if not schema.time_is_age:
        return timeline.time
    same_life = ~records.lives.starts[1:]
    for name in names.usual("time", timeline.table.columns):
        if name == schema.time_column or not is_dates(timeline.table[name]):
            continue
        try:
            seconds = seconds_since_first(timeline.table[name], schema.day_first)[timeline.rows]
        except UserError:  # dates that the model does not need may be ambiguous
            continue
        seconds_lived = np.nansum(np.diff(seconds)[same_life])
        if seconds_lived > 0:
            return seconds * np.diff(timeline.time)[same_life].sum() / seconds_lived
    return None
