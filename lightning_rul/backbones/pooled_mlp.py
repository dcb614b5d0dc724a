"""A single small network on learnt health indices."""

import torch
from torch import Tensor, nn

from lightning_rul.backbones.base import Backbone, Channels

POOLS = 5


class PooledMLP(Backbone):
    """A small residual MLP on learnt health indices, now and as means over stretches of the past.

    An index is a weighted sum of the sensors. The same weights serve every stretch, so a few lives
    suffice to learn them. History channels already hold such means, so with them only a window's
    last row is read.

    Args:
        channels: C.
        width: Features in each layer.
        depth: Residual layers after the first.
        indices: Health indices.
        dropout: Share of features dropped after each layer.
    """

    def __init__(
        self, channels: int, width: int = 64, depth: int = 2, indices: int = 6, dropout: float = 0.0
    ) -> None:
        super().__init__(width=width, depth=depth, indices=indices, dropout=dropout)
        if not isinstance(channels, Channels):
            channels = Channels.of(channels, sensors=channels, clocks=0)
        sensors = channels.sensors
        self.clocks = channels.clocks
        self.last_row_only = channels > sensors
        groups = (channels - self.clocks) // sensors if self.last_row_only else 1 + POOLS
        self.indices = nn.Parameter(torch.randn(sensors, indices) / sensors**0.5)
        self.entry = nn.Linear(groups * indices + self.clocks, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.activation = nn.Sequential(nn.GELU(), nn.Dropout(dropout)) if dropout else nn.GELU()

    def forward(self, windows: Tensor) -> Tensor:
        inputs = windows[:, -1] if self.last_row_only else with_pools(windows)
        # Folding the indices into the first layer is twice as fast as computing them per sample.
        index_inputs = self.entry.in_features - self.clocks
        per_index = self.entry.weight[:, :index_inputs].unflatten(1, (-1, self.indices.shape[1]))
        per_sensor = per_index @ self.indices.T
        weight = torch.cat([per_sensor.flatten(1), self.entry.weight[:, index_inputs:]], 1)
        features = self.activation(nn.functional.linear(inputs, weight, self.entry.bias))
        for layer in self.layers:
            features = features + self.activation(layer(features))
        return features


def with_pools(windows: Tensor) -> Tensor:
    """[B, (1 + POOLS) * C] The last row, and the means of equal stretches of the window."""
    if spare := -windows.shape[1] % POOLS:  # the first row fills up the earliest
        windows = torch.cat([windows[:, :1].expand(-1, spare, -1), windows], 1)
    return torch.cat([windows[:, -1], windows.unflatten(1, (POOLS, -1)).mean(2).flatten(1)], 1)
