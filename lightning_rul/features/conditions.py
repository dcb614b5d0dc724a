"""Finding a fleet's operating conditions from its settings."""

import numpy as np
import torch
from torch import Tensor

from lightning_rul.errors import require

MAX_CONDITIONS = 12
SAMPLE_ROWS = 2000
UNEXPLAINED = (
    0.002  # the share of variance that distinct conditions may leave; a continuum leaves more
)


def find_conditions(settings: Tensor, count: int | None) -> Tensor:
    """[K, S] Cluster centres of standardised `settings` [N, S].

    Without a `count`, K is the least number of clusters that explains the settings, or 1 if none does.
    """
    from scipy.cluster.vq import kmeans  # slow to import, and prediction needs none of it

    rng = np.random.default_rng(0)
    points = rng.choice(settings.numpy(), min(len(settings), SAMPLE_ROWS), replace=False)
    distinct = len(np.unique(points, axis=0)) if points.shape[1] else 1
    if count is not None:
        require(
            count <= distinct,
            f"conditions is {count}, but the settings take only {distinct} distinct values.",
        )
    for k in [count] if count else range(2, min(distinct, MAX_CONDITIONS) + 1):
        if k > 1:
            centres = kmeans(points, _spread_out(points, k))[0]
            left = np.square(points[:, None] - centres).sum(2).min(1).mean()
            if count or left < UNEXPLAINED * points.var(0).sum():
                return torch.from_numpy(centres)
    return settings.new_zeros(1, settings.shape[1])


def _spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Points far from each other: unlike a random start, they cannot miss a rare, distinct condition."""
    chosen = points[:1]
    for _ in range(count - 1):
        farthest = np.square(points[:, None] - chosen).sum(2).min(1).argmax()
        chosen = np.vstack([chosen, points[farthest]])
    return chosen
