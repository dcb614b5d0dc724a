"""The two tasks' unweighted gradients on the backbone."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rul.callbacks.blocks import BlockLogger, Steps, step_means
from lightning_rul.callbacks.watched import watched
from lightning_rul.errors import require


class TaskGradients(BlockLogger):
    """Logs `task_grad/rul_norm`, `health_norm` and `cosine` of the gradients on the backbone.

    Args:
        every_n_steps: Each measurement costs two backward passes, and on several ranks a reduction.
    """

    def __init__(self, every_n_steps: int = 25) -> None:
        super().__init__()
        require(every_n_steps > 0, f"every_n_steps must be above 0, not {every_n_steps}.")
        self.every_n_steps = every_n_steps
        self._values: Tensor | None = None

    def on_before_backward(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step % self.every_n_steps == 0:
            gradients = watched(trainer).tasks.gradients
            cosine = torch.cosine_similarity(gradients[:1], gradients[1:])
            self._values = torch.cat([gradients.norm(dim=1), cosine])

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, *_: Any
    ) -> None:
        if self._values is not None:
            super().on_train_batch_end(trainer, pl_module, {"values": self._values})
            self._values = None

    def measure(self, trainer: pl.Trainer, steps: Steps) -> dict[str, Tensor]:
        tags = "task_grad/rul_norm", "task_grad/health_norm", "task_grad/cosine"
        return dict(zip(tags, step_means(steps, "values").unbind(1), strict=True))
