"""Heads: what a network outputs for a task, what that costs, and what is read from it."""

from lightning_rul.heads.base import Head, Targets
from lightning_rul.heads.failure_time import FailureTimeHead
from lightning_rul.heads.health import HealthHead
from lightning_rul.heads.point import PointHead

__all__ = ["FailureTimeHead", "Head", "HealthHead", "PointHead", "Targets"]
