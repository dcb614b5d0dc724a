"""The loss of every step, and the guard against a loss that is not finite."""

import math

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rul.callbacks.blocks import BlockLogger, Steps, step_means
from lightning_rul.callbacks.watched import watched
from lightning_rul.errors import UserError


class NonFiniteError(UserError):
    """Training has diverged."""

    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"{what} not finite at step {step}, so training stopped. "
            "Earlier checkpoints are unchanged. Lower --model.optimizer.lr."
        )


class LossLog(BlockLogger):
    """Logs `train/loss`, each task's loss, and `train/lam_hs`: health's share beside the RUL.

    A loss that is not finite stops the run at the end of its block, and nothing is saved after it.
    """

    needs = "loss"

    def measure(self, trainer: pl.Trainer, steps: Steps) -> dict[str, Tensor]:
        # Lightning has divided each batch's loss among the accumulated ones.
        own = {"train/loss": step_means(steps, "loss").flatten() * trainer.accumulate_grad_batches}
        shares = {}
        if all("task_losses" in batch for step in steps for batch in step):
            tags = [f"train/{task}_loss" for task in watched(trainer).network.heads]
            own |= zip(tags, step_means(steps, "task_losses").unbind(1), strict=True)
            weights = step_means(steps, "task_weights")
            shares["train/lam_hs"] = weights[:, 1] / weights[:, :2].sum(1)
        means = trainer.strategy.reduce(torch.stack(list(own.values())), reduce_op="mean")
        return dict(zip(own, means, strict=True)) | shares

    def inspect(self, numbers: list[int], values: dict[str, list[float]]) -> None:
        for number, loss in zip(numbers, values["train/loss"], strict=True):
            if not math.isfinite(loss):
                raise NonFiniteError("The loss is", number)
