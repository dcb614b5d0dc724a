"""The choices that fix a model's inputs and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from lightning_rul.features import history as in_time
from lightning_rul.features import row_history as in_rows
from lightning_rul.features.scaling import Scaling


@dataclass(frozen=True)
class FeatureSpec:
    """Which columns a model reads, how far back, and what its labels mean."""

    sensors: Sequence[str]
    settings: Sequence[str]
    window: int
    max_rul: float
    thresholds: Sequence[float]  # the RULs at or below which a unit is degrading, and critical
    history: bool
    # False under a calendar, where a record that starts in mid-life looks like a new unit's.
    ages_known: bool = True
    # Of the history's trailing means, as shares of the cap. None: it counts rows, as in format 1.
    spans: Sequence[float] | None = None
    screened: bool = False  # False in format 1, which takes every number for a reading
    running_when: str | None = None  # names the input that is 0 while the machine stands still
    scaling: Scaling = "z-score"

    @property
    def columns(self) -> list[str]:
        """The raw columns that the model reads, in order."""
        running = [self.running_when] if self.running_when else []
        return list(dict.fromkeys([*self.sensors, *self.settings, *running]))

    @property
    def clocks(self) -> int:
        """The channels that tell of time, and not of a sensor."""
        if not self.history:
            return 0
        return in_time.CLOCKS if self.spans else in_rows.CLOCKS

    @property
    def channels(self) -> int:
        """C of the windows [B, T, C]."""
        if not self.history:
            return len(self.sensors)
        per_sensor = in_time.channels_per_sensor(self.spans) if self.spans else in_rows.PER_SENSOR
        return per_sensor * len(self.sensors) + self.clocks

    @property
    def critical_rul(self) -> float:
        """The RUL at or below which a unit is critical."""
        return self.thresholds[1]

    def health(self, rul: Tensor) -> Tensor:
        """The health state at `rul`, as an index into `HEALTH_STATES`."""
        degrading, critical = self.thresholds
        return (rul <= degrading).long() + (rul <= critical)
