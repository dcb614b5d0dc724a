"""The network of "Gradient-Aware Multi-Task Learning for Predictive Maintenance" (book-ai.org)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from lightning_rul.backbones.base import Backbone
from lightning_rul.backbones.lstm import run_lstm
from lightning_rul.common.cycles import HEALTH_STATES, MAX_RUL


class BookNetwork(Backbone):
    """Convolutions, a bidirectional LSTM and self-attention. With 17 inputs and its heads: 3,497,476 parameters.

    Args:
        channels: C.
        dropout: After the first LSTM layer and each dense one. The convolutions drop half as much.
    """

    def __init__(self, channels: int, dropout: float = 0.3) -> None:
        super().__init__(dropout=dropout)
        self.convolutions = nn.Sequential()
        for inputs, outputs in pairwise((channels, 64, 128, 64)):
            convolution = nn.Conv1d(inputs, outputs, kernel_size=3, padding=1)
            self.convolutions += nn.Sequential(
                convolution, nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(dropout / 2)
            )
        self.lower, self.upper = (
            nn.LSTM(inputs, 256, batch_first=True, bidirectional=True) for inputs in (64, 512)
        )
        self.attention = nn.MultiheadAttention(512, num_heads=8, batch_first=True)
        self.norm = nn.LayerNorm(512)
        self.dense = nn.Sequential()
        for inputs, outputs in pairwise((512, 256, 64, 32)):
            self.dense += nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout))

    def forward(self, windows: Tensor) -> Tensor:
        states = run_lstm(self.lower, self.convolutions(windows.mT).mT)
        states = run_lstm(
            self.upper, drop(states, self.arguments["dropout"]) if self.training else states
        )
        return self.dense(self.norm(states[:, -1] + attend_from_last(self.attention, states)))

    def heads(self) -> tuple[nn.Module, nn.Module]:
        """The book's RUL head, which answers in cycles, and its health head."""
        rul, health = (
            _relu_layers(32, 64, 32, 16, 1),
            _relu_layers(32, 32, 16, len(HEALTH_STATES))[:-1],
        )
        nn.init.constant_(
            rul[-2].get_parameter("bias"), MAX_RUL / 2
        )  # or the last ReLU can be dead from the start
        return rul, health


def drop(values: Tensor, share: float) -> Tensor:
    """Dropout from uniform numbers, which a CPU can draw three times as fast as the Bernoulli ones of torch's own."""
    return values * torch.rand_like(values, dtype=torch.float32).ge_(share).div_(1 - share).to(
        values.dtype
    )


def attend_from_last(attention: nn.MultiheadAttention, states: Tensor) -> Tensor:
    """[B, E] The last step of `attention(states, states, states)`, without keys or values for the other steps.

    With one query, the key projection folds into that query, and the value projection can follow the weighted sum.
    The key bias adds the same to every score, so it drops out.
    """
    query_weight, key_weight, value_weight = attention.in_proj_weight.view(
        3, attention.num_heads, -1, states.shape[2]
    )
    query_bias, _, value_bias = attention.in_proj_bias.view(3, attention.num_heads, -1)
    query = torch.einsum("be,hde->bhd", states[:, -1], query_weight) + query_bias
    folded = torch.einsum("bhd,hde->bhe", query * attention.head_dim**-0.5, key_weight)
    context = (folded @ states.mT).softmax(2) @ states
    return attention.out_proj(
        (torch.einsum("bhe,hde->bhd", context, value_weight) + value_bias).flatten(1)
    )


def _relu_layers(*widths: int) -> nn.Sequential:
    return nn.Sequential(
        *(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU()))
    )
