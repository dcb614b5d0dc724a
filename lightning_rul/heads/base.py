"""What every head is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from lightning_rul.losses import RULError


@dataclass(frozen=True)
class Targets:
    """The truth about B samples, in the data's unit of time."""

    rul: Tensor  # [B] capped; for a unit that still runs, partly the model's own estimate
    observed: Tensor  # [B] False where it is such an estimate
    health: Tensor  # [B] by the time that the unit is known to have had left
    max_rul: float
    error: RULError  # the module's `error` slot

    @classmethod
    def concatenate(cls, parts: Sequence["Targets"]) -> "Targets":
        """The targets of several batches as one."""
        return replace(
            parts[0],
            rul=torch.cat([part.rul for part in parts]),
            observed=torch.cat([part.observed for part in parts]),
            health=torch.cat([part.health for part in parts]),
        )


class Head(ABC):
    """A task's outputs, their loss, and what is read from them. It holds settings, not weights."""

    task = "rul"  # or "health": the option under which `--help` lists a shipped head

    @abstractmethod
    def layers(self, width: int) -> nn.Module:
        """New layers on the backbone's features [B, width]. They are trained and saved."""

    def outputs(self, raw: Tensor, max_rul: float) -> Tensor:
        """[B, ...] The outputs, from what the layers gave. Times are in the unit of `max_rul`."""
        return raw

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        """[B] Each sample's loss, before any weight."""

    @abstractmethod
    def read(self, outputs: Tensor) -> dict[str, Tensor]:
        """What users get, by name.

        The RUL head gives "rul" [B], and the health head "health" [B, 3]. Any other value [B]
        becomes a column of the predictions and an output of the ONNX file.
        """

    def gradients(self, outputs: Tensor, targets: Targets) -> Tensor:
        """[B] For `grad_tail/*`: the size of each sample's gradient on its outputs."""
        gradients = torch.func.grad(lambda outputs: self.loss(outputs, targets).sum())(outputs)
        return gradients.reshape(len(outputs), -1).norm(dim=1)
