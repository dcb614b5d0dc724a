"""An object's settings as the plain data that YAML and a checkpoint can hold."""

import inspect
import os
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np


def config_of(instance: object, base: type) -> dict[str, Any]:
    """The `class_path` and `init_args` that make `instance` again: the arguments of its classes, down to `base`."""
    owners = [owner for owner in type(instance).__mro__ if issubclass(owner, base)]
    names = [
        name for owner in owners for name in inspect.signature(owner).parameters if name != "kwargs"
    ]
    values = {name: _plain(getattr(instance, name)) for name in names if hasattr(instance, name)}
    return {
        "class_path": f"{type(instance).__module__}.{type(instance).__qualname__}",
        "init_args": values,
    }


def _plain(value: Any) -> Any:
    """`value` as YAML would hold it, or None if it has no such form."""
    if is_dataclass(value) and not isinstance(value, type):
        return {name: _plain(item) for name, item in asdict(value).items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float) else None
