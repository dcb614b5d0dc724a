"""The one form that every source of data takes."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_rul.errors import UserError, require

MARK_ROWS = 3


@dataclass(frozen=True, eq=False)
class Fleet:
    """The N rows of U lives, life after life, each in order of time.

    `lengths` stays on the host, so that shapes are known without asking the device.
    """

    units: list[str]  # [U] names; a unit that was overhauled appears once per life
    lengths: Tensor  # [U] rows of each life
    end: Tensor  # [U] float64: the age at failure or, where not `failed`, the last age known to be running
    failed: Tensor  # [U] bool: False for a censored life
    age: Tensor  # [N] float64, in the user's unit of time
    readings: Tensor  # [N, C] float32; NaN where missing
    columns: list[str]  # [C]

    @classmethod
    def from_rows(cls, unit: pd.Series, age: pd.Series, readings: pd.DataFrame) -> "Fleet":
        """Sort and check rows given in any order. Every unit counts as still running at its last row.

        Raises:
            UserError: Two different rows share a unit and an age. Exact copies collapse instead.
        """
        require(len(unit), "The data has no rows.")
        codes, names = pd.factorize(unit, sort=True)
        order = np.lexsort((age, codes))
        codes, ages = codes[order], age.to_numpy(np.float64)[order]
        values = readings.to_numpy(np.float32)[order]
        again = np.flatnonzero((np.diff(codes) == 0) & (np.diff(ages) == 0)) + 1
        same = np.isclose(values[again], values[again - 1], rtol=0, atol=0, equal_nan=True).all(1)
        if not same.all():
            row = again[~same][0]
            raise UserError(
                f"Unit {names[codes[row]]} has two different rows at time {ages[row]:g}. "
                "Keep one or, if they come from two machines, give each its own name."
            )
        if len(again):
            codes, ages, values = (np.delete(rows, again, 0) for rows in (codes, ages, values))
        lengths = torch.from_numpy(np.bincount(codes))
        return cls(
            units=[str(name) for name in names],
            lengths=lengths,
            end=torch.from_numpy(ages)[lengths.cumsum(0) - 1],
            failed=torch.zeros(len(names), dtype=torch.bool),
            age=torch.from_numpy(ages),
            readings=torch.from_numpy(values).contiguous(),
            columns=list(readings.columns),
        )

    def failing_after(self, rul: Tensor | float = 0.0) -> "Fleet":
        """This fleet with every unit failing `rul` ([U] or a number) after its last row."""
        return replace(self, end=self.age[self.last] + rul, failed=torch.ones_like(self.failed))

    def __len__(self) -> int:
        return len(self.age)

    def send(self, values: Tensor) -> Tensor:
        """Move host `values` to the rows' device."""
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

    def exact(self, max_rul: float) -> Tensor:
        """[N] Whether the RUL capped at `max_rul` is known, and not only a lower bound."""
        return self.failed[self.life] | (self.rul >= max_rul)

    def take(self, lives: Tensor, skip: Tensor | int = 0, keep: Tensor | None = None) -> "Fleet":
        """The `lives`, each without its first `skip` rows and with at most `keep`. All three are on the host."""
        lengths = (self.lengths[lives] - skip).clamp(
            max=self.lengths[lives] if keep is None else keep
        )
        life, position = number_rows(lengths, self.age.device)
        rows = self.send((self.lengths.cumsum(0) - self.lengths)[lives] + skip)[life] + position
        chosen = self.send(lives)
        return replace(
            self,
            units=[self.units[index] for index in lives.tolist()],
            lengths=lengths,
            end=self.end[chosen],
            failed=self.failed[chosen],
            age=self.age[rows],
            readings=self.readings.index_select(0, rows),
        )

    def renumbered(self, lives: Tensor) -> "Fleet":
        """This fleet with the `lives` (a mask, on the host) posing as new: their first rows are at age 0."""
        shift = self.age[self.first] * self.send(lives)
        return replace(self, age=self.age - shift[self.life], end=self.end - shift)

    def blocks(self, rows: int) -> Sequence[Tensor]:
        """Indices of consecutive lives, in groups of about `rows` rows."""
        counts = ((self.lengths.cumsum(0) - 1) // rows).unique_consecutive(return_counts=True)[1]
        return torch.arange(len(self.units)).split(counts.tolist())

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

    def marks(self, names: Sequence[str]) -> Tensor:
        """[U, 3] Checksums by which a life is known again, of these columns.

        They are of its first rows, of its last rows, and of its first rows with its name.
        """
        if (key := tuple(names)) not in self._marks:
            self._marks[key] = self._checksums(names)
        return self._marks[key]

    @cached_property
    def _marks(self) -> dict[tuple[str, ...], Tensor]:
        """By their columns. Every checkpoint asks for them, and a large fleet's take a while."""
        return {}

    def _checksums(self, names: Sequence[str]) -> Tensor:
        lives, count, sums = torch.arange(len(self.units)), torch.tensor(MARK_ROWS), []
        for part in (
            self.take(lives, keep=count),
            self.take(lives, skip=(self.lengths - count).clamp(min=0)),
        ):
            rows = part.column(names).nan_to_num().split(part.lengths.tolist())
            sums.append([zlib.crc32(life.contiguous().numpy().tobytes()) for life in rows])
        sums.append(
            [
                zlib.crc32(unit.encode(), first)
                for unit, first in zip(self.units, sums[0], strict=True)
            ]
        )
        return torch.tensor(sums).T

    def among(self, names: Sequence[str], marks: Sequence[int]) -> Tensor:
        """[U] Which lives have one of these `marks`. Readings that several lives share tell nothing."""
        own, known = self.marks(names), torch.tensor(marks).view(-1, 3)
        found = torch.isin(own[:, 2], known[:, 2])
        for end in range(2):
            found |= torch.isin(own[:, end], _once(known[:, end])) & torch.isin(
                own[:, end], _once(own[:, end])
            )
        return found

    def to_table(self) -> pd.DataFrame:
        """The rows as `unit`, `cycle`, `rul` and the readings."""
        age = self.age.numpy() if self.age.frac().any() else self.age.long().numpy()
        labels = pd.DataFrame(
            {"unit": np.array(self.units)[self.life.numpy()], "cycle": age, "rul": self.rul.numpy()}
        )
        return labels.join(pd.DataFrame(self.readings.numpy(), columns=self.columns))

    def to(self, device: torch.device) -> "Fleet":
        """This fleet with its rows on `device`."""
        end, failed, age, readings = (
            send(rows, device) for rows in (self.end, self.failed, self.age, self.readings)
        )
        return replace(self, end=end, failed=failed, age=age, readings=readings)


def _once(values: Tensor) -> Tensor:
    distinct, counts = values.unique(return_counts=True)
    return distinct[counts == 1]


def send(values: Tensor, device: torch.device) -> Tensor:
    """Move `values` to `device`. From the host to a GPU they go through pinned memory, and the host does not wait."""
    if values.is_cpu and device.type == "cuda":
        return values.pin_memory().to(device, non_blocking=True)
    return values.to(device)


def number_rows(lengths: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
    """For lives of these `lengths` (on the host) laid end to end: each row's life, and its position in it."""
    rows = int(lengths.sum())
    lengths = send(lengths, device)
    life = torch.repeat_interleave(lengths, output_size=rows)
    return life, torch.arange(rows, device=device) - (lengths.cumsum(0) - lengths)[life]
