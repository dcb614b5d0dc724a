"""Metrics over single predictions. d is prediction - truth, so a late prediction has d > 0."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_rul.common.cycles import CRITICAL_RUL
from lightning_rul.common.formulas import nasa_exponent, rmse


class Mean(Metric):
    """The mean of values, summed in float64 and over all ranks. NaN if there are none."""

    full_state_update = False
    total: Tensor
    count: Tensor

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("total", torch.zeros((), dtype=torch.float64), dist_reduce_fx="sum")
        self.add_state("count", torch.zeros((), dtype=torch.int64), dist_reduce_fx="sum")

    def add(self, values: Tensor) -> None:
        """Count these `values`."""
        self.total += values.double().sum()
        self.count += values.numel()

    def compute(self) -> Tensor:
        return self.total / self.count


class WindowMetric(Mean):
    """A metric to which each prediction adds one term."""

    higher_is_better = False

    @abstractmethod
    def terms(self, miss: Tensor) -> Tensor:
        """What each d in `miss` adds."""

    def update(self, preds: Tensor, target: Tensor) -> None:
        self.add(self.terms(preds.double().flatten() - target.double().flatten()))


class RMSE(WindowMetric):
    """The root of the mean of d^2."""

    def terms(self, miss: Tensor) -> Tensor:
        return miss.square()

    def compute(self) -> Tensor:
        return rmse(self.total, self.count)


class NearFailureRMSE(RMSE):
    """The RMSE where the truth is at most `threshold`."""

    def __init__(self, threshold: float = CRITICAL_RUL, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.threshold = threshold

    def update(self, preds: Tensor, target: Tensor) -> None:
        near_failure = target.flatten() <= self.threshold
        super().update(preds.flatten()[near_failure], target.flatten()[near_failure])


class NASAScore(WindowMetric):
    """The sum of exp(-d / 13) - 1 over early predictions and exp(d / 10) - 1 over late ones.

    Args:
        time_scale: The length of a cycle in the unit of the data.
    """

    def __init__(self, time_scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_scale = time_scale

    def terms(self, miss: Tensor) -> Tensor:
        return nasa_exponent(miss / self.time_scale).expm1()

    def compute(self) -> Tensor:
        return self.total


class LateShare(WindowMetric):
    """The share of predictions above the truth."""

    def terms(self, miss: Tensor) -> Tensor:
        return miss > 0
