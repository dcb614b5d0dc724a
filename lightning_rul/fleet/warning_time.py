"""How long before a failure the sensors begin to show it."""

import math
from itertools import pairwise

import pandas as pd
import torch

from lightning_rul.fleet.fleet import Fleet

SAMPLE_ROWS = 1_000_000
LEAST_FAILURES = 20
STANDARD_ERRORS = 4.0  # by which a change must exceed chance
LEAST_CHANGE = 0.1  # of a sensor's noise


def warning_time(fleet: Fleet, longest: float, step: float) -> float | None:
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
