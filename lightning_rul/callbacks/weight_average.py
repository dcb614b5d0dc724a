"""A moving average of the weights."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from lightning_rul.errors import require


class WeightAverage(pl.Callback):
    """Validates, saves and ends with an exponential moving average of the network's parameters.

    Unlike Lightning's, it warms up, so an early validation does not see the untrained weights, and it leaves buffers
    such as the scaling and the calibration alone.

    Args:
        decay: The share of the average that a step keeps; after n steps, at most (1 + n) / (10 + n).
    """

    def __init__(self, decay: float) -> None:
        require(0 <= decay < 1, f"weight_average must lie in [0, 1), not {decay}.")
        self.decay = decay
        self.live: dict[str, Tensor] = {}  # the module's parameters
        self.other: dict[
            str, Tensor
        ] = {}  # the averages, or the trained weights while the module holds the averages
        self.averaged = False  # whether the module holds the averages
        self._step = 0

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self.live, self._step = (
            dict(pl_module.network.named_parameters(prefix="network")),
            trainer.global_step,
        )
        self.other = {
            name: self.other.get(name, p).detach().to(p.device, copy=True)
            for name, p in self.live.items()
        }
        self._hold(averages=False)

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step > self._step:
            self._step = trainer.global_step
            decay = min(self.decay, (1 + self._step) / (10 + self._step))
            get_ema_multi_avg_fn(decay)(
                list(self.other.values()), list(self.live.values()), self._step
            )

    def on_validation_start(self, *_: Any) -> None:
        self._hold(averages=True)

    def on_validation_end(self, *_: Any) -> None:
        self._hold(averages=False)

    def on_train_end(self, *_: Any) -> None:
        self._hold(averages=True)
        self.live = {}

    @torch.no_grad()
    def _hold(self, averages: bool) -> None:
        if self.live and averages != self.averaged:
            for name, parameter in self.live.items():
                held = parameter.clone()
                parameter.copy_(self.other[name])
                self.other[name].copy_(held)
            self.averaged = averages

    def state_dict(self) -> dict[str, Any]:
        """The trained weights, which a resume carries on from."""
        return {
            name: weights.detach()
            for name, weights in (self.other if self.averaged else self.live).items()
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.other, self.averaged = state_dict, True

    def on_save_checkpoint(self, _: Any, __: Any, checkpoint: dict[str, Any]) -> None:
        if not self.averaged:
            checkpoint["state_dict"].update(self.other)
