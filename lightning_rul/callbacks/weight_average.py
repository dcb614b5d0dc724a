"""A moving average of the weights."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lightning_rul.callbacks.watched import watched
from lightning_rul.errors import require


class WeightAverage(pl.Callback):
    """Validates, saves and ends with an exponential moving average of the model's parameters.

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
        self._awaits_layers = False

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        self._step = trainer.global_step
        self._follow(watched(trainer).predicting_parameters())
        self._put_in_module(averages=False)

    def _follow(self, parameters: dict[str, nn.Parameter]) -> None:
        """A lazy layer has no weights until its first batch."""
        self.in_module = {name: each for name, each in parameters.items() if not is_lazy(each)}
        self._awaits_layers = len(self.in_module) < len(parameters)
        self.aside = {
            name: self.aside.get(name, parameter).detach().to(parameter.device, copy=True)
            for name, parameter in self.in_module.items()
        }

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if self._awaits_layers:
            self._follow(watched(trainer).predicting_parameters())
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

    def averages(self) -> dict[str, Tensor]:
        """What a checkpoint must hold in place of the module's own weights.

        The module asks for them, because `save_weights_only` calls no callback.
        """
        return {} if self.module_holds_averages else self.aside
