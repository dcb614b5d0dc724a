"""Metrics over whole lives, as means over those lives.

Each `update` takes the predictions and the true, uncapped RULs of one life, in order of time up to
its failure.
"""

from typing import Any

import torch
from torch import Tensor

from lightning_rul.common.cycles import MAX_RUL
from lightning_rul.metrics.windows import Mean


class AlphaLambda(Mean):
    """The share of lives predicted within `alpha` of the truth, `lam` of the way to failure.

    After Saxena et al. (2010). The way starts where the truth falls below the cap, because no model
    is taught to see further.
    """

    def __init__(
        self, alpha: float = 0.2, lam: float = 0.5, max_rul: float = MAX_RUL, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.alpha = alpha
        self.lam = lam
        self.max_rul = max_rul

    def update(self, preds: Tensor, target: Tensor) -> None:
        rul_to_judge_at = (1 - self.lam) * target[0].clamp(max=self.max_rul)
        row = (target - rul_to_judge_at).abs().argmin()
        self.add((preds[row] - target[row]).abs() <= self.alpha * target[row])


class PrognosticHorizon(Mean):
    """How long before failure the predictions enter, and stay within, `alpha` caps of the truth.

    It is at most one cap. After Saxena et al. (2010), whose band is a share of the whole life.
    """

    def __init__(self, alpha: float = 0.1, max_rul: float = MAX_RUL, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = alpha
        self.max_rul = max_rul

    def update(self, preds: Tensor, target: Tensor) -> None:
        target = target.clamp(max=self.max_rul)
        inside = (preds - target).abs() <= self.alpha * self.max_rul
        stays_inside = inside.flip(0).cumprod(0).flip(0)
        self.add((target * stays_inside).max())


class LeadTime(Mean):
    """The true RUL when the prediction first falls below `act_below`; 0 if it never does."""

    def __init__(self, act_below: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.act_below = act_below

    def lead(self, preds: Tensor, target: Tensor) -> Tensor:
        """The lead time of one life."""
        return (target * (preds < self.act_below)).max()

    def update(self, preds: Tensor, target: Tensor) -> None:
        self.add(self.lead(preds, target))


class MissedFailures(LeadTime):
    """The share of lives that fail before the prediction has fallen below `act_below`."""

    def update(self, preds: Tensor, target: Tensor) -> None:
        self.add(self.lead(preds, target) <= 0)


class MaintenanceCost(LeadTime):
    """By how much the lead time misses `act_below`. Time early costs 1, and late `cost_ratio`."""

    def __init__(self, act_below: float, cost_ratio: float, **kwargs: Any) -> None:
        super().__init__(act_below, **kwargs)
        self.cost_ratio = cost_ratio

    def update(self, preds: Tensor, target: Tensor) -> None:
        time_early = self.lead(preds, target) - self.act_below
        self.add(torch.maximum(time_early, -self.cost_ratio * time_early))
