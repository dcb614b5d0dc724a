"""Windows, gathered from a fleet's rows when they are needed. No window is stored."""

from typing import NamedTuple

import torch
from torch import Tensor

BLOCK_ROWS = 50_000  # rows whose channels exist at one time


def gather_windows(channels: Tensor, position: Tensor, rows: Tensor, window: int) -> Tensor:
    """[len(rows), window, C] The windows that end at `rows`, padded with their life's first row."""
    rows_back = torch.arange(window - 1, -1, -1, device=rows.device)
    index = rows[:, None] - torch.minimum(rows_back, position[rows][:, None])
    return channels.index_select(0, index.flatten()).view(-1, window, channels.shape[1])


def evaluation_batch_size(window: int) -> int:
    """Few enough windows for a large network's memory, or for a small one's cache."""
    return 1024 if window > 1 else 4096


class Placement(NamedTuple):
    """Where this process trains."""

    device: torch.device = torch.device("cpu")
    rank: int = 0
    world_size: int = 1

    def share(self, rows: Tensor) -> Tensor:
        """This rank's part of a global batch."""
        return rows.tensor_split(self.world_size)[self.rank]
