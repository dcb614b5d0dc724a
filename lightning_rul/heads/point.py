"""The default RUL head."""

import torch
from torch import Tensor, nn

from lightning_rul.common.cycles import time_scale
from lightning_rul.heads.base import Head, Targets


class PointHead(Head):
    """One RUL for each window, at the cost that the `error` slot gives its miss."""

    task = "rul"

    def layers(self, width: int) -> nn.Module:
        return LinearInCycles(width, 1)

    def outputs(self, raw: Tensor, max_rul: float) -> Tensor:
        return raw[:, 0] * time_scale(max_rul)

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        return targets.error(_miss_in_cycles(outputs, targets))

    def read(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"rul": outputs}

    def gradients(self, outputs: Tensor, targets: Targets) -> Tensor:
        """Per cycle and with their sign, as the book defines them."""
        slope = torch.func.grad(lambda miss: targets.error(miss).sum())
        return slope(_miss_in_cycles(outputs, targets))


class LinearInCycles(nn.Linear):
    """Starts near the mean label, and lets small weights reach the whole range of cycles."""

    def forward(self, input: Tensor) -> Tensor:
        return 80 + 50 * super().forward(input)


def _miss_in_cycles(rul: Tensor, targets: Targets) -> Tensor:
    return (rul - targets.rul) / time_scale(targets.max_rul)
