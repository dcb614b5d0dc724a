"""Which rows a prediction rests on. A row without readings counts as if it were not there."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.features.gaps import latest_marked_row, previous_row


class Selection(NamedTuple):
    """K of N rows, as records that each start at position 0."""

    rows: Tensor  # [K]
    position: Tensor  # [K]
    latest: Tensor  # [N] for each row, the last of the K up to it
    unread: Tensor  # [N] for how long the unit has run since that one
    stopped: Tensor  # [N] and for how long it has stood still
    paused: Tensor  # [K] for how long it has stood still since its record's first row


def select_rows(informs: Tensor, idle: Tensor, age: Tensor, position: Tensor) -> Selection:
    """The rows that inform. Those before a life's first such row are a record of their own."""
    row = torch.arange(position.shape[0], device=position.device)
    informed = informs.long().cumsum(0)
    first = row - position
    informed = informed - informed[first] + informs[first].long()
    is_kept = informs | (informed == 0)
    starts = (position == 0) | (informs & (informed == 1))

    rows = is_kept.nonzero()[:, 0]
    latest = is_kept.long().cumsum(0) - 1
    gap = age - age[previous_row(position)]
    waited = (gap * (~is_kept & ~idle)).cumsum(0)
    stood = (gap * (~is_kept & idle)).cumsum(0)
    record_start = row - position_since(starts)
    return Selection(
        rows,
        position=(latest - latest[record_start])[rows],
        latest=latest,
        unread=waited - waited[rows[latest]],
        stopped=stood - stood[rows[latest]],
        paused=(stood - stood[record_start])[rows],
    )


def restart_after_gaps(age: Tensor, position: Tensor, longest: Tensor) -> Tensor:
    """[N] The positions, starting again after each gap that is longer than `longest`."""
    starts = (position == 0) | (age - age[previous_row(position)] > longest)
    return position_since(starts)


def position_since(starts: Tensor) -> Tensor:
    """[N] How many rows each one lies after the latest of `starts`, which marks the first row."""
    row = torch.arange(starts.shape[0], device=starts.device)
    return row - latest_marked_row(starts[:, None])[:, 0]
