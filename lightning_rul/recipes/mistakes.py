"""Saying which option the parser could not take, and what to give in its place."""

import difflib
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

from jsonargparse import ArgumentError, ArgumentParser

from lightning_rul.data.fleet import FleetDataModule
from lightning_rul.errors import UserError
from lightning_rul.recipes.options import Option
from lightning_rul.recipes.parts import SLOTS
from lightning_rul.recipes.stacking import by_option, settings_in, stack

LIST = "Write a list in quotes and brackets: '[a, b]'."
OWN_PART = "name your own like mine.MyPart, for mine.py in this folder."
ADVICE = {
    "trainer.precision": "Choose 32-true, bf16-mixed or 16-mixed.",
    "trainer.callbacks+": f"Give a callback's class, or {OWN_PART}",
    "model.extra_heads+": f"Give a head's class: {OWN_PART}",
    "data.sensors": LIST,
    "data.settings": LIST,
    "data.thresholds": LIST,
} | {slot: f"Choose one of {', '.join(names)}, or {OWN_PART}" for slot, names in SLOTS.items()}
TABLE_OPTIONS = {f"data.{name}" for name in inspect.signature(FleetDataModule).parameters}


class Mistake(NamedTuple):
    """An `option` that raised `error`, the layers `before` it, and the settings that they give."""

    option: Option
    error: ArgumentError
    before: list[Option]
    known: dict[str, Any]


def explain(error: ArgumentError, parser: ArgumentParser, layers: Sequence[Option]) -> UserError:
    """The `error` of stacking `layers`, as a mistake in the first option that does not parse."""
    layers = [layer for layer in layers if not layer.only_prints]
    mistake = _first_mistake(parser, [], layers)
    if mistake is None:
        return UserError(str(error))
    if mistake.option.name != "config":
        return UserError(_describe(mistake))

    config = getattr(mistake.option.value, "source", mistake.option.value)
    source = "the checkpoint's settings" if isinstance(config, dict) else config
    options = [Option(*setting) for setting in settings_in(mistake.option).items()]
    inner = _first_mistake(parser, mistake.before, options)
    return UserError(f"In {source}: {_describe(inner) if inner else error}")


def _first_mistake(
    parser: ArgumentParser, before: list[Option], options: list[Option]
) -> Mistake | None:
    """The first of `options` from which on they do not parse, when they follow `before`."""
    error = None
    for count in reversed(range(len(options) + 1)):
        layers = before + options[:count]
        try:
            known = by_option(stack(parser, layers).as_dict())
        except ArgumentError as raised:
            error = raised
            continue
        return Mistake(options[count], error, layers, known) if error else None
    return None


def root_cause(error: BaseException) -> BaseException:
    """The error that the parser has wrapped in its account of each type that it tried."""
    while error.__cause__ is not None and not isinstance(error, UserError):
        error = error.__cause__
    return error


def _describe(mistake: Mistake) -> str:
    name, value = mistake.option
    if _is_known(name, mistake.known):
        problem = f"--{name} cannot be {value}: {root_cause(mistake.error)}"
        return f"{problem}\n  {ADVICE[name]}" if name in ADVICE else problem
    if name in TABLE_OPTIONS:
        advice = "For your own table, add --config fleet.yaml."
    else:
        advice = _suggest(name, mistake.known) or "--print_config shows the options there are."
    return f"There is no option --{name} here.\n  {advice}"


def _is_known(name: str, known: dict[str, Any]) -> bool:
    """Whether it is an option, a group of options, or a setting of one that holds no class yet."""
    (name,) = by_option({name.removesuffix("+"): None})
    is_group = any(option.startswith(f"{name}.") for option in known)
    is_open = isinstance(known.get(name.rpartition(".")[0]), list)
    return name in known or is_group or is_open


def _suggest(name: str, known: dict[str, Any]) -> str | None:
    """The options whose last parts are most like `name`."""
    depth = name.count(".") + 1
    by_ending = {".".join(option.split(".")[-depth:]): option for option in known}
    endings = difflib.get_close_matches(name, by_ending, n=2, cutoff=0.75)
    options = [f"--{by_ending[ending]}" for ending in endings]
    return f"Did you mean {' or '.join(options)}?" if options else None
