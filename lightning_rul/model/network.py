"""The one module that training, prediction and export share."""

import inspect
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_rul.backbones import Channels
from lightning_rul.common.cycles import HEALTH_STATES
from lightning_rul.common.distribution import FailureTime
from lightning_rul.errors import UserError, require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.heads import FailureTimeHead, Head, HealthHead, PointHead
from lightning_rul.model.calibration import Calibration
from lightning_rul.model.fault_model import FaultModel
from lightning_rul.model.format_1 import Band

BackboneFactory = Callable[[int], nn.Module]

TASKS = ("rul", "health")
PROBE_WINDOWS = 2
# The columns of a prediction. A head's other values must be named otherwise.
RESERVED_NAMES = {
    *("unit", "time", "rul_low", "rul_high", "p_failure", "note", "readings", "warnings"),
    *(f"p_{state}" for state in HEALTH_STATES),
}


class Outputs(NamedTuple):
    """Each head's outputs: [B, ...] for B windows, or [K, B, ...] from each of K members."""

    rul: Tensor
    health: Tensor

    def pooled(self, fold: Tensor | None = None) -> "Outputs":
        """The mean over the members or, where `fold` [B] names one, that member's."""
        return Outputs(*(_pool(values, fold) for values in self))

    def in_one_batch(self) -> "Outputs":
        """[K * B, ...] The members' outputs, one member after the other."""
        return Outputs(*(values.flatten(0, 1) for values in self))


