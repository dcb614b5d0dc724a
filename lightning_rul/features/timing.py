"""When a unit's rows were taken, set against the rows of training."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.fleet import Fleet

MOST_STEPS = 20  # into which one gap is divided
SPACING_TOLERANCE = 1.5  # times the widest, or the narrowest, spacing in training
RECENT_ROWS = 30
FEW_ROWS = 8


class Spacing(NamedTuple):
    """The time between the rows of training. All but the last are means over recent rows."""

    usual: Tensor
    narrowest: Tensor  # but for 1% of the rows
    widest: Tensor  # but for 1% of the rows
    longest_gap: Tensor

    @classmethod
    def of(cls, fleet: Fleet) -> "Spacing":
        """The spacing of the rows of `fleet`."""
        recent = mean_gap(fleet.age, fleet.position, RECENT_ROWS)
        recent = recent.where(fleet.position > 0, torch.nan)
        sample = recent[:: 1 + len(fleet) // 1_000_000]
        quantiles = sample.nanquantile(sample.new_tensor([0.5, 0.01, 0.99]))
        usual, narrowest, widest = quantiles.nan_to_num(torch.inf)
        return cls(usual, narrowest, widest, mean_gap(fleet.age, fleet.position, 1).max())


class Extent(NamedTuple):
    """How much of their units' past B predictions rest on. Every field is [B]."""

    age: Tensor  # since new, at the record's latest row with readings
    first_age: Tensor  # at the record's first row
    position: Tensor  # the record's rows before that latest one
    sparseness: Tensor  # the mean of its latest gaps, over the widest such mean in training
    unread: Tensor  # for how long the unit has run since that row
    maybe_run: Tensor  # and for how long it has only seemed to stand still
    is_wild: Tensor  # whether a latest value is left out that may also be real damage

    def select(self, index: Tensor | slice) -> "Extent":
        """The extent of those at `index`."""
        return Extent(*(values[index] for values in self))


class Timing(NamedTuple):
    """How N rows are spaced. Every field is [N]."""

    gap: Tensor  # the time since the row before; 0 at a life's first row
    steps: Tensor  # into which the gap is divided, for a model that counts rows
    recent_spacing: Tensor  # the mean of the latest gaps
    sparseness: Tensor  # that over the widest in training


def measure_timing(age: Tensor, position: Tensor, spacing: Spacing, counts_rows: bool) -> Timing:
    """The timing of rows at these ages. Only a model that `counts_rows` divides gaps."""
    gap = mean_gap(age, position, 1)
    steps = (gap / spacing.usual).round().clamp(1, MOST_STEPS if counts_rows else 1).long()
    recent_spacing = mean_gap(age, position, RECENT_ROWS)
    return Timing(gap, steps, recent_spacing, recent_spacing / spacing.widest)


def mean_gap(age: Tensor, position: Tensor, gaps: int) -> Tensor:
    """[N] The mean of the last `gaps` gaps up to each row; 0 at a life's first row."""
    rows_back = position.clamp(max=gaps)
    row = torch.arange(age.shape[0], device=age.device)
    return (age - age[row - rows_back]) / rows_back.clamp(min=1)
