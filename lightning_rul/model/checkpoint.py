"""The checkpoint format: this package's entry beside Lightning's own, written and read."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch

from lightning_rul import __version__
from lightning_rul.common.archive import KEY, verified
from lightning_rul.data.provenance import Provenance
from lightning_rul.errors import UserError, require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.heads import Head
from lightning_rul.model import parts
from lightning_rul.model.format_1 import Band
from lightning_rul.model.migrations import migrate
from lightning_rul.model.network import TASKS, BackboneFactory, RULNetwork
from lightning_rul.tables.separate import OPTIONS
from lightning_rul.tables.sources import files_of

FORMAT = 2
NETWORK = "network."  # the prefix of the network's entries in the state dict
BEST = "best.ckpt"
LAST = "last.ckpt"


class StoredModule(NamedTuple):
    """What a checkpoint keeps of the Lightning module around the network."""

    name: str  # of its class
    arguments: dict[str, Any]  # as `arguments.store` gives them
    scores: dict[str, float]  # the validation of these weights, if they had one


def own_entry(
    network: RULNetwork,
    provenance: Provenance,
    data_settings: dict[str, Any],
    config: dict[str, Any] | None,
    module: StoredModule,
) -> dict[str, Any]:
    """What a checkpoint holds under `KEY`. The fitted values are in Lightning's state dict."""
    conditions = len(network.preprocessor.centres)
    return {
        "format": FORMAT,
        "version": __version__,
        "preprocessor": {"layout": asdict(network.spec), "conditions": conditions},
        "backbone": parts.describe_backbone(network.backbone),
        "heads": {task: parts.pickled(head) for task, head in network.chosen_heads.items()},
        "data": data_settings,
        "source": provenance.to_dict(),
        "config": config,
        "module": module._asdict(),
        "three_states": network.three_states,
        "band": isinstance(network.calibration, Band),
    }


class Checkpoint:
    """A checkpoint's `content`, which is plain data and tensors."""

    def __init__(self, content: dict[str, Any], path: Path = Path("the checkpoint")) -> None:
        require(isinstance(content, dict) and KEY in content, f"{path} is not from lightning-rul.")
        stored_format = content[KEY]["format"]
        require(
            stored_format <= FORMAT,
            f"{path} has format {stored_format}, and this release reads up to {FORMAT}. "
            "Upgrade lightning-rul.",
        )
        self.content = content
        self.path = path
        self._own = migrate(content[KEY])
        self.provenance = Provenance.from_dict(self._own["source"])
        self.data_settings: dict[str, Any] = self._own["data"]
        self.config: dict[str, Any] | None = self._own["config"]  # None if trained from Python
        self.module = StoredModule(**self._own["module"])
        self.untrained_task: str | None = self._own.get("untrained")  # format 1 left one unlearnt

    @classmethod
    def read(cls, path: str | Path, name: str = BEST) -> "Checkpoint":
        """The checkpoint at `path`, or the newest `name` under that folder. This runs no code.

        A run that died between its first two saves has only a best.ckpt, which then serves as both.
        """
        path = _find(Path(path).expanduser(), name)
        file = verified(path.read_bytes(), path)
        try:
            content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a stranger's bytes can make the unpickler raise anything
            raise UserError(
                f"{path} is no checkpoint, or holds objects that are unsafe to load."
            ) from error
        return cls(content, path)

    @property
    def step(self) -> int:
        """The optimiser steps that were taken."""
        return self.content["global_step"]

    def refuse_plain_windows(self) -> None:
        """Refuse a model that cannot read a table."""
        require(
            self.provenance.training,
            f"{self.path} was trained on the windows of a plain DataLoader, so it knows no columns "
            "and no scaling. Use load_from_checkpoint, with trainer.test or trainer.predict.",
        )

    def files(self) -> list[Path]:
        """This checkpoint and the tables that it names, which no output may replace."""
        stored = self.data_settings["init_args"]
        return [self.path, *files_of(*map(stored.get, ("table", "test_table", *OPTIONS)))]

    def network(
        self,
        trust: bool = False,
        backbone: BackboneFactory | None = None,
        heads: Mapping[str, Head] | None = None,
    ) -> RULNetwork:
        """The trained network. A `backbone` or `heads` that are given replace the stored code.

        A head for a task that the checkpoint lacks is new, and still has to be trained.
        """
        stored = self._own["preprocessor"]
        preprocessor = Preprocessor(FeatureSpec(**stored["layout"]), stored["conditions"])
        if backbone is None:
            backbone = parts.backbone_factory(self._own["backbone"], trust, self.path)
        given = dict(heads or {})
        heads = {
            task: given[task] if task in given else parts.unpickled(head, trust, self.path)
            for task, head in self._own["heads"].items()
        }
        heads |= given
        network = RULNetwork(preprocessor, backbone, heads, self._own["three_states"])
        if self._own["band"]:
            network.calibration = Band(network.spec)
        weights = {
            key.removeprefix(NETWORK): value
            for key, value in self.content["state_dict"].items()
            if key.startswith(NETWORK)
        }
        extra_tasks = list(network.heads)[len(TASKS) :]
        for index, task in enumerate(extra_tasks):
            if task not in self._own["heads"]:
                weights |= network.extra_heads[index].state_dict(prefix=f"extra_heads.{index}.")
        try:
            network.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(
                f"The weights in {self.path} do not fit the backbone or the heads given. Use "
                f"{self._own['backbone']['name']} and the heads as trained, or train anew."
            ) from error
        return network


def _find(path: Path, name: str) -> Path:
    require(
        path.exists(), f"{path} does not exist. Give a checkpoint, or a folder that `fit` wrote to."
    )
    if not path.is_dir():
        return path
    found = list(path.rglob(name)) or list(path.rglob(BEST))
    require(
        found, f"There is no {name} under {path}. Train a model with `lightning-rul fit` first."
    )
    return max(found, key=lambda file: file.stat().st_mtime_ns)
