"""GradNorm (Chen, Badrinarayanan, Lee and Rabinovich, 2018)."""

import torch
from torch import Tensor, nn

from lightning_rul.errors import require
from lightning_rul.losses.balancers.base import Balancer, Tasks


class GradNorm(Balancer):
    """Learns weights w that bring each w |gradient| to mean(w |gradient|) r^alpha.

    r is a task's loss over its first loss, relative to the mean of all tasks. The weights are a
    softmax, which keeps them positive and normalised. The norms are those on the whole backbone.

    Args:
        alpha: How strongly the slower task is favoured.
    """

    first_losses: Tensor

    def __init__(self, alpha: float = 1.5) -> None:
        super().__init__()
        require(alpha >= 0, f"GradNorm needs an alpha of 0 or more, not {alpha}.")
        self.alpha = alpha
        self.set_tasks(2)

    def set_tasks(self, count: int) -> None:
        self.logits = nn.Parameter(torch.zeros(count))
        self.register_buffer("first_losses", torch.zeros(count))

    def forward(self, tasks: Tasks) -> tuple[Tensor, Tensor]:
        self.first_losses.copy_(
            torch.where(self.first_losses > 0, self.first_losses, tasks.global_losses)
        )
        progress = tasks.global_losses / self.first_losses
        weights = torch.softmax(self.logits, 0)
        weighted_norms = weights * tasks.gradients.norm(dim=1).nan_to_num(nan=0.0, posinf=0.0)
        relative_progress = (progress / progress.mean()).nan_to_num(nan=1.0)
        target = weighted_norms.detach().mean() * relative_progress**self.alpha
        imbalance = (weighted_norms - target).abs().sum()
        # The imbalance trains the weights alone, and adds nothing to the loss's value.
        total = (weights.detach() * tasks.losses).sum() + (imbalance - imbalance.detach())
        return total, weights.detach()
