"""Which lives train, which validate, and which member of an ensemble leaves out which.

All lives of a unit stay together, unless a single unit has all the failures.
"""

from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from lightning_rul.data.provenance import Provenance
from lightning_rul.errors import require
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.fingerprints import Checksum, locate
from lightning_rul.fleet.lifetimes import Survival

# The folds that are no member's number.
TRAINS_ALL = -1
HELD_OUT = -2


class Split(NamedTuple):
    """Each life's fold: the member that leaves it out, `TRAINS_ALL` or `HELD_OUT`."""

    fold: Tensor  # [U]

    @property
    def training(self) -> Tensor:
        """The lives that train any member."""
        return (self.fold != HELD_OUT).nonzero()[:, 0]

    @property
    def validation(self) -> Tensor:
        """The lives that some member has not seen."""
        return (self.fold != TRAINS_ALL).nonzero()[:, 0]

    @property
    def held_out(self) -> Tensor:
        """The lives that no member has seen."""
        return (self.fold == HELD_OUT).nonzero()[:, 0]

    def training_beside(self, fold: int) -> Tensor:
        """The lives that train whatever predicts those of `fold`."""
        return ((self.fold != HELD_OUT) & (self.fold != fold)).nonzero()[:, 0]


def random_split(fleet: Fleet, fraction: float, seed: int) -> Split:
    """Hold out `fraction` of the units that have failed, and of those that have not."""
    group, failed, running = _groups(fleet)
    generator = torch.Generator().manual_seed(seed)

    def draw(groups: Tensor, at_least: int) -> Tensor:
        count = max(at_least, min(round(fraction * len(groups)), len(groups) - 1))
        return groups[torch.randperm(len(groups), generator=generator)[:count]]

    drawn = torch.cat([draw(failed, at_least=1), draw(running, at_least=0)])
    return Split(torch.where(torch.isin(group, drawn), HELD_OUT, TRAINS_ALL))


def deal_folds(fleet: Fleet, folds: int, seed: int) -> Tensor:
    """[U] Each life's fold. The units that failed are dealt out first, and then the others."""
    group, failed, running = _groups(fleet)
    generator = torch.Generator().manual_seed(seed)
    shuffled = [each[torch.randperm(len(each), generator=generator)] for each in (failed, running)]
    return (torch.cat(shuffled).argsort() % folds)[group]


def stored_folds(fingerprints: Tensor, earlier: Provenance) -> tuple[Tensor, Tensor]:
    """[U] each: which of these lives an `earlier` model has met, and the fold that it had then."""
    stored = [*earlier.training, *earlier.validation]
    folds = torch.tensor(
        earlier.folds + [HELD_OUT] * (len(stored) // len(Checksum) - len(earlier.folds))
    )
    if fingerprints.flatten().tolist() == stored:  # also if some lives are each other's copies
        return torch.ones_like(folds, dtype=torch.bool), folds
    found = locate(fingerprints, stored)
    return found >= 0, folds[found]


def keep_sides(fleet: Fleet, split: Split, fingerprints: Tensor, earlier: Provenance) -> Split:
    """`split`, but with each unit that an `earlier` model has met in the fold that it had then."""
    if earlier.validation and fingerprints[split.held_out].flatten().tolist() == earlier.validation:
        return split
    is_known, fold = stored_folds(fingerprints, earlier)
    group = _groups(fleet)[0]
    # A unit's new lives join its known ones. If those differ, having trained counts most.
    unknown = HELD_OUT - 1
    of_group = torch.full_like(group, unknown)
    of_group.scatter_reduce_(0, group[is_known], fold[is_known], "amax")
    fold = torch.where(is_known & (fold != HELD_OUT), fold, of_group[group])
    kept = Split(torch.where(fold == unknown, split.fold, fold))
    require(
        fleet.failed[kept.validation].any() or len(split.validation) == 0,
        "Every unit here that failed has trained the model, so none can validate it.",
    )
    return kept


def validation_sides(
    fleet: Fleet, split: Split, fingerprints: Tensor, model: Provenance
) -> tuple[Split, dict[int, Survival]]:
    """The split that validates a `model`, and by fold the lifetimes that its predictor knows."""
    survivals = dict.fromkeys([HELD_OUT, *split.fold.tolist()], model.survival)
    if fingerprints[split.training].flatten().tolist() != model.training:
        # This is not the data that trained it, so all its members may speak of the new lives.
        is_known, _ = stored_folds(fingerprints, model)
        return Split(torch.where(~is_known & (split.fold >= 0), HELD_OUT, split.fold)), survivals
    for fold in survivals:
        if fold >= 0 and len(others := split.training_beside(fold)):
            survivals[fold] = Survival.of(fleet, others)
    return split, survivals


def refuse_trained(tested: Tensor, others: Tensor, model: Provenance) -> None:
    """Refuse a test fold that has trained the `model`. It and the `others` come as fingerprints."""
    named = Checksum.NAME_AND_FIRST_ROWS
    # Lives of one machine can start alike, and are then not told apart.
    trained = set(model.training[named :: len(Checksum)]) - set(others[:, named].tolist())
    require(
        trained.isdisjoint(tested[:, named].tolist()),
        "Units of this test fold have trained the model. Keep its folds, test_fold and seed.",
    )


def require_failures(fleet: Fleet, cause: str = "") -> None:
    """Refuse a `fleet` with too few failures to split."""
    failures = int(fleet.failed.sum())
    require(
        failures >= 2,
        "Training needs at least 2 lives that failed, one to learn from and one to check on; "
        f"there are {failures}. {cause}".strip(),
    )


def _groups(fleet: Fleet) -> tuple[Tensor, Tensor, Tensor]:
    """Each life's group of lives that stay together, and the groups with and without a failure."""
    require_failures(fleet)
    group = torch.from_numpy(pd.factorize(pd.Series(fleet.units))[0])
    if len(group[fleet.failed].unique()) < 2:
        group = torch.arange(len(group))
    has_failed = group.bincount(fleet.failed.double()) > 0
    return group, has_failed.nonzero()[:, 0], (~has_failed).nonzero()[:, 0]
