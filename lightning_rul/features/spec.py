"""The choices that fix a model's inputs and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from lightning_rul.features.history import CLOCKS, PER_SENSOR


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

    @property
    def columns(self) -> list[str]:
        """The raw columns that the model reads, in order."""
        return list(dict.fromkeys([*self.sensors, *self.settings]))

    @property
    def clocks(self) -> int:
        """The channels that tell of time, and not of a sensor."""
        return CLOCKS if self.history else 0

    @property
    def channels(self) -> int:
        """C of the windows [B, T, C]."""
        per_sensor = PER_SENSOR if self.history else 1
        return per_sensor * len(self.sensors) + self.clocks

    @property
    def critical_rul(self) -> float:
        """The RUL at or below which a unit is critical."""
        return self.thresholds[1]

    def health(self, rul: Tensor) -> Tensor:
        """The health state at `rul`, as an index into `HEALTH_STATES`."""
        degrading, critical = self.thresholds
        return (rul <= degrading).long() + (rul <= critical)
