"""Guessing from its sensors that a machine stands still, where no column says so."""

import torch
from torch import Tensor, nn

from lightning_rul.features.gaps import count_since, fill_from_past, previous_row
from lightning_rul.features.variation import DEVIATIONS_PER_MEDIAN

# A sensor is low so many deviations below its median, or at half of the least that it reads while
# running. It must also be below this share of its median.
LOW_DEVIATIONS = 2.5
LOW_SHARE = 0.4
DROP_STEPS = 3.5  # the usual steps from row to row that a drop must exceed
# As shares of a sensor's high values: a level at rest, and the band above it that is nearly empty.
REST_SHARES = (0.1, 0.25)


class Standstill(nn.Module):
    """A stop is where half of the sensors are low, and one of them got there in a single drop.

    Wear takes a sensor down slowly. Until this is fitted, no sensor is ever low.
    """

    low: Tensor  # [S] the size below which a sensor is low; 0 for one that never is
    far_below: Tensor  # [S] the size that counts as a drop in a record's first row
    least_drop: Tensor  # [S]
    quorum: Tensor  # of low sensors

    def __init__(self, sensors: int, is_stored: bool) -> None:
        super().__init__()
        for name in ("low", "far_below", "least_drop"):
            self.register_buffer(name, torch.zeros(sensors), persistent=is_stored)
        self.register_buffer("quorum", torch.ones((), dtype=torch.int64), persistent=is_stored)

    def fit(self, running: Tensor, position: Tensor, lively: Tensor) -> None:
        """From the readings [N, S] of machines that mostly run. Only `lively` [S] sensors count."""
        size = running.abs()
        median = size.nanmedian(0).values
        deviation = DEVIATIONS_PER_MEDIAN * (size - median).abs().nanmedian(0).values
        least = size.nanquantile(0.001, 0)
        low = torch.maximum(median - LOW_DEVIATIONS * deviation, least / 2)
        self.low = low.minimum(LOW_SHARE * median).nan_to_num() * lively
        self.far_below = (median - 2 * LOW_DEVIATIONS * deviation).nan_to_num()
        step = (size - size[previous_row(position)])[position > 0].abs()
        if len(step):
            usual_step = DEVIATIONS_PER_MEDIAN * step.nanmedian(0).values.nan_to_num()
            self.least_drop = DROP_STEPS * usual_step
        self.quorum = _half_of(lively)

    def forward(self, readings: Tensor, placeholder: Tensor, position: Tensor) -> Tensor:
        """[N] Which rows of `readings` [N, S] are idle.

        Placeholders alone do not do: a logger that has lost its machine writes zeros too.
        """
        size = readings.abs()
        is_low = size < self.low
        is_quiet = (is_low.sum(1) >= self.quorum) & (is_low & ~placeholder).any(1)
        if not torch.compiler.is_exporting() and not is_quiet.any():
            return is_quiet
        known = size.masked_fill(placeholder & ~is_low, torch.nan)
        before = fill_from_past(known, position)[previous_row(position)]
        is_first = (position == 0)[:, None] | before.isnan()
        drops = (2 * size < before) & (before - size > self.least_drop)
        drops = is_low & (drops | (is_first & (size < self.far_below)))
        has_dropped = count_since(drops, known >= self.low, position) > 0
        return is_quiet & (has_dropped & is_low).any(1)


def rows_at_rest(readings: Tensor, position: Tensor) -> Tensor:
    """[N] The rows of training in which sensors lie at a level near 0 that is all of its own.

    A fleet may stand still most of the time, and these rows would then set what is usual.
    """
    size = readings.abs()
    rest, band = (share * size.nanquantile(0.98, 0) for share in REST_SHARES)
    rests = size < rest
    is_apart = ((size >= rest) & (size < band)).sum(0) < 0.02 * rests.sum(0)
    above = size.masked_fill(rests, torch.nan)
    moves = (above - above[previous_row(position)])[position > 0].abs()
    varies = (moves > 0).sum(0) > (moves == 0).sum(0)  # unlike a flag or a category
    return (rests & is_apart & varies).sum(1) >= _half_of(varies)


def _half_of(sensors: Tensor) -> Tensor:
    """Half of those that are marked, and at least two unless there is only one."""
    count = sensors.sum()
    return ((count + 1) // 2).clamp(min=2).minimum(count.clamp(min=1))
