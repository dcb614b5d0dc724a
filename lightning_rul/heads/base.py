"""What every head is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from lightning_rul.common.distribution import FailureTime
from lightning_rul.losses import RULError


@dataclass(frozen=True)
class Targets:
    """The truth about B samples, in the data's unit of time."""

    rul: Tensor  # [B] capped; for a unit that still runs, what the model expects beyond `known_rul`
    known_rul: Tensor  # [B] capped; for such a unit, the time that it went on to run
    observed: Tensor  # [B] False where that is only a lower bound
    health: Tensor  # [B] by `known_rul`
    max_rul: float
    error: RULError  # the module's `error` slot

    @classmethod
    def concatenate(cls, parts: Sequence["Targets"]) -> "Targets":
        """The targets of several batches as one."""
        joined: dict[str, Any] = {
            name: torch.cat([getattr(part, name) for part in parts]) for name in parts[0]._tensors()
        }
        return replace(parts[0], **joined)

    def select(self, index: Tensor) -> "Targets":
        """The targets at `index`."""
        chosen: dict[str, Any] = {name: values[index] for name, values in self._tensors().items()}
        return replace(self, **chosen)

    def _tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}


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

        The RUL head gives "rul" [B]. A health head may give the probabilities "health" [B, 3]. Any
        other value [B] becomes a column of the predictions and an output of the ONNX file.
        """

    def distribution(self, outputs: Tensor) -> FailureTime | None:
        """A health head's distribution of the time to failure, if it predicts one."""
        return None

    def gradients(self, outputs: Tensor, targets: Targets) -> Tensor:
        """[B] For `grad_tail/*`: the size of each sample's gradient on its outputs."""
        gradients = torch.func.grad(lambda outputs: self.loss(outputs, targets).sum())(outputs)
        return gradients.reshape(len(outputs), -1).norm(dim=1)
