"""Saying which option the parser could not take, and what to give in its place."""

import difflib
import inspect
from collections.abc import Sequence
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from lightning_rul.data.fleet import FleetDataModule
from lightning_rul.errors import UserError
from lightning_rul.recipes.options import Option
from lightning_rul.recipes.parts import SLOTS
from lightning_rul.recipes.stacking import by_option, settings_in, stack

LIST = "Write a list in quotes and brackets: '[a, b]'."
OWN_PART = "name your own like mine.quadratic, for mine.py in this folder."
ADVICE = {
    "trainer.precision": "Choose 32-true, bf16-mixed or 16-mixed.",
    "trainer.callbacks+": f"Give a callback's class, or {OWN_PART}",
    "data.sensors": LIST,
    "data.settings": LIST,
    "data.thresholds": LIST,
} | {slot: f"Choose one of {', '.join(names)}, or {OWN_PART}" for slot, names in SLOTS.items()}
TABLE_OPTIONS = {f"data.{name}" for name in inspect.signature(FleetDataModule).parameters}


def explain(error: ArgumentError, parser: ArgumentParser, layers: Sequence[Option]) -> UserError:
    """The `error` of stacking `layers`, as a mistake in the first layer that does not parse."""
    layers = [layer for layer in layers if not layer.only_prints]
    for count in reversed(range(len(layers) + 1)):
        try:
            known = by_option(stack(parser, layers[:count]).as_dict())
        except ArgumentError:
            continue
        if count < len(layers):
            return UserError("\n  ".join(_describe(error, layers[count], known)))
        break
    return UserError(str(error))


def root_cause(error: BaseException) -> BaseException:
    """The error that the parser has wrapped in its account of each type that it tried."""
    while error.__cause__ is not None and not isinstance(error, UserError):
        error = error.__cause__
    return error


def _describe(error: ArgumentError, culprit: Option, known: dict[str, Any]) -> list[str]:
    if culprit.name == "config":
        source = "the checkpoint's settings" if isinstance(culprit.value, dict) else culprit.value
        unknown = [name for name in settings_in(culprit) if not _is_known(name, known)]
        suggestions = [text for name in unknown if (text := _suggest(name, known))]
        return [f"In {source}: {error}", *suggestions[:1]]
    if not _is_known(culprit.name, known):
        if culprit.name in TABLE_OPTIONS:
            advice = "For your own table, add --config fleet.yaml."
        else:
            advice = _suggest(culprit.name, known) or "--print_config shows the options there are."
        return [f"There is no option --{culprit.name} here.", advice]
    lines = [f"--{culprit.name} cannot be {culprit.value}: {root_cause(error)}"]
    if culprit.name in ADVICE:
        lines.append(ADVICE[culprit.name])
    return lines


def _is_known(name: str, known: dict[str, Any]) -> bool:
    """Whether it is an option, a group of options, or a setting of one that holds no class yet."""
    (name,) = by_option({name.removesuffix("+"): None})
    is_group = any(option.startswith(f"{name}.") for option in known)
    is_open = isinstance(known.get(name.rpartition(".")[0]), list)
    return name in known or is_group or is_open


def _suggest(name: str, known: dict[str, Any]) -> str | None:
    near = difflib.get_close_matches(name, known, n=2, cutoff=0.8)
    return f"Did you mean {' or '.join(f'--{option}' for option in near)}?" if near else None
