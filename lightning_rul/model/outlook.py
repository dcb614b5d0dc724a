"""The time to failure from now, where a record can be read in several ways.

All times are shares of the cap.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.common.distribution import FailureTime, knot_times, mean_of, quantiles_of

# A unit may change its pace unseen. This is added to the log of the scale, for each cap of waiting.
UNSEEN_WIDENING = 0.6


class Forecast(NamedTuple):
    """B distributions that were predicted the time `ago` [B], since when the units have run on."""

    distribution: FailureTime
    ago: Tensor
    base_rate: Tensor  # the fleet's failures per cap

    def survival(self, times: Tensor) -> Tensor:
        """[B, n] The chance of outlasting each of `times` [n] from now.

        No label lay beyond the cap, so there failures come at the `base_rate` too.
        """
        ago = self.ago[:, None]
        log_scale = self.distribution.log_scale + UNSEEN_WIDENING * self.ago.clamp(max=1)
        distribution = self.distribution._replace(log_scale=log_scale)

        def log_survival(time: Tensor) -> Tensor:
            return distribution.log_survival(time) - self.base_rate * (time - 1).clamp(min=0)

        # Without any wait, the chance of failing at once still stands.
        return (log_survival(ago + times) - log_survival(ago) * (ago > 0)).exp()

    def mean(self) -> Tensor:
        """[B] The capped mean from now."""
        return mean_of(self.survival(knot_times(self.ago.device)))


class Outlook(NamedTuple):
    """Several forecasts of B units, each with its chance [B] of being the right one."""

    forecasts: list[Forecast]
    chances: list[Tensor]

    def or_else(self, forecast: Forecast, chance: Tensor) -> "Outlook":
        """With one more `forecast`, which takes its `chance` from all the others."""
        if not torch.compiler.is_exporting() and not chance.any():
            return self
        others = [other * (1 - chance) for other in self.chances]
        return Outlook([*self.forecasts, forecast], [*others, chance])

    def after(self, time: Tensor) -> "Outlook":
        """If the units have run on for a further `time` [B]."""
        forecasts = [forecast._replace(ago=forecast.ago + time) for forecast in self.forecasts]
        return self._replace(forecasts=forecasts)

    def survival(self, times: Tensor) -> Tensor:
        """[B, n] The chance of outlasting each of `times` [n]."""
        pairs = zip(self.forecasts, self.chances, strict=True)
        parts = [chance[:, None] * forecast.survival(times) for forecast, chance in pairs]
        return torch.stack(parts).sum(0).clamp(max=1)

    def quantiles(self, *levels: float) -> list[Tensor]:
        """For each of `levels`, the capped times [B] by which that share has failed."""
        return quantiles_of(self.survival(knot_times(self.chances[0].device)), *levels)

    def chance_within(self, time: float) -> Tensor:
        """[B] Of failing within `time`."""
        return 1 - self.survival(torch.full((1,), time, device=self.chances[0].device))[:, 0]
