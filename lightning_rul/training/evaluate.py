"""Scoring a trained model on its validation units, or on the test units."""

import os
from typing import Literal

import pytorch_lightning as pl

from lightning_rul.callbacks.hyperparameters import replace_row
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.training.logger import RunLogger
from lightning_rul.training.module import DualTaskModule
from lightning_rul.training.ranks import ending_together
from lightning_rul.training.run_folder import folder_of
from lightning_rul.training.trainer import TrainerOptions, make_trainer

Stage = Literal["validate", "test"]


def evaluate(
    model: DualTaskModule,
    checkpoint: Checkpoint,
    data: WindowDataModule,
    stage: Stage,
    trainer_options: TrainerOptions,
) -> pl.Trainer:
    """Run the `stage` on the `checkpoint`. The results are `model.scores` and `model.outcomes`."""
    if not hasattr(model, "network"):  # or a new one would be built for `data` first
        model.pretrained = checkpoint.path
    trainer = make_trainer(trainer_options, cpu_bf16=False)
    loop = trainer.validate if stage == "validate" else trainer.test
    with ending_together(trainer):
        loop(model, datamodule=data, ckpt_path=checkpoint.path, verbose=False)
    return trainer


def log_test_scores(checkpoint: Checkpoint, scores: dict[str, float]) -> None:
    """Add `scores` to the TensorBoard events of the checkpoint's run, if that can take them."""
    folder = folder_of(checkpoint.path)
    if folder and os.access(folder, os.W_OK):
        logger = RunLogger(folder)
        logger.log_metrics(scores, checkpoint.step - 1)
        replace_row([logger], checkpoint.module.scores | scores, checkpoint.step - 1)
        logger.finalize("finished")
