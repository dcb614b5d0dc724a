"""Gradient-aware balanced adaptation, from the book."""

import torch
from torch import Tensor

from lightning_rul.errors import require
from lightning_rul.losses.balancers.base import Balancer, Tasks


class GABA(Balancer):
    """Each task's weight is the others' share of the gradient norm, averaged and floored.

    Args:
        warmup_steps: Steps with equal weights.
        beta: The decay of the moving average.
        floor: The least weight before renormalising.
    """

    average: Tensor

    def __init__(self, warmup_steps: int = 100, beta: float = 0.99, floor: float = 0.05) -> None:
        super().__init__()
        require(
            0 <= beta < 1 and 0 <= floor <= 0.5, "GABA needs beta in [0, 1) and floor in [0, 0.5]."
        )
        self.warmup_steps = warmup_steps
        self.beta = beta
        self.floor = floor
        self.set_tasks(2)

    def set_tasks(self, count: int) -> None:
        self.register_buffer("average", torch.full((count,), 1 / count))

    def forward(self, tasks: Tasks) -> tuple[Tensor, Tensor]:
        if tasks.step >= self.warmup_steps:
            norms = tasks.gradients.norm(dim=1)
            raw = (1 - norms / norms.sum()) / (len(norms) - 1)
            # Norms that are all 0, or that overflow in fp16, say nothing.
            self.average.lerp_(torch.where(raw.isfinite().all(), raw, self.average), 1 - self.beta)
        weights = self.average.clamp(min=self.floor)
        weights = weights / weights.sum()
        return (weights * tasks.losses).sum(), weights
