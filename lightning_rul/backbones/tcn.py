"""The temporal convolution baseline (Bai, Kolter and Koltun, 2018)."""

from torch import Tensor, nn

from lightning_rul.backbones.base import Backbone


class TCN(Backbone):
    """Causal residual convolutions whose dilation doubles. They see 2^(depth + 1) - 1 rows.

    Args:
        channels: C.
        width: Channels in each layer.
        depth: Convolutions. 4 cover a window of 31 rows.
        dropout: Share of features dropped after each.
    """

    def __init__(
        self, channels: int, width: int = 48, depth: int = 4, dropout: float = 0.0
    ) -> None:
        super().__init__(width=width, depth=depth, dropout=dropout)
        self.entry = nn.Linear(channels, width)
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.ZeroPad1d((2 * 2**level, 0)),
                nn.Conv1d(width, width, kernel_size=3, dilation=2**level),
                nn.GELU(),
                nn.Dropout(dropout),
            )
            for level in range(depth)
        )

    def forward(self, windows: Tensor) -> Tensor:
        features = self.entry(windows).mT
        for layer in self.layers:
            features = features + layer(features)
        return features[:, :, -1]
