"""Samples with all that a loss may ask about them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.features.views import Views
from lightning_rul.fleet import Fleet


class Batch(NamedTuple):
    """One rank's part of a training batch."""

    windows: Tensor  # [B, T, C]
    rul: Tensor  # [B] capped
    observed: Tensor  # [B] False where `rul` is only a lower bound, because the unit still ran
    weight: Tensor  # [B] undoes how much more often than others the sample is drawn
    fold: Tensor  # [B] the member that must not learn from it; below 0 if all may
    unit: Tensor  # [B] as `number_units` has it
    age: Tensor  # [B] since new, stretched as `rul` is
    condition: Tensor  # [B] from 0, in the order of their settings


def number_units(names: Sequence[str]) -> dict[str, int]:
    """By name, each unit's own number if all have one, and else its place in the alphabet."""
    distinct = sorted(set(names))
    if all(name.isdecimal() and len(name) < 19 and name == str(int(name)) for name in distinct):
        return {name: int(name) for name in distinct}
    return {name: number for number, name in enumerate(distinct)}


class Labeller:
    """Makes batches of views of a prepared `fleet`, on its device."""

    def __init__(self, fleet: Fleet, unit_numbers: Mapping[str, int], cap: float) -> None:
        self.fleet = fleet
        self.cap = cap
        self.rul = fleet.rul
        self.unit = fleet.send(torch.tensor([unit_numbers[name] for name in fleet.units]))

    def batch(self, views: Views, windows: Tensor, weight: Tensor, fold: Tensor) -> Batch:
        """The `windows` of `views` with their labels."""
        assert self.fleet.condition is not None
        life = self.fleet.life[views.row]
        rul = (self.rul[views.row] * views.stretch).float()
        return Batch(
            windows,
            rul=rul.clamp(0, self.cap),
            observed=self.fleet.failed[life] | (rul >= self.cap),
            weight=weight,
            fold=fold,
            unit=self.unit[life],
            age=(self.fleet.age[views.row] * views.stretch).float(),
            condition=self.fleet.condition[views.row],
        )
