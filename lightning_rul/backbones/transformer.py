"""The self-attention baseline."""

import torch
from torch import Tensor, nn

from lightning_rul.backbones.base import Backbone
from lightning_rul.errors import require


class PlainTransformer(Backbone):
    """The last step of a pre-norm Transformer encoder with sinusoidal positions.

    Args:
        channels: C.
        width: The size of each step's embedding.
        depth: Encoder layers.
        heads: Attention heads.
        dropout: Share of features dropped within each layer.
    """

    def __init__(
        self, channels: int, width: int = 32, depth: int = 2, heads: int = 4, dropout: float = 0.0
    ) -> None:
        super().__init__(width=width, depth=depth, heads=heads, dropout=dropout)
        require(
            width % (2 * heads) == 0,
            f"backbone.width must be a multiple of twice the {heads} heads, not {width}.",
        )
        self.entry = nn.Linear(channels, width)
        layers = (
            nn.TransformerEncoderLayer(
                width, heads, 2 * width, dropout, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(depth)
        )
        self.encoder = nn.Sequential(*layers, nn.LayerNorm(width))

    def forward(self, windows: Tensor) -> Tensor:
        width = self.entry.out_features
        frequencies = 1000 ** -(torch.arange(0, width, 2, device=windows.device) / width)
        angles = torch.arange(windows.shape[1], device=windows.device)[:, None] * frequencies
        positions = torch.cat([angles.sin(), angles.cos()], 1)
        return self.encoder(self.entry(windows) + positions)[:, -1]
