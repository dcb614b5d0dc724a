"""Whether the loss overshoots."""

from typing import Any

import pytorch_lightning as pl
from torch import Tensor

from lightning_rul.callbacks.blocks import BlockLogger, Steps, step_means
from lightning_rul.metrics import OvershootTracker


class Overshoot(BlockLogger):
    """Logs `overshoot/peak_over_final` and `overshoot/rebound` of the RUL loss, at every step.

    The total would not do: a balancer changes its weights, and can make it negative.

    Args:
        smoothing: Steps in the trailing mean that the rebound is measured on.
    """

    needs = "task_losses"

    def __init__(self, smoothing: int = 50) -> None:
        super().__init__()
        self.tracker = OvershootTracker(smoothing)

    def measure(self, trainer: pl.Trainer, steps: Steps) -> dict[str, Tensor]:
        losses = trainer.strategy.reduce(step_means(steps, "task_losses"), reduce_op="mean")[:, 0]
        return {f"overshoot/{name}": values for name, values in self.tracker.update(losses).items()}

    def state_dict(self) -> dict[str, Any]:
        return self.tracker.state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.tracker.state = state_dict
