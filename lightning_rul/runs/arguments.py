"""The arguments of `fit`, `validate` and `test`."""

import argparse
import logging
import re
import warnings
from typing import Any, NoReturn

import yaml
from jsonargparse import Namespace
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from lightning_rul.checkpoint import Checkpoint
from lightning_rul.config_files import resolve_configs
from lightning_rul.data.cmapss import CMAPSSDataModule
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.simulated import SimulatedDataModule  # noqa: F401  imported, a class can go by its bare name
from lightning_rul.data.table.module import FleetDataModule  # noqa: F401
from lightning_rul.errors import UserError, require
from lightning_rul.module import DualTaskModule
from lightning_rul.runs.stored_config import evaluation_config, resume_config

TRAINER_DEFAULTS = {
    "default_root_dir": "runs",
    "devices": 1,  # more do not help the default network, so they are for the user to ask for
    "max_epochs": 5,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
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
        raise UserError(_gist(message)) from ex


def _gist(message: str) -> str:
    """The parser's `message` without its account of each type that it tried."""
    noise = r"Does not validate|Subtypes:|Errors:|Given value|Expected a <class 'NoneType|Expected a path|Problem with"
    lines = (line.strip(" -") for line in message.splitlines())
    return "\n  ".join(dict.fromkeys(line for line in lines if line and not re.match(noise, line)))


def _fresh_backbone(args: list[str]) -> list[str]:
    """`args` in which a backbone class starts from its own defaults, and not from an earlier config's `depth`."""
    args = [part for arg in args for part in (arg.split("=", 1) if arg.startswith("--model.backbone=") else [arg])]
    return [
        f"{{class_path: {arg}, prior_init_args: discard}}"
        if flag == "--model.backbone" and re.fullmatch(r"(\w+\.)*[A-Z]\w*", arg)
        else arg
        for flag, arg in zip(["", *args], args, strict=False)
    ]


class RunCLI(LightningCLI):
    """Parses the `args` of `command` and makes the model and the data module. Whoever runs it asks for the trainer.

    With `--ckpt_path`, the checkpoint's settings are read as the first `--config`, so what the user types wins.
    """

    model: DualTaskModule
    datamodule: WindowDataModule

    def __init__(self, command: str, args: list[str]) -> None:
        for name in ("pytorch_lightning", "lightning_fabric"):  # their notices, and their advertisements
            logging.getLogger(name).setLevel(logging.WARNING)
        # Lightning warns of these on any login node, on any short epoch, and of its own use of torch.
        for message in ("The `srun` command is available", "The number of training batches", "`isinstance.treespec"):
            warnings.filterwarnings("ignore", message)
        self.command = command
        self.checkpoint: Checkpoint | None = None
        super().__init__(
            DualTaskModule,
            WindowDataModule,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={"prog": f"lightning-rul {command}"},
            args=_fresh_backbone(resolve_configs(args)),
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults({"data": {"class_path": f"{CMAPSSDataModule.__module__}.{CMAPSSDataModule.__name__}"}})
        resume = "A checkpoint to carry on from, with its settings and in its folder."
        evaluate = "The checkpoint, or a folder: the newest best.ckpt under it."
        parser.add_argument("--ckpt_path", type=str | None, help=resume if self.command == "fit" else evaluate)
        parser.add_argument("--trust", type=bool, default=False, help="Let a checkpoint run code of its own choice.")
        parser.link_arguments("trust", "model.trust")
        parser.add_argument(
            "--run_name", type=str | None, help="The run's folder in default_root_dir. Null: a new one."
        )
        parser.add_argument(
            "--cpu_bf16",
            type=bool,
            default=False,
            help="With a null precision, use bf16-mixed also on a CPU that has it. It pays for large networks only.",
        )
        if self.command != "fit":
            parser.add_argument("--output", type=str | None, help="A JSON file for the results, keyed by tag.")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        early = argparse.ArgumentParser(parser.prog, add_help=False, allow_abbrev=False)
        early.add_argument("--ckpt_path")
        early.add_argument("--trust", type=yaml.safe_load)
        given = early.parse_known_args(args)[0]
        if not given.ckpt_path:
            given = self.config = parser.parse_args(args)
        if given.ckpt_path:
            resumes = self.command == "fit"
            self.checkpoint = Checkpoint.read(given.ckpt_path, "last.ckpt" if resumes else "best.ckpt")
            stored = (resume_config if resumes else evaluation_config)(self.checkpoint, given.trust is True)
            self.config = parser.parse_args(["--config", yaml.safe_dump(stored), *args])
        seed = self.config.seed_everything
        require(0 <= seed < 2**32, f"seed_everything must be from 0 to {2**32 - 1}, not {seed}.")
        require(self.checkpoint or self.command == "fit", f"{self.command} needs --ckpt_path: a checkpoint or a run.")

    def before_instantiate_classes(self) -> None:
        if self.checkpoint and self.command != "fit":
            self.config.model.pretrained = self.checkpoint.path

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:  # the parser wraps a constructor's message in its own
            raise UserError(_gist(str(error))) from error
        self.model, self.datamodule = self.config_init.model, self.config_init.data

    def dump(self) -> str:
        """The recipe as YAML that `--config` takes again."""
        config = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        launch = ("ckpt_path", "run_name", "trust", "output")
        return yaml.safe_dump({name: value for name, value in config.items() if name not in launch}, sort_keys=False)
