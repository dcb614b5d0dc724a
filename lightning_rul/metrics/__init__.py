"""Measures of predictions, as torchmetrics classes, and of training."""

from lightning_rul.metrics.lives import (
    AlphaLambda,
    LeadTime,
    MaintenanceCost,
    MissedFailures,
    PrognosticHorizon,
)
from lightning_rul.metrics.scores import MaintenanceRule, Outcomes
from lightning_rul.metrics.stability import OvershootTracker, stability_stats
from lightning_rul.metrics.windows import RMSE, LateShare, NASAScore, NearFailureRMSE

__all__ = [
    "RMSE",
    "AlphaLambda",
    "LateShare",
    "LeadTime",
    "MaintenanceCost",
    "MaintenanceRule",
    "MissedFailures",
    "NASAScore",
    "NearFailureRMSE",
    "Outcomes",
    "OvershootTracker",
    "PrognosticHorizon",
    "stability_stats",
]
