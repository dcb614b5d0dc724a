"""Where the command line differs from LightningCLI's: short errors, shipped configs, and classes that start fresh."""

import difflib
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from jsonargparse import Namespace
from pytorch_lightning.cli import LightningArgumentParser

from lightning_rul import backbones
from lightning_rul.config_files import find_config, read_config
from lightning_rul.errors import UserError, require

CONFIG, BACKBONE = ("--config", "-c"), "--model.backbone"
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
        for key in [key.removesuffix("class_path") for key in defaults.keys() if key.endswith(".class_path")]:  # noqa: SIM118
            defaults.pop(f"{key}init_args", None)
        return defaults

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        hints = [hint for pattern, hint in HINTS.items() if re.search(pattern, message)] or self._nearest(message)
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
    return [part for arg in args for part in (arg.split("=", 1) if arg.split("=")[0] in (*CONFIG, BACKBONE) else [arg])]


def configs_first(args: list[str]) -> list[str]:
    """`args` in an order in which typed options override every config."""
    args = _split(args)
    pairs = sorted(zip(["", *args], args, strict=False), key=lambda pair: not set(pair) & set(CONFIG))
    return [arg for _, arg in pairs]


def prepared(args: list[str]) -> Iterator[str]:
    """`args` with each config's name as its file. Whatever names a backbone's class starts from that class's defaults.

    Otherwise the `depth` of one kind of network would pass to another, where it means something else.
    """
    remaining = iter(_split(args))
    for arg in remaining:
        value = next(remaining, None) if arg in (*CONFIG, BACKBONE) else None
        if value is None:
            yield arg
        elif arg == BACKBONE:
            yield from _fresh_backbone(value) or (arg, value)
        else:
            content = read_config(path := find_config(value))
            require(
                STUDY_KEYS.isdisjoint(content),
                f"{value} is a study. Run it with: lightning-rul study --config {value} --output DIR",
            )
            yield from (*_fresh_backbone(_backbone_in(content)), arg, str(path))


def _backbone_in(config: dict[str, Any]) -> str:
    match config:
        case {"model": {"backbone": str(name) | {"class_path": str(name)}}}:
            return name
    return ""


def _fresh_backbone(name: str) -> tuple[str, ...]:
    """The arguments that choose the class `name` with its defaults; none if `name` is not that of a class."""
    if not re.fullmatch(r"(\w+\.)*[A-Z]\w*", name):
        return ()
    require("." in name or name in backbones.SHIPPED, f"There is no backbone {name}. {OWN_BACKBONE}")
    return BACKBONE, f"{{class_path: {name}, prior_init_args: discard}}"
