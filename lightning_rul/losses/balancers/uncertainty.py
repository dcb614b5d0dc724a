"""Uncertainty weighting (Kendall, Gal and Cipolla, 2018)."""

import torch
from torch import Tensor, nn

from lightning_rul.losses.balancers.base import Balancer, Tasks


class UncertaintyWeighting(Balancer):
    """The sum over tasks of (exp(-s) loss + s) / 2, with a learnt log-variance s for each."""

    def __init__(self) -> None:
        super().__init__()
        self.set_tasks(2)

    def set_tasks(self, count: int) -> None:
        self.log_variance = nn.Parameter(torch.zeros(count))

    def forward(self, tasks: Tasks) -> tuple[Tensor, Tensor]:
        weights = torch.exp(-self.log_variance) / 2
        return (weights * tasks.losses + self.log_variance / 2).sum(), weights.detach()
