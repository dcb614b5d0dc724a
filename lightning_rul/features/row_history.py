"""A unit's past as means over numbers of rows: the channels that checkpoint format 1 reads."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lightning_rul.common.totals import running_total
from lightning_rul.features.scaling import compress
from lightning_rul.features.views import LATE_START, Disturbance, Past, Views

BASELINE_ROWS = 30
LONG_SPAN = 75
STRETCHES = 5  # of a window
PER_SENSOR = 4 + STRETCHES
CLOCKS = 4


class RowHistory(Past):
    """Each sensor's baseline and the drifts from it, and the record's clocks.

    The drifts are those of the reading and of its means: so far, over `LONG_SPAN` rows, and over
    each of the `window`'s `STRETCHES`, the latest first. Rows cannot be stretched.
    """

    def __init__(self, z: Tensor, age: Tensor, position: Tensor, window: int) -> None:
        super().__init__(z, age, position)
        self.stretch_rows = math.ceil(window / STRETCHES)
        self.total = running_total(functional.pad(self.z, (0, 0, 1, 0)), torch.float64)

    def channels(self, views: Views, disturbance: Disturbance | None = None) -> Tensor:
        row = views.row
        first = views.first

        def mean_until(last: Tensor, rows: int | None = None) -> Tensor:
            start = first if rows is None else torch.maximum(first, last + 1 - rows)
            sums = self.total.index_select(0, last + 1) - self.total.index_select(0, start)
            return sums.float() / (last + 1.0 - start)[:, None]

        stretches = [
            mean_until(torch.maximum(first, row - number * self.stretch_rows), self.stretch_rows)
            for number in range(STRETCHES)
        ]
        means = [self.z.index_select(0, row), mean_until(row), mean_until(row, LONG_SPAN)]
        baseline = mean_until(torch.minimum(row, first + BASELINE_ROWS - 1))
        drifts = [mean - baseline for mean in (*means, *stretches)]
        if disturbance is not None:
            baseline = baseline + disturbance.offset

        age, first_age = (compress(values.float().clamp(min=0)) for values in views.ages(self.age))
        started_late = (first_age / LATE_START).clamp(max=1)
        shortness = (row - first + 1.0).rsqrt()
        clocks = torch.stack([2 * age, 2 * first_age, started_late, shortness], 1)
        return torch.cat([baseline, *drifts, clocks], 1)
