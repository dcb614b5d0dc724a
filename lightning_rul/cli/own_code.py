"""Letting a command import the user's own parts from the working folder."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder

from lightning_rul.recipes.options import Option

CONFIG_ENDINGS = (".yaml", ".yml", ".json")


def allow_own_code(options: Sequence[Option]) -> None:
    """Put the working folder on the import path, if `options` can name code in it.

    Not always, because libraries try to import optional packages. In a folder that came with a
    checkpoint, a file with such a package's name would run without trust.
    """
    if os.getcwd() not in sys.path and any(map(_can_name_own_code, options)):
        sys.path.append(os.getcwd())


def _can_name_own_code(option: Option) -> bool:
    value = os.path.expanduser(str(option.value))
    if option.name == "trust":
        return option.is_on
    if option.name == "config":
        return os.path.exists(value)  # the shipped ones name none
    if option.name == "output":
        return False
    if os.path.exists(value):
        return value.endswith(CONFIG_ENDINGS)
    modules = re.findall(r"(?<![\w./])(\w+)\.\w", value)
    return any(PathFinder.find_spec(module, [os.getcwd()]) for module in modules)
