"""Batches of held-out windows."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.data.held_out import HeldOut
from lightning_rul.data.windows import BLOCK_ROWS, Placement, evaluation_batch_size
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.features.views import Views

KEPT_VALUES = 30_000_000  # of windows that are made once for all epochs


class EvaluationBatch(NamedTuple):
    """B of the held-out views."""

    windows: Tensor  # [B, T, C]
    rul: Tensor  # [B] capped; for a unit that still runs, a lower bound
    unread: Tensor  # [B, S] the time since each sensor's last reading
    numbers: Tensor  # [B] which views they are; below 0 for a plain loader's windows
    fold: Tensor  # [B] the member that predicts each

    @classmethod
    def of_windows(cls, windows: Tensor, rul: Tensor, spec: FeatureSpec) -> "EvaluationBatch":
        """Windows of no known record, which all members predict."""
        unknown = torch.full_like(rul, -1, dtype=torch.int64)
        return cls(windows, rul, rul.new_zeros(len(rul), len(spec.sensors)), unknown, unknown)


class EvaluationBatches:
    """The windows of held-out views.

    Every rank gets as many batches. One that would be left empty repeats a window, so whoever reads
    the outputs goes by their numbers.
    """

    def __init__(
        self, held_out: HeldOut, preprocessor: Preprocessor, placement: Placement, window: int
    ) -> None:
        self.held_out = held_out
        self.preprocessor = preprocessor
        self.placement = placement
        self.window = window
        self.blocks = held_out.fleet.blocks(BLOCK_ROWS)
        rows = held_out.views.row
        block_starts = held_out.fleet.first[[int(lives[0]) for lives in self.blocks]]
        by_block = torch.arange(len(rows)).tensor_split(torch.searchsorted(rows, block_starts[1:]))
        batch_size = evaluation_batch_size(window) * placement.world_size
        self.batches = [index.split(batch_size) if len(index) else () for index in by_block]
        self._keeps = len(rows) * window * preprocessor.spec.channels <= KEPT_VALUES
        self._kept: list[EvaluationBatch] = []

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def __iter__(self) -> Iterator[EvaluationBatch]:
        if self._keeps and not self._kept:
            self._kept = list(self._make())
        return iter(self._kept) if self._keeps else self._make()

    def _make(self) -> Iterator[EvaluationBatch]:
        fleet = self.held_out.fleet
        for lives, batches in zip(self.blocks, self.batches, strict=True):
            block = fleet.take(lives).to(self.placement.device)
            past = self.preprocessor.past_of(block)
            start = fleet.first[lives[0]]
            for batch in batches:
                has_a_share = self.placement.rank < len(batch)
                index = self.placement.share(batch) if has_a_share else batch[:1]
                views = self.held_out.views.select(index)
                views = views._replace(row=views.row - start, first=views.first - start)
                views = Views(*map(block.send, views))
                windows = past.windows(views, self.window)
                rul = self.held_out.rul[index].clamp(0, self.preprocessor.spec.max_rul)
                fold = self.held_out.fold[index]
                yield EvaluationBatch(windows, rul, past.unread(views), index, fold)
