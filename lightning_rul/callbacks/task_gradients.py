"""The tasks' unweighted gradients on the backbone."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rul.callbacks.blocks import BlockLogger, Steps, step_means
from lightning_rul.callbacks.watched import watched
from lightning_rul.errors import require


class TaskGradients(BlockLogger):
    """Logs each task's `task_grad/*_norm` on the backbone, and the first two's `cosine`.

    Args:
        every_n_steps: A measurement costs each task a backward pass, and several ranks a reduction.
    """

    needs = "values"

    def __init__(self, every_n_steps: int = 25) -> None:
        super().__init__()
        require(every_n_steps > 0, f"every_n_steps must be above 0, not {every_n_steps}.")
        self.every_n_steps = every_n_steps
        self._values: Tensor | None = None

    def on_before_backward(self, trainer: pl.Trainer, *_: Any) -> None:
        tasks = watched(trainer).tasks
        if tasks and trainer.global_step % self.every_n_steps == 0:
            gradients = tasks.gradients
            cosine = torch.cosine_similarity(gradients[:1], gradients[1:2])
            self._values = torch.cat([gradients.norm(dim=1), cosine])

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if self._values is not None:
            self.keep(trainer, {"values": self._values})
            self._values = None

    def measure(self, trainer: pl.Trainer, steps: Steps) -> dict[str, Tensor]:
        names = [f"{task}_norm" for task in watched(trainer).network.heads]
        tags = [f"task_grad/{name}" for name in (*names, "cosine")]
        return dict(zip(tags, step_means(steps, "values").unbind(1), strict=True))
