"""The distribution of the time to failure. All times here are shares of the RUL cap."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

BEND = 0.1  # the time up to which the warp is nearly straight
RESOLUTION = 0.005  # a failure counts as seen within this much to either side
LEAST_SCALE = 0.002
KNOTS = 32  # between which quantiles are interpolated
PLAIN_SCALE = 0.08  # of a distribution that is made from a point
RARE_RATE = math.exp(-5)


def warp(time: Tensor) -> Tensor:
    """Time on a scale that is finer near failure, and also runs from 0 to 1."""
    return torch.log(1 + time / BEND) / math.log(1 + 1 / BEND)


def unwarp(warped: Tensor) -> Tensor:
    """The inverse of `warp`."""
    return BEND * (torch.exp(warped * math.log(1 + 1 / BEND)) - 1)


def knot_times(device: torch.device) -> Tensor:
    """[KNOTS + 1] Times from 0 to the cap, evenly spaced once warped."""
    return unwarp(torch.linspace(0, 1, KNOTS + 1, device=device))


def quantiles_of(survival: Tensor, *levels: float) -> list[Tensor]:
    """The capped times [B] by which each of `levels` has failed, by `survival` at `knot_times`."""
    survival = survival.clamp(1e-6, 1 - 1e-6)
    # The log-odds of wear are straight in warped time, so few knots do for any width.
    odds = torch.log(survival / (1 - survival))
    fall = (odds[:, :-1] - odds[:, 1:]).clamp(min=1e-6)
    times = []
    for level in levels:
        passed = ((odds[:, :-1] - math.log((1 - level) / level)) / fall).clamp(0, 1).mean(1)
        times.append(torch.where(passed < 1, unwarp(passed), 1.0))
    return times


def mean_of(survival: Tensor) -> Tensor:
    """[B] The capped mean, by `survival` at `knot_times`."""
    times = knot_times(survival.device)
    return ((survival[:, 1:] + survival[:, :-1]) * (times[1:] - times[:-1])).sum(1) / 2


class FailureTime(NamedTuple):
    """B distributions. A unit fails by wear or without warning, whichever comes first.

    Wear is logistic in warped time. Its share below 0 is the chance of failing now, and its share
    above 1 that of outlasting the cap. Failures without warning come at a constant rate.
    """

    location: Tensor  # [B] of wear
    log_scale: Tensor  # [B] of wear
    log_rate: Tensor  # [B] failures without warning, per cap

    @classmethod
    def around(cls, mean: Tensor) -> "FailureTime":
        """Distributions of one plain width whose capped mean is near `mean` [B]."""
        below_cap = (1 - warp(mean.clamp(0, 1))).clamp(min=1e-4)
        location = 1 - PLAIN_SCALE * torch.log(torch.exp(below_cap / PLAIN_SCALE) - 1)
        log_scale = torch.full_like(mean, math.log(PLAIN_SCALE))
        # What keeps a mean just below the cap may as well be a failure without warning.
        return cls(location, log_scale, torch.log(RARE_RATE + below_cap.clamp(max=0.02)))

    def survival(self, times: Tensor) -> Tensor:
        """[B, n] The chance of outlasting each of `times`, which is [n] or [B, n]."""
        return self.log_survival(times).exp()

    def log_survival(self, times: Tensor) -> Tensor:
        """The logarithm of `survival`."""
        margin = self._margin(times)
        # This is the log-sigmoid, which ONNX would take from a sigmoid that has run to 0.
        return -functional.softplus(-margin) - self._rate() * times

    def log_likelihood(self, time: Tensor, fails_then: Tensor) -> Tensor:
        """[B] Of failing at `time` [B] or, where not `fails_then`, of outlasting it."""
        reach = RESOLUTION * fails_then
        bounds = torch.stack([(time - reach).clamp(min=0), time + reach], 1)
        before, after = self.log_survival(bounds).unbind(1)
        before = before * (time >= reach)  # a failure now includes all that lies below 0
        fails_between = -torch.expm1((after - before).clamp(max=-1e-7))
        return before + fails_then * fails_between.log()

    def mean_beyond(self, time: Tensor) -> Tensor:
        """[B] The capped mean, given that the unit outlasts `time` [B]."""
        left = 1 - time
        # The middles of four equal stretches, after `time` itself.
        shares = (torch.arange(5, device=time.device) / 4 - 1 / 8).clamp(min=0)
        times = time[:, None] + left[:, None] * shares
        log_survival = self.log_survival(times)
        return time + left * (log_survival[:, 1:] - log_survival[:, :1]).exp().mean(1)

    def quantiles(self, *levels: float) -> list[Tensor]:
        """For each of `levels`, the capped times [B] by which that share has failed."""
        return quantiles_of(self.survival(knot_times(self.location.device)), *levels)

    def _margin(self, times: Tensor) -> Tensor:
        scale = self.log_scale.clamp(max=5).exp() + LEAST_SCALE
        return (self.location[:, None] - warp(times)) / scale[:, None]

    def _rate(self) -> Tensor:
        return self.log_rate.clamp(max=5).exp()[:, None]
