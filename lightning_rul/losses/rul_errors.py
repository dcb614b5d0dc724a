"""What a miss d = prediction - truth costs. d is in cycles: 1/125 of the cap."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lightning_rul.common.cycles import NASA_EARLY, NASA_LATE
from lightning_rul.common.formulas import nasa_exponent
from lightning_rul.errors import UserError, require

# With `Tensor` as the result, jsonargparse would refuse error classes.
ErrorFn = Callable[[Tensor], Any]


class RULError(ABC):
    """An error that any sample weight can multiply."""

    @abstractmethod
    def __call__(self, miss: Tensor) -> Tensor:
        """The cost of each element of `miss`, which must depend on that element alone."""


@dataclass(frozen=True)
class SquaredError(RULError):
    """d^2."""

    def __call__(self, miss: Tensor) -> Tensor:
        return miss.square()


@dataclass(frozen=True)
class NASAError(RULError):
    """The NASA score: exp(-d / early) - 1 if early, exp(d / late) - 1 if late. It brings caution.

    Args:
        early: The scale of early misses.
        late: The scale of late misses. The smaller, the dearer.
        linear_above: The exponent from which the cost is linear, to keep gradients finite.
    """

    early: float = NASA_EARLY
    late: float = NASA_LATE
    linear_above: float = 4.0

    def __post_init__(self) -> None:
        require(min(self.early, self.late) > 0, "NASAError needs early and late above 0.")
        require(0 < self.linear_above <= 30, "NASAError needs linear_above between 0 and 30.")

    def __call__(self, miss: Tensor) -> Tensor:
        exponent = nasa_exponent(miss, self.early, self.late)
        curved = exponent.clamp(max=self.linear_above)
        return curved.exp() * (1 + exponent - curved) - 1


@dataclass(frozen=True)
class FocalError(RULError):
    """(1 - exp(-|d| / scale))^gamma d^2: samples that are already close count less.

    Args:
        gamma: How strongly small misses are discounted. 0 gives the squared error.
        scale: The miss below which a sample counts as easy.
    """

    gamma: float = 2.0
    scale: float = 10.0

    def __post_init__(self) -> None:
        require(
            self.gamma >= 0 and self.scale > 0,
            "FocalError needs gamma of 0 or more, and scale above 0.",
        )

    def __call__(self, miss: Tensor) -> Tensor:
        hardness = -torch.expm1(-miss.abs() / self.scale)
        hardness = hardness.clamp(min=1e-12)  # a root's slope at 0 is infinite
        return hardness.pow(self.gamma) * miss.square()


def check_error(error: ErrorFn, device: torch.device) -> None:
    """Refuse an `error` that does not give each miss its own cost, and so cancels the weights."""
    rule = "model.error must take a tensor of misses and give the cost of each, but it"
    miss = torch.linspace(-50, 50, 11, device=device)
    try:
        cost = error(miss)
        of_the_first = error(miss[:3])
    except TypeError as cause:
        raise UserError(f"{rule} raised {cause!r}.") from cause
    shape = list(getattr(cost, "shape", ()))
    require(shape == [len(miss)], f"{rule} gave the shape {shape} for {len(miss)} misses.")
    is_own = torch.allclose(cost[:3], of_the_first, equal_nan=True)
    require(is_own, f"{rule} mixes the misses of a batch.")
