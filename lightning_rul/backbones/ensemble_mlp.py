"""The default backbone."""

import torch
from torch import Tensor, nn

from lightning_rul.backbones.base import Backbone, Channels
from lightning_rul.backbones.pooled_mlp import POOLS, with_pools

MEMBERS = 5
# Factors on the parameters, which so learn that much faster. The default rate is a large network's.
SPEED = 2.0
GATE_SPEED = 6.0  # of a gate's logarithm
FIRST_GATE = 0.7  # for one sensor. Small gates let the channels that matter grow out of the rest.


class EnsembleMLP(Backbone):
    """Several small residual MLPs that train as one, each without a different part of the units.

    So every unit trains, and every unit also has a member that can validate on it. Each input has a
    learnt gate, and so has each sensor. History channels already hold a unit's past, so with them
    only a window's last row is read; without, the means of stretches of the window are added.

    Args:
        channels: C.
        width: Features in each layer.
        depth: Residual layers after the first.
        members: The number of networks. One alone validates on held-out units.
        dropout: Share of features dropped after each layer.
    """

    def __init__(
        self,
        channels: int,
        width: int = 64,
        depth: int = 2,
        members: int = MEMBERS,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(width=width, depth=depth, members=members, dropout=dropout)
        if not isinstance(channels, Channels):
            channels = Channels.of(channels, sensors=channels, clocks=0)
        sensors = channels.sensors
        self.members = members
        self.clocks = channels.clocks
        self.last_row_only = channels > sensors
        groups = (channels - self.clocks) // sensors if self.last_row_only else 1 + POOLS
        self.sensor_gates = nn.Parameter(torch.zeros(members, 1, sensors))
        self.input_gates = nn.Parameter(torch.zeros(members, groups, sensors))
        self.first_gate = FIRST_GATE / sensors**0.5
        self.sensor_weight = _weights(members, groups * sensors, width)
        self.clock_weight = _weights(members, self.clocks, width, gain=0.3)
        self.weights = nn.ParameterList(_weights(members, width, width) for _ in range(depth))
        self.biases = nn.ParameterList(torch.zeros(members, 1, width) for _ in range(depth + 1))
        self.activation = nn.Sequential(nn.GELU(), nn.Dropout(dropout)) if dropout else nn.GELU()

    def forward(self, windows: Tensor) -> Tensor:
        """[members, B, width]"""
        inputs = windows[:, -1] if self.last_row_only else with_pools(windows)
        gates = self.first_gate * torch.exp(GATE_SPEED * (self.input_gates + self.sensor_gates))
        gated = self.sensor_weight * gates.flatten(1)[..., None]
        first_weight = torch.cat([gated, self.clock_weight], 1)
        first_bias, *biases = self.biases
        each = inputs.expand(self.members, -1, -1)
        features = self.activation(_linear(each, first_weight, first_bias))
        for weight, bias in zip(self.weights, biases, strict=True):
            features = features + self.activation(_linear(features, weight, bias))
        return features


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.baddbmm(bias, inputs, weight, beta=SPEED, alpha=SPEED)


def _weights(members: int, inputs: int, outputs: int, gain: float = 1.0) -> nn.Parameter:
    limit = gain / SPEED / max(inputs, 1) ** 0.5
    return nn.Parameter(torch.empty(members, inputs, outputs).uniform_(-limit, limit))
