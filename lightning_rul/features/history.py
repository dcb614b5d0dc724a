"""A unit's past as means over spans of time.

Readings are joined by straight lines, and a mean is the area under that line over its span. So
sparse, dense and uneven rows all give the same channels, as far as they show the same course.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_rul.features.views import LATE_START, Disturbance, Past, Views

SPANS = (1 / 128, 1 / 32, 1 / 8, 1 / 4, 1 / 2, 1.0)  # of the cap
BASELINE = 2  # the index of the span that is also the baseline's
CLOCKS = 5
LONGEST_STEP = 100  # caps. A longer gap would cost the other units' sums their precision.
INSTANT = 1e-6  # of the cap: the weight of a row's own reading in its means
SEARCH_HALVINGS = 24  # enough for 16 million rows in one life


def spans_for(median_life: float) -> list[float]:
    """The `SPANS` for lives that last so many caps. A cap beyond them would make all too long."""
    factor = median_life if 0 < median_life < 1 else 1.0
    return [factor * span for span in SPANS]


def channels_per_sensor(spans: Sequence[float]) -> int:
    """The reading, a short mean, the baseline, the drift from it, and the slopes."""
    return 4 + len(spans) + 1


class History(Past):
    """Each sensor's level, baseline, drift and slopes, and the record's clocks.

    Args:
        z: [N, S] Z-scores.
        age: [N] Time since new, in multiples of the RUL cap, as are all times here.
        position: [N] Rows of the same life before this one.
        spans: Of the trailing means, rising. The whole record is one more.
        usual_gap: The time between the rows of training.
        scale: Brings the sensors' channels to a like size.
    """

    def __init__(
        self,
        z: Tensor,
        age: Tensor,
        position: Tensor,
        spans: Sequence[float],
        usual_gap: Tensor,
        scale: nn.Module,
    ) -> None:
        super().__init__(z, age, position)
        self.spans = spans
        self.usual_gap = usual_gap
        self.scale = scale
        row = torch.arange(z.shape[0], device=z.device)
        before = row - position.clamp(max=1)
        # One clock runs through all lives, with a step of 1 from each to the next.
        step = (age - age[before]).clamp(max=LONGEST_STEP)
        self.clock = (step + (position == 0)).cumsum(0)
        strips = (z + z.index_select(0, before)).T * (step / 2)
        self.area = strips.contiguous().cumsum(1).T.contiguous()  # float64: no unit blurs the next

    def channels(self, views: Views, disturbance: Disturbance | None = None) -> Tensor:
        now = self.clock[views.row]
        start = self.clock[views.first]
        elapsed = now - start
        limits = [torch.minimum(elapsed, span / views.stretch) for span in self.spans]
        spans = torch.stack([*limits, elapsed])
        baseline_span = spans[BASELINE]

        reading = self.z.index_select(0, views.row)
        areas = self._area_until(torch.cat([now - spans, (start + baseline_span)[None]]), views)
        means = _mean(self.area.index_select(0, views.row) - areas[:-1], spans, reading)
        means = torch.cat([reading[None], means])
        baseline = _mean(areas[-1] - self.area.index_select(0, views.first), baseline_span, reading)

        gaps = (views.row - views.first).float()
        mean_gap = elapsed / gaps.clamp(min=1)
        # A sparse record's first row comes late by chance, and then it has not missed the start.
        excused = 2 * (mean_gap - self.usual_gap).float().clamp(min=0)
        if disturbance is not None:
            rows = (spans / mean_gap.clamp(min=INSTANT)).float()
            means += disturbance.of_means(torch.cat([torch.ones_like(rows[:1]), rows]))
            baseline += disturbance.of_means(rows[BASELINE][None])[0]
            gaps = gaps / disturbance.thinning
            mean_gap = mean_gap * disturbance.thinning

        short_mean = means[2]
        levels = torch.stack([means[0], short_mean, baseline, short_mean - baseline])
        groups = torch.cat([levels, means[:-1] - means[1:]])
        of_sensors = self.scale(groups.transpose(0, 1).flatten(1))
        return torch.cat([of_sensors, self._clocks(views, gaps, mean_gap, excused)], 1)

    def _clocks(self, views: Views, gaps: Tensor, mean_gap: Tensor, excused: Tensor) -> Tensor:
        """[B, CLOCKS] The unit's age, and how late, short and sparse its record is."""
        age, first_age = (values.float().clamp(min=0) for values in views.ages(self.age))
        started_late = ((first_age - excused) / LATE_START).clamp(0.0, 1.0)
        shortness = (gaps + 1).rsqrt()
        sparseness = (mean_gap / self.usual_gap).float().clamp(min=1).log() / 2
        clocks = torch.stack([1.5 * age, 1.5 * first_age, started_late, shortness, sparseness], 1)
        return 1.5 * clocks.asinh()

    def _area_until(self, times: Tensor, views: Views) -> Tensor:
        """[M, B, S] The running area at `times` [M, B], which lie within the views' records."""
        before = self._last_row_by(times, views)
        after = torch.minimum(before + 1, views.row).flatten()
        before = before.flatten()
        beyond = times.flatten() - self.clock[before]
        share = beyond / (self.clock[after] - self.clock[before]).clamp(min=1e-12)
        earlier = self.z.index_select(0, before)
        rise = self.z.index_select(0, after) - earlier
        strip = (earlier + rise * (share.float() / 2)[:, None]) * beyond.float()[:, None]
        return (self.area.index_select(0, before) + strip).view(*times.shape, self.z.shape[1])

    def _last_row_by(self, times: Tensor, views: Views) -> Tensor:
        """[M, B] The last row of each view's record that is no later than `times`."""
        if not torch.compiler.is_exporting():
            found = torch.searchsorted(self.clock, times, right=True) - 1
            return torch.minimum(torch.maximum(found, views.first), views.row)
        found = views.first.expand_as(times)  # ONNX has no search of its own
        for power in reversed(range(SEARCH_HALVINGS)):
            further = torch.minimum(found + 2**power, views.row)
            found = torch.where(self.clock[further] <= times, further, found)
        return found


def _mean(area: Tensor, span: Tensor, reading: Tensor) -> Tensor:
    """The mean from the `area` over `span`. Over no time at all, it is the `reading`."""
    return (area.float() + INSTANT * reading) / (span.float() + INSTANT)[..., None]
