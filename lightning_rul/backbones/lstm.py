"""The plain recurrent baseline."""

import torch
from torch import Tensor, nn

from lightning_rul.backbones.base import Backbone
from lightning_rul.common.hardware import cpu_has_bf16


class PlainLSTM(Backbone):
    """The last state of a stacked LSTM.

    Args:
        channels: C.
        width: The size of the state.
        depth: Stacked layers.
        dropout: Share of features dropped between layers.
    """

    def __init__(
        self, channels: int, width: int = 64, depth: int = 2, dropout: float = 0.1
    ) -> None:
        super().__init__(width=width, depth=depth, dropout=dropout)
        self.lstm = nn.LSTM(
            channels, width, depth, batch_first=True, dropout=dropout if depth > 1 else 0
        )

    def forward(self, windows: Tensor) -> Tensor:
        return run_lstm(self.lstm, windows)[:, -1]


def run_lstm(lstm: nn.LSTM, inputs: Tensor) -> Tensor:
    """[B, T, H] The outputs of `lstm`, in fp32 if the CPU cannot run it in half precision."""
    if inputs.is_cpu and torch.is_autocast_enabled("cpu"):
        supported = torch.get_autocast_dtype("cpu") == torch.bfloat16 and cpu_has_bf16()
        with torch.autocast("cpu", enabled=supported):
            return lstm(inputs if supported else inputs.float())[0]
    return lstm(inputs)[0]
