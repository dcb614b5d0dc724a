"""Doubts about a record: time has passed unseen, it may be faulty, or a wild value may be real."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.common.distribution import FailureTime
from lightning_rul.features.timing import Extent
from lightning_rul.model.calibration import Calibration
from lightning_rul.model.fault_model import Suspicion
from lightning_rul.model.outlook import Forecast, Outlook

# What looks like a fault may be a new kind of damage, so the main network always keeps a say.
MOST_DOUBT = 0.85
# Real faults are not quite the made ones. This is added to the log of the fault model's scale.
WIDENING = 0.35
# The log-odds that a fault is given where the fault model's reach those of most sound records, and
# how fast they rise from there.
SLIGHT_DOUBT = -2.6
STEEPNESS = 1.5
# Being late matters near failure. So the nearer to it a unit is if its record is faulty, the less
# evidence of a fault is asked for: so much in log-odds for each cap below `NEUTRAL_RUL`.
ODDS_PER_NEARNESS = 6.5
NEUTRAL_RUL = 0.56
RAMP = 2.0  # the excess of log-odds over which a doubt comes into full effect
# That a wild reading shows real damage, and the failures per cap that then follow.
DAMAGE_CHANCE = 0.3
DAMAGE_RATE = 10.0


class Verdict(NamedTuple):
    """B predictions with all doubts weighed. Times are shares of the cap."""

    rul: Tensor
    outlook: Outlook
    looks_faulty: Tensor  # more so than nearly any sound record


def weigh_doubts(
    rul: Tensor,
    distribution: FailureTime,
    suspicion: Suspicion | None,
    extent: Extent,
    calibration: Calibration,
) -> Verdict:
    """From the main network's calibrated `rul` and `distribution` at the last row with readings."""
    ago = (extent.unread / calibration.max_rul).float()
    sound = Forecast(distribution, ago, calibration.base_rate)
    if torch.compiler.is_exporting() or ago.any():
        rul = rul + sound.mean() - sound._replace(ago=torch.zeros_like(ago)).mean()
    outlook = Outlook([sound], [torch.ones_like(rul)])
    looks_faulty = torch.zeros_like(rul, dtype=torch.bool)

    if suspicion is not None:
        own = suspicion.distribution
        wider = calibration.widen(own._replace(log_scale=own.log_scale + WIDENING), extent)
        faulty = sound._replace(distribution=wider)
        rul_if_faulty = faulty.mean()
        over_most, over_nearly_all, over_all = calibration.excess_odds(suspicion.odds)
        evidence = over_most + ODDS_PER_NEARNESS * (NEUTRAL_RUL - rul_if_faulty)
        chance = torch.sigmoid(SLIGHT_DOUBT + STEEPNESS * evidence).maximum(_ramp(over_nearly_all))
        outlook = outlook.or_else(faulty, MOST_DOUBT * chance)
        looks_faulty = over_nearly_all > 0
        # The fault model is far less exact, so the RUL itself gives way last.
        rul = rul + _ramp(over_all) * (rul_if_faulty - rul)

    chance_of_damage = DAMAGE_CHANCE * extent.is_wild
    outlook = outlook.or_else(_damage(ago), chance_of_damage)
    return Verdict((rul * (1 - chance_of_damage)).clamp(0, 1), outlook, looks_faulty)


def _ramp(excess: Tensor) -> Tensor:
    return (excess / RAMP).clamp(0, 1)


def _damage(like: Tensor) -> Forecast:
    """If a wild reading is real, failure may come at any moment."""
    zero = torch.zeros_like(like)
    return Forecast(FailureTime(zero + 1, zero - 2, zero + math.log(DAMAGE_RATE)), zero, zero[:1])
