"""What the callbacks know of the module that they watch."""

from typing import Protocol, cast

import pytorch_lightning as pl

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.provenance import Provenance
from lightning_rul.losses.balancers import Tasks
from lightning_rul.losses.weight_fn import WeightFn
from lightning_rul.metrics import Outcomes
from lightning_rul.model.network import RULNetwork


class WatchedModule(Protocol):
    """The parts of `DualTaskModule` that callbacks read."""

    data: WindowDataModule
    network: RULNetwork
    provenance: Provenance
    sample_weight: WeightFn
    tasks: Tasks
    outcomes: Outcomes
    scores: dict[str, float]
    current_scores: dict[str, float]

    def describe(self) -> dict[str, str]:
        """What each slot holds, in words."""


def watched(trainer: pl.Trainer) -> WatchedModule:
    """The trainer's module."""
    return cast(WatchedModule, trainer.lightning_module)
