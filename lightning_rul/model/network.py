"""The one module that training, prediction and export share."""

import inspect
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_rul.backbones import Channels
from lightning_rul.common.cycles import HEALTH_STATES
from lightning_rul.errors import UserError, require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.heads import Head, HealthHead, PointHead
from lightning_rul.model.calibration import LEVEL, Calibration

BackboneFactory = Callable[[int], nn.Module]

DEFAULT_HEADS: dict[str, Head] = {"rul": PointHead(), "health": HealthHead()}
PROBE_WINDOWS = 2
# The columns that every prediction has. A head's other values must be named otherwise.
RESERVED_NAMES = {"unit", "time", "rul_low", "rul_high", "note", "readings"} | {
    f"p_{state}" for state in HEALTH_STATES
}


class Outputs(NamedTuple):
    """Each head's outputs for B windows."""

    rul: Tensor
    health: Tensor


class Assessment(NamedTuple):
    """What the network says of B windows, in the user's unit of time."""

    rul: Tensor  # [B] from 0 to the cap
    low: Tensor  # [B]
    high: Tensor  # [B]
    health: Tensor  # [B, 3] probabilities
    others: dict[str, Tensor]  # [B] each: whatever else the heads read from their outputs


class RULNetwork(nn.Module):
    """Preprocessor, backbone, heads and calibration.

    Args:
        preprocessor: Fitted to the training units.
        backbone: Builds the backbone. One whose `last_row_only` is true gets windows of one row,
            which spares gathering the others. One with a method `heads()` brings the layers of the
            two default heads: the RUL's, which answer in cycles, and the health states'.
        heads: By task, the heads that take the place of the default ones.
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        backbone: BackboneFactory,
        heads: Mapping[str, Head] | None = None,
    ) -> None:
        super().__init__()
        self.preprocessor = preprocessor
        self.spec = preprocessor.spec
        channels = Channels.of(self.spec.channels, len(self.spec.sensors), self.spec.clocks)
        self.backbone = backbone(channels)
        require(
            isinstance(self.backbone, nn.Module),
            "backbone must take the number of channels and give an nn.Module.",
        )
        self.window = 1 if getattr(self.backbone, "last_row_only", False) else self.spec.window

        self.chosen_heads = dict(heads or {})
        self.heads = DEFAULT_HEADS | self.chosen_heads
        features = self._probe_backbone()
        layers = self._head_layers(width=features.shape[1])
        self.rul_head = layers["rul"]
        self.health_head = layers["health"]
        self.calibration = Calibration()
        self.other_outputs = self._probe_heads(features.cpu())

    def forward(self, windows: Tensor) -> Outputs:
        """The heads' outputs, in fp32: near 125, bf16 has steps of half a cycle."""
        features = self.backbone(windows).float()
        with torch.autocast(windows.device.type, enabled=False):
            return self._outputs(features)

    def read(self, outputs: Outputs) -> dict[str, Tensor]:
        """What the heads read from their `outputs`. The RUL is not yet clamped."""
        return self.heads["rul"].read(outputs.rul) | self.heads["health"].read(outputs.health)

    def assess(self, outputs: Outputs, kind: Tensor, level: float = LEVEL) -> Assessment:
        """What users get from `outputs`, for records whose `RecordKind` is `kind` [B]."""
        values = self.read(outputs)
        cap = self.spec.max_rul
        rul = values.pop("rul").clamp(0.0, cap)
        health = values.pop("health")
        low, high = self.calibration(rul / cap, kind, level)
        return Assessment(rul, (low * cap).minimum(rul), (high * cap).maximum(rul), health, values)

    def _outputs(self, features: Tensor) -> Outputs:
        return Outputs(
            rul=self.heads["rul"].outputs(self.rul_head(features), self.spec.max_rul),
            health=self.heads["health"].outputs(self.health_head(features), self.spec.max_rul),
        )

    def _head_layers(self, width: int) -> dict[str, nn.Module]:
        layers = {task: head.layers(width) for task, head in self.heads.items()}
        backbones_own = getattr(self.backbone, "heads", None)
        if inspect.ismethod(backbones_own):
            for task, own_layers in zip(DEFAULT_HEADS, backbones_own(), strict=False):
                if task not in self.chosen_heads:
                    layers[task] = own_layers
        return layers

    @torch.no_grad()
    def _probe_backbone(self) -> Tensor:
        """Features [B, D] of empty windows, or an error that says what a backbone must do."""
        shape = [PROBE_WINDOWS, self.window, self.spec.channels]
        rule = f"A backbone must map windows [B, T, C] to features [B, D]. For {shape}, this one"
        device = next(self.backbone.parameters(), torch.zeros(())).device
        try:
            features = self.backbone.eval()(torch.zeros(shape, device=device))
        except RuntimeError as error:
            raise UserError(f"{rule} raised: {error}") from error
        self.backbone.train()
        require(isinstance(features, Tensor), f"{rule} gave a {type(features).__name__}.")
        require(features.shape[:-1] == (PROBE_WINDOWS,), f"{rule} gave {list(features.shape)}.")
        return features.float()

    @torch.no_grad()
    def _probe_heads(self, features: Tensor) -> list[str]:
        """The names of the heads' other values, or an error that says what a head must give."""
        self.eval()
        outputs = self._outputs(features)
        self.train()
        of_rul = self.heads["rul"].read(outputs.rul)
        of_health = self.heads["health"].read(outputs.health)
        for name in of_rul:
            require(name not in of_health, f"Both heads give {name}. Rename one.")
        values = of_rul | of_health
        others = [name for name in values if name not in DEFAULT_HEADS]
        for name in others:
            require(name not in RESERVED_NAMES, f"A head gives {name}, which is taken. Rename it.")
        shapes = {name: [PROBE_WINDOWS] for name in ("rul", *others)}
        shapes["health"] = [PROBE_WINDOWS, len(HEALTH_STATES)]
        for name, shape in shapes.items():
            found = list(values[name].shape) if name in values else "none"
            require(
                found == shape,
                f"For {PROBE_WINDOWS} windows, a head's read() must give {name} of shape {shape}. "
                f"It gave {found}.",
            )
        return others
