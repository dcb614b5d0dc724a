"""A sample as a view of a fleet's rows: which row, and which part of its past."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.features.gaps import fill_from_past

LATE_START = 0.04  # of the cap: the age from which a record has fully missed a unit's start


class Views(NamedTuple):
    """B rows, each with the record that leads up to it. Every field is [B]."""

    row: Tensor
    first: Tensor  # the row at which the record starts
    as_new: Tensor  # whether the record's ages count from that row
    stretch: Tensor  # the factor on all its times

    @classmethod
    def whole(cls, rows: Tensor, position: Tensor) -> "Views":
        """The `rows` with all their past. `position` [N] counts the rows of each life."""
        first = rows - position[rows]
        return cls(rows, first, first < 0, torch.ones_like(rows, dtype=torch.float64))

    def select(self, index: Tensor | slice) -> "Views":
        """The views at `index`."""
        return Views(*(values[index] for values in self))

    def of_windows(self, window: int) -> "Views":
        """[B * window] The rows of each view's window. A short record repeats its first row."""
        rows_back = torch.arange(window - 1, -1, -1, device=self.row.device)
        rows = torch.maximum(self.row[:, None] - rows_back, self.first[:, None])
        same = (values[:, None].expand_as(rows).flatten() for values in self[1:])
        return Views(rows.flatten(), *same)

    def ages(self, age: Tensor) -> tuple[Tensor, Tensor]:
        """The ages that the records show at their row and at their first, from all rows' `age`."""
        first_age = age[self.first]
        zero = torch.where(self.as_new, first_age, 0)
        return (age[self.row] - zero) * self.stretch, (first_age - zero) * self.stretch


class Disturbance(NamedTuple):
    """How training changes the readings of B views, in z-scores."""

    offset: Tensor  # [B, S] added to every reading
    noise: Tensor  # [S] or [B, S]: the standard deviation of what is added to each reading
    thinning: Tensor  # [B] the record poses as one with that many times fewer rows
    generator: torch.Generator

    def of_windows(self, window: int) -> "Disturbance":
        """The same for each row of `Views.of_windows`."""
        return self._replace(
            offset=self.offset.repeat_interleave(window, 0),
            thinning=self.thinning.repeat_interleave(window),
        )

    def of_means(self, rows: Tensor) -> Tensor:
        """[M, B, S] What is added to M means of `rows` [M, B] readings, each within the next."""
        rows = (rows / self.thinning).clamp(min=1)
        new_rows = rows.diff(dim=0, prepend=torch.zeros_like(rows[:1])).clamp(min=0)
        shape = (*rows.shape, self.offset.shape[1])
        sums = torch.randn(shape, generator=self.generator, device=rows.device)
        sums *= new_rows.sqrt()[..., None]
        for index in range(1, len(sums)):  # torch's cumsum is slow along a short first axis
            sums[index] += sums[index - 1]
        return torch.addcmul(self.offset, sums / rows[..., None], self.noise)


class Past:
    """Prepared rows, from which the channels of any view are read. These are the readings alone.

    Args:
        z: [N, S] Z-scores; NaN where there is no reading. There the last one stands in, or 0.
        age: [N] Time since new, in multiples of the RUL cap.
        position: [N] Rows of the same life before this one.
    """

    def __init__(self, z: Tensor, age: Tensor, position: Tensor) -> None:
        self.z = fill_from_past(z, position).nan_to_num()
        self.age = age
        self.position = position

    def channels(self, views: Views, disturbance: Disturbance | None = None) -> Tensor:
        """[B, C] The channels of each view, from its row and earlier ones of its record."""
        z = self.z.index_select(0, views.row)
        if disturbance is None:
            return z
        return z + disturbance.of_means(torch.ones_like(z[None, :, 0]))[0]

    def unread(self, views: Views) -> Tensor:
        """[B, S] The time since each sensor's last reading, where the channels depend on it."""
        return self.z.new_zeros(views.row.shape[0], self.z.shape[1])

    def windows(self, views: Views, window: int, disturbance: Disturbance | None = None) -> Tensor:
        """[B, window, C] The channels of each view's last rows."""
        if window == 1:
            return self.channels(views, disturbance)[:, None]
        rows = views.of_windows(window)
        if disturbance is not None:
            channels = self.channels(rows, disturbance.of_windows(window))
        elif torch.compiler.is_exporting():
            channels = self.channels(rows)
        else:
            channels = self._channels_once_each(rows)
        return channels.view(-1, window, channels.shape[1])

    def _channels_once_each(self, views: Views) -> Tensor:
        """`channels` of views that are not stretched. Neighbouring windows share most rows."""
        key = 2 * (views.first * len(self.z) + views.row) + views.as_new
        distinct, which = key.unique(return_inverse=True)
        number = torch.arange(len(key), device=key.device)
        example = torch.empty_like(distinct).scatter_(0, which, number)
        return self.channels(views.select(example)).index_select(0, which)
