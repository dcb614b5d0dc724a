"""Metrics over single predictions. d is prediction - truth, so a late prediction has d > 0."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_rul.common.cycles import HEALTH_THRESHOLDS, NASA_EARLY, NASA_LATE


class Tally(Metric):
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


class NASAScore(Tally):
    """The sum of exp(-d / 13) - 1 over early predictions and exp(d / 10) - 1 over late ones.

    Args:
        time_scale: The length of a cycle in the unit of the data.
    """

    higher_is_better = False

    def __init__(self, time_scale: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_scale = time_scale

    def update(self, preds: Tensor, target: Tensor) -> None:
        self.add(nasa_terms(_miss(preds, target) / self.time_scale))

    def compute(self) -> Tensor:
        return self.total


class NearFailureRMSE(Tally):
    """The RMSE where the truth is at most `threshold`."""

    higher_is_better = False

    def __init__(self, threshold: float = HEALTH_THRESHOLDS[1], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.threshold = threshold

    def update(self, preds: Tensor, target: Tensor) -> None:
        self.add(_miss(preds, target)[target.flatten() <= self.threshold].square())

    def compute(self) -> Tensor:
        return super().compute().sqrt()


class LateShare(Tally):
    """The share of predictions above the truth."""

    def update(self, preds: Tensor, target: Tensor) -> None:
        self.add(_miss(preds, target) > 0)


def nasa_terms(miss: Tensor) -> Tensor:
    """What each `miss`, in cycles, adds to the NASA score."""
    return torch.where(miss < 0, -miss / NASA_EARLY, miss / NASA_LATE).expm1()


def _miss(preds: Tensor, target: Tensor) -> Tensor:
    return preds.double().flatten() - target.double().flatten()
