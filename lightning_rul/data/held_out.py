"""The rows on which a model is scored and calibrated."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lightning_rul.data.split import HELD_OUT, Split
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

    fleet: Fleet  # prepared
    views: Views
    extent: Extent
    is_whole: Tensor  # [M]
    stands_for: Tensor  # [M] the rows that each represents
    fold: Tensor  # [M] the member that predicts it; below 0 for all together
    by_age: Tensor | None = None  # [M] the RUL that its age gives, by lives that trained

    @classmethod
    def for_test(cls, fleet: Fleet, preprocessor: Preprocessor, window: int) -> "HeldOut":
        """Every row of the raw `fleet`."""
        rows = fleet.on_schedule().nonzero()[:, 0]
        views = Views.whole(rows, fleet.position)
        fold = torch.full_like(fleet.lengths, HELD_OUT)
        return cls._of(fleet, views, torch.ones(len(rows)), fold, preprocessor, window)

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
        whole = Views.whole(rows, lives.position)
        cut = _cut(whole.select(slice(None, None, ROWS_PER_CUT)), preprocessor.spec.ages_known)
        views = Views(*map(torch.cat, zip(whole, cut, strict=True)))
        stands_for = torch.cat([stands_for, stands_for[::ROWS_PER_CUT]])
        order = views.row.argsort(stable=True)
        fold = split.fold[split.validation]
        self = cls._of(lives, views.select(order), stands_for[order], fold, preprocessor, window)

        age = (self.extent.age + preprocessor.origin.cpu()).numpy()
        by_age = torch.zeros(len(age))
        for number in self.fold.unique().tolist():
            survival = survivals[number]
            of_fold = self.fold == number
            expected = survival.expected_rul(age[of_fold.numpy()], preprocessor.spec.max_rul)
            by_age[of_fold] = torch.from_numpy(expected).float()
        return replace(self, by_age=by_age, is_whole=order < len(rows))

    @classmethod
    def _of(
        cls,
        fleet: Fleet,
        views: Views,
        stands_for: Tensor,
        fold: Tensor,
        preprocessor: Preprocessor,
        window: int,
    ) -> "HeldOut":
        on_device = fleet.to(preprocessor.origin.device)
        timing = preprocessor.timing(on_device.age, on_device.position, window)
        age, first_age = views.ages(timing.age.cpu())
        sparseness = timing.sparseness.cpu()[views.row]
        extent = Extent(age, first_age, views.row - views.first, sparseness)
        prepared, given = preprocessor.prepare_fleet(fleet, window)
        fold = fold[fleet.life[views.row]]
        views = views._replace(row=given[views.row], first=given[views.first])
        return cls(prepared, views, extent, torch.ones_like(views.as_new), stands_for, fold)

    @property
    def life(self) -> Tensor:
        """[M] The life of each view."""
        return self.fleet.life[self.views.row]

    @property
    def rul(self) -> Tensor:
        """[M] The time left, uncapped; for a censored life, a lower bound."""
        return self.fleet.rul[self.views.row]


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


def _cut(views: Views, ages_known: bool) -> Views:
    """These `views` with only the last part of their records, which is mostly a short one."""
    kept = torch.rand(len(views.row), generator=torch.Generator().manual_seed(0)).square()
    first = views.row - (kept * (views.row - views.first + 1)).long()
    as_new = (torch.arange(len(first)) % CUTS_PER_RENUMBERED == 0) | (not ages_known)
    return views._replace(first=first, as_new=as_new)
