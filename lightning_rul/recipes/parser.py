"""The parser of a run's settings, which takes its options from the classes' signatures."""

from typing import NoReturn

import pandas as pd
from jsonargparse.typing import register_type
from pytorch_lightning.cli import LightningArgumentParser
from pytorch_lightning.trainer import Trainer

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.recipes.help import EvaluationHelp, FitHelp
from lightning_rul.training.module import DualTaskModule
from lightning_rul.training.trainer import TRAINER_DEFAULTS

FIT_USAGE = """\
%(prog)s --config amnl.yaml [--data.subset FD004] [--model.weight_fn.w_max 3] [options]
       %(prog)s --config fleet.yaml --data.table FILE [--data.failed_column NAME] [options]"""
EVALUATION_USAGE = "%(prog)s --ckpt_path CKPT [options]"
ABOUT = (
    "Options override the configs. Those of a class are under, say, --data.help FleetDataModule or "
    "--model.weight_fn.help Step. --trainer takes every option of Lightning's Trainer, "
    "and --model a subclass of DualTaskModule."
)
EVALUATIONS = ("validate", "test")


def _refuse_frame(value: object) -> NoReturn:
    raise ValueError("Give the path of a file or a folder.")


# As a class, it would let a table's name, or the file of that name, say what to import.
register_type(pd.DataFrame, deserializer=_refuse_frame, fail_already_registered=False)


def make_parser(
    command: str, module: type[DualTaskModule] = DualTaskModule
) -> LightningArgumentParser:
    """The parser of `fit`, `inspect`, `validate` or `test`. It raises `ArgumentError`."""
    evaluates = command in EVALUATIONS
    parser = LightningArgumentParser(
        prog=f"lightning-rul {command}",
        usage=EVALUATION_USAGE if evaluates else FIT_USAGE,
        description=ABOUT,
        formatter_class=EvaluationHelp if evaluates else FitHelp,
        exit_on_error=False,
    )
    parser.add_argument(
        "--config", action="config", help="A YAML file, or a shipped one's name. Several stack."
    )
    parser.add_argument(
        "--seed_everything",
        type=bool | int,
        default=0,
        help="Fixes the split of the units, the sampling and the first weights.",
    )
    parser.add_lightning_class_args(Trainer, "trainer")
    parser.add_class_arguments(
        module, "model", skip={"trust"}, fail_untyped=False, sub_configs=True
    )
    parser.add_lightning_class_args(WindowDataModule, "data", subclass_mode=True)
    parser.set_defaults({f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()})
    parser.set_defaults({"data": {"class_path": "lightning_rul.CMAPSSDataModule"}})
    # A subclass may have no such option, or a default of its own.
    if parser.get_defaults().get("model.backbone", False) is None:
        parser.set_defaults(
            {"model.backbone": {"class_path": "lightning_rul.backbones.EnsembleMLP"}}
        )

    to_evaluate = "The checkpoint, or a folder: the newest best.ckpt under it."
    to_resume = "A checkpoint to carry on from, with its settings and in its folder."
    parser.add_argument(
        "--ckpt_path", type=str | None, help=to_evaluate if evaluates else to_resume
    )
    parser.add_argument(
        "--trust", type=bool, default=False, help="Let a checkpoint run code of its own choice."
    )
    parser.add_argument(
        "--run_name", type=str | None, help="The run's folder in default_root_dir. Null: a new one."
    )
    parser.add_argument(
        "--cpu_bf16",
        type=bool,
        default=False,
        help="With a null precision, use bf16-mixed also on a CPU that has it. "
        "It pays for large networks only.",
    )
    if evaluates:
        parser.add_argument("--horizon", type=float | None, help="Short for --model.rule.horizon.")
        parser.add_argument(
            "--output", type=str | None, help="A JSON file for the results, keyed by tag."
        )
    elif command == "inspect":
        parser.add_argument("--output", type=str | None, help="A YAML file for a table's schema.")
    return parser
