"""A second, small network, which tells a faulty record from a sound one and predicts despite it.

The main network learns from sound records alone, and so keeps its accuracy on them.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_rul.backbones import Channels, EnsembleMLP
from lightning_rul.common.distribution import FailureTime
from lightning_rul.features.faults import FAULTS
from lightning_rul.features.history import channels_per_sensor
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.heads import FailureTimeHead

WIDTH = 48
ADDED_GROUPS = 4  # of inputs for each sensor: how long it is unread, and three of its disagreement
RIDGE = 0.01  # of a channel's variance
DRIFT = 3  # the group of channels that holds the drift from the baseline. The slopes follow it.
BRIEF = 0.04  # of the cap: a time without readings that matters little


class Suspicion(NamedTuple):
    """What the fault model says of B records."""

    distribution: FailureTime  # if the record is faulty
    odds: Tensor  # [B] the log-odds that it is
    faults: Tensor  # [B, len(FAULTS)] the log-odds of each fault
    disagreement: Tensor  # [B, S] of each sensor with the others

    @classmethod
    def of(cls, outputs: Tensor) -> "Suspicion":
        """From the model's `outputs` [B, O]."""
        fields = len(FailureTime._fields)
        others = outputs[:, fields:]
        return cls(
            FailureTimeHead().distribution(outputs[:, :fields]),
            odds=others[:, 0],
            faults=others[:, 1 : 1 + len(FAULTS)],
            disagreement=others[:, 1 + len(FAULTS) :],
        )


class Agreement(nn.Module):
    """How far each sensor's channels lie from what the other sensors' let one expect."""

    centre: Tensor  # [G, 1, S] for G groups of channels
    surprise: Tensor  # [G, S, S] to the misses of that regression, in their own deviations

    def __init__(self, groups: int, sensors: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(groups, 1, sensors))
        self.register_buffer("surprise", torch.zeros(groups, sensors, sensors))

    def fit(self, groups: Tensor) -> None:
        """Learn from the channels [G, B, S] of sound records."""
        self.centre = groups.mean(1, keepdim=True)
        centred = (groups - self.centre).double()
        ridge = RIDGE * torch.eye(groups.shape[2], device=groups.device)
        precision = torch.linalg.inv(centred.mT @ centred / groups.shape[1] + ridge).float()
        deviation = precision.diagonal(dim1=1, dim2=2).rsqrt()[:, None]
        self.surprise = (precision * deviation).contiguous()

    def forward(self, groups: Tensor) -> Tensor:
        """[G, B, S] The misses, in their own deviations."""
        return (groups - self.centre) @ self.surprise


class FaultModel(nn.Module):
    """An ensemble on the history channels. Its members leave out what the main network's do."""

    is_trained: Tensor

    def __init__(self, spec: FeatureSpec, members: int) -> None:
        super().__init__()
        self.sensors = len(spec.sensors)
        self.groups = channels_per_sensor(spec.spans or ())
        inputs = spec.channels + ADDED_GROUPS * self.sensors
        self.agreement = Agreement(self.groups, self.sensors)
        self.body = EnsembleMLP(Channels.of(inputs, self.sensors, spec.clocks), WIDTH, 2, members)
        self.head = nn.Linear(WIDTH, len(FailureTime._fields) + 1 + len(FAULTS))
        self.head.weight.data *= 0.1
        nn.init.zeros_(self.head.bias)
        self.register_buffer("is_trained", torch.tensor(False))
        self.requires_grad_(False)  # it trains by itself, before the main network

    def by_group(self, channels: Tensor, added_groups: int = 0) -> Tensor:
        """[G, B, S] The sensors' part of `channels` [B, C], or of inputs with `added_groups`."""
        groups = self.groups + added_groups
        return channels[:, : groups * self.sensors].unflatten(1, (groups, -1)).transpose(0, 1)

    def inputs(self, channels: Tensor, unread: Tensor) -> Tensor:
        """[B, I] The `channels`, and how long each sensor is unread and how far it disagrees."""
        groups = self.by_group(channels)
        misses = self.agreement(groups)
        added = [
            (1 + unread / BRIEF).log(),
            misses[DRIFT] / 2,
            1.5 * misses[DRIFT:].mean(0),  # a sensor that has lost gain lags in all of these
            (1 + misses.square().mean(0)).log() - 0.7,
        ]
        clocks = channels[:, self.groups * self.sensors :]
        return torch.cat([channels[:, : self.groups * self.sensors], *added, clocks], 1)

    def forward(self, inputs: Tensor) -> Tensor:
        """[K, B, O] Each member's outputs, for `Suspicion`."""
        outputs = self.head(self.body(inputs[:, None]))
        disagreement = self.by_group(inputs, ADDED_GROUPS)[-1]
        return torch.cat([outputs, disagreement.expand(len(outputs), -1, -1)], 2)
