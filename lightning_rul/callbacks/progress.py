"""One progress bar for a whole fit."""

import math
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import ProgressBar
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from lightning_rul.callbacks.watched import watched


class FitProgress(ProgressBar):
    """Steps done and the latest validation RMSE, on standard error. A log gets a line an epoch."""

    def __init__(self) -> None:
        super().__init__()
        self.progress: Progress | None = None
        self.enabled = True

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: pl.Trainer, _: Any) -> None:
        if self.enabled:
            columns = *Progress.get_default_columns(), TimeElapsedColumn()
            self.progress = Progress(
                *columns, console=Console(stderr=True), refresh_per_second=4, transient=True
            )
            total = trainer.estimated_stepping_batches
            self.task = self.progress.add_task(
                "training", total=total if 0 < total < math.inf else None
            )
            self.progress.start()

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if self.progress:
            self.progress.update(self.task, completed=trainer.global_step)

    def on_validation_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if self.progress:
            rmse = watched(trainer).scores["val/rmse"]
            text = f"epoch {trainer.current_epoch + 1}, val/rmse {rmse:.4g}"
            self.progress.update(self.task, description=text)
            if not self.progress.console.is_terminal:
                self.progress.console.print(text)

    def on_train_end(self, *_: Any) -> None:
        if self.progress:
            self.progress.stop()
            self.progress = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
