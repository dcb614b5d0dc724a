"""The checkpoint format: what it holds beside Lightning's own entries, and how it is read without running code."""

import io
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch import nn

from lightning_rul.backbones import SHIPPED, Channels
from lightning_rul.errors import UserError, require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.model.migrations import migrate
from lightning_rul.model.network import BackboneFactory, RULNetwork

KEY = "lightning_rul"
FORMAT = 1
NETWORK = "network."  # the prefix of the network's entries in the state dict
TRUST = "If you trust where it came from, add --trust true (in Python: trust=True)."


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's content, all of it plain data and tensors."""

    content: dict[str, Any]
    path: Path = Path("the checkpoint")

    def __post_init__(self) -> None:
        require(
            isinstance(self.content, dict) and KEY in self.content,
            f"{self.path} is not from lightning-rul.",
        )
        require(
            self["format"] <= FORMAT,
            f"{self.path} has format {self['format']}, and this release reads up to {FORMAT}. Upgrade lightning-rul.",
        )

    @classmethod
    def read(cls, path: str | Path, name: str = "best.ckpt") -> "Checkpoint":
        """The checkpoint at `path`, or the newest `name` under that folder."""
        path = Path(path).expanduser()
        require(
            path.exists(),
            f"{path} does not exist. Give a checkpoint, or a folder that `fit` wrote to.",
        )
        if path.is_dir():
            found = list(path.rglob(name))
            require(
                found,
                f"There is no {name} under {path}. Train a model with `lightning-rul fit` first.",
            )
            path = max(found, key=lambda file: file.stat().st_mtime_ns)
        with path.open("rb") as file:
            try:
                return cls(torch.load(file, map_location="cpu", weights_only=True), path)
            except UserError:
                raise
            except Exception as error:  # damaged bytes can make the unpickler raise anything
                raise UserError(
                    f"{path} is cut short, is no checkpoint, or holds objects that are unsafe to load. Copy it again."
                ) from error

    def __getitem__(self, name: str) -> Any:
        """One of this package's own entries."""
        return migrate(self.content[KEY][name])

    def files(self) -> list[Path]:
        """This checkpoint and the tables that it was trained and tested on, which no output may replace."""
        tables = map(self["data"]["init_args"].get, ("table", "test_table"))
        return [
            self.path,
            *(
                file
                for table in map(Path, filter(None, tables))
                for file in (table, *table.glob("*"))
            ),
        ]

    def network(self, trust: bool = False, backbone: BackboneFactory | None = None) -> RULNetwork:
        """The trained network. `backbone` builds it in place of the stored description."""
        network = RULNetwork(
            Preprocessor.rebuild(self["preprocessor"]), backbone or self.backbone(trust)
        )
        state = self.content["state_dict"]
        try:
            network.load_state_dict(
                {key[len(NETWORK) :]: state[key] for key in state if key.startswith(NETWORK)}
            )
        except RuntimeError as error:
            raise UserError(
                f"The weights in {self.path} are those of {self['backbone']['name']} with other shapes than the "
                "backbone given. Use the backbone that it was trained with, or train anew."
            ) from error
        return network

    def backbone(self, trust: bool) -> BackboneFactory:
        """The factory of the stored backbone."""
        stored = self["backbone"]
        if "pickle" not in stored:
            require(
                stored["name"] in SHIPPED,
                f"{self.path} needs a backbone {stored['name']}. Upgrade lightning-rul.",
            )
            return lambda channels: SHIPPED[stored["name"]](channels, **stored["arguments"])
        try:
            with torch.serialization.safe_globals(_layers()):
                module = torch.load(
                    io.BytesIO(stored["pickle"]), map_location="cpu", weights_only=not trust
                )
        except (ImportError, AttributeError) as error:
            raise UserError(
                f"The backbone {stored['name']} cannot be imported from this folder: {error}."
            ) from error
        except pickle.UnpicklingError as error:
            raise UserError(
                f"{self.path} has a backbone with code of its own, {stored['name']}. {TRUST}"
            ) from error
        return lambda _: module


def describe_backbone(backbone: nn.Module) -> dict[str, Any]:
    """Plain data from which `Checkpoint.backbone` builds `backbone` again."""
    name = type(backbone).__name__
    if SHIPPED.get(name) is type(backbone):
        return {"name": name, "arguments": backbone.arguments}
    buffer = io.BytesIO()
    torch.save(
        backbone, buffer, pickle_module=cloudpickle
    )  # by value for a class from a script or a notebook
    return {"name": f"{type(backbone).__module__}.{name}", "pickle": buffer.getvalue()}


def _layers() -> list[Any]:
    """What a backbone made of `torch.nn` layers and this package's backbones consists of."""
    layers = [
        layer
        for layer in vars(nn).values()
        if isinstance(layer, type) and issubclass(layer, nn.Module)
    ]
    parts = [
        type(nn.MultiheadAttention(1, 1, device="meta").out_proj),
        nn.functional.relu,
        nn.functional.gelu,
    ]
    return [*layers, *parts, *SHIPPED.values(), Channels]
