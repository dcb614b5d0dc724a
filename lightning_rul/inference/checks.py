"""The warnings of a table's predictions: those of its records, and those that need the table."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lightning_rul.errors import UserError
from lightning_rul.features.timing import Extent
from lightning_rul.fleet import Fleet
from lightning_rul.inference.record_checks import Flags
from lightning_rul.inference.warnings import Code, PredictionWarning, of_columns
from lightning_rul.model.calibration import Calibration, lives_needed
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.model.network import RULNetwork
from lightning_rul.tables import names
from lightning_rul.tables.read import Records
from lightning_rul.tables.readings import inputs_of
from lightning_rul.tables.timeline import seconds_since_first
from lightning_rul.tables.values import is_dates

STALE_AFTER = 0.2  # of the cap

Warnings = Iterator[PredictionWarning]


@dataclass(frozen=True)
class Checks:
    """The checks of the predictions at `rows` of `fleet`, which has every row of `records`."""

    checkpoint: Checkpoint
    network: RULNetwork
    records: Records
    fleet: Fleet
    rows: np.ndarray
    extent: Extent  # at those rows
    flags: Flags  # at those rows
    level: float

    def warnings(self) -> list[PredictionWarning]:
        """Those that concern any row."""
        found = [
            *self._flagged(),
            *self._columns(),
            *self._lives(),
            *self._calibration(),
            *self._staleness(),
            *self._training(),
        ]
        in_order = sorted(found, key=lambda warning: list(Code).index(warning.code))
        return [warning for warning in in_order if warning.rows.any()]

    def _flagged(self) -> Warnings:
        few_rows = int(self.network.preprocessor.screen.few_rows)
        for code, flags in self.flags.items():
            if flags.dim() == 2:
                yield from of_columns(code, flags.numpy(), self.network.spec.columns)
            else:
                yield PredictionWarning(code, flags.numpy(), count=few_rows)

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
        life = self.fleet.life.numpy()[self.rows]
        has_failed = lives.failed[life] & (timeline.time[self.rows] >= lives.end[life])
        if timeline.renewals and not self.records.schema.time_is_age:  # since its last reading
            has_failed |= (timeline.is_latest & timeline.renewals.is_failure)[self.rows]
        yield PredictionWarning(Code.FAILED, has_failed)
        if timeline.renewals:
            has_ended = (timeline.is_latest & ~np.isnan(timeline.renewals.time))[self.rows]
            yield PredictionWarning(Code.RENEWED, has_ended & ~has_failed)

    def _calibration(self) -> Warnings:
        calibration = self.network.calibration
        evidence = calibration.evidence_for(self.extent).numpy()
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
