"""Gaps between rows.

Windows and history channels count rows. Given every third row, a model would take worn rows for the baseline, and
predict about 20 cycles late. So a gap gets rows in between, in training and in prediction alike.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.features.history import BASELINE_ROWS
from lightning_rul.fleet.fleet import Fleet

MOST_PARTS = 20  # into which one gap is divided
UNLIKE = 1.5  # times the widest, or the narrowest, spacing in training


def recent_spacing(age: Tensor, position: Tensor, span: int = BASELINE_ROWS) -> Tensor:
    """[N] The mean of the last `span` gaps up to each row; 0 at a life's first row."""
    back = position.clamp(max=span)
    return (age - age[torch.arange(age.shape[0], device=age.device) - back]) / back.clamp(min=1)


def gaps(age: Tensor, position: Tensor) -> Tensor:
    """[N] The time since the row before; 0 at a life's first row."""
    return recent_spacing(age, position, span=1)


def spacing_of(fleet: Fleet) -> Tensor:
    """[4] The usual, the narrowest and the widest `recent_spacing`, but for 1% at each end, and the longest gap."""
    spacing = recent_spacing(fleet.age, fleet.position).where(fleet.position > 0, torch.nan)
    quantiles = spacing[:: 1 + len(fleet) // 1_000_000].nanquantile(
        spacing.new_tensor([0.5, 0.01, 0.99])
    )
    return torch.cat([quantiles.nan_to_num(torch.inf), gaps(fleet.age, fleet.position).max()[None]])


def is_sparse(recent: Tensor, spacing: Tensor) -> Tensor:
    """Whether rows with this `recent_spacing` lie further apart than they did in training."""
    return recent > UNLIKE * spacing[2]


def parts_of_gaps(age: Tensor, position: Tensor, spacing: Tensor) -> Tensor:
    """[N] Into how many steps of the usual `spacing` the time before each row is divided."""
    return (gaps(age, position) / spacing[0]).round().clamp(1, MOST_PARTS).long()


class Filled(NamedTuple):
    """N rows, and those between them: M in all."""

    z: Tensor  # [M, C]
    age: Tensor  # [M]
    position: Tensor  # [M]
    given: Tensor  # [N] where the N rows are


def fill_gaps(z: Tensor, age: Tensor, position: Tensor, spacing: Tensor) -> Filled:
    """Interpolate z-scores and ages across the gaps. A new row comes before the later of the two that it is made of."""
    parts = parts_of_gaps(age, position, spacing)
    given = parts.cumsum(0) - 1
    if not torch.compiler.is_exporting() and parts.max() == 1:
        return Filled(z, age, position, given)
    row = torch.arange(parts.sum().item())
    ends = torch.zeros_like(row).scatter(0, given, torch.ones_like(given))
    later = ends.cumsum(0) - ends  # ONNX has no repeat_interleave
    earlier, back = (
        later - position[later].clamp(max=1),
        (given[later] - row).double() / parts[later],
    )
    return Filled(
        z[later] + (z[earlier] - z[later]) * back.float()[:, None],
        age[later] + (age[earlier] - age[later]) * back,
        row - given[later - position[later]],
        given,
    )


def with_gaps_filled(fleet: Fleet, spacing: Tensor) -> tuple[Fleet, Tensor]:
    """`fill_gaps` for a scaled fleet on the host, and where its own rows now are."""
    z, age, _, given = fill_gaps(fleet.readings, fleet.age, fleet.position, spacing.cpu())
    return replace(
        fleet, readings=z, age=age, lengths=given[fleet.last] - given[fleet.first] + 1
    ), given
