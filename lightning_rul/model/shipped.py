"""The parts of a model that a checkpoint may name without being trusted."""

import inspect
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import torch

from lightning_rul import backbones, heads, losses, metrics, optim
from lightning_rul.losses import balancers


def exported(module: ModuleType, base: type) -> list[str]:
    """The names in the `__all__` of `module` that are usable subclasses of `base`."""
    classes = {name: getattr(module, name) for name in module.__all__}
    return [
        name
        for name, cls in classes.items()
        if inspect.isclass(cls) and issubclass(cls, base) and cls is not base
    ]


def by_path(parts: Iterable[tuple[ModuleType, str]]) -> dict[str, Any]:
    """Each named part under two import paths: where it is exported, and where it is defined."""
    return {
        f"{module}.{name}": getattr(home, name)
        for home, name in parts
        for module in (home.__name__, getattr(home, name).__module__)
    }


def _of_kinds(*kinds: tuple[ModuleType, type]) -> dict[str, Any]:
    return by_path((home, name) for home, base in kinds for name in exported(home, base))


# These are made before training, and so can be stored as objects.
OBJECTS = by_path([(metrics, "MaintenanceRule")]) | _of_kinds(
    (backbones, backbones.Backbone),
    (heads, heads.Head),
    (losses, losses.Schedule),
    (losses, losses.RULError),
    (losses, losses.Balancer),
    (balancers, losses.Balancer),
)
# These are given as they are, and called later.
CALLABLES = _of_kinds(
    (optim, torch.optim.Optimizer),
    (optim, torch.optim.lr_scheduler.LRScheduler),
    (torch.optim, torch.optim.Optimizer),
    (torch.optim.lr_scheduler, torch.optim.lr_scheduler.LRScheduler),
)
CALLABLES |= by_path([(losses, "linear_decay_weight")])
CALLABLES["lightning_rul.linear_decay_weight"] = losses.linear_decay_weight
