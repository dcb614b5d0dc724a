"""When a unit's rows were taken, set against the rows of training."""

from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.features.history import BASELINE_ROWS, LATE_START
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.fleet import Fleet

MOST_STEPS = 20  # into which one gap is divided
SPACING_TOLERANCE = 1.5  # times the widest, or the narrowest, spacing in training
FEW_ROWS = 8
LONG_RECORD_ROWS = 120


class RecordKind(IntEnum):
    """How much of its unit's past a row has. Each kind gets intervals of its own."""

    WHOLE = 0  # all of it, and more than the baseline
    LATE_START = 1  # more than the baseline, but from mid-life on
    SHORT = 2  # the baseline at most, or rows that are sparser than in training
    FEW_ROWS = 3


class Spacing(NamedTuple):
    """The time between the rows of training. All but the last are means over recent rows."""

    usual: Tensor
    narrowest: Tensor  # but for 1% of the rows
    widest: Tensor  # but for 1% of the rows
    longest_gap: Tensor

    @classmethod
    def of(cls, fleet: Fleet) -> "Spacing":
        """The spacing of the rows of `fleet`."""
        recent = _mean_gap(fleet.age, fleet.position, BASELINE_ROWS)
        recent = recent.where(fleet.position > 0, torch.nan)
        sample = recent[:: 1 + len(fleet) // 1_000_000]
        quantiles = sample.nanquantile(sample.new_tensor([0.5, 0.01, 0.99]))
        usual, narrowest, widest = quantiles.nan_to_num(torch.inf)
        return cls(usual, narrowest, widest, _mean_gap(fleet.age, fleet.position, 1).max())


class Timing(NamedTuple):
    """When each of N rows was taken. Every field is [N]."""

    age: Tensor  # since new
    position: Tensor  # the rows of the same life before this one
    gap: Tensor  # the time since the row before; 0 at a life's first row
    steps: Tensor  # of the usual spacing, into which the gap is divided
    recent_spacing: Tensor  # the mean of the latest gaps
    sparse: Tensor  # whether that is wider than in training
    kind: Tensor  # a `RecordKind`

    def select(self, rows: slice) -> "Timing":
        """The timing of `rows`, which cover whole lives."""
        return Timing(*(values[rows] for values in self))


def measure_timing(age: Tensor, position: Tensor, spacing: Spacing, spec: FeatureSpec) -> Timing:
    """The timing of rows at these ages since new."""
    gap = _mean_gap(age, position, 1)
    steps = (gap / spacing.usual).round().clamp(1, MOST_STEPS).long()
    recent_spacing = _mean_gap(age, position, BASELINE_ROWS)
    sparse = recent_spacing > SPACING_TOLERANCE * spacing.widest
    kind = _record_kind(age, position, sparse, spec)
    return Timing(age, position, gap, steps, recent_spacing, sparse, kind)


def _mean_gap(age: Tensor, position: Tensor, gaps: int) -> Tensor:
    """[N] The mean of the last `gaps` gaps up to each row; 0 at a life's first row."""
    rows_back = position.clamp(max=gaps)
    row = torch.arange(age.shape[0], device=age.device)
    return (age - age[row - rows_back]) / rows_back.clamp(min=1)


def _record_kind(age: Tensor, position: Tensor, sparse: Tensor, spec: FeatureSpec) -> Tensor:
    if spec.ages_known:
        first_row = torch.arange(age.shape[0], device=age.device) - position
        started_late = age[first_row] / spec.max_rul >= LATE_START
    else:  # any record that is not long may have started late
        started_late = position < LONG_RECORD_ROWS
    kind = torch.where(started_late, RecordKind.LATE_START.value, RecordKind.WHOLE.value)
    kind = kind.masked_fill((position < BASELINE_ROWS) | sparse, RecordKind.SHORT.value)
    return kind.masked_fill(position < FEW_ROWS, RecordKind.FEW_ROWS.value)
