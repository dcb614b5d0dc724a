"""Timing a fit from the inside."""

import json
import time
from pathlib import Path

import pytorch_lightning as pl
import torch

from lightning_rul import fit
from lightning_rul.callbacks import OneThread
from lightning_rul.recipes.options import read_options
from lightning_rul.recipes.recipe import Recipe
from lightning_rul.training.trainer import quiet_lightning

WARM_UP = 5


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.time()


class Stopwatch(pl.Callback):
    """Times the training steps, less the first few, and notes each validation's time and RMSE.

    The RMSE leaves out windows that need padding, because rul-datasets has none.

    Args:
        output: A JSON file for the validations.
    """

    def __init__(self, output: Path | None = None) -> None:
        self.output = output
        self.seconds = 0.0
        self.since = None  # when the steps that are not yet counted began
        self.steps = 0
        self.windows = 0
        self.validations = []

    def on_train_start(self, *_) -> None:
        self.start = now()

    def on_train_batch_start(self, trainer, _, batch, index) -> None:
        if trainer.global_step >= WARM_UP:
            self.since = self.since or now()
            self.steps += 1
            self.windows += len(batch[0]) * trainer.world_size

    def on_validation_start(self, *_) -> None:
        if self.since:
            self.seconds += now() - self.since
            self.since = None

    def on_validation_end(self, trainer, module) -> None:
        if "val/mse" in trainer.callback_metrics:
            square = trainer.callback_metrics["val/mse"]
        else:
            outcomes = module.outcomes
            position = torch.arange(len(outcomes.life)) - torch.searchsorted(
                outcomes.life, outcomes.life
            )
            unpadded = position >= module.network.spec.window - 1
            square = (outcomes.prediction - outcomes.label)[unpadded].square().mean()
        self.validations.append((now(), square.sqrt().item()))
        if self.output:
            self.output.write_text(json.dumps(self.validations))


def timed_fit(*options: str) -> tuple[Stopwatch, pl.Trainer]:
    """What `lightning-rul fit` does with these options, in this process."""
    quiet_lightning()
    recipe = Recipe.read(read_options(options))
    recipe.seed_everything()
    watch = Stopwatch()
    callbacks = [OneThread(), watch]
    result = fit(*recipe.build(), cpu_bf16=recipe.settings.cpu_bf16, callbacks=callbacks)
    return watch, result.trainer
