"""The intervals of checkpoint format 1: a band around the RUL, and no distribution."""

from enum import IntEnum

import torch
from torch import Tensor, nn

from lightning_rul.features.row_history import BASELINE_ROWS
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.features.timing import FEW_ROWS, SPACING_TOLERANCE, Extent
from lightning_rul.features.views import LATE_START

KNOTS = 11  # predicted RULs, from 0 to the cap, at which the misses were measured
QUANTILES = 400
LONG_RECORD_ROWS = 120


class RecordKind(IntEnum):
    """How much of its unit's past a row has. Each kind has a band of its own."""

    WHOLE = 0  # all of it, and more than the baseline
    LATE_START = 1  # more than the baseline, but from mid-life on
    SHORT = 2  # the baseline at most, or rows that are sparser than in training
    FEW_ROWS = 3


class Band(nn.Module):
    """Conformal half-widths by kind of record and by predicted RUL, as shares of the cap.

    With n units, the half-width for a level is the quantile of their absolute misses at level
    (n + 1) / n. Training on replaces this by a `Calibration`.
    """

    counts = "units"

    misses: Tensor  # [kinds, KNOTS, QUANTILES + 1]
    units: Tensor  # [kinds] n

    def __init__(self, spec: FeatureSpec) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("misses", torch.ones(len(RecordKind), KNOTS, QUANTILES + 1))
        self.register_buffer("units", torch.zeros(len(RecordKind), dtype=torch.int64))

    def forward(self, prediction: Tensor, extent: Extent, level: float) -> tuple[Tensor, Tensor]:
        """The lower and upper ends for `prediction` [B]."""
        kind = self._kind(extent)
        conformal_level = level * (self.units + 1) / self.units.clamp(min=1)
        quantile = (conformal_level * QUANTILES - 1e-3).ceil().long().clamp(max=QUANTILES)
        widths = self.misses.gather(2, quantile[:, None, None].expand(-1, KNOTS, 1)).flatten()
        place = prediction * (KNOTS - 1)
        knot = place.long().clamp(0, KNOTS - 2)
        below = widths[kind * KNOTS + knot]
        above = widths[kind * KNOTS + knot + 1]
        width = below + (place - knot) * (above - below)
        return (prediction - width).clamp(min=0), (prediction + width).clamp(max=1)

    @property
    def least_evidence(self) -> int:
        """The least that `evidence_for` gives."""
        return int(self.units.min())

    def evidence_for(self, extent: Extent) -> Tensor:
        """[B] How many of what this `counts` stand behind the interval of each record."""
        return self.units[self._kind(extent)]

    def _kind(self, extent: Extent) -> Tensor:
        if self.spec.ages_known:
            started_late = extent.first_age / self.spec.max_rul >= LATE_START
        else:  # any record that is not long may have started late
            started_late = extent.position < LONG_RECORD_ROWS
        kind = torch.where(started_late, RecordKind.LATE_START.value, RecordKind.WHOLE.value)
        is_short = (extent.position < BASELINE_ROWS) | (extent.sparseness > SPACING_TOLERANCE)
        kind = kind.masked_fill(is_short, RecordKind.SHORT.value)
        return kind.masked_fill(extent.position < FEW_ROWS, RecordKind.FEW_ROWS.value)
