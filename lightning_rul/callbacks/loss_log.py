"""The loss of every step, and the guard against a loss that is not finite."""

import math
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rul.callbacks.blocks import BlockLogger, Steps, step_means
from lightning_rul.errors import UserError


class NonFiniteError(UserError):
    """Training has diverged."""

    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"{what} not finite at step {step}, so training stopped. "
            "Earlier checkpoints are unchanged. Lower --model.optimizer.lr."
        )


class LossLog(BlockLogger):
    """Logs `train/loss`, each task's loss, and `train/lam_hs`: the health task's share of weight.

    A loss that is not finite stops the run at the end of its block, and nothing is saved after it.
    """

    def measure(self, trainer: pl.Trainer, steps: Steps) -> dict[str, Tensor]:
        own = torch.cat([step_means(steps, "total")[:, None], step_means(steps, "task_losses")], 1)
        loss, rul_loss, health_loss = trainer.strategy.reduce(own, reduce_op="mean").unbind(1)
        weights = step_means(steps, "task_weights")
        return {
            "train/loss": loss,
            "train/rul_loss": rul_loss,
            "train/health_loss": health_loss,
            "train/lam_hs": weights[:, 1] / weights.sum(1),
        }

    def inspect(self, numbers: list[int], values: dict[str, list[float]]) -> None:
        for number, loss in zip(numbers, values["train/loss"], strict=True):
            if not math.isfinite(loss):
                raise NonFiniteError("The loss is", number)

    def on_save_checkpoint(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Also check the weights: the last step can spoil them after a finite loss."""
        super().on_save_checkpoint(trainer, pl_module, checkpoint)
        finite = [parameter.isfinite().all() for parameter in pl_module.parameters()]
        if not torch.stack(finite).all():
            raise NonFiniteError("The weights are", trainer.global_step - 1)
