"""The rows on which a model is scored and calibrated."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lightning_rul.data.batch import Batch, Labeller
from lightning_rul.data.split import HELD_OUT, Split
from lightning_rul.features.prepared import PreparedFleet
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.timing import Extent
from lightning_rul.features.views import Views
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.lifetimes import Survival

VALIDATION_ROWS = 15_000  # at most: of those within a cap of a failure, and of the others
ROWS_PER_CUT = 8
CUTS_PER_RENUMBERED = 3


@dataclass(frozen=True)
class HeldOut:
    """M views of lives that did not train whatever predicts them. They ascend by row.

    Only the whole records are scored. Those cut to start in mid-life show how much wider the
    distribution must be for such a record.
    """

    raw: Fleet
    rows: Tensor  # [M] of `raw`
    fleet: Fleet  # prepared
    views: Views
    extent: Extent
    life: Tensor  # [M] of the raw fleet
    rul: Tensor  # [M] the time left, uncapped; for a censored life, a lower bound
    failed: Tensor  # [M] whether its life did
    is_whole: Tensor  # [M]
    stands_for: Tensor  # [M] the rows that each represents
    fold: Tensor  # [M] the member that predicts it; below 0 for all together
    by_age: Tensor | None = None  # [M] the RUL that its age gives, by lives that trained

    @classmethod
    def for_test(cls, fleet: Fleet, preprocessor: Preprocessor, window: int) -> "HeldOut":
        """Every row of the raw `fleet`."""
        rows = fleet.on_schedule().nonzero()[:, 0]
        fold = torch.full_like(fleet.lengths, HELD_OUT)
        prepared = preprocessor.prepare_fleet(fleet, window)
        return cls._of(fleet, prepared, rows, torch.ones(len(rows)), fold)

    @classmethod
    def for_validation(
        cls,
        fleet: Fleet,
        split: Split,
        survivals: Mapping[int, Survival],
        preprocessor: Preprocessor,
        window: int,
    ) -> "HeldOut":
        """The validation lives of the raw `fleet`: whole and cut, and sampled if they are many.

        `survivals` has, for each fold, the lifetimes that whatever predicts it has learnt.
        """
        lives = fleet.take(split.validation)
        rows, stands_for = sample_rows(lives, preprocessor.spec.max_rul)
        with_copies, order = torch.cat([rows, rows[::ROWS_PER_CUT]]).sort(stable=True)
        stands_for = torch.cat([stands_for, stands_for[::ROWS_PER_CUT]])[order]
        prepared = preprocessor.prepare_fleet(lives, window)
        self = cls._of(lives, prepared, with_copies, stands_for, split.fold[split.validation])
        self = self._cut(order >= len(rows), prepared, preprocessor.spec.ages_known)

        age = (self.extent.age + preprocessor.origin.cpu()).numpy()
        by_age = torch.zeros(len(age))
        for number in self.fold.unique().tolist():
            survival = survivals[number]
            of_fold = self.fold == number
            expected = survival.expected_rul(age[of_fold.numpy()], preprocessor.spec.max_rul)
            by_age[of_fold] = torch.from_numpy(expected).float()
        return replace(self, by_age=by_age)

    @classmethod
    def _of(
        cls, fleet: Fleet, prepared: PreparedFleet, rows: Tensor, stands_for: Tensor, fold: Tensor
    ) -> "HeldOut":
        """The whole records at `rows` of the raw `fleet`, whose lives have the `fold`."""
        life = fleet.life[rows]
        return cls(
            fleet,
            rows,
            prepared.fleet,
            Views.whole(prepared.given[rows], prepared.fleet.position),
            prepared.extent.select(rows),
            life,
            fleet.rul[rows],
            fleet.failed[life],
            torch.ones_like(rows, dtype=torch.bool),
            stands_for,
            fold[life],
        )

    def labels(self, numbers: Tensor, unit_numbers: Mapping[str, int], cap: float) -> Batch:
        """The views with these `numbers` as a batch without windows."""
        labeller = Labeller(self.fleet, unit_numbers, cap)
        views = self.views.select(numbers)
        return labeller.batch(views, torch.empty(0), self.stands_for[numbers], self.fold[numbers])

    def _cut(self, is_cut: Tensor, prepared: PreparedFleet, ages_known: bool) -> "HeldOut":
        """With only the last part of some records, which is mostly a short one."""
        cuts = int(is_cut.sum())
        share = torch.rand(cuts, generator=torch.Generator().manual_seed(0)).square()
        position = self.extent.position.clone()
        position[is_cut] = (share * (position[is_cut] + 1)).long()
        as_new = torch.zeros_like(is_cut)
        as_new[is_cut] = (torch.arange(cuts) % CUTS_PER_RENUMBERED == 0) | (not ages_known)

        real_rows = prepared.given.unique_consecutive()  # those that fill a gap start no record
        first = real_rows[torch.searchsorted(real_rows, self.views.row) - position]
        views = self.views._replace(first=first, as_new=as_new)
        age, first_age = views.ages(self.fleet.age)
        extent = self.extent._replace(age=age, first_age=first_age, position=position)
        return replace(self, views=views, extent=extent, is_whole=~is_cut)


def sample_rows(fleet: Fleet, cap: float) -> tuple[Tensor, Tensor]:
    """The rows that validate, in order, and how many each stands for."""
    near_failure = fleet.near_failure(cap)
    on_schedule = fleet.on_schedule()
    stands_for = torch.zeros(len(fleet))
    for kind in (near_failure, ~near_failure):
        rows = (kind & on_schedule).nonzero()[:, 0]
        stride = math.ceil(len(rows) / VALIDATION_ROWS)
        if stride > 1:
            # A random row of each stretch, because a fixed one could fall in step with the lives.
            jitter = torch.randint(stride, rows.shape, generator=torch.Generator().manual_seed(0))
            chosen = torch.arange(len(rows))[::stride] + jitter[::stride]
            rows = rows[chosen[chosen < len(rows)]]
        stands_for[rows] = stride
    rows = stands_for.nonzero()[:, 0]
    return rows, stands_for[rows]
