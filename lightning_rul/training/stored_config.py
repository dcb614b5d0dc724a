"""The settings that a checkpoint brings back, checked so that they can name no code of a stranger's choice."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from lightning_rul.backbones import Backbone
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.errors import UserError, require
from lightning_rul.losses import Balancer, RULError, Schedule
from lightning_rul.model.checkpoint import TRUST, Checkpoint

PARTS = (
    Backbone,
    Balancer,
    RULError,
    Schedule,
    WindowDataModule,
    pl.Callback,
    torch.optim.Optimizer,
    torch.optim.lr_scheduler.LRScheduler,
)
HARMLESS_CALLBACKS = (
    "EarlyStopping",
    "GradientAccumulationScheduler",
    "LearningRateMonitor",
    "Timer",
)


def evaluation_config(checkpoint: Checkpoint, trust: bool) -> dict[str, Any]:
    """The data settings and the maintenance rule. Evaluating needs nothing else."""
    rule = ((checkpoint["config"] or {}).get("model") or {}).get("rule")
    return _checked(
        {"data": checkpoint["data"]} | ({"model": {"rule": rule}} if rule else {}),
        checkpoint,
        trust,
    )


def resume_config(checkpoint: Checkpoint, trust: bool) -> dict[str, Any]:
    """The whole recipe."""
    stored = checkpoint["config"]
    require(
        stored,
        f"{checkpoint.path} was trained from Python, so it holds no config. Resume it there, with "
        "trainer.fit(model, data, ckpt_path=...), or fine-tune it with --model.pretrained.",
    )
    # Several nodes are for each launch to ask for: a single process would wait for the others for ever.
    launch = [
        "default_root_dir",
        *(["num_nodes", "devices"] if stored["trainer"]["num_nodes"] != 1 else []),
    ]
    trainer = {name: value for name, value in stored["trainer"].items() if name not in launch}
    model = {
        name: value
        for name, value in stored["model"].items()
        if name not in ("pretrained", "trust")
    }
    config = {"seed_everything": stored["seed_everything"], "trainer": trainer, "model": model}
    config = _checked(
        config | {"data": checkpoint["data"], "cpu_bf16": stored["cpu_bf16"]}, checkpoint, trust
    )
    if stored["model"]["pretrained"]:  # the backbone in the config is then not the one that trains
        model["pretrained"] = str(checkpoint.path)
    return config


def refuse_changes(checkpoint: Checkpoint, model: dict[str, Any]) -> None:
    """A resume brings back the state of these parts, which would overrule the `model` settings or not fit them."""

    def parts(settings: dict[str, Any]) -> dict[str, Any]:
        balancer = (
            settings["lam_hs"]["class_path"] if isinstance(settings["lam_hs"], dict) else None
        )
        return {
            "optimizer": settings["optimizer"],
            "scheduler": settings["scheduler"],
            "lam_hs": balancer,
        }

    for name, stored in parts(checkpoint["config"]["model"]).items():
        require(
            parts(model)[name] == stored,
            f"A resume cannot change model.{name} in this way. Leave it as it was, or start a new run from these "
            f"weights: --config CONFIG --model.pretrained {checkpoint.path}",
        )


def _checked(config: dict[str, Any], checkpoint: Checkpoint, trust: bool) -> dict[str, Any]:
    """`config`, if each text in it is a known class or a plain word. The parser would import, read or parse any other.

    A data module's arguments are paths and column names, and none is typed as code.
    """
    data = config["data"]
    require(
        set(data) == {"class_path", "init_args"}, f"{checkpoint.path} is damaged. Copy it again."
    )
    known = _known_classes()
    for text in () if trust else texts(config | {"data": data["class_path"]}):
        if text not in known and (
            not re.fullmatch(r"[\w/-]*|[\d:,]+", text) or Path(text).is_file()
        ):
            raise UserError(
                f"The config in {checkpoint.path} names {text}, which is not part of this package. {TRUST}"
            )
    return config


def texts(value: Any) -> Iterator[str]:
    """Every value in the nested `value` that is no number."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts(item)
    elif not isinstance(value, int | float | None):
        yield str(value)


def _known_classes() -> set[str]:
    """The import paths of this package's parts, torch's optimisers and schedules, and a few Lightning callbacks."""
    classes, known = (
        list(PARTS),
        {"lightning_rul.losses.linear_decay_weight", "lightning_rul.linear_decay_weight"},
    )
    while classes:
        part = classes.pop()
        classes += part.__subclasses__()
        module = part.__module__
        lightning = module.startswith("pytorch_lightning.") and part.__name__ in HARMLESS_CALLBACKS
        if lightning or module.startswith(("lightning_rul.", "torch.optim.")):
            packages = module.split(".")
            known |= {
                ".".join([*packages[:depth], part.__name__])
                for depth in range(1, len(packages) + 1)
            }
    return known
