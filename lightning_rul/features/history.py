"""Channels that carry a unit's past into each of its rows."""

import math

import torch
from torch import Tensor

BASELINE_ROWS = 30
LONG_SPAN = 75
STRETCHES = 5  # of a window
PER_SENSOR = 4 + STRETCHES
CLOCKS = 4
LATE_START = 0.04  # of the cap: 5 cycles


def running_total(values: Tensor) -> Tensor:
    """[N + 1, C] Sums of the first 0 to N rows, in float64 so that no unit blurs a later one."""
    return torch.cat([values.new_zeros(1, values.shape[1]), values]).cumsum(0, dtype=torch.float64)


def mean_of_rows(total: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    """The mean of rows `start` to `stop - 1`, from their `running_total`."""
    return (total.index_select(0, stop) - total.index_select(0, start)) / (stop - start)[:, None]


def history_channels(z: Tensor, age: Tensor, position: Tensor, window: int) -> Tensor:
    """Each row's baseline, drifts from it, and clocks, from that row and earlier ones of its life.

    The drifts are those of the reading and of its means: so far, over `LONG_SPAN` rows, and over
    each of the window's `STRETCHES`, the latest first.

    Args:
        z: [N, C] Scaled readings.
        age: [N] Time since new, in multiples of the RUL cap.
        position: [N] Rows of the same life before this one.
        window: Rows in a window.

    Returns:
        [N, PER_SENSOR * C + CLOCKS]
    """
    row = torch.arange(z.shape[0], device=z.device)
    first_row = row - position
    total = running_total(z)
    stretch = math.ceil(window / STRETCHES)

    def trailing_mean(rows_back: Tensor) -> Tensor:
        sums = total[1:] - total.index_select(0, row - rows_back)
        return sums.float() / (rows_back + 1.0)[:, None]

    mean_so_far = trailing_mean(position)
    baseline = mean_so_far.index_select(0, first_row + position.clamp(max=BASELINE_ROWS - 1))
    long_mean = trailing_mean(position.clamp(max=LONG_SPAN - 1))
    latest_stretch = trailing_mean(position.clamp(max=stretch - 1))
    earlier_stretches = [
        latest_stretch.index_select(0, row - position.clamp(max=number * stretch))
        for number in range(1, STRETCHES)
    ]
    means = [z, mean_so_far, long_mean, latest_stretch, *earlier_stretches]
    drifts = [mean - baseline for mean in means]

    # A record that starts in mid-life has a worn baseline. The clocks let the network tell.
    start_age = age[first_row]
    started_late = (start_age / LATE_START).clamp(max=1)
    shortness = (position + 1.0).rsqrt()
    clocks = torch.stack([2 * age, 2 * start_age, started_late, shortness], 1)
    return torch.cat([baseline, *drifts, clocks], 1)
