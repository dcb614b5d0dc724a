"""From a network's outputs to what users get."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.common.cycles import LEVEL
from lightning_rul.common.distribution import FailureTime
from lightning_rul.errors import require
from lightning_rul.features.timing import Extent
from lightning_rul.model.calibration import check_level
from lightning_rul.model.format_1 import Band
from lightning_rul.model.network import Outputs, RULNetwork


class Question(NamedTuple):
    """What is asked of a distribution."""

    level: float = LEVEL  # how often the interval should hold the capped RUL
    horizon: float | None = None  # the time within which the chance of failure is wanted

    def check(self, network: RULNetwork) -> None:
        """Refuse what `network` cannot answer."""
        check_level(self.level)
        require(
            self.horizon is None or not isinstance(network.calibration, Band),
            "This checkpoint has format 1, which holds no distribution and so knows no chance of "
            "failure within a horizon. Train again with this release.",
        )
        check_horizon(self.horizon, network.spec.max_rul)


def check_horizon(horizon: float | None, max_rul: float) -> None:
    """Refuse a `horizon` that a model with this cap cannot see."""
    require(
        horizon is None or 0 < horizon <= max_rul,
        f"horizon must be above 0 and at most the model's cap of {max_rul:g}, in its unit of time, "
        f"not {horizon}. To see further, train with a higher --data.max_rul.",
    )


class Assessment(NamedTuple):
    """What the network says of B windows, in the user's unit of time."""

    rul: Tensor  # [B] from 0 to the cap
    low: Tensor  # [B]
    high: Tensor  # [B]
    health: Tensor  # [B, 3] probabilities
    # [B] each: `p_failure` if a horizon was given, and whatever else the heads read.
    others: dict[str, Tensor]

    @classmethod
    def concatenate(cls, parts: list["Assessment"]) -> "Assessment":
        """The assessments of several batches as one."""
        *fixed, others = zip(*parts, strict=True)
        rul, low, high, health = map(torch.cat, fixed)
        joined = {name: torch.cat([part[name] for part in others]) for name in others[0]}
        return cls(rul, low, high, health, joined)


def assess(
    network: RULNetwork,
    outputs: Outputs,
    extent: Extent,
    question: Question = Question(),
    by_age: Tensor | None = None,
) -> Assessment:
    """What users get from `outputs` [B, ...], which rest on records of this `extent`.

    `by_age` [B] replaces the stored RUL of age alone, for lives that helped to make that.
    """
    values = network.read(outputs)
    cap = network.spec.max_rul
    rul = values.pop("rul").clamp(0.0, cap)
    health = values.pop("health", None)
    calibration = network.calibration
    if isinstance(calibration, Band):
        assert health is not None
        low, high = calibration(rul / cap, extent, question.level)
    else:
        by_age = calibration.by_age(extent.age) if by_age is None else by_age
        mixed, distribution = calibration.mix(rul, network.distribution(outputs), by_age)
        distribution = calibration.correct(distribution, extent)
        tail = (1 - question.level) / 2
        low, high, upper_quartile = distribution.quantiles(tail, 1 - tail, 0.75)
        # Age must not lift the RUL of a unit whose sensors clearly show that it is about to fail.
        limited = mixed.minimum(rul.maximum(upper_quartile * cap))
        rul = torch.where(calibration.sensor_share > 0, limited, mixed)
        if health is None or "health" not in network.chosen_heads:
            degrading, critical = (
                _chance_within(distribution, time / cap) for time in network.spec.thresholds
            )
            health = torch.stack([1 - degrading, (degrading - critical).clamp(min=0), critical], 1)
        if question.horizon is not None:
            values = {"p_failure": _chance_within(distribution, question.horizon / cap)} | values
    return Assessment(rul, (low * cap).minimum(rul), (high * cap).maximum(rul), health, values)


def _chance_within(distribution: FailureTime, time: float) -> Tensor:
    return (
        1 - distribution.survival(torch.full((1,), time, device=distribution.location.device))[:, 0]
    )
