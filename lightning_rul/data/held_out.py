"""The rows on which a model is scored and calibrated."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.features.history import BASELINE_ROWS
from lightning_rul.features.preprocessor import PreparedFleet, Preprocessor
from lightning_rul.features.timing import LONG_RECORD_ROWS
from lightning_rul.fleet import Fleet

CUTS = 10  # partial records made of each life
CUT_LIVES = 200
CUT_STRIDE = 6  # rows between the predictions in a partial record


class Cuts(NamedTuple):
    """Which part of which life each of R records is. Every field is [R]."""

    life: Tensor
    skip: Tensor  # the rows left out at its start
    keep: Tensor  # the most rows that it has
    as_new: Tensor  # whether its age is restarted


@dataclass(frozen=True)
class HeldOut:
    """Lives that did not train and, after them, partial records of those that failed.

    Only the whole lives are scored. The partial ones show how much wider an interval must be for
    such a record.
    """

    fleet: Fleet  # prepared
    rows: Tensor  # [M] the rows to predict, ascending
    kind: Tensor  # [M] the `RecordKind` of each
    whole_lives: int

    @classmethod
    def of(cls, fleet: Fleet, preprocessor: Preprocessor, partial_records: bool) -> "HeldOut":
        """Every row of the raw `fleet`, with or without partial records."""
        whole_lives = len(fleet.units)
        ages_known = preprocessor.spec.ages_known
        lives_to_cut = torch.arange(whole_lives)[fleet.failed & partial_records][:CUT_LIVES]
        records = _choose_records(fleet, lives_to_cut, ages_known)
        raw = fleet.take(records.life, records.skip, records.keep)
        raw = raw.restart_ages(records.as_new, at=float(preprocessor.origin))

        sampled = (raw.position + raw.life) % CUT_STRIDE == 0
        if ages_known:  # a long record that starts at age 0 is then taken at its word
            sampled &= ~records.as_new[raw.life] | (raw.position < BASELINE_ROWS)
        predicted = sampled | (raw.life < whole_lives)

        on_device = raw.to(preprocessor.origin.device)
        kind = preprocessor.timing(on_device.age, on_device.position).kind.cpu()
        source_rows = (fleet.first[records.life] + records.skip)[raw.life] + raw.position
        prepared, given = _cut(preprocessor.prepare_fleet(fleet), records, raw, source_rows)
        return cls(prepared, given[predicted], kind[predicted], whole_lives)

    def kind_at(self, rows: Tensor) -> Tensor:
        """The `RecordKind` of each of `rows`, which are among those to predict."""
        return self.kind[torch.searchsorted(self.rows, rows)]

    def is_whole(self, rows: Tensor) -> Tensor:
        """Which of `rows` belong to a whole life."""
        return self.fleet.life[rows] < self.whole_lives


def _choose_records(fleet: Fleet, lives_to_cut: Tensor, ages_known: bool) -> Cuts:
    """Each life whole, and then `CUTS` records of each to cut, which start all along it."""
    lives = torch.arange(len(fleet.units))
    whole = Cuts(
        life=lives,
        skip=torch.zeros_like(lives),
        keep=fleet.lengths,
        as_new=torch.zeros_like(lives, dtype=torch.bool),
    )
    cut = lives_to_cut.repeat_interleave(CUTS)
    number = torch.arange(len(cut))
    jitter = torch.rand(len(cut), generator=torch.Generator().manual_seed(0))
    start_share = (number % CUTS + jitter) / CUTS
    partial = Cuts(
        life=cut,
        skip=(start_share * fleet.lengths[cut]).long(),
        keep=torch.full_like(cut, LONG_RECORD_ROWS),
        as_new=(number % 3 == 0) | (not ages_known),
    )
    return Cuts(*map(torch.cat, zip(whole, partial, strict=True)))


def _cut(lives: PreparedFleet, records: Cuts, raw: Fleet, source_rows: Tensor) -> PreparedFleet:
    """The `records` of prepared `lives`. `source_rows` are where the `raw` records' rows were."""
    rows = lives.given[source_rows]
    start = rows[raw.first]
    skip = start - lives.fleet.first[records.life]
    fleet = lives.fleet.take(records.life, skip, keep=rows[raw.last] - start + 1)
    given = rows + (fleet.first - start)[raw.life]
    return PreparedFleet(fleet.restart_ages(records.as_new), given)
