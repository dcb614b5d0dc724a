"""The rows on which a model is scored and calibrated."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lightning_rul.features.history import BASELINE_ROWS, LONG_ROWS
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.spacing import with_gaps_filled
from lightning_rul.fleet.fleet import Fleet

CUTS = 10  # partial records made of each life
CUT_LIVES = 200
CUT_STRIDE = 6


@dataclass(frozen=True)
class HeldOut:
    """Lives that did not train and, after them, partial records of those that failed.

    Only the whole lives are scored. The partial ones show how much wider an interval must be for such a record.
    """

    fleet: Fleet
    rows: Tensor  # [M] the rows to predict, ascending
    kind: Tensor  # [M] of the record behind each
    source: Tensor  # [U] the whole life that each record of `fleet` was taken from

    @classmethod
    def of(cls, fleet: Fleet, preprocessor: Preprocessor, partial_records: bool) -> "HeldOut":
        """Every row of the raw `fleet`, with or without partial records."""
        fleet, ages_known = preprocessor.scaled(fleet), preprocessor.layout.ages_known
        whole = torch.arange(len(fleet.units))
        cut = whole[fleet.failed & partial_records][:CUT_LIVES].repeat_interleave(CUTS)
        number = torch.arange(len(cut))
        start = (
            number % CUTS + torch.rand(len(cut), generator=torch.Generator().manual_seed(0))
        ) / CUTS
        source = torch.cat([whole, cut])
        skip = torch.cat([0 * whole, (start * fleet.lengths[cut]).long()])
        records = fleet.take(
            source, skip, keep=torch.cat([fleet.lengths, torch.full_like(cut, LONG_ROWS)])
        )
        posing = torch.cat([whole < 0, (number % 3 == 0) | (not ages_known)])  # as new
        sampled = (records.position + records.life) % CUT_STRIDE == 0
        if ages_known:  # a long record that starts at age 0 is then taken at its word
            sampled &= ~posing[records.life] | (records.position < BASELINE_ROWS)
        rows = (sampled | (records.life < len(whole))).nonzero()[:, 0]
        records = records.renumbered(posing)
        filled, given = with_gaps_filled(records, preprocessor.spacing)
        return cls(
            filled, given[rows], preprocessor.kind(records.age, records.position)[rows], source
        )

    def kind_at(self, rows: Tensor) -> Tensor:
        """The kind of record behind each of `rows`, which are among those to predict."""
        return self.kind[torch.searchsorted(self.rows, rows)]

    def is_whole(self, rows: Tensor) -> Tensor:
        """Which of `rows` belong to a whole life."""
        life = self.fleet.life[rows]
        return self.source[life] == life
