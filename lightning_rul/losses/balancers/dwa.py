"""Dynamic weight average (Liu, Johns and Davison, 2019)."""

import torch
from torch import Tensor

from lightning_rul.errors import require
from lightning_rul.losses.balancers.base import Balancer, Tasks


class DWA(Balancer):
    """softmax(r / temperature), where r is a task's loss in the last epoch over the one before.

    The weights sum to 1, like `lam_hs` and its complement, and not to N as in the paper.

    Args:
        temperature: The higher, the more equal the weights.
    """

    totals: Tensor  # [N + 1] this epoch's losses, and its steps
    means: Tensor  # [2, N] the mean losses of the last two epochs; NaN until there are two

    def __init__(self, temperature: float = 2.0) -> None:
        super().__init__()
        require(temperature > 0, f"DWA needs a temperature above 0, not {temperature}.")
        self.temperature = temperature
        self.set_tasks(2)

    def set_tasks(self, count: int) -> None:
        self.register_buffer("totals", torch.zeros(count + 1))
        self.register_buffer("means", torch.full((2, count), torch.nan))

    def forward(self, tasks: Tasks) -> tuple[Tensor, Tensor]:
        self.totals[:-1] += tasks.global_losses
        self.totals[-1:] += 1
        rates = (self.means[1] / self.means[0]).nan_to_num(nan=1.0, posinf=1.0)
        weights = torch.softmax(rates / self.temperature, 0)
        return (weights * tasks.losses).sum(), weights

    def end_epoch(self) -> None:
        self.means.copy_(torch.stack([self.means[1], self.totals[:-1] / self.totals[-1]]))
        self.totals.zero_()
