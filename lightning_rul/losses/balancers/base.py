"""What a balancer sees and returns. Of the N tasks, the RUL comes first and health second."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from lightning_rul.errors import require


@dataclass
class Tasks:
    """The tasks at one training step."""

    losses: Tensor  # [N] on this rank, with their graph
    shared: Sequence[Tensor]  # the backbone's parameters
    step: int
    mean_over_ranks: Callable[[Tensor], Tensor] = lambda values: values

    @cached_property
    def global_losses(self) -> Tensor:
        """[N] The losses of the global batch, without a graph."""
        return self.mean_over_ranks(self.losses.detach().clone())

    @cached_property
    def gradients(self) -> Tensor:
        """[N, P] Each task's unweighted, unscaled gradient on `shared`, over the global batch."""
        shared = [parameter for parameter in self.shared if parameter.requires_grad]
        require(shared, "Task gradients need a backbone with trainable parameters.")
        with torch.autocast(self.losses.device.type, enabled=False):
            per_task = [
                torch.autograd.grad(loss, shared, retain_graph=True, materialize_grads=True)
                for loss in self.losses
            ]
        vectors = [torch.cat([part.flatten() for part in task]) for task in per_task]
        return self.mean_over_ranks(torch.stack(vectors))


class Balancer(nn.Module, ABC):
    """Turns the task losses into one. Its buffers are saved, and its parameters are trained."""

    @abstractmethod
    def forward(self, tasks: Tasks) -> tuple[Tensor, Tensor]:
        """The total loss, and the [N] weights that it gives the tasks."""

    def set_tasks(self, count: int) -> None:
        """Make any state for `count` tasks. Called before training if there are more than two."""

    def end_epoch(self) -> None:
        """Called after each training epoch."""


class Fixed(Balancer):
    """(1 - lam_hs) RUL loss + lam_hs health loss: what a number in the `lam_hs` slot means.

    Args:
        lam_hs: The weight of the health task.
    """

    weights: Tensor

    def __init__(self, lam_hs: float) -> None:
        super().__init__()
        require(0 <= lam_hs <= 1, f"lam_hs must lie between 0 and 1, not {lam_hs}.")
        self.lam_hs = lam_hs
        self.register_buffer("weights", torch.tensor([1.0 - lam_hs, lam_hs]), persistent=False)

    def add_weights(self, extra: Sequence[float]) -> None:
        """Give the tasks after the first two these weights."""
        self.weights = torch.cat([self.weights[:2], self.weights.new_tensor(extra)])

    def forward(self, tasks: Tasks) -> tuple[Tensor, Tensor]:
        # A task with weight 0 stays in the graph: DDP expects a gradient for every parameter.
        return (self.weights * tasks.losses).sum(), self.weights
