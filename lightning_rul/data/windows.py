"""Batches of windows, gathered from the rows of a fleet. No window is stored."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_rul.data.held_out import HeldOut
from lightning_rul.features.augmentation import Augmentation
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.fleet.fleet import Fleet, number_rows

BLOCK_ROWS = 50_000  # rows whose channels exist at one time
STEPS_PER_DRAW = 50
LIVES_PER_DRAW = 8  # at least, however long they are


def evaluation_batch(window: int) -> int:
    """How many windows to predict at a time: few enough for a large network's memory, or for a small one's cache."""
    return 1024 if window > 1 else 4096


def gather_windows(channels: Tensor, position: Tensor, rows: Tensor, window: int) -> Tensor:
    """[len(rows), window, C] The windows that end at `rows`. A short history is padded with its first row."""
    back = torch.arange(window - 1, -1, -1, device=rows.device)
    index = rows[:, None] - torch.minimum(back, position[rows][:, None])
    return channels.index_select(0, index.flatten()).view(-1, window, channels.shape[1])


class Placement(NamedTuple):
    """Where this process trains."""

    device: torch.device = torch.device("cpu")
    rank: int = 0
    world_size: int = 1

    def share(self, rows: Tensor) -> Tensor:
        """This rank's part of a global batch."""
        return rows.tensor_split(self.world_size)[self.rank]


class Batch(NamedTuple):
    """One rank's part of a training batch."""

    windows: Tensor  # [B, T, C]
    rul: Tensor  # [B] capped
    exact: Tensor  # [B] False where `rul` is only a lower bound, because the unit was still running
    health: Tensor  # [B]
    # Only if the fleet has censored lives:
    running: Tensor | None = None  # [B] whether the sample's life is one
    last_windows: Tensor | None = None  # [B, T, C] the last window of the sample's life


class TrainingWindows:
    """Training batches. Batch number `step` depends on the seed and that number alone.

    Every `STEPS_PER_DRAW` steps a block of lives is drawn, augmented and turned into channels. All ranks draw the same
    global batch and keep their own part of it. A fleet too large for the device stays on the host, and each block
    streams from pinned memory.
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
        self.preprocessor, self.augmentation, self.placement = preprocessor, augmentation, placement
        self.window, self.batch_size, self.stride, self.steps_per_epoch = (
            window,
            batch_size,
            stride,
            steps_per_epoch,
        )
        self.seed, self.step, self.censored = seed, step, not fleet.failed.all()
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

    def _draw(self, number: int, start: int) -> Iterator[Batch]:
        """The batches of draw `number`, from its `start`-th on."""
        seeds = np.random.SeedSequence([self.seed, number]).generate_state(2).tolist()
        host = torch.Generator().manual_seed(seeds[0])
        device = torch.Generator(self.placement.device).manual_seed(seeds[1])
        block = self.fleet.take(self._choose_lives(host)).to(self.placement.device)
        if self.augmentation:
            block = self.augmentation(block, host, device)
        layout = self.preprocessor.layout
        channels = self.preprocessor.channels(block.readings, block.age, block.position)
        rul, exact = block.rul.clamp(0, layout.max_rul), block.exact(layout.max_rul)
        health = layout.health(rul)
        life, back = number_rows((block.lengths - 1) // self.stride + 1, self.placement.device)
        ends = block.last[life] - back * self.stride
        order = _shuffled(len(ends), STEPS_PER_DRAW * self.batch_size, device)
        for everyone in ends[order].view(STEPS_PER_DRAW, -1)[start:]:
            rows = self.placement.share(everyone)
            windows = gather_windows(channels, block.position, rows, self.window)
            batch = Batch(windows, rul[rows], exact[rows], health[rows])
            if self.censored:
                life = block.life[rows]
                last_windows = gather_windows(
                    channels, block.position, block.last[life], self.window
                )
                batch = batch._replace(running=~block.failed[life], last_windows=last_windows)
            yield batch

    def _choose_lives(self, generator: torch.Generator) -> Tensor:
        """Lives with about `BLOCK_ROWS` rows. A small fleet is repeated, if its copies will differ."""
        lives = len(self.fleet.units)
        count = max(LIVES_PER_DRAW, BLOCK_ROWS * lives // len(self.fleet))
        return _shuffled(lives, count if self.augmentation else min(count, lives), generator)


class EvaluationWindows:
    """The windows of held-out rows, as batches of (windows, the rows at which they end).

    Every rank gets as many batches. One that would be left empty repeats a window, so readers go by the rows.
    """

    def __init__(
        self, held_out: HeldOut, preprocessor: Preprocessor, placement: Placement, window: int
    ) -> None:
        self.held_out, self.preprocessor, self.placement, self.window = (
            held_out,
            preprocessor,
            placement,
            window,
        )
        self.blocks = held_out.fleet.blocks(BLOCK_ROWS)
        starts = held_out.fleet.first[[int(lives[0]) for lives in self.blocks]]
        size = evaluation_batch(window) * placement.world_size
        parts = held_out.rows.tensor_split(torch.searchsorted(held_out.rows, starts[1:]))
        self.batches = [rows.split(size) if len(rows) else () for rows in parts]

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        fleet, window = self.held_out.fleet, self.window
        for lives, batches in zip(self.blocks, self.batches, strict=True):
            block = fleet.take(lives).to(self.placement.device)
            channels = self.preprocessor.channels(block.readings, block.age, block.position)
            for batch in batches:
                rows = (
                    self.placement.share(batch) if self.placement.rank < len(batch) else batch[:1]
                )
                yield (
                    gather_windows(
                        channels, block.position, block.send(rows - fleet.first[lives[0]]), window
                    ),
                    rows,
                )


def fits(fleet: Fleet, device: torch.device) -> bool:
    """Whether `fleet` leaves most of the device's memory to the network."""
    return (
        device.type != "cuda"
        or fleet.readings.nbytes + fleet.age.nbytes < torch.cuda.mem_get_info(device)[0] / 4
    )


def _shuffled(size: int, count: int, generator: torch.Generator) -> Tensor:
    """`count` indices below `size`. None comes again before all have come."""
    rounds = -(-count // size)
    keys = torch.rand(rounds, size, generator=generator, device=generator.device)
    return keys.argsort(stable=True).flatten()[:count]
