"""`best.ckpt` and `last.ckpt`."""

import math
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from lightning_rul.callbacks.hyperparameters import log_row, replace_row
from lightning_rul.callbacks.watched import watched
from lightning_rul.model.checkpoint import BEST, LAST

MONITOR = "val/rmse"


class BestAndLast(pl.callbacks.Checkpoint):
    """Saves `best.ckpt` whenever `val/rmse` is the lowest yet, and `last.ckpt` after each epoch.

    With Lightning's `ModelCheckpoint`, `last.ckpt` lags behind a monitored run, and a run folder
    that was moved forgets its best score.
    """

    def __init__(self, folder: Path, was_tested: bool = False) -> None:
        self.was_tested = was_tested
        self.best_model_path = str(folder / BEST)
        self.last_model_path = str(folder / LAST)
        self.best_scores: dict[str, float] = {}
        self.best_epoch = 0
        self.scored_lives: list[int] = []  # their fingerprints

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        """Forget the best score on a resume away from its folder, or with other validation rows."""
        provenance = watched(trainer).provenance
        validation_lives = provenance.validation or provenance.training
        best_is_here = trainer.strategy.broadcast(Path(self.best_model_path).exists())
        if not best_is_here or validation_lives != self.scored_lives:
            self.best_scores = {}
        self.scored_lives = validation_lives
        if self.was_tested:  # the HParams tab then shows weights that this run leaves behind
            replace_row(trainer.loggers, self.best_scores, trainer.global_step)

    def on_validation_end(self, trainer: pl.Trainer, *_: Any) -> None:
        """An epoch's last validation waits for the epoch's end, from which a run can carry on."""
        is_training = trainer.state.fn == "fit" and not trainer.sanity_checking
        if is_training and not trainer.is_last_batch:
            self._save_if_best(trainer)

    def on_train_epoch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        self._save_if_best(trainer)
        trainer.save_checkpoint(self.last_model_path, weights_only=False)

    def _save_if_best(self, trainer: pl.Trainer) -> None:
        """Until there is a score, the latest weights are the best."""
        scores = watched(trainer).validated
        if not self.best_scores or scores.get(MONITOR, math.inf) < self.best_scores[MONITOR]:
            self.best_scores = scores
            self.best_epoch = trainer.current_epoch
            log_row(trainer.loggers, scores, trainer.global_step - 1)
            trainer.save_checkpoint(self.best_model_path, weights_only=False)

    def state_dict(self) -> dict[str, Any]:
        return {
            "scores": self.best_scores,
            "epoch": self.best_epoch,
            "validation": self.scored_lives,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_scores = state_dict["scores"]
        self.best_epoch = state_dict["epoch"]
        self.scored_lives = state_dict["validation"]
