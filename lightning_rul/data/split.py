"""Which lives train and which validate. All lives of a unit fall on one side."""

from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.data.provenance import Provenance
from lightning_rul.errors import require
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.fingerprints import recognise


class Split(NamedTuple):
    """The indices of a fleet's lives on each side."""

    training: Tensor
    validation: Tensor

    @classmethod
    def holding_out(cls, fleet: Fleet, units: set[str]) -> "Split":
        """The split in which these `units` validate."""
        validates = torch.tensor([unit in units for unit in fleet.units])
        return cls(training=(~validates).nonzero()[:, 0], validation=validates.nonzero()[:, 0])


def random_split(fleet: Fleet, fraction: float, seed: int) -> Split:
    """Hold out `fraction` of the units that have failed, and of those that have not."""
    failed = list(dict.fromkeys(_units_where(fleet, fleet.failed)))
    running = sorted(set(fleet.units) - set(failed))
    require(
        len(failed) >= 2,
        "Training needs at least 2 units that failed, one to learn from and one to check on; "
        f"there are {len(failed)}.",
    )
    generator = torch.Generator().manual_seed(seed)

    def draw(units: list[str], at_least: int) -> set[str]:
        count = max(at_least, min(round(fraction * len(units)), len(units) - 1))
        order = torch.randperm(len(units), generator=generator)
        return {units[index] for index in order[:count].tolist()}

    return Split.holding_out(fleet, draw(failed, at_least=1) | draw(running, at_least=0))


def keep_sides(fleet: Fleet, split: Split, fingerprints: Tensor, earlier: Provenance) -> Split:
    """`split`, but with each unit that an `earlier` model has met on the side that it had then."""
    if fingerprints[split.validation].flatten().tolist() == earlier.validation:
        return split
    trained = set(_units_where(fleet, recognise(fingerprints, earlier.training)))
    validated = set(_units_where(fleet, recognise(fingerprints, earlier.validation)))
    drawn = {fleet.units[life] for life in split.validation.tolist()}
    split = Split.holding_out(fleet, (validated | drawn) - trained)
    require(
        fleet.failed[split.validation].any(),
        "Every unit here that failed has trained the model, so none can validate it.",
    )
    return split


def _units_where(fleet: Fleet, lives: Tensor) -> list[str]:
    return list(compress(fleet.units, lives.tolist()))