class RULNetwork(nn.Module):
    """Preprocessor, backbone, heads, fault model and calibration.

    Args:
        preprocessor: Fitted to the training units.
        backbone: Builds the backbone. One whose `last_row_only` is true gets windows of one row,
            which spares making the others. One with `members` is an ensemble, and gives features
            [members, B, D], which share the heads. One with a method `heads()` brings the layers of
            two heads: the RUL's, which answer in cycles, and the three health states'.
        heads: By task, the heads that take the place of the default ones.
        three_states: Whether the default health head is `HealthHead`, as it was in format 1.
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        backbone: BackboneFactory,
        heads: Mapping[str, Head] | None = None,
        three_states: bool = False,
    ) -> None:
        super().__init__()
        self.preprocessor = preprocessor
        self.spec = preprocessor.spec
        self.backbone = build_backbone(backbone, self.spec)
        self.window = 1 if getattr(self.backbone, "last_row_only", False) else self.spec.window
        self.members = members_of(self.backbone)

        backbones_own = getattr(self.backbone, "heads", None)
        own_layers = backbones_own() if inspect.ismethod(backbones_own) else ()
        self.three_states = three_states or len(own_layers) > 1
        health_head = HealthHead() if self.three_states else FailureTimeHead()
        self.chosen_heads = dict(heads or {})
        self.heads = {"rul": PointHead(), "health": health_head} | self.chosen_heads
        features = self._probe_backbone()
        layers = {task: head.layers(features.shape[2]) for task, head in self.heads.items()}
        for task, own in zip(TASKS, own_layers, strict=False):
            if task not in self.chosen_heads:
                layers[task] = own
        self.rul_head = layers["rul"]
        self.health_head = layers["health"]
        self.calibration: Calibration | Band = Calibration(self.spec.max_rul)
        self.other_outputs = self._probe_heads(features.cpu())
        self.fault_model = FaultModel(self.spec, self.members) if self.spec.spans else None

    def main_parameters(self, prefix: str = "") -> dict[str, nn.Parameter]:
        """By name, all but the fault model's, which trains by itself."""
        apart = set(self.fault_model.parameters()) if self.fault_model else set()
        return {name: each for name, each in self.named_parameters(prefix) if each not in apart}

    def forward(self, windows: Tensor, follower: str | None = None) -> Outputs:
        """Each member's outputs, in fp32: near 125, bf16 has steps of half a cycle.

        The head of the task `follower` learns from the features without changing them.
        """
        features = self.backbone(windows).float()
        with torch.autocast(windows.device.type, enabled=False):
            return self._outputs(features if features.dim() == 3 else features[None], follower)

    def suspect(self, windows: Tensor, unread: Tensor, fold: Tensor | None = None) -> Tensor:
        """[B, O] The fault model's outputs, pooled as `Outputs` are; O is 0 if there is none."""
        if self.fault_model is None:
            return windows.new_zeros(windows.shape[0], 0)
        return _pool(self.fault_model(self.fault_model.inputs(windows[:, -1], unread)), fold)

    def read(self, outputs: Outputs) -> dict[str, Tensor]:
        """What the heads read from their `outputs` [B, ...]. The RUL is not yet clamped."""
        return self.heads["rul"].read(outputs.rul) | self.heads["health"].read(outputs.health)

    def distribution(self, outputs: Outputs) -> FailureTime:
        """The health head's distribution or, if it has none, a plain one around the RUL."""
        own = self.heads["health"].distribution(outputs.health)
        if own is not None:
            return own
        return FailureTime.around(self.heads["rul"].read(outputs.rul)["rul"] / self.spec.max_rul)

    def _outputs(self, features: Tensor, follower: str | None = None) -> Outputs:
        outputs = []
        for task, layers in zip(TASKS, (self.rul_head, self.health_head), strict=True):
            inputs = features.detach() if task == follower else features
            raw = layers(inputs.flatten(0, 1))
            values = self.heads[task].outputs(raw, self.spec.max_rul)
            outputs.append(values.unflatten(0, (self.members, -1)))
        return Outputs(*outputs)

    @torch.no_grad()
    def _probe_backbone(self) -> Tensor:
        """Features [K, B, D] of empty windows, or an error that says what a backbone must do."""
        shape = [PROBE_WINDOWS, self.window, self.spec.channels]
        rule = (
            "A backbone must map windows [B, T, C] to features [B, D], or [members, B, D] if it "
            f"has members. For {shape}, this one"
        )
        device = next(self.backbone.parameters(), torch.zeros(())).device
        try:
            features = self.backbone.eval()(torch.zeros(shape, device=device))
        except RuntimeError as error:
            raise UserError(f"{rule} raised: {error}") from error
        self.backbone.train()
        require(isinstance(features, Tensor), f"{rule} gave a {type(features).__name__}.")
        of_members = features if features.dim() == 3 else features[None]
        is_valid = of_members.shape[:-1] == (self.members, PROBE_WINDOWS)
        require(is_valid, f"{rule} gave {list(features.shape)}.")
        return of_members.float()

    @torch.no_grad()
    def _probe_heads(self, features: Tensor) -> list[str]:
        """The names of the heads' other values, or an error that says what a head must give."""
        self.eval()
        outputs = self._outputs(features).pooled()
        self.train()
        of_rul = self.heads["rul"].read(outputs.rul)
        of_health = self.heads["health"].read(outputs.health)
        for name in of_rul:
            require(name not in of_health, f"Both heads give {name}. Rename one.")
        values = of_rul | of_health
        others = [name for name in values if name not in TASKS]
        for name in others:
            require(name not in RESERVED_NAMES, f"A head gives {name}, which is taken. Rename it.")
        shapes = {name: [PROBE_WINDOWS] for name in ("rul", *others)}
        if "health" in values:
            shapes["health"] = [PROBE_WINDOWS, len(HEALTH_STATES)]
        for name, shape in shapes.items():
            found = list(values[name].shape) if name in values else "none"
            require(
                found == shape,
                f"For {PROBE_WINDOWS} windows, a head's read() must give {name} of shape {shape}. "
                f"It gave {found}.",
            )
        return others


def build_backbone(factory: BackboneFactory, spec: FeatureSpec) -> nn.Module:
    """A new backbone for the channels of `spec`."""
    backbone = factory(Channels.of(spec.channels, len(spec.sensors), spec.clocks))
    require(
        isinstance(backbone, nn.Module),
        "backbone must take the number of channels and give an nn.Module.",
    )
    return backbone


def members_of(backbone: nn.Module) -> int:
    """The networks in `backbone`."""
    members = getattr(backbone, "members", 1)
    return members if isinstance(members, int) else 1


def _pool(values: Tensor, fold: Tensor | None) -> Tensor:
    mean = values.mean(0)
    if fold is None:
        return mean
    with_mean = torch.cat([mean[None], values])
    return with_mean[fold.clamp(min=-1) + 1, torch.arange(len(fold), device=fold.device)]
