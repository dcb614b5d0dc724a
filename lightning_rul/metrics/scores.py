"""The figures that validation and testing report."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torchmetrics import MeanAbsoluteError, MeanSquaredError, Metric
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score

from lightning_rul.common.cycles import HEALTH_STATES, time_scale
from lightning_rul.errors import require
from lightning_rul.metrics.lives import (
    AlphaLambda,
    LeadTime,
    MaintenanceCost,
    MissedFailures,
    PrognosticHorizon,
)
from lightning_rul.metrics.windows import LateShare, NASAScore, NearFailureRMSE, nasa_terms


@dataclass(frozen=True)
class MaintenanceRule:
    """The rule whose lead time, missed failures and cost are reported.

    Args:
        act_below: Act when the predicted RUL first falls below this. Null: 20 per 125 of the cap.
        cost_ratio: The cost of acting late over that of acting as much too early.
    """

    act_below: float | None = None
    cost_ratio: float = 2.0

    def __post_init__(self) -> None:
        require(
            self.act_below is None or self.act_below > 0,
            f"act_below must be above 0, not {self.act_below}.",
        )
        require(self.cost_ratio > 0, f"cost_ratio must be above 0, not {self.cost_ratio}.")


@dataclass(frozen=True)
class Outcomes:
    """Predictions beside the truth for M windows of all ranks, life after life and in order of time."""

    max_rul: float
    critical: float  # the RUL from which a unit is near failure
    life: Tensor  # [M]
    rul: Tensor  # [M] uncapped; a lower bound where not `failed`
    failed: Tensor  # [M]
    health: Tensor  # [M]
    prediction: Tensor  # [M]
    low: Tensor  # [M]
    high: Tensor  # [M]
    predicted_health: Tensor  # [M]

    def __getitem__(self, rows: Tensor) -> "Outcomes":
        chosen: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return replace(self, **chosen)

    @property
    def label(self) -> Tensor:
        """[M] The capped truth."""
        return self.rul.clamp(max=self.max_rul)

    @property
    def exact(self) -> Tensor:
        """[M] Whether the label is more than a lower bound."""
        return self.failed | (self.rul >= self.max_rul)

    @property
    def credited(self) -> Tensor:
        """[M] The prediction, or the label where that is a lower bound which the prediction respects."""
        return torch.where(self.exact, self.prediction, self.prediction.minimum(self.label))

    @property
    def near_failure(self) -> Tensor:
        """[M] Whether the unit is known to be critical."""
        return self.exact & (self.label <= self.critical)

    def last_windows(self) -> "Outcomes":
        """The last window of each life whose later failure is known. One at the failure itself would test nothing."""
        last = self[self.life.unique_consecutive(return_counts=True)[1].cumsum(0) - 1]
        return last[last.exact & (last.rul > 0)]

    def window_scores(self) -> dict[str, float]:
        """Errors against capped labels. Those that need the exact truth leave out censored rows."""
        known = self[self.exact]
        near, below_cap = self[self.near_failure], known.label < self.max_rul
        errors = self.credited.double(), self.label.double()
        health = known.predicted_health, known.health
        return _computed(
            rmse=(MeanSquaredError(squared=False).set_dtype(torch.float64), *errors),
            mae=(MeanAbsoluteError().set_dtype(torch.float64), *errors),
            nasa_score=(NASAScore(time_scale(self.max_rul)), *errors),
            rmse_near_failure=(NearFailureRMSE(self.critical), near.prediction, near.label),
            late_share=(LateShare(), known.prediction[below_cap], known.label[below_cap]),
            health_accuracy=(MulticlassAccuracy(len(HEALTH_STATES), average="micro"), *health),
            health_f1=(MulticlassF1Score(len(HEALTH_STATES), average="macro"), *health),
        )

    def terms(self) -> dict[str, tuple[Tensor, Tensor]]:
        """For the `window_scores` that are made of sums: what each window adds [M], and whether it counts [M]."""
        miss, near = self.credited.double() - self.label.double(), self.near_failure.double()
        return {
            "rmse": (miss.square(), torch.ones_like(miss)),
            "rmse_near_failure": (miss.square() * near, near),
            "nasa_score": (nasa_terms(miss / time_scale(self.max_rul)), torch.ones_like(miss)),
        }

    def uncapped_scores(self) -> dict[str, float]:
        """Errors against the labels as they were before capping."""
        errors = self.prediction[self.failed].double(), self.rul[self.failed].double()
        return _computed(
            rmse_uncapped=(MeanSquaredError(squared=False).set_dtype(torch.float64), *errors),
            nasa_score_uncapped=(NASAScore(time_scale(self.max_rul)), *errors),
        )

    def interval_scores(self) -> dict[str, float]:
        """How often the intervals hold the capped label, and how wide they are."""
        known = self[self.exact]
        inside, width = (
            (known.low <= known.label) & (known.label <= known.high),
            known.high - known.low,
        )
        return (
            {"coverage": inside.double().mean().item(), "interval_width": width.mean().item()}
            if len(width)
            else {}
        )

    def life_scores(self, rule: MaintenanceRule) -> dict[str, float]:
        """What a planner asks of the lives that failed."""
        act_below = rule.act_below or 20 * time_scale(self.max_rul)
        metrics: dict[str, Metric] = {
            "alpha_lambda": AlphaLambda(max_rul=self.max_rul),
            "prognostic_horizon": PrognosticHorizon(max_rul=self.max_rul),
            "lead_time": LeadTime(act_below),
            "missed_failures": MissedFailures(act_below),
            "maintenance_cost": MaintenanceCost(act_below, rule.cost_ratio),
        }
        failed = self[self.failed]
        rows = failed.life.unique_consecutive(return_counts=True)[1].tolist()
        # A record that stops well before its failure cannot show when the rule would have acted.
        lives = (
            zip(failed.prediction.split(rows), failed.rul.split(rows), strict=True) if rows else ()
        )
        whole = [(prediction, rul) for prediction, rul in lives if rul[-1] < act_below]
        return {name: _value(metric, whole) for name, metric in metrics.items() if whole}


def _value(metric: Metric, updates: list[tuple[Tensor, Tensor]]) -> float:
    metric.distributed_available_fn = lambda: False  # every rank already holds all outcomes
    for preds, target in updates:
        metric.update(preds, target)
    return float(metric.compute())


def _computed(**metrics: tuple[Metric, Tensor, Tensor]) -> dict[str, float]:
    """The value of each metric that has rows."""
    return {
        name: _value(metric, [(preds, target)])
        for name, (metric, preds, target) in metrics.items()
        if len(preds)
    }
