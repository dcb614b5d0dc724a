"""The default health head: the distribution of the time to failure."""

from torch import Tensor, nn

from lightning_rul.common.distribution import FailureTime
from lightning_rul.heads.base import Head, Targets

# What a nat of likelihood weighs in squared cycles. At 1, the RUL task alone shapes the features.
SQUARED_CYCLES_PER_NAT = 100.0


class FailureTimeHead(Head):
    """A distribution of the time to failure, trained by its likelihood.

    A unit that still runs adds the chance of lasting as long as it did. The health states are
    stretches of this distribution.
    """

    task = "health"

    def layers(self, width: int) -> nn.Module:
        layer = nn.Linear(width, len(FailureTime._fields))
        layer.weight.data *= 0.1
        nn.init.zeros_(layer.bias)
        return layer

    def loss(self, outputs: Tensor, targets: Targets) -> Tensor:
        time = targets.known_rul / targets.max_rul
        fails_then = targets.observed & (time < 1)
        return -SQUARED_CYCLES_PER_NAT * self.distribution(outputs).log_likelihood(time, fails_then)

    def read(self, outputs: Tensor) -> dict[str, Tensor]:
        return {}

    def distribution(self, outputs: Tensor) -> FailureTime:
        location, log_scale, log_rate = outputs.unbind(1)
        return FailureTime(0.9 + 0.5 * location, log_scale - 1.6, 2 * log_rate - 4)
