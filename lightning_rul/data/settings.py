"""A data module's settings as the plain data that YAML and a checkpoint can hold."""

import inspect
import os
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np

import lightning_rul


def settings_of(instance: object, base: type) -> dict[str, Any]:
    """The `class_path` and `init_args` that make `instance` again.

    The arguments are those of its classes down to `base`, as kept in attributes of the same names.
    """
    classes = [cls for cls in type(instance).__mro__ if issubclass(cls, base)]
    names = [name for cls in classes for name in inspect.signature(cls).parameters]
    values = {name: _as_yaml(getattr(instance, name)) for name in names if hasattr(instance, name)}
    return {"class_path": _class_path(type(instance)), "init_args": values}


def _class_path(cls: type) -> str:
    """A public class goes by its public name, which stays the same when its module moves."""
    is_public = getattr(lightning_rul, cls.__name__, None) is cls
    module = lightning_rul.__name__ if is_public else cls.__module__
    return f"{module}.{cls.__qualname__}"


def _as_yaml(value: Any) -> Any:
    """`value` as YAML would hold it, or None if it has no such form."""
    if is_dataclass(value) and not isinstance(value, type):
        return {name: _as_yaml(item) for name, item in asdict(value).items()}
    if isinstance(value, dict):
        return {str(name): _as_yaml(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_yaml(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float) else None
