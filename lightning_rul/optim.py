"""The optimiser and the learning-rate schedules of the shipped configs."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lightning_rul.errors import require

__all__ = ["FusedAdamW", "OneCycle", "WarmupPlateau"]

OPEN_RISE = 50  # steps, in a run without a set length


class FusedAdamW(torch.optim.AdamW):
    """AdamW on the fused kernel, in every precision and with clipping.

    `AdamW(fused=True)` announces that it unscales fp16 gradients itself. Lightning then leaves them
    scaled, and refuses to clip. Choosing the kernel after construction avoids both.

    Args:
        params: The parameters or groups to train.
        lr: The learning rate; under a schedule, its peak.
        weight_decay: The decoupled weight decay.
    """

    def __init__(self, params: Iterable[Any], lr: float = 5e-3, weight_decay: float = 0.05) -> None:
        require(
            lr > 0 and weight_decay >= 0,
            f"Give lr above 0 and weight_decay from 0, not {lr} and {weight_decay}.",
        )
        super().__init__(params, lr=lr, weight_decay=weight_decay)
        for group in self.param_groups:
            group["fused"] = True


class OneCycle(LRScheduler):
    """A cosine rise from 1/25 of the optimiser's rate, then a cosine fall to 0 at the last step.

    The length comes from the trainer, also on a resume, so a run can be made longer. A run
    without a set length rises for 50 steps and then stays, and its weight average does the calming.

    Args:
        optimizer: The optimiser to schedule.
        warmup: The share of the steps spent rising.
    """

    total_steps = math.inf

    def __init__(self, optimizer: Optimizer, warmup: float = 0.15) -> None:
        require(0 < warmup < 1, f"scheduler.warmup must lie between 0 and 1, not {warmup}.")
        self.warmup = warmup
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        rise = OPEN_RISE if self.total_steps == math.inf else self.warmup * self.total_steps
        if self.last_epoch < rise:
            factor = 1 - 0.96 * math.cos(math.pi / 2 * self.last_epoch / rise) ** 2
        else:
            fallen = min((self.last_epoch - rise) / (self.total_steps - rise), 1)
            factor = math.cos(math.pi / 2 * fallen) ** 2
        return [factor * lr for lr in self.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().state_dict().items() if name != "total_steps"
        }


class WarmupPlateau(ReduceLROnPlateau):
    """The book's schedule: a rise from a tenth of the rate, then halving when `val/rmse` stalls.

    Args:
        optimizer: The optimiser to schedule.
        warmup_epochs: Epochs of the rise.
        patience: Epochs without a new best before each halving.
        min_lr: The lowest rate.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        warmup_epochs: int = 10,
        patience: int = 30,
        min_lr: float = 5e-6,
    ) -> None:
        super().__init__(optimizer, factor=0.5, patience=patience, min_lr=min_lr)
        self.warmup_epochs = warmup_epochs
        self.peaks = [group["lr"] for group in optimizer.param_groups]
        self._warm_up()

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        super().step(metrics)
        self._warm_up()

    def _warm_up(self) -> None:
        if self.warmup_epochs > 0 and self.last_epoch <= self.warmup_epochs:
            for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
                group["lr"] = peak * (0.1 + 0.9 * self.last_epoch / self.warmup_epochs)
