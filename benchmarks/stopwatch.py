"""Timing a fit from the inside."""

import json
import time
from pathlib import Path

import pytorch_lightning as pl
import torch

from lightning_rul.training.arguments import RunCLI
from lightning_rul.training.fit import fit

WARM_UP = 5


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.time()


class Stopwatch(pl.Callback):
    """Times the training steps, less the first few, and notes the time and the RMSE of each validation.

    The RMSE leaves out windows that need padding, because rul-datasets has none.

    Args:
        output: A JSON file for the validations.
    """

    def __init__(self, output: Path | None = None) -> None:
        self.output, self.seconds, self.steps, self.windows, self.validations = (
            output,
            0.0,
            0,
            0,
            [],
        )

    def on_train_start(self, *_) -> None:
        self.start = now()

    def on_train_batch_start(self, trainer, _, batch, index) -> None:
        if index == (0 if trainer.current_epoch else WARM_UP):
            self.since = now()
        if trainer.global_step >= WARM_UP:
            self.steps, self.windows = (
                self.steps + 1,
                self.windows + len(batch[0]) * trainer.world_size,
            )

    def on_validation_start(self, *_) -> None:
        self.seconds += now() - self.since

    def on_validation_end(self, trainer, module) -> None:
        if "val/mse" in trainer.callback_metrics:
            square = trainer.callback_metrics["val/mse"]
        else:
            outcomes = module.outcomes
            position = torch.arange(len(outcomes.life)) - torch.searchsorted(
                outcomes.life, outcomes.life
            )
            unpadded = position >= module.network.layout.window - 1
            square = (outcomes.prediction - outcomes.label)[unpadded].square().mean()
        self.validations.append((now(), square.sqrt().item()))
        if self.output:
            self.output.write_text(json.dumps(self.validations))


def timed_fit(*options: str) -> tuple[Stopwatch, pl.Trainer]:
    """What `lightning-rul fit` does with these options, in this process."""
    cli, watch = RunCLI("fit", list(options)), Stopwatch()
    cli.config_init.trainer.callbacks = [*(cli.config_init.trainer.callbacks or []), watch]
    return watch, fit(cli)[0]
