"""A moving average of the weights."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lightning_rul.callbacks.watched import watched
from lightning_rul.errors import require


class WeightAverage(pl.Callback):
    """Validates, saves and ends with an exponential moving average of the network's parameters.

    Unlike Lightning's, it warms up, so an early validation does not see the untrained weights. It
    also leaves buffers such as the scaling and the calibration alone.

    Args:
        decay: The share of the average that a step keeps; after n steps, at most (1 + n)/(10 + n).
    """

    def __init__(self, decay: float) -> None:
        require(0 <= decay < 1, f"weight_average must lie in [0, 1), not {decay}.")
        self.decay = decay
        # The module holds either the trained weights or their averages, and the others are aside.
        self.in_module: dict[str, Tensor] = {}
        self.aside: dict[str, Tensor] = {}
        self.module_holds_averages = False
        self._step = 0

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        self._step = trainer.global_step
        self.in_module = dict(watched(trainer).network.main_parameters(prefix="network"))
        self.aside = {
            name: self.aside.get(name, parameter).detach().to(parameter.device, copy=True)
            for name, parameter in self.in_module.items()
        }
        self._put_in_module(averages=False)

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step > self._step:
            self._step = trainer.global_step
            decay = min(self.decay, (1 + self._step) / (10 + self._step))
            update = get_ema_multi_avg_fn(decay)
            update(list(self.aside.values()), list(self.in_module.values()), self._step)

    def on_validation_start(self, *_: Any) -> None:
        self._put_in_module(averages=True)

    def on_validation_end(self, *_: Any) -> None:
        self._put_in_module(averages=False)

    def on_train_end(self, *_: Any) -> None:
        self._put_in_module(averages=True)
        self.in_module = {}

    @torch.no_grad()
    def _put_in_module(self, averages: bool) -> None:
        if not self.in_module or averages == self.module_holds_averages:
            return
        for name, parameter in self.in_module.items():
            held = parameter.clone()
            parameter.copy_(self.aside[name])
            self.aside[name].copy_(held)
        self.module_holds_averages = averages

    def state_dict(self) -> dict[str, Any]:
        """The trained weights, which a resume carries on from."""
        trained = self.aside if self.module_holds_averages else self.in_module
        return {name: weights.detach() for name, weights in trained.items()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.aside = state_dict
        self.module_holds_averages = True

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if not self.module_holds_averages:
            checkpoint["state_dict"].update(self.aside)
