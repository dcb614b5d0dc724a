"""A unit's past as means over spans of time.

Readings are joined by straight lines, and a mean is the area under that line over its span. So
sparse, dense and uneven rows all give the same channels, as far as they show the same course.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lightning_rul.common.totals import running_total
from lightning_rul.features.course import NEVER_READ, Course
from lightning_rul.features.gaps import fill_between, latest_marked_row, previous_row
from lightning_rul.features.views import LATE_START, Disturbance, Past, Views

SPANS = (1 / 128, 1 / 32, 1 / 8, 1 / 4, 1 / 2, 1.0)  # of the cap
BASELINE = 2  # the index of the span that is also the baseline's
CLOCKS = 5
LONGEST_STEP = 20  # caps. A record starts anew after a longer gap.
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
        z: [N, S] Z-scores; NaN where there is no reading.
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
        before = previous_row(position)
        # One clock runs through all lives, with a step of 1 from each to the next.
        step = (age - age[before]).clamp(max=LONGEST_STEP)
        self.clock = (step + (position == 0)).cumsum(0)
        # The line joins a sensor's readings across those that it lacks.
        self.line = z
        self.last_read: Tensor | None = None  # [N, S] rows; -1 before a sensor's first reading
        if torch.compiler.is_exporting() or z.isnan().any():
            self.line = fill_between(z, self.clock, position)
            latest = latest_marked_row(~z.isnan() | (position == 0)[:, None])
            self.last_read = latest.masked_fill(z.gather(0, latest).isnan(), -1)
        strips = (self.line + self.line.index_select(0, before)) * (step / 2)[:, None]
        self.area = running_total(strips, torch.float64)  # so that no unit blurs the next

    def channels(self, views: Views, disturbance: Disturbance | None = None) -> Tensor:
        return self.channels_of(self.course(views), disturbance)

    def course(self, views: Views) -> Course:
        """The records that `views` pose as. No reading after a view's row has a part in it."""
        now = self.clock[views.row]
        elapsed = now - self.clock[views.first]
        area_now = self.area.index_select(0, views.row)
        stretch = views.stretch.float()[:, None]

        def area(back: Tensor) -> Tensor:
            start = now - torch.minimum(back / views.stretch, elapsed)
            return (area_now - self._area_until(start, views)).float() * stretch

        reading = self.z.index_select(0, views.row)
        course = Course(
            area,
            reading,
            self.unread(views),
            length=(elapsed * views.stretch).float(),
            first_age=views.ages(self.age)[1].float().clamp(min=0),
            mean_gap=(elapsed / (views.row - views.first).clamp(min=1)).float(),
            stretch=stretch[:, 0],
        )
        if self.last_read is None:
            return course
        # Since a sensor's last reading, its line leads to one that is still to come.
        last_read = torch.maximum(self.last_read.index_select(0, views.row), views.first[:, None])
        duration = (now[:, None] - self.clock[last_read]).float() * stretch
        since = (area_now - self.area.gather(0, last_read)).float() * stretch
        return course.held(duration, reading, since)

    def unread(self, views: Views) -> Tensor:
        if self.last_read is None:
            return super().unread(views)
        last_read = self.last_read.index_select(0, views.row)
        since = self.clock[views.row][:, None] - self.clock[last_read.clamp(min=0)]
        return since.float().masked_fill(last_read < 0, NEVER_READ)

    def channels_of(self, course: Course, disturbance: Disturbance | None = None) -> Tensor:
        """[B, C] The channels of a `course`."""
        length = course.length
        spans = torch.stack([*(length.clamp(max=span) for span in self.spans), length])
        baseline_span = spans[BASELINE]
        areas = course.area(torch.cat([spans, (length - baseline_span)[None]]))
        means = torch.cat([course.reading[None], _mean(areas[:-1], spans, course.reading)])
        baseline = _mean(areas[-2] - areas[-1], baseline_span, course.reading)

        mean_gap = course.mean_gap
        if disturbance is not None:
            rows = spans / mean_gap.clamp(min=INSTANT)
            means += disturbance.of_means(torch.cat([torch.ones_like(rows[:1]), rows]))
            baseline += disturbance.of_means(rows[BASELINE][None])[0]
            mean_gap = mean_gap * disturbance.thinning

        short_mean = means[2]
        levels = torch.stack([means[0], short_mean, baseline, short_mean - baseline])
        groups = torch.cat([levels, means[:-1] - means[1:]])
        of_sensors = self.scale(groups.transpose(0, 1).flatten(1))
        return torch.cat([of_sensors, self._clocks(course, mean_gap)], 1)

    def _clocks(self, course: Course, mean_gap: Tensor) -> Tensor:
        """[B, CLOCKS] The unit's age, and how late, short and sparse its record is."""
        usual_gap = self.usual_gap.float()
        # A sparse record's first row comes late by chance, and then it has not missed the start.
        excused = 2 * (course.mean_gap - usual_gap).clamp(min=0)
        started_late = ((course.first_age - excused) / LATE_START).clamp(0.0, 1.0)
        # Rows that are denser than in training may well tell no more.
        gaps = course.length / torch.maximum(mean_gap * course.stretch, usual_gap)
        shortness = (gaps + 1).rsqrt()
        sparseness = (mean_gap / usual_gap).clamp(min=1).log() / 2
        ages = 1.5 * (course.first_age + course.length), 1.5 * course.first_age
        return 1.5 * torch.stack([*ages, started_late, shortness, sparseness], 1).asinh()

    def _area_until(self, times: Tensor, views: Views) -> Tensor:
        """[M, B, S] The running area at `times` [M, B], which lie within the views' records."""
        before = self._last_row_by(times, views)
        after = torch.minimum(before + 1, views.row).flatten()
        before = before.flatten()
        beyond = times.flatten() - self.clock[before]
        share = beyond / (self.clock[after] - self.clock[before]).clamp(min=1e-12)
        earlier = self.line.index_select(0, before)
        rise = self.line.index_select(0, after) - earlier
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
    return (area + INSTANT * reading) / (span + INSTANT)[..., None]
