"""Where the command line differs from LightningCLI's: short errors, shipped configs, and classes that start fresh."""

import difflib
import re
from pathlib import Path
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace
from pytorch_lightning.cli import LightningArgumentParser

from lightning_rul import backbones
from lightning_rul.errors import UserError, require
from lightning_rul.recipes.files import find_config, read_config

CONFIG, BACKBONE = ("--config", "-c"), ("--model.backbone", "--model.backbone.class_path")
STUDY_KEYS = {"base", "grid", "variants"}
OWN_BACKBONE = f"Choose one of {', '.join(backbones.SHIPPED)}, or name your own like mine.Net."
HINTS = {  # by what the parser's message holds
    r"Option '(table|\w+_column|failed_when|run_to_failure)'": "For your own table, add --config fleet.yaml.",
    r"arguments: [^-\s]+\.(csv|xlsx?|parquet|txt)": "Name a table with --config fleet.yaml --data.table FILE.",
    r"Expected a <class 'list'>": "Write a list in quotes and brackets: '[a, b]'.",
    r"import path|[Ii]mport.*format": "Name your own part like mine.quadratic, for mine.py in this folder.",
    r"trainer\.precision": "Choose 32-true, bf16-mixed or 16-mixed.",
}


class Parser(LightningArgumentParser):
    """Reports a mistake without the pages of usage, and keeps one class's settings from passing to the next."""

    def get_defaults(self, *args: Any, **kwargs: Any) -> Namespace:
        """The defaults without the arguments of default classes, which come back once the classes are final.

        Otherwise the book's network, put in place of the default one, would inherit its dropout of 0.
        """
        defaults = super().get_defaults(*args, **kwargs)
        for key in [
            key.removesuffix("class_path") for key in defaults.keys() if key.endswith(".class_path")
        ]:  # noqa: SIM118
            defaults.pop(f"{key}init_args", None)
        return defaults

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        hints = [
            hint for pattern, hint in HINTS.items() if re.search(pattern, message)
        ] or self._nearest(message)
        raise UserError("\n  ".join([gist(message), *hints[:1]])) from ex

    def _nearest(self, message: str) -> list[str]:
        """The option that a misspelt one may mean."""
        unknown = re.search(r"(?:arguments: --|Option '|option ')([\w.]+)", message)
        if not unknown:
            return []
        known = [key.replace(".init_args", "") for key in super().get_defaults().keys()]  # noqa: SIM118
        depth = unknown[1].count(".") + 1
        tails = {".".join(key.split(".")[-depth:]): key for key in known}
        near = difflib.get_close_matches(unknown[1], tails, n=2, cutoff=0.75)
        options = [f"--{tails[tail]}" for tail in near if tail != unknown[1]]
        return [f"Did you mean {' or '.join(options)}?"] if options else []


def gist(message: str) -> str:
    """The parser's `message` without its account of each type that it tried."""
    noise = r"Does not validate|Subtypes:|Errors:|Given value|Expected a <class 'NoneType|Expected a path|Problem with"
    lines = (line.strip(" -") for line in message.splitlines())
    return "\n  ".join(dict.fromkeys(line for line in lines if line and not re.match(noise, line)))


def _split(args: list[str]) -> list[str]:
    flags = (*CONFIG, *BACKBONE)
    return [
        part
        for arg in args
        for part in (arg.split("=", 1) if arg.split("=")[0] in flags else [arg])
    ]


def configs_first(args: list[str]) -> list[str]:
    """`args` in an order in which typed options override every config."""
    args = _split(args)
    pairs = sorted(
        zip(["", *args], args, strict=False), key=lambda pair: not set(pair) & set(CONFIG)
    )
    return [arg for _, arg in pairs]


def prepared(args: list[str], stored: dict[str, Any]) -> list[str]:
    """The `stored` settings and then `args`, with each config's name as its file.

    Where the backbone's class changes, its settings start afresh: one network's `depth` is not another's.
    """
    result, remaining = ["--config", yaml.safe_dump(stored)] if stored else [], iter(_split(args))
    backbone = _class_in(stored) or backbones.PooledMLP.__name__
    for flag in remaining:
        if flag not in (*CONFIG, *BACKBONE) or (value := next(remaining, None)) is None:
            result.append(flag)
            continue
        if flag in CONFIG:
            path, settings = _run_config(value)
            pair, named = [flag, str(path)] if settings else [], _class_in(settings)
        else:
            pair, named = [flag, value], _class_in(value)
        if named and named.rpartition(".")[2] != backbone.rpartition(".")[2]:
            require(
                "." in named or named in backbones.SHIPPED,
                f"There is no backbone {named}. {OWN_BACKBONE}",
            )
            result += [BACKBONE[0], f"{{class_path: {named}, prior_init_args: discard}}"]
        result, backbone = result + pair, named or backbone
    return result


def _run_config(name: str) -> tuple[Path, dict[str, Any]]:
    """The file of the config `name`, and its settings, which must not be those of a study."""
    settings = read_config(path := find_config(name))
    require(
        STUDY_KEYS.isdisjoint(settings),
        f"{name} is a study. Run it with: lightning-rul study --config {name} --output DIR",
    )
    return path, settings


def _class_in(setting: Any) -> str:
    """The backbone's class in a config, or in the value of the backbone's option. Empty if it names none."""
    match setting:
        case {"model": {"backbone": inner}} | {"model.backbone": inner} | {"class_path": inner}:
            return _class_in(inner)
        case str() if found := re.search(
            r"(?:^|class_path\W+)((?:\w+\.)*[A-Z]\w*)(?![\w./])", setting
        ):
            return found[1]
    return ""
