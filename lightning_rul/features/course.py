"""Records as the course of their sensors in time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

NEVER_READ = 4.0  # caps: what counts as the time since the last reading of a sensor that has none


@dataclass(frozen=True)
class Course:
    """B records of S sensors, seen back from their latest rows. Times are multiples of the cap."""

    area: Callable[[Tensor], Tensor]  # [M, B, S] under the z-scores, over the last [M, B] of time
    reading: Tensor  # [B, S] the latest
    unread: Tensor  # [B, S] the time since each sensor's last reading
    length: Tensor  # [B] from the first row to the latest
    first_age: Tensor  # [B]
    mean_gap: Tensor  # [B] between the rows, before the stretch
    stretch: Tensor  # [B] the factor by which augmentation has slowed the unit

    def mean(self, back: Tensor, span: Tensor) -> Tensor:
        """[B, S] The mean over `span` [B] around the time `back` [B], within the record."""
        near = (back - span / 2).clamp(min=0).minimum((self.length - span).clamp(min=0))
        far = (near + span).minimum(self.length)
        areas = self.area(torch.stack([near, far]))
        width = (far - near)[:, None]
        return torch.where(width > 0, (areas[1] - areas[0]) / width, self.reading)

    def held(self, duration: Tensor, value: Tensor, area: Tensor) -> "Course":
        """With each sensor standing at `value` for the last `duration`, over which it had `area`.

        All three are [B, S].
        """

        def held_area(back: Tensor) -> Tensor:
            spans = back[..., None]
            earlier = self.area(back) - area + value * duration
            return torch.where(spans <= duration, value * spans, earlier)

        return replace(self, area=held_area, reading=torch.where(duration > 0, value, self.reading))
