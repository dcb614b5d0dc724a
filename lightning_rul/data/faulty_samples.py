"""Training records with faults and without, for the fault model."""

from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.data.training_batches import Pool
from lightning_rul.features.augmentation import Augmenter
from lightning_rul.features.course import Course
from lightning_rul.features.faults import (
    FAULTS,
    Case,
    Dice,
    Fault,
    dead_sensors,
    longer_life,
    unflagged_repair,
    wrong_sensors,
)
from lightning_rul.features.history import History
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.views import Views

SOUND_GROUPS = 5
# Each fault has a group, and those that are hardest to tell have so many more.
MORE_GROUPS: dict[Fault, int] = {
    wrong_sensors: 4,
    longer_life: 2,
    unflagged_repair: 1,
    dead_sensors: 1,
}
MIXED_GROUPS = 2
FAULTS_IN_MIXTURE = 2


class FaultySamples(NamedTuple):
    """B records. Times are shares of the cap."""

    channels: Tensor  # [B, C]
    unread: Tensor  # [B, S] the time since each sensor's last reading
    faults: Tensor  # [B, len(FAULTS)] which ones it has
    time: Tensor  # [B] the capped time left, or a lower bound on it
    fails_then: Tensor  # [B]
    weight: Tensor  # [B] undoes how much more often than others the sample is drawn
    fold: Tensor  # [B] the member that must not learn from it

    def select(self, index: Tensor) -> "FaultySamples":
        """The samples at `index`."""
        return FaultySamples(*(values[index] for values in self))


class FaultSampler:
    """Draws records from a `pool`, and gives most of them a fault or two."""

    def __init__(
        self,
        pool: Pool,
        preprocessor: Preprocessor,
        augmenter: Augmenter,
        generator: torch.Generator,
    ) -> None:
        assert isinstance(pool.past, History)
        self.pool = pool
        self.history = pool.past
        self.spec = preprocessor.spec
        self.augmenter = augmenter
        self.generator = generator
        lively = preprocessor.screen.lively
        self.lively = lively | ~lively.any()
        self.zero = -(preprocessor.mean * preprocessor.gain).mean(0)
        fleet = pool.fleet
        self.last_rows = fleet.last[fleet.failed | ~fleet.failed.any()]

    def draw(self, count: int) -> FaultySamples:
        """About `count` samples, in groups that each have the same faults."""
        groups: list[list[Fault]] = [[] for _ in range(SOUND_GROUPS)]
        groups += [[fault] for fault in FAULTS for _ in range(1 + MORE_GROUPS.get(fault, 0))]
        groups += [self._mixture() for _ in range(MIXED_GROUPS)]
        parts = [self.group(faults, count // len(groups)) for faults in groups]
        return FaultySamples(*map(torch.cat, zip(*parts, strict=True)))

    def group(self, faults: list[Fault], count: int) -> FaultySamples:
        """`count` samples with all of these `faults`."""
        pool = self.pool
        generator = self.generator
        rows, weight = self._draw_rows(count)
        views = self.augmenter.views(rows, pool.fleet.position, generator)
        if self.spec.ages_known:  # a record that poses as new then has a fault
            views = views._replace(as_new=torch.zeros_like(views.as_new))
        course = self.history.course(views)
        case = Case(course, torch.ones_like(weight))
        dice = Dice(generator, count, self.lively, self.zero, lambda: self._failed_lives(count))
        for fault in faults:
            case = fault(case, dice)

        disturbance = self.augmenter.disturbance(count, generator)
        # Offsets and noise would hide small faults. Only a record that poses as sparse gets noise.
        noise = disturbance.noise * (disturbance.thinning > 1)[:, None]
        disturbance = disturbance._replace(offset=0 * disturbance.offset, noise=noise)
        channels = self.history.channels_of(case.course, disturbance)
        has_fault = torch.tensor([fault in faults for fault in FAULTS], device=rows.device)
        life = pool.fleet.life[rows]
        time = (pool.labeller.rul[rows] * views.stretch / case.pace / self.spec.max_rul).float()
        return FaultySamples(
            channels=self.augmenter.blurred(channels, generator),
            unread=case.course.unread,
            faults=has_fault.expand(count, -1),
            time=time.clamp(0, 1),
            fails_then=pool.fleet.failed[life] & (time < 1),
            weight=weight,
            fold=pool.fold[life],
        )

    def _draw_rows(self, count: int) -> tuple[Tensor, Tensor]:
        """Rows and their weights. Each is the nearer to its end of two: there, faults do harm."""
        rows, weight = (each.view(2, count) for each in self.pool.draw(2 * count, self.generator))
        nearer = self.pool.labeller.rul[rows].argmin(0, keepdim=True)
        return rows.gather(0, nearer)[0], weight.gather(0, nearer)[0]

    def _mixture(self) -> list[Fault]:
        order = torch.randperm(len(FAULTS), generator=self.generator, device=self.generator.device)
        return [FAULTS[index] for index in sorted(order[:FAULTS_IN_MIXTURE].tolist())]

    def _failed_lives(self, count: int) -> Course:
        device = self.generator.device
        index = torch.randint(
            len(self.last_rows), (count,), generator=self.generator, device=device
        )
        return self.history.course(Views.whole(self.last_rows[index], self.pool.fleet.position))
