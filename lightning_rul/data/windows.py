"""The sizes in which windows are made, and where. No window is stored for training."""

from typing import NamedTuple

import torch
from torch import Tensor

BLOCK_ROWS = 50_000  # rows whose history exists at one time in evaluation


def evaluation_batch_size(window: int) -> int:
    """Few enough windows for a large network's memory, or for a small one's cache."""
    return 1024 if window > 1 else 2048


class Placement(NamedTuple):
    """Where this process trains."""

    device: torch.device = torch.device("cpu")
    rank: int = 0
    world_size: int = 1

    def share(self, samples: Tensor) -> Tensor:
        """This rank's part of a global batch."""
        return samples.tensor_split(self.world_size)[self.rank]
