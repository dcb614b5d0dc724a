"""Filling in what a record lacks: missing readings, and the rows in a gap.

A window counts rows, and so does the history of format 1. Given every third row, such a model would
see wear three times as fast as it is. So for those models a gap gets rows in between.
"""

from typing import NamedTuple

import torch
from torch import Tensor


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
    return FilledRows(
        z=z[later] + (z[earlier] - z[later]) * towards_earlier.float()[:, None],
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


def latest_marked_row(marked: Tensor) -> Tensor:
    """[N, C] In each column, the latest row so far that is `marked`, as the first row must be."""
    # ONNX has no running maximum. So number the stretches that follow a mark, and find each start.
    stretch = marked.long().cumsum(0) - 1
    row = torch.arange(marked.shape[0], device=marked.device)[:, None]
    starts = torch.zeros_like(stretch).scatter_add(0, stretch, row * marked)
    return starts.gather(0, stretch)
