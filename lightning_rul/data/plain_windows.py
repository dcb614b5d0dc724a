"""Windows and labels that a user's own `DataLoader` brings, in place of a fleet."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from lightning_rul.common.cycles import health_thresholds
from lightning_rul.data.batch import Batch
from lightning_rul.data.provenance import Provenance
from lightning_rul.data.split import TRAINS_ALL
from lightning_rul.errors import require
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.tables.schema import Schema

BATCHES_FOR_CAP = 10_000  # at most: a loader may have no end
RULE = (
    "Give one DataLoader for each stage, of pairs of windows [B, T, C] and RUL labels [B]. For "
    "this package's own data, give the data module itself: trainer.fit(model, datamodule=...)."
)


@dataclass(frozen=True)
class PlainWindows:
    """What a module asks of its data, for windows that are taken as they come."""

    batch_size: int  # over all ranks
    window: int
    channels: int

    label: ClassVar[str] = "windows"
    has_running_units: ClassVar[bool] = False
    unit_numbers: ClassVar[dict[str, int]] = {}

    @classmethod
    def of(cls, loader: Iterable[Any], world_size: int) -> "PlainWindows":
        """From the first batch of `loader`."""
        with torch.random.fork_rng(devices=[]):
            samples, window, channels = windows_of(next(iter(loader), None)).shape
        return cls(samples * world_size, window, channels)

    def spec(self, loader: Iterable[Any]) -> FeatureSpec:
        """The inputs and labels of a new network. The largest label is the cap."""
        with torch.random.fork_rng(devices=[]):
            batches = itertools.islice(loader, BATCHES_FOR_CAP)
            cap = max(float(labels_of(batch).max()) for batch in batches)
        require(0 < cap < torch.inf, f"The largest RUL label must be above 0, not {cap}.")
        sensors = [f"channel_{number}" for number in range(self.channels)]
        return FeatureSpec(sensors, [], self.window, cap, health_thresholds(cap), history=False)

    def provenance(self) -> Provenance:
        """That of a model which knows no units."""
        return Provenance(self.label, False, Schema(), [], [], [], Survival([], []))

    def refuse_conflicts(self, trained: FeatureSpec) -> None:
        """Refuse windows that a `trained` model cannot read."""
        require(
            self.channels == trained.channels,
            f"The windows have {self.channels} channels, but the model reads {trained.channels}. "
            "Their shape must be [B, T, C].",
        )

    def settings_to_store(self) -> dict[str, Any]:
        """Nothing that would make the loader again."""
        return {"class_path": None, "init_args": {}}


def windows_of(batch: Any) -> Tensor:
    """[B, T, C] The windows of a plain `batch`, which for predictions needs no labels."""
    parts = batch if isinstance(batch, list | tuple) else [batch]
    require(len(parts) in (1, 2) and isinstance(parts[0], Tensor) and parts[0].dim() == 3, RULE)
    return parts[0].float()


def labels_of(batch: Any) -> Tensor:
    """[B] The labels of a plain `batch`."""
    samples = len(windows_of(batch))
    is_pair = isinstance(batch, list | tuple) and len(batch) == 2
    require(is_pair and getattr(batch[1], "shape", None) in [(samples,), (samples, 1)], RULE)
    return batch[1].flatten().float()


def labelled_batch(windows: Tensor, rul: Tensor, cap: float, weight: float = 1.0) -> Batch:
    """Samples of which nothing else is known."""
    unknown = torch.full_like(rul, -1, dtype=torch.int64)
    return Batch(
        windows,
        rul=rul.clamp(0, cap),
        observed=torch.ones_like(rul, dtype=torch.bool),
        weight=torch.full_like(rul, weight),
        fold=torch.full_like(unknown, TRAINS_ALL),
        unit=unknown,
        age=torch.full_like(rul, torch.nan),
        condition=unknown,
    )
