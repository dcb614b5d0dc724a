"""A module's arguments in a checkpoint, so that loading it gives the module that was trained.

Each is stored as a plain value, as a `class_path` with `init_args` like those of a config, or as a
pickle.
"""

import inspect
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

import numpy as np
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from lightning_rul.errors import UserError, require
from lightning_rul.losses import Balancer
from lightning_rul.model import parts
from lightning_rul.model.shipped import CALLABLES, OBJECTS

# The stored network stands in for these.
OF_THE_NETWORK = ("backbone", "rul_head", "health_head", "extra_heads")
# Only training calls these, so a module can predict without their code.
OF_TRAINING = ("weight_fn", "error", "lam_hs", "optimizer", "scheduler")


class Withheld(Balancer):
    """Stands in any slot for code that was not loaded, and says why when it is called."""

    def __init__(self, reason: str, stored: Any) -> None:
        super().__init__()
        self.reason = reason
        self.stored = stored

    def forward(self, *_: Any) -> NoReturn:
        raise UserError(self.reason)


def by_name(cls: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the call `cls(*args, **kwargs)`. A class's `*args` go to its base."""
    names: list[str] = []
    for base in cls.__mro__:
        if len(names) < len(args) and "__init__" in vars(base):
            names += inspect.getfullargspec(vars(base)["__init__"]).args[1:]
    return dict(zip(names, args, strict=False)) | dict(kwargs)


def takes(cls: type, name: str) -> bool:
    """Whether `cls` can be given the argument `name`, which may have been a subclass's."""
    for base in cls.__mro__:
        if "__init__" in vars(base):
            signature = inspect.getfullargspec(vars(base)["__init__"])
            if name in (*signature.args, *signature.kwonlyargs):
                return True
            if not signature.varkw:
                break
    return False


def is_plain(value: Any) -> bool:
    """Whether `value` is made of numbers and text alone, and would not be read as a part."""
    if type(value) is dict:
        return not _is_part(value) and is_plain([*value, *value.values()])
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return type(value) in (type(None), bool, int, float, str)


def store(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`arguments` as a checkpoint can hold them. Trust is never passed on."""
    return {
        name: None if name in OF_THE_NETWORK and not is_plain(value) else _stored(value)
        for name, value in arguments.items()
        if name != "trust"
    }


def rebuild(stored: Mapping[str, Any], trust: bool, checkpoint: Path) -> dict[str, Any]:
    """The inverse of `store`. Code of training that cannot be loaded is `Withheld`."""
    arguments = {}
    for name, value in stored.items():
        try:
            arguments[name] = _rebuilt(value, trust, checkpoint)
        except UserError as error:
            reason = f"{error} Or give {name}=... to load_from_checkpoint."
            require(name in OF_TRAINING, reason)
            arguments[name] = Withheld(reason, value)
    return arguments


def as_part(setting: Any) -> Any:
    """A config's value for a slot as it is stored. There, a function can be its bare path."""
    return {"class_path": setting} if isinstance(setting, str) else setting


def _is_part(stored: Any) -> bool:
    return isinstance(stored, dict) and ("class_path" in stored or "pickle" in stored)


def _stored(value: Any) -> Any:
    if isinstance(value, Withheld):
        return value.stored
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if is_plain(value):
        return value
    call = value if isinstance(value, partial) else partial(value) if callable(value) else None
    for path, shipped in CALLABLES.items():
        if call and call.func is shipped and not call.args and is_plain(call.keywords):
            return {"class_path": path, "init_args": call.keywords}
    try:
        return parts.pickled(value)
    except Exception:  # such as an open file, which must not cost a run its checkpoints
        return {"name": type(value).__name__, "pickle": None}


def _rebuilt(stored: Any, trust: bool, checkpoint: Path) -> Any:
    if not _is_part(stored):
        return stored
    if "pickle" in stored:
        require(stored["pickle"], f"{checkpoint} could not store a {stored['name']}.")
        return parts.unpickled(stored, trust, checkpoint)
    part = _named(stored["class_path"], trust, checkpoint)
    settings = stored.get("init_args", {})
    settings = {name: _rebuilt(value, trust, checkpoint) for name, value in settings.items()}
    if inspect.isclass(part) and not issubclass(part, Optimizer | LRScheduler):
        return part(**settings)
    return partial(part, **settings) if settings else part


def _named(path: str, trust: bool, checkpoint: Path) -> Any:
    if shipped := (OBJECTS | CALLABLES).get(path):
        return shipped
    require(trust, f"{checkpoint} names {path}, which has code of its own. {parts.HOW_TO_TRUST}")
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise UserError(f"{path} cannot be imported from this folder: {error}.") from error
