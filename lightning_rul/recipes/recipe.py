"""From options to all that `fit` and `evaluate` take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pytorch_lightning as pl
import yaml
from jsonargparse import ArgumentError, ArgumentParser, Namespace

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.errors import UserError, require
from lightning_rul.model.checkpoint import BEST, LAST, Checkpoint
from lightning_rul.recipes import mistakes
from lightning_rul.recipes.habits import in_own_terms, module_class
from lightning_rul.recipes.options import Option
from lightning_rul.recipes.parser import EVALUATIONS, make_parser
from lightning_rul.recipes.stacking import in_order, stack
from lightning_rul.recipes.stored import drop_repeats, evaluation_settings, resume_settings
from lightning_rul.training.module import DualTaskModule
from lightning_rul.training.trainer import TrainerOptions

# These say how one launch goes, and are no part of the recipe that it stores.
LAUNCH_OPTIONS = ("ckpt_path", "run_name", "trust", "output", "horizon")
SHORTHANDS = {"horizon": "model.rule.horizon"}


class Parts(NamedTuple):
    """The objects that a recipe describes."""

    model: DualTaskModule
    data: WindowDataModule
    trainer_options: TrainerOptions


@dataclass(frozen=True)
class Recipe:
    """A run's checked `settings`, and the `checkpoint` that they started from, if any."""

    parser: ArgumentParser
    settings: Namespace
    module: type[DualTaskModule]
    checkpoint: Checkpoint | None

    @classmethod
    def read(cls, options: Sequence[Option], command: str = "fit") -> "Recipe":
        """The recipe of `options`. The settings of a `ckpt_path` come first, so the options win."""
        if command in EVALUATIONS:
            options = [Option(SHORTHANDS.get(name, name), value) for name, value in options]
        launch = dict(options)
        if not launch.get("ckpt_path"):
            recipe = cls._parse(command, options, stored={}, checkpoint=None)
            if not recipe.settings.ckpt_path:
                return recipe
            launch = recipe.settings.as_dict()  # a config has named the checkpoint

        trust = Option("trust", launch.get("trust")).is_on
        if command in EVALUATIONS:
            checkpoint = Checkpoint.read(launch["ckpt_path"], BEST)
            stored = evaluation_settings(checkpoint, trust)
        else:
            checkpoint = Checkpoint.read(launch["ckpt_path"], LAST)
            stored = resume_settings(checkpoint, trust)
        return cls._parse(command, options, stored, checkpoint)

    @classmethod
    def _parse(
        cls,
        command: str,
        options: Sequence[Option],
        stored: Mapping[str, Any],
        checkpoint: Checkpoint | None,
    ) -> "Recipe":
        layers = in_order(options, stored)
        module = module_class(layers)
        layers = in_own_terms(layers)
        parser = make_parser(command, module)
        try:
            if "print_config" in dict(layers):  # it would print before it meets a wrong option
                stack(parser, [layer for layer in layers if not layer.only_prints])
            settings = stack(parser, layers)
        except ArgumentError as error:
            raise mistakes.explain(error, parser, layers) from error
        if checkpoint:
            drop_repeats(settings)
        return cls(parser, settings, module, checkpoint)

    @cached_property
    def config(self) -> dict[str, Any]:
        """The recipe as plain data, which `--config` takes again."""
        config = yaml.safe_load(self.parser.dump(self.settings, skip_unset=False))
        config.setdefault("model", {})
        if self.module is not DualTaskModule:
            path = f"{self.module.__module__}.{self.module.__qualname__}"
            config["model"] = {"class_path": path} | config["model"]
        return {name: value for name, value in config.items() if name not in LAUNCH_OPTIONS}

    def seed_everything(self) -> None:
        """Seed the generators. Call it before `build`, because a data module reads the seed."""
        seed = self.settings.seed_everything
        require(0 <= seed < 2**32, f"seed_everything must be from 0 to {2**32 - 1}, not {seed}.")
        if seed is not False:
            given = None if seed is True else seed
            self.settings.seed_everything = pl.seed_everything(given, workers=True, verbose=False)

    def build(self) -> Parts:
        """New objects with these settings."""
        try:
            built = self.parser.instantiate(self.settings)
        except ValueError as error:
            raise UserError(str(mistakes.root_cause(error))) from error
        built.model.trust = self.settings.trust
        return Parts(built.model, built.data, vars(built.trainer))
