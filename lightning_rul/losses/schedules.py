"""Per-sample weights w(y) of the true, capped RUL y. R is the cap."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from lightning_rul.common.cycles import MAX_RUL, time_scale
from lightning_rul.errors import require
from lightning_rul.losses.weight_fn import WeightFn, with_cap

# The book's regimes.
STABLE_W_MAX = 3
MARGINAL_W_MAX = 5


class Schedule(ABC):
    """A weight for each RUL. Any callable serves too, but a subclass has a bare name in YAML."""

    max_rul: float | None = None  # a module sets it to the data's cap, unless the user has

    @abstractmethod
    def __call__(self, rul: Tensor) -> Tensor:
        """Weights in the shape of `rul`."""

    @property
    def cap(self) -> float:
        """R."""
        return self.max_rul or MAX_RUL

    def __repr__(self) -> str:
        values = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name != "max_rul" and value is not None
        )
        return f"{type(self).__name__}({', '.join(values)})"


class Constant(Schedule):
    """w = w0: the plain error.

    Args:
        w0: The weight of every sample.
    """

    def __init__(self, w0: float = 1.0) -> None:
        self.w0 = w0

    def __call__(self, rul: Tensor) -> Tensor:
        return torch.ones_like(rul) * self.w0


class LinearDecay(Schedule):
    """w = w_max - (w_max - 1) clip(y, 0, R) / R: the AMNL weight.

    Args:
        w_max: The weight at failure: the cost of a late warning over that of an early one.
        max_rul: R. Null: the data's cap.
    """

    def __init__(self, w_max: float = 2.0, max_rul: float | None = None) -> None:
        require(1 <= w_max < math.inf, f"w_max must be 1 or more, not {w_max}.")
        require(max_rul is None or max_rul > 0, f"max_rul must be above 0, not {max_rul}.")
        self.w_max = w_max
        self.max_rul = max_rul

    def __call__(self, rul: Tensor) -> Tensor:
        return self.w_max - rul.clamp(0, self.cap) * ((self.w_max - 1) / self.cap)

    @property
    def regime(self) -> str:
        """What the book says of this w_max."""
        if self.w_max <= STABLE_W_MAX:
            return "the book's stable regime"
        regime = "marginal" if self.w_max <= MARGINAL_W_MAX else "unstable"
        return (
            f"the book's {regime} regime; above {STABLE_W_MAX} it advises "
            "--model.error NASAError or FocalError in place of a larger weight"
        )


class CostRatio(LinearDecay):
    """The AMNL weight with w_max = late_cost / early_cost.

    Args:
        late_cost: The cost of a warning that comes too late.
        early_cost: The cost of one that comes as much too early.
        max_rul: R. Null: the data's cap.
    """

    def __init__(
        self, late_cost: float, early_cost: float = 1.0, max_rul: float | None = None
    ) -> None:
        require(
            0 < early_cost <= late_cost,
            f"Costs need 0 < early_cost <= late_cost, not {early_cost}, {late_cost}.",
        )
        super().__init__(late_cost / early_cost, max_rul)


class ExponentialDecay(Schedule):
    """w = 1 + exp(-beta y / R).

    Args:
        beta: How fast the extra weight fades.
        max_rul: R. Null: the data's cap.
    """

    def __init__(self, beta: float = 2.0, max_rul: float | None = None) -> None:
        self.beta = beta
        self.max_rul = max_rul

    def __call__(self, rul: Tensor) -> Tensor:
        return 1 + torch.exp(-self.beta * rul / self.cap)


class SigmoidDecay(Schedule):
    """w = 1 + sigmoid(-k (y - y_mid)).

    Args:
        k: The steepness. Null: 0.1 at R = 125, and in inverse proportion to R.
        y_mid: The RUL with half the extra weight. Null: 40 per 125 of R.
        max_rul: R. Null: the data's cap.
    """

    def __init__(
        self, k: float | None = None, y_mid: float | None = None, max_rul: float | None = None
    ) -> None:
        self.k = k
        self.y_mid = y_mid
        self.max_rul = max_rul

    def __call__(self, rul: Tensor) -> Tensor:
        k = 0.1 / time_scale(self.cap) if self.k is None else self.k
        y_mid = 40 * time_scale(self.cap) if self.y_mid is None else self.y_mid
        return 1 + torch.sigmoid(-k * (rul - y_mid))


class Step(Schedule):
    """w = w_max where y < threshold, else 1.

    Args:
        w_max: The weight near failure.
        threshold: Null: 50 per 125 of R.
        max_rul: R. Null: the data's cap.
    """

    def __init__(
        self, w_max: float = 2.0, threshold: float | None = None, max_rul: float | None = None
    ) -> None:
        self.w_max = w_max
        self.threshold = threshold
        self.max_rul = max_rul

    def __call__(self, rul: Tensor) -> Tensor:
        threshold = 50 * time_scale(self.cap) if self.threshold is None else self.threshold
        return torch.where(rul < threshold, float(self.w_max), 1.0)


class Flipped(Schedule):
    """w = schedule(limit - y), for a target that is dangerous when high, like a crack's length.

    Args:
        schedule: The weights to flip. Its R is the limit, unless it has its own.
        limit: The value at which the part fails. Null: the data's cap.
    """

    def __init__(
        self, schedule: Schedule | WeightFn = LinearDecay(), limit: float | None = None
    ) -> None:
        self.schedule = schedule
        self.limit = limit

    def __call__(self, rul: Tensor) -> Tensor:
        limit = self.cap if self.limit is None else self.limit
        return with_cap(self.schedule, limit)(limit - rul)
