"""`best.ckpt` and `last.ckpt`."""

import math
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import Checkpoint

MONITOR = "val/rmse"


class BestAndLast(Checkpoint):
    """After each epoch saves `last.ckpt` and, if `val/rmse` is the lowest yet, `best.ckpt` before it.

    With Lightning's `ModelCheckpoint`, `last.ckpt` lags behind a monitored run, and a run folder that was moved forgets
    its best score.
    """

    def __init__(self, folder: Path) -> None:
        self.best_model_path, self.last_model_path = (
            str(folder / "best.ckpt"),
            str(folder / "last.ckpt"),
        )
        self.best_scores: dict[str, float] = {}
        self.best_epoch = 0
        self.validation: list[int] = []  # the marks of the lives that were scored

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        """Forget the best score on a resume away from its folder, or with other validation rows."""
        before, self.validation = self.validation, pl_module.data.describe()["validation"]
        if (
            not trainer.strategy.broadcast(Path(self.best_model_path).exists())
            or before != self.validation
        ):
            self.best_scores = {}

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        scores = pl_module.scores if pl_module.scores_step == trainer.global_step else {}
        if not self.best_scores or scores.get(MONITOR, math.inf) < self.best_scores[MONITOR]:
            self.best_scores, self.best_epoch = scores, trainer.current_epoch
            trainer.save_checkpoint(self.best_model_path, weights_only=False)
        trainer.save_checkpoint(self.last_model_path, weights_only=False)

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self.best_scores, "epoch": self.best_epoch, "validation": self.validation}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_scores, self.best_epoch = state_dict["scores"], state_dict["epoch"]
        self.validation = state_dict["validation"]
