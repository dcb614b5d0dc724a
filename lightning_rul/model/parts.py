"""Backbones and heads in a checkpoint. Without trust, only a fixed list of classes is read."""

import io
import pickle
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch import nn

from lightning_rul import backbones
from lightning_rul.errors import UserError, require
from lightning_rul.model.network import BackboneFactory
from lightning_rul.model.shipped import OBJECTS

HOW_TO_TRUST = "If you trust where it came from, add --trust true (in Python: trust=True)."
SHIPPED_BACKBONES = {name: getattr(backbones, name) for name in backbones.__all__}


def describe_backbone(backbone: nn.Module) -> dict[str, Any]:
    """A shipped backbone as its name and arguments, and any other as a pickle."""
    name = type(backbone).__name__
    if SHIPPED_BACKBONES.get(name) is type(backbone):
        return {"name": name, "arguments": backbone.arguments}
    return pickled(backbone)


def backbone_factory(stored: dict[str, Any], trust: bool, checkpoint: Path) -> BackboneFactory:
    """What builds the backbone that `describe_backbone` described."""
    if "pickle" in stored:
        backbone = unpickled(stored, trust, checkpoint)
        return lambda _: backbone.train()  # it may have been saved during a validation
    require(
        stored["name"] in SHIPPED_BACKBONES,
        f"{checkpoint} needs a backbone {stored['name']}. Upgrade lightning-rul.",
    )
    return lambda channels: SHIPPED_BACKBONES[stored["name"]](channels, **stored["arguments"])


def pickled(part: object) -> dict[str, Any]:
    """`part` as its name and bytes. A class from a script or a notebook is stored with its code."""
    buffer = io.BytesIO()
    torch.save(part, buffer, pickle_module=cloudpickle)
    return {"name": f"{type(part).__module__}.{type(part).__name__}", "pickle": buffer.getvalue()}


def unpickled(stored: dict[str, Any], trust: bool, checkpoint: Path) -> Any:
    """The inverse of `pickled`."""
    content = io.BytesIO(stored["pickle"])
    try:
        with torch.serialization.safe_globals(_allowed_in_pickles()):
            return torch.load(content, map_location="cpu", weights_only=not trust)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"{stored['name']} cannot be imported from this folder: {error}."
        ) from error
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{checkpoint} holds {stored['name']}, which has code of its own. {HOW_TO_TRUST}"
        ) from error


def _allowed_in_pickles() -> list[Any]:
    """The layers of `torch.nn` with what they hold, and this package's parts."""
    classes = [value for value in vars(nn).values() if isinstance(value, type)]
    layers = [cls for cls in classes if issubclass(cls, nn.Module)]
    attention_output = nn.modules.linear.NonDynamicallyQuantizableLinear
    held_by_layers = [attention_output, nn.functional.relu, nn.functional.gelu]
    return [*layers, *held_by_layers, *SHIPPED_BACKBONES.values(), *OBJECTS.values()]
