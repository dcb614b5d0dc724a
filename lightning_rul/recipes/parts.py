"""The classes that a recipe can name: for `--help`, and for a checkpoint that is not trusted."""

import pytorch_lightning as pl
import torch

import lightning_rul
from lightning_rul import backbones, callbacks, heads, losses, optim
from lightning_rul.model.shipped import CALLABLES, OBJECTS, by_path, exported

LIGHTNING_CALLBACKS = (
    "EarlyStopping",
    "GradientAccumulationScheduler",
    "LearningRateMonitor",
    "ModelSummary",
    "TQDMProgressBar",
    "Timer",
)


def _heads_for(task: str) -> list[str]:
    return [name for name in exported(heads, heads.Head) if getattr(heads, name).task == task]


# The model's options that take a class, with the shipped ones for each.
SLOTS = {
    "model.backbone": exported(backbones, backbones.Backbone),
    "model.rul_head": _heads_for("rul"),
    "model.health_head": _heads_for("health"),
    "model.weight_fn": exported(losses, losses.Schedule),
    "model.error": exported(losses, losses.RULError),
    "model.lam_hs": exported(losses, losses.Balancer),
    "model.optimizer": exported(optim, torch.optim.Optimizer),
    "model.scheduler": exported(optim, torch.optim.lr_scheduler.LRScheduler),
}

_AROUND_THE_MODEL = [
    *((callbacks, name) for name in exported(callbacks, pl.Callback)),
    *((pl.callbacks, name) for name in LIGHTNING_CALLBACKS),
    # Looking these up imports them, and so lets the parser know them by their bare names.
    *((lightning_rul, name) for name in lightning_rul.DATA_MODULES),
]
# Every import path that a checkpoint may name without being trusted.
ALLOWED_PATHS = frozenset(OBJECTS | CALLABLES | by_path(_AROUND_THE_MODEL))
