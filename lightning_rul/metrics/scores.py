"""The figures that validation and testing report."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torchmetrics import MeanAbsoluteError, Metric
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
from lightning_rul.metrics.windows import RMSE, LateShare, NASAScore, WindowMetric

ACT_BELOW = 20  # cycles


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


class LifeTotals(NamedTuple):
    """What each life adds to a metric."""

    sums: Tensor  # [U] of its terms
    counts: Tensor  # [U] of its terms


@dataclass(frozen=True)
class Outcomes:
    """Predictions beside the truth for M windows, life after life and in order of time."""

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
    def observed(self) -> Tensor:
        """[M] Whether the label is the true value, and not only a lower bound."""
        return self.failed | (self.rul >= self.max_rul)

    @property
    def scored_prediction(self) -> Tensor:
        """[M] The prediction. One above a label that is only a lower bound counts as right."""
        return torch.where(self.observed, self.prediction, self.prediction.minimum(self.label))

    def last_windows(self) -> "Outcomes":
        """The last window of each life whose failure is known and still to come."""
        last = self[self._windows_per_life().cumsum(0) - 1]
        return last[last.observed & (last.rul > 0)]

    def window_scores(self) -> dict[str, float]:
        """Errors against capped labels. Those that need the true value leave out censored rows."""
        prediction = self.scored_prediction.double()
        label = self.label.double()
        scores: dict[str, float] = {}
        for name, (metric, rows) in self._window_metrics().items():
            scores |= _score(name, metric, prediction[rows], label[rows])
        scores |= _score("mae", MeanAbsoluteError().set_dtype(torch.float64), prediction, label)
        below_cap = self.observed & (self.label < self.max_rul)
        scores |= _score("late_share", LateShare(), prediction[below_cap], label[below_cap])

        health = self.predicted_health[self.observed], self.health[self.observed]
        states = len(HEALTH_STATES)
        scores |= _score("health_accuracy", MulticlassAccuracy(states, average="micro"), *health)
        scores |= _score("health_f1", MulticlassF1Score(states, average="macro"), *health)
        return scores

    def totals_by_life(self) -> dict[str, LifeTotals]:
        """What each life adds to the RMSEs and to the NASA score."""
        miss = self.scored_prediction.double() - self.label.double()
        return {
            name: LifeTotals(
                sums=self.life.bincount(metric.terms(miss) * rows),
                counts=self.life.bincount(rows.double()),
            )
            for name, (metric, rows) in self._window_metrics().items()
        }

    def uncapped_scores(self) -> dict[str, float]:
        """Errors against the labels as they were before capping."""
        failed = self[self.failed]
        nasa_score = NASAScore(time_scale(self.max_rul))
        scores = _score("rmse_uncapped", RMSE(), failed.prediction, failed.rul)
        return scores | _score("nasa_score_uncapped", nasa_score, failed.prediction, failed.rul)

    def interval_scores(self) -> dict[str, float]:
        """How often the intervals hold the capped label, and how wide they are."""
        if not self.observed.any():
            return {}
        known = self[self.observed]
        inside = (known.low <= known.label) & (known.label <= known.high)
        return {
            "coverage": inside.double().mean().item(),
            "interval_width": (known.high - known.low).mean().item(),
        }

    def life_scores(self, rule: MaintenanceRule) -> dict[str, float]:
        """What a planner asks of the lives that failed."""
        if not self.failed.any():
            return {}
        act_below = rule.act_below or ACT_BELOW * time_scale(self.max_rul)
        failed = self[self.failed]
        lengths = failed._windows_per_life().tolist()
        lives = zip(failed.prediction.split(lengths), failed.rul.split(lengths), strict=True)
        # A record that stops well before its failure cannot show when the rule would have acted.
        whole_lives = [(prediction, rul) for prediction, rul in lives if rul[-1] < act_below]
        if not whole_lives:
            return {}
        metrics: dict[str, Metric] = {
            "alpha_lambda": AlphaLambda(max_rul=self.max_rul),
            "prognostic_horizon": PrognosticHorizon(max_rul=self.max_rul),
            "lead_time": LeadTime(act_below),
            "missed_failures": MissedFailures(act_below),
            "maintenance_cost": MaintenanceCost(act_below, rule.cost_ratio),
        }
        return {name: _compute(metric, whole_lives) for name, metric in metrics.items()}

    def _window_metrics(self) -> dict[str, tuple[WindowMetric, Tensor]]:
        """The metrics that studies compare life by life, each with the rows [M] that count."""
        every_row = torch.ones_like(self.failed)
        near_failure = self.observed & (self.label <= self.critical)
        return {
            "rmse": (RMSE(), every_row),
            "nasa_score": (NASAScore(time_scale(self.max_rul)), every_row),
            "rmse_near_failure": (RMSE(), near_failure),
        }

    def _windows_per_life(self) -> Tensor:
        return self.life.unique_consecutive(return_counts=True)[1]


def _score(name: str, metric: Metric, preds: Tensor, target: Tensor) -> dict[str, float]:
    """The value of `metric` under `name`, or nothing if there are no rows."""
    if len(preds) == 0:
        return {}
    return {name: _compute(metric, [(preds, target)])}


def _compute(metric: Metric, updates: list[tuple[Tensor, Tensor]]) -> float:
    metric.distributed_available_fn = lambda: False  # every rank already holds all outcomes
    for preds, target in updates:
        metric.update(preds, target)
    return float(metric.compute())
