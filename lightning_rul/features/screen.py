"""Telling real readings from frozen ones, placeholders and those of a machine at rest."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_rul.features.gaps import count_since, fill_from_past, previous_row
from lightning_rul.features.standstill import Standstill, rows_at_rest
from lightning_rul.features.timing import FEW_ROWS
from lightning_rul.fleet import Fleet

# What loggers write for "no value": rows of nines, the ends of 16-bit numbers, and also 0 or -1.
NINES = (-99, 999, -999, -999.25, -999.9, 9999, -9999, 99999, -99999)
SENTINELS = (*NINES, 32767, -32767, -32768, 65535)
STATES = (0, -1)
COMMON_SHARE = 0.25  # of the rows. Where one of those two fills more, it is no placeholder.
RANGE_MARGIN = 0.1  # of a sensor's range, beyond which one of those values is a placeholder
LIVELY_RATE = 0.5  # of repeats, below which a sensor is lively
CHANCE_OF_RUN = 1e-4  # below which so many repeats are no accident
# The shares of the lives that say how long a sensor's repeats, and its gaps, usually get. The first
# is lower, because some of the training lives may have frozen sensors themselves.
USUAL_REPEATS = 0.9
USUAL_GAPS = 0.98
SHORTEST_SPELL = 3  # rows
SHORT_RECORDS = 0.02  # of the training rows
FIT_ROWS = 100_000
SAMPLE_ROWS = 10_000


class Screened(NamedTuple):
    """The cells of N rows and S sensors that hold a number but no reading."""

    repeated: Tensor  # [N, S] as the value before, whether or not that can yet be called frozen
    frozen: Tensor  # [N, S]
    placeholder: Tensor  # [N, S]
    idle: Tensor  # [N] the machine was not running
    at_rest: Tensor  # [N, S] the lively sensors of those rows. A fixed property still holds there.

    def without(self, values: Tensor) -> Tensor:
        """`values` [N, S] with NaN in those cells."""
        return values.masked_fill(self.frozen | self.placeholder | self.at_rest, torch.nan)


class Screen(nn.Module):
    """How each raw sensor behaved in training. Until it is fitted, it passes every reading."""

    lively: Tensor  # [S] whether it changes on most rows, unlike a count of errors or a design
    frozen_after: Tensor  # [S + 1] repeats; the last is for a whole row
    empty_after: Tensor  # [S] rows without a value, from which that is unusual
    lowest: Tensor  # [S] of the values that are not taken for placeholders
    highest: Tensor  # [S]
    few_rows: Tensor  # a record with no more than these is unusually short

    def __init__(self, sensors: int, is_stored: bool = True) -> None:
        super().__init__()
        unfitted = {
            "lively": torch.zeros(sensors, dtype=torch.bool),
            "frozen_after": torch.full((sensors + 1,), math.inf),
            "empty_after": torch.full((sensors,), float(SHORTEST_SPELL)),
            "lowest": torch.full((sensors,), -math.inf),
            "highest": torch.full((sensors,), math.inf),
            "few_rows": torch.tensor(FEW_ROWS),
        }
        for name, values in unfitted.items():
            self.register_buffer(name, values, persistent=is_stored)
        self.standstill = Standstill(sensors, is_stored)

    @classmethod
    def of(cls, fleet: Fleet, sensors: Sequence[str], running_when: str | None) -> "Screen":
        """Learn how the `sensors` of a raw `fleet` behave."""
        self = cls(len(sensors))
        fleet = fleet.sample(FIT_ROWS)
        readings = fleet.column(sensors)
        position = fleet.position
        stopped = stopped_rows(fleet.readings, fleet.columns, running_when)
        self.few_rows = position.float().quantile(SHORT_RECORDS).long().clamp(max=FEW_ROWS)
        rests = rows_at_rest(readings, position) if stopped is None else stopped
        running = readings.masked_fill(rests[:, None], torch.nan)
        self._fit_range(running[:: 1 + len(running) // SAMPLE_ROWS])
        placeholder = self._placeholders(readings)
        running = running.masked_fill(placeholder, torch.nan)
        lively = _repeat_rate(*_repeats(running, position))[:-1] < LIVELY_RATE
        self.standstill.fit(running, position, lively)
        idle = self.standstill(readings, placeholder, position) if stopped is None else stopped
        empty = readings.isnan() & ~idle[:, None]
        gaps = count_since(empty, ~empty, position)
        self.empty_after = _unusual_run(gaps, position, USUAL_GAPS).clamp(min=SHORTEST_SPELL)
        self._fit_runs(readings.masked_fill(placeholder | idle[:, None], torch.nan), position)
        return self

    def _fit_range(self, sample: Tensor) -> None:
        others = sample.masked_fill(_is_listed(sample), torch.nan)
        low, high = others.nanquantile(torch.tensor([0.001, 0.999]), 0)
        steps = others.sort(0).values.diff(dim=0, prepend=others[:1] * torch.nan)
        resolution = steps.where(steps > 0, math.inf).amin(0)
        margin = torch.maximum(RANGE_MARGIN * (high - low), 2 * resolution)
        self.lowest = (low - margin).nan_to_num(-math.inf)
        self.highest = (high + margin).nan_to_num(math.inf)
        for value in STATES:
            is_common = (sample == value).sum(0) > COMMON_SHARE * (~sample.isnan()).sum(0)
            self.lowest[is_common] = self.lowest[is_common].clamp(max=value)
            self.highest[is_common] = self.highest[is_common].clamp(min=value)

    def _fit_runs(self, readings: Tensor, position: Tensor) -> None:
        repeats, changes = _repeats(readings, position)
        rate = _repeat_rate(repeats, changes)
        by_chance = (math.log(CHANCE_OF_RUN) / rate.log()).ceil().abs()
        runs = count_since(repeats, changes, position)
        self.frozen_after = torch.maximum(by_chance, _unusual_run(runs, position, USUAL_REPEATS))
        self.lively = rate[:-1] < LIVELY_RATE

    def forward(self, readings: Tensor, position: Tensor, stopped: Tensor | None) -> Screened:
        """Judge each row of `readings` [N, S] by itself and by the earlier rows of its life."""
        placeholder = self._placeholders(readings)
        idle = self.standstill(readings, placeholder, position) if stopped is None else stopped
        readings = readings.masked_fill(placeholder | idle[:, None], torch.nan)
        repeats, changes = _repeats(readings, position)
        stands = repeats & (count_since(repeats, changes, position) >= self.frozen_after)
        rests_at_zero = ~self.lively & (readings == 0)
        frozen = (stands[:, :-1] & ~rests_at_zero) | (stands[:, -1:] & self.lively)
        repeated = repeats[:, :-1]
        at_rest = idle[:, None] & (self.lively | placeholder)
        return Screened(repeated, frozen & repeated, placeholder & ~at_rest, idle, at_rest)

    def idle_rows(self, fleet: Fleet, sensors: Sequence[str], running_when: str | None) -> Tensor:
        """[N] The rows of a raw `fleet` at which its machines stand still."""
        stopped = stopped_rows(fleet.readings, fleet.columns, running_when)
        if stopped is not None:
            return stopped
        readings = fleet.column(sensors).to(self.lively.device)
        position = fleet.position.to(readings.device)
        return self.standstill(readings, self._placeholders(readings), position).cpu()

    def informs(self, readings: Tensor, idle: Tensor, position: Tensor) -> Tensor:
        """[N] Which rows of screened `readings` tell anything.

        Beside lively sensors, one that rests on its value does not show that a row was measured.
        """
        is_read = ~readings.isnan()
        before = fill_from_past(readings, position)[previous_row(position)]
        counts = self.lively | ~self.lively.any() | ((readings - before).abs() > 0)
        return (is_read & counts).any(1) & ~idle

    def _placeholders(self, readings: Tensor) -> Tensor:
        outside = (readings < self.lowest) | (readings > self.highest)
        if not torch.compiler.is_exporting() and not outside.any():
            return outside
        return outside & _is_listed(readings)


def stopped_rows(
    readings: Tensor, columns: Sequence[str], running_when: str | None
) -> Tensor | None:
    """[N] Where `readings` [N, columns] say that the machine stands still, if they say so."""
    return readings[:, columns.index(running_when)] == 0 if running_when else None


def _is_listed(readings: Tensor) -> Tensor:
    listed = torch.zeros_like(readings, dtype=torch.bool)
    for value in (*STATES, *SENTINELS):
        listed = listed | (readings == value)
    return listed


def _repeats(readings: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
    """[N, S + 1] each: where a value repeats the last one, and where it differs from that.

    The last column is for the whole row.
    """
    before = fill_from_past(readings, position)[previous_row(position)]
    repeats = (readings == before) & (position > 0)[:, None]
    changes = ~readings.isnan() & ~repeats
    row_changes = changes.any(1, keepdim=True)
    row_repeats = repeats.any(1, keepdim=True) & ~row_changes
    return torch.cat([repeats, row_repeats], 1), torch.cat([changes, row_changes], 1)


def _repeat_rate(repeats: Tensor, changes: Tensor) -> Tensor:
    return (repeats.sum(0) + 0.1) / (repeats.sum(0) + changes.sum(0) + 0.1)


def _unusual_run(runs: Tensor, position: Tensor, usual_lives: float) -> Tensor:
    """[C] Twice the longest of `runs` [N, C] in a usual life; no limit if one fills half of it."""
    life = (position == 0).cumsum(0) - 1
    longest = runs.new_zeros(int(life[-1]) + 1, runs.shape[1])
    longest = longest.scatter_reduce(0, life[:, None].expand_as(runs), runs, "amax").float()
    share_of_life = longest / life.bincount()[:, None]
    fills_lives = share_of_life.quantile(usual_lives, 0, interpolation="lower") > 0.5
    usual = longest.quantile(usual_lives, 0, interpolation="lower")
    return (2 * usual).masked_fill(fills_lives, math.inf)
