"""The one module that training, prediction and export share."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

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


class Outputs(tuple[Tensor, ...]):
    """Each head's outputs: [B, ...] for B windows, or [K, B, ...] from each of K members.

    The RUL head's come first, the health head's second, and then those of any extra heads.
    """

    @property
    def rul(self) -> Tensor:
        """The RUL head's."""
        return self[0]

    @property
    def health(self) -> Tensor:
        """The health head's."""
        return self[1]

    def map(self, function: Callable[[Tensor], Tensor]) -> "Outputs":
        """`function` of each head's outputs."""
        return Outputs([function(values) for values in self])

    def pooled(self, fold: Tensor | None = None) -> "Outputs":
        """The mean over the members or, where `fold` [B] names one, that member's."""
        return self.map(lambda values: _pool(values, fold))

    def in_one_batch(self) -> "Outputs":
        """[K * B, ...] The members' outputs, one member after the other."""
        return self.map(lambda values: values.flatten(0, 1))


class RULNetwork(nn.Module):
    """Preprocessor, backbone, heads, fault model and calibration.

    Args:
        preprocessor: Fitted to the training units.
        backbone: Builds the backbone. One whose `last_row_only` is true gets windows of one row,
            which spares making the others. One with `members` is an ensemble, and gives features
            [members, B, D], which share the heads. One with a method `heads()` brings the layers of
            two heads: the RUL's, which answer in cycles, and the three health states'.
        heads: By task, the heads that take the place of the default ones, and any extra ones.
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
        self._own_layers = len(own_layers)
        self.three_states = three_states or len(own_layers) > 1
        health_head = HealthHead() if self.three_states else FailureTimeHead()
        self.chosen_heads = dict(heads or {})
        self.heads = {"rul": PointHead(), "health": health_head} | self.chosen_heads
        features = self._probe_backbone()
        self.width = features.shape[2]
        layers = {task: head.layers(self.width) for task, head in self.heads.items()}
        for task, own in zip(TASKS, own_layers, strict=False):
            if task not in self.chosen_heads:
                layers[task] = own
        self.rul_head = layers.pop("rul")
        self.health_head = layers.pop("health")
        self.extra_heads = nn.ModuleList(layers.values())
        self.calibration: Calibration | Band = Calibration(self.spec.max_rul)
        self._features = features.cpu()
        self.other_outputs = self._probe_heads()
        self.fault_model = FaultModel(self.spec, self.members) if self.spec.spans else None

    @torch.no_grad()
    def refuse_unread_outputs(self) -> None:
        """Refuse what a backbone's `heads()` brings and no head reads. Not for a stored one."""
        advice = "For more outputs, write a Head: model.rul_head or model.extra_heads."
        require(
            self._own_layers <= len(TASKS),
            f"A backbone's heads() must give the layers of the RUL and of health, but gave "
            f"{self._own_layers}. {advice}",
        )
        if "rul" not in self.chosen_heads:
            with evaluating(self):
                count = self.rul_head(self._features[0]).shape[1]
            require(count == 1, f"The RUL layers of heads() give {count} values, not 1. {advice}")

    def structure(self) -> tuple[object, ...]:
        """All that tells this network from another, but for its values and any pickled settings."""
        shapes = {name: values.shape for name, values in self.state_dict().items()}
        settings = getattr(self.backbone, "arguments", None)
        return self.spec, repr(self), shapes, settings, self.chosen_heads

    def forward(self, windows: Tensor, followers: Collection[str] = ()) -> Outputs:
        """Each member's outputs, in fp32: near 125, bf16 has steps of half a cycle.

        The heads of the tasks in `followers` learn from the features without changing them.
        """
        features = self.backbone(windows).float()
        with torch.autocast(windows.device.type, enabled=False):
            return self._outputs(features if features.dim() == 3 else features[None], followers)

    def suspect(self, windows: Tensor, unread: Tensor, fold: Tensor | None = None) -> Tensor:
        """[B, O] The fault model's outputs, pooled as `Outputs` are; O is 0 if there is none."""
        if self.fault_model is None:
            return windows.new_zeros(windows.shape[0], 0)
        return _pool(self.fault_model(self.fault_model.inputs(windows[:, -1], unread)), fold)

    def read(self, outputs: Outputs) -> dict[str, Tensor]:
        """What the heads read from their `outputs` [B, ...]. The RUL is not yet clamped."""
        values: dict[str, Tensor] = {}
        for head, own in zip(self.heads.values(), outputs, strict=True):
            for name, value in head.read(own).items():
                require(name not in values, f"Two heads give {name}. Rename one.")
                values[name] = value
        return values

    def distribution(self, outputs: Outputs) -> FailureTime:
        """The health head's distribution or, if it has none, a plain one around the RUL."""
        own = self.heads["health"].distribution(outputs.health)
        if own is not None:
            return own
        return FailureTime.around(self.heads["rul"].read(outputs.rul)["rul"] / self.spec.max_rul)

    def _outputs(self, features: Tensor, followers: Collection[str] = ()) -> Outputs:
        outputs = []
        all_layers = (self.rul_head, self.health_head, *self.extra_heads)
        for (task, head), layers in zip(self.heads.items(), all_layers, strict=True):
            inputs = features.detach() if task in followers else features
            values = head.outputs(layers(inputs.flatten(0, 1)), self.spec.max_rul)
            outputs.append(values.unflatten(0, (self.members, -1)))
        return Outputs(outputs)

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
            with evaluating(self):
                features = self.backbone(torch.zeros(shape, device=device))
        except RuntimeError as error:
            raise UserError(f"{rule} raised: {error}") from error
        require(isinstance(features, Tensor), f"{rule} gave a {type(features).__name__}.")
        of_members = features if features.dim() == 3 else features[None]
        is_valid = of_members.shape[:-1] == (self.members, PROBE_WINDOWS)
        require(is_valid, f"{rule} gave {list(features.shape)}.")
        return of_members.float()

    @torch.no_grad()
    def _probe_heads(self) -> list[str]:
        """The names of the heads' other values, or an error that says what a head must give."""
        with evaluating(self):
            values = self.read(self._outputs(self._features).pooled())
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


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode, after which each layer is in the mode that it had."""
    modes = {layer: layer.training for layer in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training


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
