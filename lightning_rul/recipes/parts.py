"""The classes that a recipe can name: for `--help`, and for a checkpoint that is not trusted."""

import inspect
from types import ModuleType

import pytorch_lightning as pl
import torch

import lightning_rul
from lightning_rul import backbones, callbacks, heads, losses, optim
from lightning_rul.losses import balancers

LIGHTNING_CALLBACKS = (
    "EarlyStopping",
    "GradientAccumulationScheduler",
    "LearningRateMonitor",
    "Timer",
)


def _exported(module: ModuleType, base: type) -> list[str]:
    """The names in the `__all__` of `module` that are usable subclasses of `base`."""
    classes = {name: getattr(module, name) for name in module.__all__}
    return [
        name
        for name, cls in classes.items()
        if inspect.isclass(cls) and issubclass(cls, base) and cls is not base
    ]


def _heads_for(task: str) -> list[str]:
    return [name for name in _exported(heads, heads.Head) if getattr(heads, name).task == task]


# The model's options that take a class, with the shipped ones for each.
SLOTS = {
    "model.backbone": _exported(backbones, backbones.Backbone),
    "model.rul_head": _heads_for("rul"),
    "model.health_head": _heads_for("health"),
    "model.weight_fn": _exported(losses, losses.Schedule),
    "model.error": _exported(losses, losses.RULError),
    "model.lam_hs": _exported(losses, losses.Balancer),
    "model.optimizer": _exported(optim, torch.optim.Optimizer),
    "model.scheduler": _exported(optim, torch.optim.lr_scheduler.LRScheduler),
}

_ALLOWED_KINDS: list[tuple[ModuleType, type]] = [
    (backbones, backbones.Backbone),
    (heads, heads.Head),
    (losses, losses.Schedule),
    (losses, losses.RULError),
    (losses, losses.Balancer),
    (balancers, losses.Balancer),
    (callbacks, pl.Callback),
    (optim, torch.optim.Optimizer),
    (optim, torch.optim.lr_scheduler.LRScheduler),
    (torch.optim, torch.optim.Optimizer),
    (torch.optim.lr_scheduler, torch.optim.lr_scheduler.LRScheduler),
]
_ALLOWED: list[tuple[ModuleType, str]] = [
    *((home, name) for home, base in _ALLOWED_KINDS for name in _exported(home, base)),
    *((lightning_rul, name) for name in lightning_rul.DATA_MODULES),
    *((pl.callbacks, name) for name in LIGHTNING_CALLBACKS),
    (lightning_rul, "linear_decay_weight"),
    (losses, "linear_decay_weight"),
]
# Every import path that a checkpoint may name without being trusted: where each of the above is
# exported, and where it is defined. Looking them up imports the data modules, and so lets the
# parser know them by their bare names.
ALLOWED_PATHS = frozenset(
    f"{module}.{name}"
    for home, name in _ALLOWED
    for module in (home.__name__, getattr(home, name).__module__)
)
