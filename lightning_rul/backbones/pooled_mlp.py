"""The default backbone."""

import torch
from torch import Tensor, nn

from lightning_rul.backbones.base import Backbone


class PooledMLP(Backbone):
    """A small residual MLP on a window's last row and on the means of its readings over a few stretches.

    The history channels of earlier rows are left out: they repeat those of the last row, and only add noise.

    Args:
        channels: C.
        width: Features in each layer.
        depth: Residual layers after the first.
        pools: Equal stretches that the window is divided into.
        dropout: Share of features dropped after each layer.
    """

    def __init__(self, channels: int, width: int = 64, depth: int = 2, pools: int = 5, dropout: float = 0.0) -> None:
        super().__init__(width=width, depth=depth, pools=pools, dropout=dropout)
        self.readings, self.pools = getattr(channels, "readings", channels), pools
        self.entry = nn.Linear(channels + pools * self.readings, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.activation = nn.Sequential(nn.GELU(), nn.Dropout(dropout)) if dropout else nn.GELU()

    def forward(self, windows: Tensor) -> Tensor:
        readings = windows[:, :, : self.readings]
        if spare := -windows.shape[1] % self.pools:
            readings = torch.cat([readings[:, :1].expand(-1, spare, -1), readings], 1)
        means = readings.unflatten(1, (self.pools, -1)).mean(2)
        features = self.activation(self.entry(torch.cat([windows[:, -1], means.flatten(1)], 1)))
        for layer in self.layers:
            features = features + self.activation(layer(features))
        return features
