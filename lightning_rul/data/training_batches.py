"""Batches of augmented training windows."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from lightning_rul.data.batch import Batch, Labeller
from lightning_rul.data.windows import Placement
from lightning_rul.features.augmentation import Augmenter
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.views import Views
from lightning_rul.fleet import Fleet

STEPS_PER_DRAW = 25  # at most
VALUES_PER_DRAW = 1_000_000  # of the windows that are made at one time
POOL_READINGS = 10_000_000  # that are on the device at one time
STEPS_PER_POOL = 300
LEAST_SHARE_NEAR_FAILURE = 0.3  # of a batch


class Pool:
    """Prepared lives on the device, and the rows that samples are drawn from.

    Where few rows are within a cap of a failure, they are drawn more often and weigh less.
    """

    def __init__(
        self,
        fleet: Fleet,
        fold: Tensor,
        unit_numbers: Mapping[str, int],
        preprocessor: Preprocessor,
        stride: int,
        to: torch.device,
    ) -> None:
        # Strides count back from a life's end.
        on_stride = (fleet.lengths[fleet.life] - 1 - fleet.position) % stride == 0
        rows = (on_stride & (fleet.on_schedule() | (stride > 1))).nonzero()[:, 0]
        near_failure = fleet.near_failure(preprocessor.spec.max_rul)[rows]
        share = float(near_failure.float().mean())
        chance = torch.ones(len(rows), dtype=torch.float64)
        if 0 < share < LEAST_SHARE_NEAR_FAILURE / 2:
            least = LEAST_SHARE_NEAR_FAILURE
            chance = torch.where(near_failure, least / share, (1 - least) / (1 - share)).double()

        self.fleet = fleet.to(to)
        self.past = preprocessor.past_of(self.fleet)
        self.labeller = Labeller(self.fleet, unit_numbers, preprocessor.spec.max_rul)
        self.fold = self.fleet.send(fold)
        self._rows = self.fleet.send(rows)
        self._weight = self.fleet.send((chance.mean() / chance).float())
        self._cumulative = self.fleet.send(chance.cumsum(0) / chance.sum())

    def draw(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """`count` rows in random order, spread evenly over the pool, and their weights."""
        device = generator.device
        start = torch.rand((), generator=generator, device=device, dtype=torch.float64)
        places = (torch.randperm(count, generator=generator, device=device) + start) / count
        index = torch.searchsorted(self._cumulative, places).clamp(max=len(self._rows) - 1)
        return self._rows[index], self._weight[index]


class TrainingBatches:
    """The batches of a prepared fleet. Batch number `step` depends on the seed and `step` alone.

    The windows of several steps are drawn and augmented together. All ranks draw the same global
    batch and keep their own part of it. A large fleet stays on the host, and a random pool of its
    lives is on the device at a time. With `repeats`, every epoch has the batches of the first.
    """

    def __init__(
        self,
        fleet: Fleet,
        fold: Tensor,
        preprocessor: Preprocessor,
        augmenter: Augmenter | None,
        placement: Placement,
        *,
        window: int,
        batch_size: int,
        stride: int,
        steps_per_epoch: int,
        seed: int,
        unit_numbers: Mapping[str, int],
        step: int = 0,
        repeats: bool = False,
    ) -> None:
        self.fleet = fleet
        self.fold = fold
        self.preprocessor = preprocessor
        self.augmenter = augmenter
        self.placement = placement
        self.window = window
        self.batch_size = batch_size
        self.stride = stride
        self.steps_per_epoch = steps_per_epoch
        self.seed = seed
        self.unit_numbers = unit_numbers
        self.step = step
        self.repeats = repeats
        values_per_step = batch_size * window * preprocessor.spec.channels
        self._steps_per_draw = min(STEPS_PER_DRAW, math.ceil(VALUES_PER_DRAW / values_per_step))
        self._batches: Iterator[Batch] = iter(())
        self._pools: dict[int, Pool] = {}  # the latest, by its number

    def __len__(self) -> int:
        return self.steps_per_epoch

    def __iter__(self) -> Iterator[Batch]:
        if self.repeats:
            self.step = 0
            self._batches = iter(())
        for _ in range(len(self)):
            batch = next(self._batches, None)
            if batch is None:
                self._batches = self._draw(*divmod(self.step, self._steps_per_draw))
                batch = next(self._batches)
            self.step += 1
            yield batch

    def pool_for_faults(self) -> tuple[Pool, torch.Generator]:
        """The lives that the fault model learns from, and a generator that no batch uses."""
        return self._pool(0), self._generator(self.placement.device, 0, 2)

    def _draw(self, number: int, first_batch: int) -> Iterator[Batch]:
        """The batches of draw `number`, from `first_batch` on."""
        pool = self._pool(number * self._steps_per_draw // STEPS_PER_POOL)
        generator = self._generator(self.placement.device, number)
        rows, weight = pool.draw(self._steps_per_draw * self.batch_size, generator)
        if self.augmenter:
            views = self.augmenter.views(rows, pool.fleet.position, generator)
            windows = self.augmenter.windows(pool.past, views, self.window, generator)
        else:
            views = Views.whole(rows, pool.fleet.position)
            windows = pool.past.windows(views, self.window)

        drawn = pool.labeller.batch(views, windows, weight, pool.fold[pool.fleet.life[rows]])
        for index in range(first_batch, self._steps_per_draw):
            samples = slice(index * self.batch_size, (index + 1) * self.batch_size)
            yield Batch(*(self.placement.share(values[samples]) for values in drawn))

    def _pool(self, number: int) -> Pool:
        lives = torch.arange(len(self.fleet.units))
        count = math.ceil(len(lives) * POOL_READINGS / self.fleet.readings.numel())
        if count >= len(lives):
            number = 0
        if number not in self._pools:
            if count < len(lives):
                generator = self._generator(torch.device("cpu"), number, 1)
                lives = torch.randperm(len(lives), generator=generator)[:count]
            self._pools.clear()
            self._pools[number] = Pool(
                self.fleet.take(lives),
                self.fold[lives],
                self.unit_numbers,
                self.preprocessor,
                self.stride,
                self.placement.device,
            )
        return self._pools[number]

    def _generator(self, device: torch.device, *numbers: int) -> torch.Generator:
        seed = np.random.SeedSequence([self.seed, *numbers]).generate_state(1)[0]
        return torch.Generator(device).manual_seed(int(seed))
