"""The one form that every source of data takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_rul.errors import require
from lightning_rul.fleet.duplicates import refuse_repeated_times, sorted_distinct_rows

BLOCK_ROWS = 200_000  # that are worked on at one time, where all at once would take much memory
ON_SCHEDULE = 0.9  # the least share of the gap before it that a regular row comes after


@dataclass(frozen=True, eq=False)
class Fleet:
    """The N rows of U lives, life after life, each in order of time.

    `lengths` stays on the host, so that shapes are known without asking the device.
    """

    units: list[str]  # [U] names; a unit that was overhauled appears once per life
    lengths: Tensor  # [U] rows of each life
    end: Tensor  # [U] float64: the age at failure or, if not `failed`, when last seen running
    failed: Tensor  # [U] bool: False for a censored life
    age: Tensor  # [N] float64, in the user's unit of time
    readings: Tensor  # [N, C] float32; NaN where missing
    columns: list[str]  # [C]
    paused: Tensor | None = None  # [N] of a prepared fleet: the part of the age spent at rest
    condition: Tensor | None = None  # [N] of a prepared fleet: the operating condition

    @classmethod
    def from_rows(cls, unit: pd.Series, age: pd.Series, readings: pd.DataFrame) -> "Fleet":
        """Sort and check rows given in any order. Every unit counts as still running.

        Raises:
            UserError: Two different rows share a unit and an age. Exact copies count once.
        """
        require(len(unit), "The data has no rows.")
        life, names = pd.factorize(unit, sort=True)
        ages = age.to_numpy(np.float64)
        rows = sorted_distinct_rows(life, ages, cells=readings.take)
        life = life[rows]
        ages = ages[rows]
        refuse_repeated_times(
            life, ages, place=lambda row: f"unit {names[life[row]]} at time {ages[row]:g}"
        )
        lengths = torch.from_numpy(np.bincount(life))
        return cls(
            units=[str(name) for name in names],
            lengths=lengths,
            end=torch.from_numpy(ages)[lengths.cumsum(0) - 1],
            failed=torch.zeros(len(names), dtype=torch.bool),
            age=torch.from_numpy(ages),
            readings=torch.from_numpy(readings.to_numpy(np.float32)[rows]).contiguous(),
            columns=list(readings.columns),
        )

    @classmethod
    def join(cls, fleets: Mapping[str, "Fleet"]) -> "Fleet":
        """Raw `fleets` with the same columns as one. A unit gets its fleet's name in front."""
        parts = list(fleets.values())
        if len(parts) == 1:
            return parts[0]
        return cls(
            units=[f"{name}/{unit}" for name, fleet in fleets.items() for unit in fleet.units],
            lengths=torch.cat([part.lengths for part in parts]),
            end=torch.cat([part.end for part in parts]),
            failed=torch.cat([part.failed for part in parts]),
            age=torch.cat([part.age for part in parts]),
            readings=torch.cat([part.readings for part in parts]),
            columns=parts[0].columns,
        )

    def failing_after(self, rul: Tensor | float = 0.0) -> "Fleet":
        """This fleet with every unit failing `rul` ([U] or a number) after its last row."""
        return replace(self, end=self.age[self.last] + rul, failed=torch.ones_like(self.failed))

    def __len__(self) -> int:
        return len(self.age)

    def send(self, values: Tensor) -> Tensor:
        """Move `values` from the host to the rows' device."""
        return send(values, self.age.device)

    @cached_property
    def first(self) -> Tensor:
        """[U] The first row of each life."""
        return self.send(self.lengths.cumsum(0) - self.lengths)

    @cached_property
    def last(self) -> Tensor:
        """[U] The last row of each life."""
        return self.send(self.lengths.cumsum(0) - 1)

    @cached_property
    def life(self) -> Tensor:
        """[N] The life that each row belongs to."""
        return number_rows(self.lengths, self.age.device)[0]

    @cached_property
    def position(self) -> Tensor:
        """[N] How many rows of its own life precede each row."""
        return number_rows(self.lengths, self.age.device)[1]

    @property
    def rul(self) -> Tensor:
        """[N] Time left, uncapped and 0 at failure; for a censored life, a lower bound."""
        return (self.end[self.life] - self.age).float()

    @property
    def running_age(self) -> Tensor:
        """[N] The age without the time that is known to have been spent at rest."""
        return self.age if self.paused is None else self.age - self.paused

    def observed(self, max_rul: float) -> Tensor:
        """[N] Whether the RUL capped at `max_rul` is known, and not only a lower bound."""
        return self.failed[self.life] | (self.rul >= max_rul)

    def near_failure(self, max_rul: float) -> Tensor:
        """[N] Whether a failure is known to follow in less than `max_rul`."""
        return self.failed[self.life] & (self.rul < max_rul)

    def on_schedule(self) -> Tensor:
        """[N] False for a row that was taken early because its unit had failed.

        Running units have no such rows, so counting them would make failures seem more common.
        """
        ends_in_failure = self.failed & (self.end == self.age[self.last])
        last = self.last[ends_in_failure & (self.position[self.last] >= 2)]
        gap = self.age[last] - self.age[last - 1]
        early = gap < ON_SCHEDULE * (self.age[last - 1] - self.age[last - 2])
        return torch.ones_like(self.age, dtype=torch.bool).index_fill(0, last[early], False)

    def take(self, lives: Tensor, skip: Tensor | int = 0, keep: Tensor | None = None) -> "Fleet":
        """The `lives`, each without its first `skip` rows and with at most `keep` of the rest.

        All three arguments are on the host.
        """
        lengths = self.lengths[lives] - skip
        if keep is not None:
            lengths = lengths.clamp(max=keep)
        starts = (self.lengths.cumsum(0) - self.lengths)[lives] + skip
        life, position = number_rows(lengths, self.age.device)
        rows = self.send(starts)[life] + position
        chosen = self.send(lives)
        return replace(
            self,
            units=[self.units[index] for index in lives.tolist()],
            lengths=lengths,
            end=self.end[chosen],
            failed=self.failed[chosen],
            age=self.age[rows],
            readings=self.readings.index_select(0, rows),
            paused=None if self.paused is None else self.paused[rows],
            condition=None if self.condition is None else self.condition[rows],
        )

    def failing_at_stops(self, idle: Tensor) -> "Fleet":
        """This fleet with each failure among `idle` [N] rows moved back to the last running one."""
        if not idle.any():
            return self
        is_before = self.age <= self.end[self.life]

        def latest(rows: Tensor) -> Tensor:
            ages = self.age.where(rows & is_before, -torch.inf)
            return torch.full_like(self.end, -torch.inf).scatter_reduce(0, self.life, ages, "amax")

        last_run = latest(~idle)
        # A failure more than a step beyond the record's end is one that a RUL column foretells.
        last_age = self.age[self.last]
        last_step = last_age - self.age[torch.maximum(self.last - 1, self.first)]
        is_in_record = (self.end <= last_age) | (self.end < last_age + last_step)
        in_stop = (latest(idle) > last_run) & is_in_record
        moves = self.failed & in_stop & last_run.isfinite()
        return replace(self, end=torch.where(moves, last_run, self.end))

    def until_failure(self) -> "Fleet":
        """This fleet without the rows after a failure. A life keeps its first row."""
        is_before = self.age <= self.end[self.life]
        if is_before.all():
            return self
        keep = self.life[is_before].bincount(minlength=len(self.units)).clamp(min=1)
        return self.take(torch.arange(len(self.units)), keep=keep)

    def sample(self, rows: int) -> "Fleet":
        """Whole lives with about so many `rows` in all, the same ones each time."""
        lives = torch.randperm(len(self.units), generator=torch.Generator().manual_seed(0))
        return self.take(lives[: 1 + rows * len(lives) // len(self)])

    def blocks(self, rows: int) -> Sequence[Tensor]:
        """Indices of consecutive lives, in groups of about `rows` rows."""
        block_of_life = (self.lengths.cumsum(0) - 1) // rows
        _, lives_per_block = block_of_life.unique_consecutive(return_counts=True)
        return torch.arange(len(self.units)).split(lives_per_block.tolist())

    def spans(self, rows: int) -> list[slice]:
        """The rows of each of the `blocks`."""
        if len(self) <= rows:
            return [slice(0, len(self))]
        return [
            slice(int(self.first[lives[0]]), int(self.last[lives[-1]]) + 1)
            for lives in self.blocks(rows)
        ]

    def column(self, names: Sequence[str]) -> Tensor:
        """[N, len(names)] The readings of these columns."""
        missing = [name for name in names if name not in self.columns]
        require(
            not missing,
            f"The data has no column {', '.join(missing)}. It has {', '.join(self.columns)}.",
        )
        return self.readings[:, [self.columns.index(name) for name in names]]

    def to_table(self) -> pd.DataFrame:
        """The rows as `unit`, `cycle`, `rul` and the readings."""
        age = self.age if self.age.frac().any() else self.age.long()
        unit = np.array(self.units)[self.life.numpy()]
        labels = pd.DataFrame({"unit": unit, "cycle": age.numpy(), "rul": self.rul.numpy()})
        return labels.join(pd.DataFrame(self.readings.numpy(), columns=self.columns))

    def to(self, device: torch.device) -> "Fleet":
        """This fleet with its rows on `device`."""
        return replace(
            self,
            end=send(self.end, device),
            failed=send(self.failed, device),
            age=send(self.age, device),
            readings=send(self.readings, device),
            paused=None if self.paused is None else send(self.paused, device),
            condition=None if self.condition is None else send(self.condition, device),
        )


def send(values: Tensor, device: torch.device) -> Tensor:
    """Move `values` to `device`. To a GPU they go through pinned memory, so the host goes on."""
    if values.is_cpu and device.type == "cuda":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def number_rows(lengths: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
    """Each row's life and its position in it, for lives of these `lengths` (on the host)."""
    rows = int(lengths.sum())
    lengths = send(lengths, device)
    life = torch.repeat_interleave(lengths, output_size=rows)
    first = lengths.cumsum(0) - lengths
    return life, torch.arange(rows, device=device) - first[life]
