"""The figures that validation and testing report."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torchmetrics import Metric

from lightning_rul.common.cycles import HEALTH_STATES, LEVEL, time_scale
from lightning_rul.common.formulas import rmse
from lightning_rul.errors import require
from lightning_rul.metrics.censoring import auc, censoring_weights, interval_score, weighted_mean
from lightning_rul.metrics.lives import (
    AlphaLambda,
    LeadTime,
    MaintenanceCost,
    MissedFailures,
    PrognosticHorizon,
)
from lightning_rul.metrics.windows import NASAScore

ACT_BELOW = 20  # cycles
LIVES_TO_FOLLOW = 200  # at most, for the scores of whole lives


@dataclass(frozen=True)
class MaintenanceRule:
    """The rule whose lead time, missed failures and cost are reported.

    Args:
        act_below: Act when the predicted RUL first falls below this. Null: 20 per 125 of the cap.
        cost_ratio: The cost of acting late over that of acting as much too early.
        horizon: How far the Brier score and the AUC look ahead. Null: the critical RUL.
    """

    act_below: float | None = None
    cost_ratio: float = 2.0
    horizon: float | None = None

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
    """Predictions beside the truth for M windows, life after life and in order of time.

    Every score weighs the rows by `weight`, so units that still run count too.
    """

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
    stands_for: Tensor  # [M] the rows that each represents, where not all were predicted
    horizon: float | None = None
    p_failure: Tensor | None = None  # [M] within `horizon`
    by_age: Tensor | None = None  # [M] the prediction of age alone
    unmixed: Tensor | None = None  # [M] the network's, before it is mixed with that

    def __getitem__(self, rows: Tensor) -> "Outcomes":
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        chosen: dict[str, Any] = {
            name: value[rows] for name, value in values.items() if isinstance(value, Tensor)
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

    @cached_property
    def weight(self) -> Tensor:
        """[M] 0 where the label is not `observed`, and else the rows that each stands for."""
        return censoring_weights(self.rul, self.failed, self.max_rul, self.stands_for)

    def last_windows(self) -> "Outcomes":
        """The last window of each life whose failure is known and still to come."""
        last = self[self._windows_per_life().cumsum(0) - 1]
        return last[last.observed & (last.rul > 0)]

    def window_scores(self) -> dict[str, float]:
        """Errors against the capped labels."""
        miss = self._miss()
        scores = {
            name: total_of(name, float(terms @ weight), float(weight.sum()))
            for name, (terms, weight) in self._terms().items()
        }
        scores["mae"] = weighted_mean(miss.abs(), self.weight)
        scores["late_share"] = weighted_mean(miss > 0, self.weight * (self.label < self.max_rul))
        if self.by_age is not None:
            scores["rmse_by_age"] = self._rmse_of(self.by_age)
        if self.by_age is not None and self.unmixed is not None:
            scores["rmse_unmixed"] = self._rmse_of(self.unmixed)

        states = len(HEALTH_STATES)
        pairs = self.health * states + self.predicted_health
        confusion = pairs.bincount(self.weight, states * states).view(states, states).double()
        right = confusion.diag()
        scores["health_accuracy"] = float(right.sum() / confusion.sum())
        scores["health_f1"] = float((2 * right / (confusion.sum(0) + confusion.sum(1))).nanmean())
        return _defined(scores)

    def totals_by_life(self, lives: int = 0) -> dict[str, LifeTotals]:
        """What each life adds to the RMSEs and to the NASA score. There are at least `lives`."""
        return {
            name: LifeTotals(
                sums=self.life.bincount(terms * weight, lives),
                counts=self.life.bincount(weight, lives),
            )
            for name, (terms, weight) in self._terms().items()
        }

    def uncapped_scores(self) -> dict[str, float]:
        """Errors against the labels as they were before capping."""
        miss = (self.prediction.double() - self.rul)[self.failed]
        if len(miss) == 0:
            return {}
        return {
            "rmse_uncapped": float(rmse(miss.square().sum(), torch.tensor(len(miss)))),
            "nasa_score_uncapped": float(self._nasa_terms(miss).sum()),
        }

    def interval_scores(self) -> dict[str, float]:
        """How often the intervals hold the capped label, their width, and a score of both."""
        inside = (self.low <= self.label) & (self.label <= self.high)
        winkler = interval_score(self.low, self.high, self.label, LEVEL) / self.max_rul
        values = {
            "coverage": inside,
            "interval_width": self.high - self.low,
            "interval_score": winkler,
        }
        return _defined({name: weighted_mean(each, self.weight) for name, each in values.items()})

    def chance_scores(self) -> dict[str, float]:
        """How well `p_failure` tells the rows that fail within the horizon."""
        if self.p_failure is None or self.horizon is None:
            return {}
        weight = censoring_weights(self.rul, self.failed, self.horizon, self.stands_for)
        fails = self.failed & (self.rul <= self.horizon)
        observed_share = torch.tensor(weighted_mean(fails, weight))
        scores = {
            "brier": weighted_mean((self.p_failure - fails.float()).square(), weight),
            "auc": auc(self.p_failure, fails, weight),
            "failure_ratio": float(weighted_mean(self.p_failure, weight) / observed_share),
        }
        return _defined(scores)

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
        whole_lives = whole_lives[:: math.ceil(len(whole_lives) / LIVES_TO_FOLLOW)]
        metrics: dict[str, Metric] = {
            "alpha_lambda": AlphaLambda(max_rul=self.max_rul),
            "prognostic_horizon": PrognosticHorizon(max_rul=self.max_rul),
            "lead_time": LeadTime(act_below),
            "missed_failures": MissedFailures(act_below),
            "maintenance_cost": MaintenanceCost(act_below, rule.cost_ratio),
        }
        return {name: _compute(metric, whole_lives) for name, metric in metrics.items()}

    def _rmse_of(self, prediction: Tensor) -> float:
        return weighted_mean((prediction - self.label).square(), self.weight) ** 0.5

    def _miss(self) -> Tensor:
        return self.prediction.double() - self.label.double()

    def _nasa_terms(self, miss: Tensor) -> Tensor:
        return NASAScore(time_scale(self.max_rul)).terms(miss)

    def _terms(self) -> dict[str, tuple[Tensor, Tensor]]:
        """The scores that studies compare life by life, each with its terms and weights [M]."""
        miss = self._miss()
        return {
            "rmse": (miss.square(), self.weight),
            "nasa_score": (self._nasa_terms(miss), self.weight),
            "rmse_near_failure": (miss.square(), self.weight * (self.label <= self.critical)),
        }

    def _windows_per_life(self) -> Tensor:
        return self.life.unique_consecutive(return_counts=True)[1]


def total_of(name: str, total: float, count: float) -> float:
    """The score `name` of `LifeTotals`, from their sums. NaN if nothing counts."""
    if count == 0:
        return math.nan
    return rmse(total, count) if "rmse" in name else total


def _defined(scores: dict[str, float]) -> dict[str, float]:
    """`scores`, less those that had no rows to be measured on."""
    return {name: value for name, value in scores.items() if math.isfinite(value)}


def _compute(metric: Metric, updates: list[tuple[Tensor, Tensor]]) -> float:
    metric.distributed_available_fn = lambda: False  # every rank already holds all outcomes
    for preds, target in updates:
        metric.update(preds, target)
    return float(metric.compute())
