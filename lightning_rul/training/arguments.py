"""The arguments of `fit`, `validate` and `test`."""

import argparse
import logging
import warnings
from typing import Any

import yaml
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI

from lightning_rul.data.cmapss import CMAPSSDataModule
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.fleet import FleetDataModule  # noqa: F401
from lightning_rul.data.simulated import SimulatedDataModule  # noqa: F401  imported, a class can go by its bare name
from lightning_rul.errors import UserError, require
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.training.help import EvaluationHelp, FitHelp
from lightning_rul.training.module import DualTaskModule
from lightning_rul.training.parser import Parser, gist, prepared
from lightning_rul.training.stored_config import evaluation_config, resume_config

TRAINER_DEFAULTS = {
    "default_root_dir": "runs",
    "devices": 1,  # more do not help the default network, so they are for the user to ask for
    "max_epochs": 5,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
USAGE = """%(prog)s --config amnl.yaml [--data.subset FD004] [--model.weight_fn.w_max 3] [options]
       %(prog)s --config fleet.yaml --data.table FILE [--data.failed_column NAME] [options]"""
ABOUT = (
    "Options override the configs. Those of a class are under, say, --data.help CMAPSSDataModule or --data.help "
    "FleetDataModule. --trainer takes every option of Lightning's Trainer. --print_config shows every value."
)


class RunCLI(LightningCLI):
    """Parses the `args` of `command` and makes the model and the data module. Whoever runs it asks for the trainer.

    With `--ckpt_path`, the checkpoint's settings are read as the first `--config`, so what the user types wins.
    """

    model: DualTaskModule
    datamodule: WindowDataModule

    def __init__(self, command: str, args: list[str]) -> None:
        for name in (
            "pytorch_lightning",
            "lightning_fabric",
        ):  # their notices, and their advertisements
            logging.getLogger(name).setLevel(logging.WARNING)
        # Lightning warns of these on any login node, on any short epoch, and of its own use of torch.
        for message in (
            "The `srun` command is available",
            "The number of training batches",
            "`isinstance.treespec",
        ):
            warnings.filterwarnings("ignore", message)
        self.command, self.evaluates = command, command in ("validate", "test")
        self.checkpoint: Checkpoint | None = None
        usage = "%(prog)s --ckpt_path CKPT [options]" if self.evaluates else USAGE
        super().__init__(
            DualTaskModule,
            WindowDataModule,
            subclass_mode_data=True,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_class=Parser,
            parser_kwargs={
                "prog": f"lightning-rul {command}",
                "usage": usage,
                "description": ABOUT,
                "formatter_class": EvaluationHelp if self.evaluates else FitHelp,
            },
            args=args,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults(
            {"data": {"class_path": f"{CMAPSSDataModule.__module__}.{CMAPSSDataModule.__name__}"}}
        )
        resume = "A checkpoint to carry on from, with its settings and in its folder."
        evaluate = "The checkpoint, or a folder: the newest best.ckpt under it."
        parser.add_argument(
            "--ckpt_path", type=str | None, help=evaluate if self.evaluates else resume
        )
        parser.add_argument(
            "--trust", type=bool, default=False, help="Let a checkpoint run code of its own choice."
        )
        parser.link_arguments("trust", "model.trust")
        parser.add_argument(
            "--run_name",
            type=str | None,
            help="The run's folder in default_root_dir. Null: a new one.",
        )
        parser.add_argument(
            "--cpu_bf16",
            type=bool,
            default=False,
            help="With a null precision, use bf16-mixed also on a CPU that has it. It pays for large networks only.",
        )
        if self.evaluates:
            parser.add_argument(
                "--output", type=str | None, help="A JSON file for the results, keyed by tag."
            )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        early = argparse.ArgumentParser(parser.prog, add_help=False, allow_abbrev=False)
        early.add_argument("--ckpt_path")
        early.add_argument("--trust", type=yaml.safe_load)
        given = early.parse_known_args(args)[0]
        if not given.ckpt_path:
            given = self.config = parser.parse_args(prepared(args, {}))
        if given.ckpt_path:
            resumes = not self.evaluates
            self.checkpoint = Checkpoint.read(
                given.ckpt_path, "last.ckpt" if resumes else "best.ckpt"
            )
            stored = (resume_config if resumes else evaluation_config)(
                self.checkpoint, given.trust is True
            )
            self.config = parser.parse_args(prepared(args, stored))
        seed = self.config.seed_everything
        require(0 <= seed < 2**32, f"seed_everything must be from 0 to {2**32 - 1}, not {seed}.")
        require(
            self.checkpoint or not self.evaluates,
            f"{self.command} needs --ckpt_path: a checkpoint or a run.",
        )

    def before_instantiate_classes(self) -> None:
        if self.checkpoint and self.evaluates:
            self.config.model.pretrained = self.checkpoint.path

    def instantiate_classes(self) -> None:
        try:
            self.config_init = self.parser.instantiate(self.config)
        except ValueError as error:  # the parser wraps a constructor's message in its own
            raise UserError(gist(str(error))) from error
        self.model, self.datamodule = self.config_init.model, self.config_init.data

    def dump(self) -> str:
        """The recipe as YAML that `--config` takes again."""
        config = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        launch = ("ckpt_path", "run_name", "trust", "output")
        return yaml.safe_dump(
            {name: value for name, value in config.items() if name not in launch}, sort_keys=False
        )
