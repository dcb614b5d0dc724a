"""The one module that training, prediction and export share."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_rul.backbones import Channels
from lightning_rul.common.cycles import HEALTH_STATES, time_scale
from lightning_rul.errors import UserError, require
from lightning_rul.features.history import CLOCKS
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.model.calibration import LEVEL, Calibration

BackboneFactory = Callable[[int], nn.Module]


class Assessment(NamedTuple):
    """What the network says of B windows, in the user's unit of time."""

    rul: Tensor  # [B] from 0 to the cap
    low: Tensor  # [B]
    high: Tensor  # [B]
    health: Tensor  # [B, 3] probabilities


class LinearRULHead(nn.Linear):
    """A linear head that starts near the mean label, so that small weights reach the whole range of cycles."""

    def forward(self, input: Tensor) -> Tensor:
        return 80 + 50 * super().forward(input)


class RULNetwork(nn.Module):
    """Preprocessor, backbone, the two heads and the calibration.

    A backbone with a method `heads()` brings its own: a RUL head that answers in cycles, and a health head. One
    whose `last_row_only` is true gets windows of one row, which spares gathering the others.
    """

    rul_head: nn.Module
    health_head: nn.Module

    def __init__(self, preprocessor: Preprocessor, backbone: BackboneFactory) -> None:
        super().__init__()
        self.preprocessor, self.layout = preprocessor, preprocessor.layout
        sensors, clocks = len(self.layout.sensors), CLOCKS if self.layout.history else 0
        self.backbone = backbone(Channels.of(self.layout.channels, sensors, clocks))
        require(
            isinstance(self.backbone, nn.Module),
            "backbone must take the number of channels and give an nn.Module.",
        )
        self.window = 1 if getattr(self.backbone, "last_row_only", False) else self.layout.window
        width = self._probe()
        heads = getattr(self.backbone, "heads", None)
        default = LinearRULHead(width, 1), nn.Linear(width, len(HEALTH_STATES))
        self.rul_head, self.health_head = heads() if inspect.ismethod(heads) else default
        self.calibration = Calibration()

    def _probe(self) -> int:
        """D, found by trying the backbone."""
        shape = 2, self.window, self.layout.channels
        rule = (
            f"A backbone must map windows [B, T, C] to features [B, D]. For {list(shape)}, this one"
        )
        device = next(self.backbone.parameters(), torch.zeros(())).device
        try:
            with torch.no_grad():
                features = self.backbone.eval()(torch.zeros(shape, device=device))
        except RuntimeError as error:
            raise UserError(f"{rule} raised: {error}") from error
        self.backbone.train()
        got = (
            list(features.shape) if isinstance(features, Tensor) else f"a {type(features).__name__}"
        )
        require(isinstance(features, Tensor) and features.shape[:-1] == (2,), f"{rule} gave {got}.")
        return features.shape[1]

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The unclamped RUL [B] and the health logits [B, 3], in fp32: near 125, bf16 has steps of half a cycle."""
        features = self.backbone(windows).float()
        with torch.autocast(windows.device.type, enabled=False):
            return self.rul_head(features)[:, 0] * time_scale(
                self.layout.max_rul
            ), self.health_head(features)

    def assess(self, rul: Tensor, logits: Tensor, kind: Tensor, level: float = LEVEL) -> Assessment:
        """What users get from the outputs of `forward`, for records of these kinds [B]."""
        cap = self.layout.max_rul
        rul = rul.clamp(0.0, cap)
        low, high = self.calibration(rul / cap, kind, level)
        return Assessment(
            rul, (low * cap).minimum(rul), (high * cap).maximum(rul), logits.softmax(1)
        )
