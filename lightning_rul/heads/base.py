"""What every head is given, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from lightning_rul.common.distribution import FailureTime
from lightning_rul.errors import require
from lightning_rul.losses.rul_errors import ErrorFn


@dataclass(frozen=True)
class Targets:
    """The truth about B samples, in the data's unit of time."""

    rul: Tensor  # [B] capped; for a unit that still runs, what the model expects beyond `known_rul`
    known_rul: Tensor  # [B] capped; for such a unit, the time that it went on to run
    observed: Tensor  # [B] False where that is only a lower bound
    health: Tensor  # [B] by `known_rul`
    unit: Tensor  # [B] its number
    age: Tensor  # [B] since new
    condition: Tensor  # [B] the operating condition, from 0
    max_rul: float
    error: ErrorFn  # the module's `error` slot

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

    task: str | None = None  # its name in the tags. None: the class's, in small letters
    weight = 1.0  # of an extra task's loss, where `lam_hs` is a number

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


def heads_by_task(rul: Head | None, health: Head | None, extra: Sequence[Head]) -> dict[str, Head]:
    """The heads that a user has chosen."""
    heads = {task: head for task, head in (("rul", rul), ("health", health)) if head is not None}
    for head in (*heads.values(), *extra):
        require(
            isinstance(head, Head),
            f"A head must be an instance of lightning_rul.heads.Head, not {head!r}.",
        )
        require(
            not isinstance(head, nn.Module),
            f"{type(head).__name__} must not be an nn.Module. A head's weights go in its layers().",
        )
    for head in extra:
        is_named = head.task not in (None, "rul", "health")
        task = str(head.task) if is_named else type(head).__name__.lower()
        require(
            task not in ("rul", "health", *heads),
            f"Two heads have the task {task}. Give one another name in its `task`.",
        )
        require(head.weight >= 0, f"The weight of the {task} task must not be negative.")
        heads[task] = head
    return heads
