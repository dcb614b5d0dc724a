"""Channels that carry a unit's past into each of its rows."""

import torch
from torch import Tensor

BASELINE_ROWS = 30
LONG_SPAN = 75
STRETCHES = 5  # of a window
PER_SENSOR = 4 + STRETCHES
CLOCKS = 4
LATE_START = 0.04  # of the cap: 5 cycles
FEW_ROWS, LONG_ROWS = 8, 120
RECORD_KINDS = 4


def running_total(values: Tensor) -> Tensor:
    """[N + 1, C] Sums of the first 0, 1, ... N rows. Float64 keeps earlier units from blurring later ones."""
    return torch.cat([values.new_zeros(1, values.shape[1]), values]).cumsum(0, dtype=torch.float64)


def mean_of_rows(total: Tensor, start: Tensor, stop: Tensor) -> Tensor:
    """The mean of rows `start` to `stop - 1`, from their `running_total`."""
    return (total.index_select(0, stop) - total.index_select(0, start)) / (stop - start)[:, None]


def history_channels(z: Tensor, age: Tensor, position: Tensor, window: int) -> Tensor:
    """Per row, from that row and earlier ones of its unit: the unit's baseline, drifts from it, and clocks.

    The drifts are those of the reading and of its means: so far, over `LONG_SPAN` rows, and over each of the window's
    `STRETCHES`, the latest first.

    Args:
        z: [N, C] Scaled readings.
        age: [N] Time since new, in multiples of the RUL cap.
        position: [N] Rows of the same life before this one.
        window: Rows in a window.

    Returns:
        [N, PER_SENSOR * C + CLOCKS]
    """
    row, total = torch.arange(z.shape[0], device=z.device), running_total(z)
    first, stretch = row - position, -(-window // STRETCHES)

    def trailing_mean(back: Tensor) -> Tensor:
        return (total[1:] - total.index_select(0, row - back)).float() / (back + 1.0)[:, None]

    so_far = trailing_mean(position)
    baseline = so_far.index_select(0, first + position.clamp(max=BASELINE_ROWS - 1))
    long, short = (trailing_mean(position.clamp(max=span - 1)) for span in (LONG_SPAN, stretch))
    earlier = [
        short.index_select(0, row - position.clamp(max=k * stretch)) for k in range(1, STRETCHES)
    ]
    drifts = [mean - baseline for mean in (z, so_far, long, short, *earlier)]
    # A record that starts in mid-life has a worn baseline. The clocks let the network tell.
    start_age = age[first]
    started_late = (start_age / LATE_START).clamp(max=1)
    shortness = (position + 1.0).rsqrt()
    clocks = torch.stack([2 * age, 2 * start_age, started_late, shortness], 1)
    return torch.cat([baseline, *drifts, clocks], 1)


def record_kind(age: Tensor, position: Tensor, sparse: Tensor, ages_known: bool) -> Tensor:
    """[N] How much of its unit's past each row has; `age` is in multiples of the RUL cap.

    0: all of it, and more than the baseline. 1: more than the baseline, from a late start. 2: the baseline at most,
    or rows that are `sparse`. 3: a handful of rows. Where ages are not known, any record that is not long may have
    started late.
    """
    first = torch.arange(age.shape[0], device=age.device) - position
    late = (age[first] >= LATE_START if ages_known else position < LONG_ROWS).long()
    return torch.where((position < BASELINE_ROWS) | sparse, 2 + (position < FEW_ROWS).long(), late)
