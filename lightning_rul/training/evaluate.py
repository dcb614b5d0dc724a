"""`lightning-rul validate` and `lightning-rul test`."""

import json
import os

import pytorch_lightning as pl

from lightning_rul.common import console
from lightning_rul.common.files import check_output, write_text
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.tables.schema import Schema
from lightning_rul.training.arguments import RunCLI
from lightning_rul.training.logger import RunLogger
from lightning_rul.training.parser import configs_first
from lightning_rul.training.run_folder import folder_of
from lightning_rul.training.trainer import make_trainer


def validate(args: list[str]) -> None:
    """Score a checkpoint on every window of its validation units."""
    _evaluate(RunCLI("validate", configs_first(args)))


def test(args: list[str]) -> None:
    """Score a checkpoint on the test units."""
    _evaluate(RunCLI("test", configs_first(args)))


def score(cli: RunCLI, command: str) -> pl.Trainer:
    """Run the `command` loop, which leaves its results in `cli.model`."""
    trainer = make_trainer(cli, logger=False, enable_progress_bar=False, enable_checkpointing=False)
    getattr(trainer, command)(cli.model, datamodule=cli.datamodule, verbose=False)
    return trainer


def log_test(checkpoint: Checkpoint, scores: dict[str, float]) -> None:
    """Add the test `scores` to the TensorBoard events of the checkpoint's run, if it lies in one that can take them."""
    folder = folder_of(checkpoint.path)
    if folder and os.access(folder, os.W_OK):
        logger = RunLogger(folder)
        logger.log_metrics(scores, checkpoint.content["global_step"] - 1)
        logger.finalize("finished")


def _evaluate(cli: RunCLI) -> None:
    checkpoint, data, output = cli.checkpoint, cli.datamodule, cli.config.output
    assert checkpoint is not None
    data.schema = Schema(
        **checkpoint["source"]["schema"]
    )  # so a test table needs no training table
    if output:
        check_output(output, ".json", *checkpoint.files(), *data.files())
    if not score(cli, cli.command).is_global_zero:
        return
    scores, source = cli.model.scores, checkpoint["source"]
    trained_on = "" if data.label == source["name"] else f", trained on {source['name']}"
    console.scores(f"{checkpoint.path}: {data.label}{trained_on}", scores)
    if cli.command == "test" and not trained_on:
        log_test(checkpoint, scores)
    if output:
        label = {"simulated": True} if data.simulated or source["simulated"] else {}
        write_text(output, json.dumps(scores | label, indent=2) + "\n")
