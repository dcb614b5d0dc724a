"""The simulated fleet as a data module."""

from typing import Any

import torch

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.simulator import SENSORS, SETTINGS, simulate_fleet
from lightning_rul.errors import require
from lightning_rul.fleet.fleet import Fleet


class SimulatedDataModule(WindowDataModule):
    """Simulated machines. Results on them say nothing about real ones."""

    simulated = True

    def __init__(self, units: int = 100, test_units: int = 40, **kwargs: Any) -> None:
        """Choose the size of the fleet. As with real data, every seed gets the same machines.

        Args:
            units: Machines that run to failure.
            test_units: Other machines, whose records stop at a random cycle.
            **kwargs: The settings of any fleet.
        """
        super().__init__(**kwargs)
        require(units > 0 and test_units > 0, "data.units and data.test_units must be above 0.")
        self.units = units
        self.test_units = test_units

    @property
    def label(self) -> str:
        """Always "simulated"."""
        return "simulated"

    def inputs(self) -> tuple[list[str], list[str]]:
        """All sensors and settings."""
        return SENSORS, SETTINGS

    def read_fleet(self) -> Fleet:
        """Whole lives."""
        return _whole_lives(self.units, seed=0)

    def read_test_fleet(self) -> Fleet:
        """Lives watched for 20 to 98% of their length."""
        fleet = _whole_lives(self.test_units, seed=1)
        generator = torch.Generator().manual_seed(1)
        watched = torch.empty(self.test_units).uniform_(0.2, 0.98, generator=generator)
        return fleet.take(torch.arange(self.test_units), keep=(watched * fleet.lengths).long())


def _whole_lives(units: int, seed: int) -> Fleet:
    table = simulate_fleet(units, seed)
    return Fleet.from_rows(table["unit"], table["cycle"], table[SETTINGS + SENSORS]).failing_after()
