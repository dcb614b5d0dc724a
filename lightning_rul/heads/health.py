"""The health head of the book."""

from torch import Tensor, nn

from lightning_rul.common.cycles import HEALTH_STATES
from lightning_rul.heads.base import Head, Targets

HEALTHY = HEALTH_STATES.index("healthy")


class HealthHead(Head):
    """A logit for each health state, trained by cross-entropy."""

    task = "health"

    def layers(self, width: int) -> nn.Module:
        return nn.Linear(width, len(HEALTH_STATES))

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        # A unit that still runs can show only that it was healthy.
        is_known = targets.observed | (targets.health == HEALTHY)
        return is_known * nn.functional.cross_entropy(outputs, targets.health, reduction="none")

    def read(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"health": outputs.softmax(1)}
