"""What the callbacks know of the module that they watch."""

from typing import Any, Protocol, cast

import pytorch_lightning as pl
from torch import nn

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.plain_windows import PlainWindows
from lightning_rul.data.provenance import Provenance
from lightning_rul.losses.balancers import Tasks
from lightning_rul.losses.weight_fn import SampleWeight
from lightning_rul.metrics import Outcomes
from lightning_rul.model.network import RULNetwork


class WatchedModule(Protocol):
    """The parts of `DualTaskModule` that callbacks read."""

    data: WindowDataModule | PlainWindows
    network: RULNetwork
    provenance: Provenance
    sample_weight: SampleWeight
    tasks: Tasks | None
    step_record: dict[str, Any]
    outcomes: Outcomes
    scores: dict[str, float]
    validated: dict[str, float]

    def hyperparameters(self) -> dict[str, Any]:
        """The module's settings as numbers and words."""

    def predicting_parameters(self) -> dict[str, nn.Parameter]:
        """By name, the parameters that the optimiser trains, but for those of the loss."""


def watched(trainer: pl.Trainer) -> WatchedModule:
    """The trainer's module."""
    return cast(WatchedModule, trainer.lightning_module)
