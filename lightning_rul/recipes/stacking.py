"""Stacking a checkpoint's settings, configs and options, so that the later ones win."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser, Namespace

from lightning_rul.errors import require
from lightning_rul.recipes.files import find_config, read_config
from lightning_rul.recipes.options import Option
from lightning_rul.recipes.parts import SLOTS
from lightning_rul.recipes.trust import DATA_TEXT

STUDY_KEYS = {"base", "folds", "grid", "variants"}


class Rewritten(dict[str, Any]):
    """A config's settings in other words, and its `source`: a file, or stored settings."""

    def __init__(self, settings: Mapping[str, Any], source: Any) -> None:
        super().__init__(settings)
        self.source = source


def in_order(options: Sequence[Option], stored: Mapping[str, Any]) -> list[Option]:
    """The `stored` settings, then each config as its file, and then the other options."""
    layers = [Option("config", stored)] if stored else []
    for option in options:
        if option.name == "config":
            path = find_config(option.value)
            config = read_config(path)
            require(
                STUDY_KEYS.isdisjoint(config),
                f"{option.value} is a study. Run it with: "
                f"lightning-rul study --config {option.value} --output DIR",
            )
            if config:
                layers.append(Option("config", path))
    return layers + [option for option in options if option.name != "config"]


def stack(parser: ArgumentParser, layers: Sequence[Option]) -> Namespace:
    """The settings that `layers` give.

    A slot whose class changes starts from the new class's defaults, because one network's `depth`
    is not another's. jsonargparse 4 would keep each setting of the same name.
    """
    arguments = []
    defaults = by_option(parser.get_defaults().as_dict())
    classes = {slot: defaults[slot] for slot in SLOTS if slot in defaults}
    for layer in layers:
        for slot, named in settings_in(layer).items():
            if slot in classes and _bare_name(named) != _bare_name(classes[slot]):
                arguments.append(_as_argument(_reset(slot, defaults[slot])))
                classes[slot] = named
        arguments.append(_as_argument(layer))
    return parser.parse_args(arguments)


def settings_in(layer: Option) -> dict[str, Any]:
    """What `layer` sets, by option."""
    if layer.name == "config":
        return by_option(config_of(layer))
    return by_option({layer.name: value_of(layer)})


def config_of(layer: Option) -> dict[str, Any]:
    """The settings of a `layer` that is a config."""
    return read_config(layer.value) if isinstance(layer.value, Path) else dict(layer.value)


def value_of(option: Option) -> Any:
    """The value of `option` as data."""
    try:
        return yaml.safe_load(option.value) if isinstance(option.value, str) else option.value
    except (yaml.YAMLError, ValueError):  # the second for text that looks like a wrong date
        return option.value


def by_option(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested `settings` under the dotted names that users type. A class stands as its path."""
    flat: dict[str, Any] = {}
    for key in sorted(settings, key=lambda key: key != "class_path"):
        value = settings[key]
        steps = f"{prefix}.{key}".split(".")
        name = ".".join(step for step in steps if step not in ("", "class_path", "init_args"))
        if isinstance(value, Mapping):
            flat |= by_option(value, name)
        else:
            flat[name] = value
    return flat


def _bare_name(value: Any) -> str:
    return str(value).rpartition(".")[2]


def _reset(slot: str, default: Any) -> Option:
    """The option that leaves `slot` at its default, and with no settings."""
    if isinstance(default, str):
        return Option(slot, {"class_path": default, "prior_init_args": "discard"})
    return Option(slot, default)


def _as_argument(option: Option) -> str:
    name, value = option
    if value is None and option.only_prints:
        return f"--{name}"
    if name == "config" and isinstance(value, Path) and not value.read_bytes().isascii():
        value = read_config(value)  # the parser would read it in the locale's encoding
    if name.removeprefix("data.") in DATA_TEXT and isinstance(value_of(option), Mapping):
        # Such as status == "E7: seal". Only within a config does the parser leave it as text.
        name, value = "config", {"data": {name.removeprefix("data."): value}}
    if isinstance(value, str | Path):
        return f"--{name}={value}"
    text = yaml.safe_dump(dict(value)) if name == "config" else json.dumps(value, default=str)
    return f"--{name}={text}"
