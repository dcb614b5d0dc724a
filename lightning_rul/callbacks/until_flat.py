"""Stopping when validation no longer improves."""

import math
from typing import Any

import pytorch_lightning as pl

from lightning_rul.callbacks.watched import watched


class UntilFlat(pl.Callback):
    """Ends a run once `val/rmse` has stopped falling. A run without a set length gets this.

    Unlike Lightning's `EarlyStopping`, it measures a gain as a share, so it suits any unit of time.

    Args:
        patience: Validations in a row without a gain, at the least. A long run waits for a third
            of its length, because its gains come slowly.
        gain: The share by which the score must fall below that of the last gain.
    """

    def __init__(self, patience: int = 3, gain: float = 0.01) -> None:
        self.patience = patience
        self.gain = gain
        self.scores: list[float] = []

    @property
    def is_flat(self) -> bool:
        """Whether the latest validations have gained nothing."""
        best = math.inf
        gained_at = 0
        for number, score in enumerate(self.scores, 1):
            if score < (1 - self.gain) * best:
                best = score
                gained_at = number
        return len(self.scores) - gained_at >= max(self.patience, len(self.scores) // 3)

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        trainer.should_stop |= self.is_flat

    def on_validation_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self.scores.append(watched(trainer).scores["val/rmse"])
            trainer.should_stop |= self.is_flat

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self.scores}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.scores = list(state_dict["scores"])
