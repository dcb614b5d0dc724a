"""The network of "Gradient-Aware Multi-Task Learning for Predictive Maintenance" (book-ai.org)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from lightning_rul.backbones.base import Backbone
from lightning_rul.backbones.lstm import run_lstm
from lightning_rul.common.cycles import HEALTH_STATES, MAX_RUL


class BookNetwork(Backbone):
    """Convolutions, a bidirectional LSTM and self-attention.

    With 17 inputs and its own heads it has 3,497,476 parameters.

    Args:
        channels: C.
        dropout: After the first LSTM layer and the first two dense ones. Convolutions drop half as
            much.
    """

    def __init__(self, channels: int, dropout: float = 0.3) -> None:
        super().__init__(dropout=dropout)
        self.convolutions = nn.Sequential()
        for inputs, outputs in pairwise((channels, 64, 128, 64)):
            convolution = nn.Conv1d(inputs, outputs, kernel_size=3, padding=1)
            self.convolutions += nn.Sequential(
                convolution, nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(dropout / 2)
            )
        self.lower = nn.LSTM(64, 256, batch_first=True, bidirectional=True)
        self.upper = nn.LSTM(512, 256, batch_first=True, bidirectional=True)
        self.attention = nn.MultiheadAttention(512, num_heads=8, batch_first=True)
        self.norm = nn.LayerNorm(512)
        self.dense = nn.Sequential()
        for inputs, outputs in pairwise((512, 256, 64, 32)):
            self.dense += nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout))
        # The deep ReLU head would learn this noise, and answer too high or too low without it.
        del self.dense[-1]

    def forward(self, windows: Tensor) -> Tensor:
        states = run_lstm(self.lower, self.convolutions(windows.mT).mT)
        states = nn.functional.dropout(states, self.arguments["dropout"], self.training)
        states = run_lstm(self.upper, states)
        return self.dense(self.norm(states[:, -1] + attend_from_last(self.attention, states)))

    def heads(self) -> tuple[nn.Module, nn.Module]:
        """The layers of the book's RUL head, which answers in cycles, and of its health head."""
        rul = _relu_layers(32, 64, 32, 16, 1)
        health = _relu_layers(32, 32, 16, len(HEALTH_STATES))[:-1]
        # With the usual bias, the last ReLU can be dead from the start.
        nn.init.constant_(rul[-2].get_parameter("bias"), MAX_RUL / 2)
        return rul, health


def attend_from_last(attention: nn.MultiheadAttention, states: Tensor) -> Tensor:
    """[B, E] The last step of `attention(states, states, states)`, at a fraction of its cost.

    With one query, the key projection folds into that query, and the value projection can follow
    the weighted sum. The key bias adds the same to every score, so it drops out.
    """
    query_weight, key_weight, value_weight = attention.in_proj_weight.view(
        3, attention.num_heads, -1, states.shape[2]
    )
    query_bias, _, value_bias = attention.in_proj_bias.view(3, attention.num_heads, -1)
    query = torch.einsum("be,hde->bhd", states[:, -1], query_weight) + query_bias
    folded = torch.einsum("bhd,hde->bhe", query * attention.head_dim**-0.5, key_weight)
    context = (folded @ states.mT).softmax(2) @ states
    values = torch.einsum("bhe,hde->bhd", context, value_weight) + value_bias
    return attention.out_proj(values.flatten(1))


def _relu_layers(*widths: int) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers += nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())
    return layers
