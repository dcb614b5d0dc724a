"""A cap on the RUL that suits a fleet."""

import math
from itertools import pairwise
from typing import NamedTuple

import pandas as pd
import torch

from lightning_rul.errors import require
from lightning_rul.fleet.fleet import Fleet

CAP_PER_LIFE = 0.625  # as for the turbofans: 125 cycles of a median 200
SHORT_WARNING = 1 / 8  # of that cap
CAP_PER_WARNING = 2.5
LEAST_STEPS = 30  # in a cap that follows the warning
SAMPLE_ROWS = 1_000_000
LEAST_FAILURES = 20
STANDARD_ERRORS = 4.0  # by which a change must exceed chance
LEAST_CHANGE = 0.1  # of a sensor's noise


class Cap(NamedTuple):
    """A cap, and the sensors' `warning` time if it follows that."""

    value: float
    warning: float | None


def suitable_cap(fleet: Fleet, median_life: float) -> Cap:
    """A share of the median life, in whole steps of time.

    Where the sensors give only a short warning, that would be a sliver of such a cap, and a network
    would learn the lives by heart in its place. The cap then follows the warning.
    """
    steps = fleet.age.diff()[fleet.position[1:] > 0]
    require(
        len(steps), "Every training unit has a single row. Give --data.max_rul, or longer records."
    )
    step = float(steps.median())
    cap = CAP_PER_LIFE * median_life
    warning = _warning_time(fleet, cap, step) if cap > LEAST_STEPS * step else None
    if warning and warning <= SHORT_WARNING * cap:
        cap = max(CAP_PER_WARNING * warning, LEAST_STEPS * step)
    else:
        warning = None
    return Cap(max(round(cap / step + 1e-6), 1) * step, warning)


def _warning_time(fleet: Fleet, longest: float, step: float) -> float | None:
    """The time before failure, up to `longest`, from which some sensor's mean has changed.

    The time left is cut into bands, each half as long as the one before, down to the `step` between
    rows. Each life's mean in a band is set against its own in the band before. The result is None
    if no band differs, or if too few lives have failed to tell.
    """
    if fleet.failed.sum() < LEAST_FAILURES:
        return None
    fleet = fleet.take(fleet.failed.nonzero()[:, 0]).sample(SAMPLE_ROWS)
    is_near = fleet.near_failure(longest)
    last_band = max(math.floor(math.log2(longest / step)), 0)
    band = torch.log2(longest / fleet.rul[is_near].clamp(min=0)).clamp(max=last_band).long()
    readings = pd.DataFrame(fleet.readings[is_near].numpy())
    life = fleet.life[is_near].numpy()
    noise = readings.groupby(life).diff().std() / math.sqrt(2)
    means = readings.groupby([band.numpy(), life]).mean()
    for earlier, later in pairwise(means.index.unique(0)):
        change = means.loc[later] - means.loc[earlier]
        size = change.mean().abs()
        is_clear = (size > STANDARD_ERRORS * change.sem()) & (change.count() >= LEAST_FAILURES / 2)
        if (is_clear & (size > LEAST_CHANGE * noise)).any():
            return longest / 2**later
    return None
