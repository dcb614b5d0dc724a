"""`lightning-rul fit`."""

import signal
import sys
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import yaml
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lightning_rul.common import console
from lightning_rul.common.files import write_text
from lightning_rul.errors import require
from lightning_rul.training.arguments import RunCLI
from lightning_rul.training.checkpoints import BestAndLast
from lightning_rul.training.logger import RunLogger
from lightning_rul.training.parser import configs_first
from lightning_rul.training.progress import FitProgress
from lightning_rul.training.run_folder import CHECKPOINTS, CONFIG, folder_of, new_folder
from lightning_rul.training.stored_config import refuse_changes
from lightning_rul.training.summary import describe_run, next_commands
from lightning_rul.training.trainer import make_trainer


def main(args: list[str]) -> None:
    """Train, then show the best validation results and the next commands."""
    cli = RunCLI("fit", configs_first(args))
    try:
        trainer, saver = fit(cli)
    except SIGTERMException:  # Lightning's would exit with status 0
        sys.exit(128 + signal.SIGTERM)
    if (
        trainer.is_global_zero
        and cli.checkpoint
        and cli.checkpoint.content["global_step"] == trainer.global_step
    ):
        console.say("", "This run had finished already. To train on, raise --trainer.max_epochs.")
    if trainer.is_global_zero and saver:
        title = f"Validation of best.ckpt (epoch {saver.best_epoch + 1}): {cli.datamodule.label}"
        console.scores(title, saver.best_scores)
        console.say(
            "Next:",
            *(f"  {line}" for line in next_commands(Path(saver.best_model_path), cli.datamodule)),
        )


def inspect(args: list[str]) -> None:
    """Show what `fit` with these arguments would make of the data."""
    console.facts(RunCLI("inspect", configs_first(args)).datamodule.summary())


def fit(cli: RunCLI) -> tuple[pl.Trainer, BestAndLast | None]:
    """Train as `cli` says. The second result knows the best checkpoint, unless none is saved."""
    settings, model, data, checkpoint = (
        cli.config_init.trainer,
        cli.model,
        cli.datamodule,
        cli.checkpoint,
    )
    require(
        settings.max_epochs != 0 and settings.max_steps != 0,
        "trainer.max_epochs and max_steps must not be 0.",
    )
    trainer = make_trainer(cli, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    folder = Path(
        settings.default_root_dir
    )  # only the first rank writes, so only it needs the run's own
    model.config = yaml.safe_load(cli.dump())
    if checkpoint:
        refuse_changes(checkpoint, model.config["model"])
    if trainer.is_global_zero:
        # Bad data then ends the run before it has a folder or other ranks.
        data.prepare_data()
        if checkpoint:
            model.restore(checkpoint, data)
        else:
            model.build(data)
        console.facts(describe_run(trainer, model, data))
        if not settings.fast_dev_run:
            folder = _open_folder(cli)
    saver = None
    if settings.enable_checkpointing is not False and not settings.fast_dev_run:
        saver = BestAndLast(folder / CHECKPOINTS)
    own = [
        saver,
        FitProgress() if settings.enable_progress_bar is not False else None,
        _DieOnSigterm(),
    ]
    trainer.callbacks += [callback for callback in own if callback]  # type: ignore[attr-defined]
    if settings.logger is not False and not settings.fast_dev_run:
        others = [] if settings.logger in (None, True) else settings.logger
        first_step = checkpoint.content["global_step"] if checkpoint else 0
        trainer.loggers = [
            RunLogger(folder, first_step),
            *(others if isinstance(others, list) else [others]),
        ]
    trainer.fit(model, datamodule=data, ckpt_path=checkpoint.path if checkpoint else None)
    return trainer, saver


def _open_folder(cli: RunCLI) -> Path:
    """The folder of the resumed run, the one that the user named, or a new one, with this run's config in it."""
    root, name = Path(cli.config.trainer.default_root_dir).expanduser(), cli.config.run_name
    folder, config = folder_of(cli.checkpoint.path) if cli.checkpoint else None, CONFIG
    if cli.checkpoint and folder and (name is None or folder.resolve() == (root / name).resolve()):
        config = f"config_from_step_{cli.checkpoint.content['global_step']}.yaml"
    elif name is None:
        folder = new_folder(root, cli.datamodule.label)
    else:
        folder = root / name
        last = folder / CHECKPOINTS / "last.ckpt"
        require(
            not last.exists(),
            f"{folder} holds a run. Choose another --run_name, or resume: --ckpt_path {last}",
        )
    write_text(folder / config, cli.dump())
    return folder


class _DieOnSigterm(pl.Callback):
    """On several ranks, SIGTERM ends the process at once.

    Lightning's handler starts a collective call in the middle of whichever one is running, and can hang. Nothing is
    lost by dying: checkpoints are written atomically.
    """

    def on_train_start(self, trainer: pl.Trainer, _: Any) -> None:
        if trainer.world_size > 1:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
