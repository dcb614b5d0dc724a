"""Channels that carry a unit's past into each of its rows."""

import torch
from torch import Tensor

BASELINE_ROWS = 30
SPANS = (8, 25, 75)
PER_SENSOR = 3 + len(SPANS)
CLOCKS = 4
LATE_START = 0.04  # of the cap: 5 cycles
FEW_ROWS, LONG_ROWS = 8, 120
RECORD_KINDS = 4


def running_total(values: Tensor) -> Tensor:
    """[N + 1, C] Sums of the first 0, 1, ... N rows. Float64 keeps earlier units from blurring later ones."""
    return torch.cat([values.new_zeros(1, values.shape[1]), values]).double().cumsum(0)


def mean_of_rows(total: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    """The mean of rows `start` to `stop - 1`, from their `running_total`."""
    return (total.index_select(0, stop) - total.index_select(0, start)) / (stop - start)[:, None]


def history_channels(z: Tensor, age: Tensor, position: Tensor) -> Tensor:
    """Per row, from that row and earlier ones of its unit: drift from the unit's baseline, and clocks.

    Args:
        z: [N, C] Scaled readings.
        age: [N] Time since new, in multiples of the RUL cap.
        position: [N] Rows of the same life before this one.

    Returns:
        [N, PER_SENSOR * C + CLOCKS]
    """
    row = torch.arange(z.shape[0], device=z.device)
    first, stop = row - position, row + 1
    total = running_total(z)
    baseline = mean_of_rows(total, first, torch.minimum(stop, first + BASELINE_ROWS)).float()
    starts = [first, *(torch.maximum(first, stop - span) for span in SPANS)]
    drifts = [mean_of_rows(total, start, stop).float() - baseline for start in starts]
    # A record that starts in mid-life has a worn baseline. The clocks let the network tell.
    start_age = age[first]
    started_late = (start_age / LATE_START).clamp(max=1)
    shortness = (position + 1.0).rsqrt()
    clocks = torch.stack([2 * age, 2 * start_age, started_late, shortness], 1)
    return torch.cat([z - baseline, baseline, *drifts, clocks], 1)


def record_kind(age: Tensor, position: Tensor, ages_known: bool) -> Tensor:
    """[N] How much of its unit's past each row has; `age` is in multiples of the RUL cap.

    0: all of it, and more than the baseline. 1: more than the baseline, from a late start. 2: the baseline at most.
    3: a handful of rows. Where ages are not known, any record that is not long may have started late.
    """
    first = torch.arange(age.shape[0], device=age.device) - position
    late = (age[first] >= LATE_START if ages_known else position < LONG_ROWS).long()
    return torch.where(position < BASELINE_ROWS, 2 + (position < FEW_ROWS).long(), late)
