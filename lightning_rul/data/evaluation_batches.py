"""Batches of held-out windows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lightning_rul.data.held_out import HeldOut
from lightning_rul.data.windows import BLOCK_ROWS, Placement, evaluation_batch_size, gather_windows
from lightning_rul.features.preprocessor import Preprocessor


class EvaluationBatches:
    """The windows of held-out rows, as batches of (windows, the rows at which they end).

    Every rank gets as many batches. One that would be left empty repeats a window, so whoever reads
    the outputs goes by the rows.
    """

    def __init__(
        self, held_out: HeldOut, preprocessor: Preprocessor, placement: Placement, window: int
    ) -> None:
        self.held_out = held_out
        self.preprocessor = preprocessor
        self.placement = placement
        self.window = window
        self.blocks = held_out.fleet.blocks(BLOCK_ROWS)
        block_starts = held_out.fleet.first[[int(lives[0]) for lives in self.blocks]]
        by_block = held_out.rows.tensor_split(torch.searchsorted(held_out.rows, block_starts[1:]))
        batch_size = evaluation_batch_size(window) * placement.world_size
        self.batches = [rows.split(batch_size) if len(rows) else () for rows in by_block]

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        fleet = self.held_out.fleet
        for lives, batches in zip(self.blocks, self.batches, strict=True):
            block = fleet.take(lives).to(self.placement.device)
            channels = self.preprocessor.channels(block.readings, block.age, block.position)
            for batch in batches:
                has_a_share = self.placement.rank < len(batch)
                rows = self.placement.share(batch) if has_a_share else batch[:1]
                in_block = block.send(rows - fleet.first[lives[0]])
                yield gather_windows(channels, block.position, in_block, self.window), rows
