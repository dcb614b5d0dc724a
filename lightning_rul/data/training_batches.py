"""Batches of augmented training windows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_rul.data.windows import BLOCK_ROWS, Placement, gather_windows
from lightning_rul.features.augmentation import Augmentation
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet.fleet import Fleet, number_rows

STEPS_PER_DRAW = 50
LIVES_PER_DRAW = 8  # at least, however long they are


class Batch(NamedTuple):
    """One rank's part of a training batch."""

    windows: Tensor  # [B, T, C]
    rul: Tensor  # [B] capped
    observed: Tensor  # [B] False where `rul` is only a lower bound, because the unit still ran
    health: Tensor  # [B]
    # Only if the fleet has censored lives:
    running: Tensor | None = None  # [B] whether the sample's life is one
    last_windows: Tensor | None = None  # [B, T, C] the last window of the sample's life


class TrainingBatches:
    """The batches of a prepared fleet. Batch number `step` depends on the seed and `step` alone.

    Every `STEPS_PER_DRAW` steps a block of lives is drawn, augmented and turned into channels. All
    ranks draw the same global batch and keep their own part of it. A fleet too large for the device
    stays on the host, and each block streams from pinned memory.
    """

    def __init__(
        self,
        fleet: Fleet,
        preprocessor: Preprocessor,
        augmentation: Augmentation | None,
        placement: Placement,
        *,
        window: int,
        batch_size: int,
        stride: int,
        steps_per_epoch: int,
        seed: int,
        step: int = 0,
    ) -> None:
        self.fleet = fleet.to(placement.device) if fits(fleet, placement.device) else fleet
        self.has_running_units = not fleet.failed.all()
        self.preprocessor = preprocessor
        self.augmentation = augmentation
        self.placement = placement
        self.window = window
        self.batch_size = batch_size
        self.stride = stride
        self.steps_per_epoch = steps_per_epoch
        self.seed = seed
        self.step = step
        self._batches: Iterator[Batch] = iter(())

    def __len__(self) -> int:
        return self.steps_per_epoch

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(len(self)):
            batch = next(self._batches, None)
            if batch is None:
                self._batches = self._draw(*divmod(self.step, STEPS_PER_DRAW))
                batch = next(self._batches)
            self.step += 1
            yield batch

    def _draw(self, number: int, first_batch: int) -> Iterator[Batch]:
        """The batches of draw `number`, from `first_batch` on."""
        host_seed, device_seed = np.random.SeedSequence([self.seed, number]).generate_state(2)
        on_host = torch.Generator().manual_seed(int(host_seed))
        on_device = torch.Generator(self.placement.device).manual_seed(int(device_seed))
        block = self.fleet.take(self._choose_lives(on_host)).to(self.placement.device)
        if self.augmentation:
            block = self.augmentation(block, on_host, on_device)

        spec = self.preprocessor.spec
        channels = self.preprocessor.channels(block.readings, block.age, block.position)
        rul = block.rul.clamp(0, spec.max_rul)
        observed = block.observed(spec.max_rul)
        health = spec.health(rul)
        for global_rows in self._choose_rows(block, on_device)[first_batch:]:
            rows = self.placement.share(global_rows)
            windows = gather_windows(channels, block.position, rows, self.window)
            batch = Batch(windows, rul[rows], observed[rows], health[rows])
            if self.has_running_units:
                life = block.life[rows]
                last = gather_windows(channels, block.position, block.last[life], self.window)
                batch = batch._replace(running=~block.failed[life], last_windows=last)
            yield batch

    def _choose_lives(self, generator: torch.Generator) -> Tensor:
        """Lives with about `BLOCK_ROWS` rows. A small fleet is repeated if its copies differ."""
        lives = len(self.fleet.units)
        count = max(LIVES_PER_DRAW, BLOCK_ROWS * lives // len(self.fleet))
        return _shuffled(lives, count if self.augmentation else min(count, lives), generator)

    def _choose_rows(self, block: Fleet, generator: torch.Generator) -> Tensor:
        """[STEPS_PER_DRAW, batch_size] Where windows end. Strides count back from a life's end."""
        windows_per_life = (block.lengths - 1) // self.stride + 1
        life, strides_back = number_rows(windows_per_life, self.placement.device)
        ends = block.last[life] - strides_back * self.stride
        order = _shuffled(len(ends), STEPS_PER_DRAW * self.batch_size, generator)
        return ends[order].view(STEPS_PER_DRAW, -1)


def fits(fleet: Fleet, device: torch.device) -> bool:
    """Whether `fleet` leaves most of the device's memory to the network."""
    if device.type != "cuda":
        return True
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return fleet.readings.nbytes + fleet.age.nbytes < free_bytes / 4


def _shuffled(size: int, count: int, generator: torch.Generator) -> Tensor:
    """`count` indices below `size`. None comes again before all have come."""
    rounds = math.ceil(count / size)
    keys = torch.rand(rounds, size, generator=generator, device=generator.device)
    return keys.argsort(stable=True).flatten()[:count]
