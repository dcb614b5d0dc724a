"""Filling in what a record lacks: missing readings, and the rows in a gap.

A window counts rows, and so does the history of format 1. Given every third row, such a model would
see wear three times as fast as it is. So for those models a gap gets rows in between.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.common.totals import running_total


class FilledRows(NamedTuple):
    """N given rows and those between them: M in all."""

    z: Tensor  # [M, C]
    age: Tensor  # [M]
    position: Tensor  # [M]
    given: Tensor  # [N] where the given rows are


def fill_gaps(z: Tensor, age: Tensor, position: Tensor, steps: Tensor) -> FilledRows:
    """Interpolate z-scores and ages, so that the time before each row has its `steps` [N]."""
    given = steps.cumsum(0) - 1
    if not torch.compiler.is_exporting() and steps.max() == 1:
        return FilledRows(z, age, position, given)
    row = torch.arange(steps.sum().item(), device=z.device)
    is_given = torch.zeros_like(row).scatter(0, given, torch.ones_like(given))
    # The two given rows that each row lies between. ONNX has no repeat_interleave.
    later = is_given.cumsum(0) - is_given
    earlier = later - position[later].clamp(max=1)
    towards_earlier = (given[later] - row).double() / steps[later]
    between = z[later] + (z[earlier] - z[later]) * towards_earlier.float()[:, None]
    return FilledRows(
        z=torch.where(is_given[:, None] > 0, z[later], between),
        age=age[later] + (age[earlier] - age[later]) * towards_earlier,
        position=row - given[later - position[later]],
        given=given,
    )


def fill_from_past(values: Tensor, position: Tensor) -> Tensor:
    """Replace each NaN in `values` [N, C] by its life's latest earlier value, if there is one."""
    known = ~values.isnan()
    if not torch.compiler.is_exporting() and known.all():
        return values
    return values.gather(0, latest_marked_row(known | (position == 0)[:, None]))


def fill_between(values: Tensor, time: Tensor, position: Tensor) -> Tensor:
    """Put each NaN in `values` [N, C] on the line between its life's values on either side.

    With a value on one side only it repeats that, and with none it is 0.
    """
    known = ~values.isnan()
    if not torch.compiler.is_exporting() and known.all():
        return values
    is_first = (position == 0)[:, None]
    is_last = torch.cat([is_first[1:], is_first[:1]])
    earlier = latest_marked_row(known | is_first)
    later = values.shape[0] - 1 - latest_marked_row((known | is_last).flip(0)).flip(0)
    before = values.gather(0, earlier)
    after = values.gather(0, later)
    share = (time[:, None] - time[earlier]) / (time[later] - time[earlier]).clamp(min=1e-12)
    between = before + (after - before) * share.float()
    one_side = torch.where(before.isnan(), after, before).nan_to_num()
    return torch.where(between.isnan(), one_side, between)


def previous_row(position: Tensor) -> Tensor:
    """[N] The row before each one in its life; for a life's first row, that row itself."""
    return torch.arange(position.shape[0], device=position.device) - position.clamp(max=1)


def count_since(counted: Tensor, resets: Tensor, position: Tensor) -> Tensor:
    """[N, C] How many rows are `counted` since the latest of `resets` in the same life."""
    if not torch.compiler.is_exporting() and not counted.any():
        return counted.long()
    total = running_total(counted, torch.long)
    start = latest_marked_row(resets | (position == 0)[:, None])
    return total - (total - counted.long()).gather(0, start)


def latest_marked_row(marked: Tensor) -> Tensor:
    """[N, C] In each column, the latest row so far that is `marked`, as the first row must be."""
    row = torch.arange(marked.shape[0], device=marked.device)
    if not torch.compiler.is_exporting():
        return (marked.T.contiguous() * row.int()).cummax(1).values.T.long()
    # ONNX has no running maximum. So number the stretches that follow a mark, and find each start.
    stretch = running_total(marked, torch.long) - 1
    starts = torch.zeros_like(stretch).scatter_add(0, stretch, row[:, None] * marked)
    return starts.gather(0, stretch)
