"""Stopping when validation no longer improves."""

from typing import Any

import pytorch_lightning as pl

from lightning_rul.callbacks.watched import watched
from lightning_rul.errors import require


class UntilFlat(pl.Callback):
    """Ends a run once `val/rmse` has stopped falling. A run without a set length gets this.

    Unlike Lightning's `EarlyStopping`, it measures a gain as a share, so it suits any unit of time.

    Args:
        patience: The latest validations, which together must show a gain.
        gain: The share by which their best score must lie below the best before them.
    """

    def __init__(self, patience: int = 3, gain: float = 0.02) -> None:
        require(patience > 0 and gain > 0, "UntilFlat needs a patience and a gain above 0.")
        self.patience = patience
        self.gain = gain
        self.scores: list[float] = []
        self.scored_lives = 0  # the sum of their fingerprints

    @property
    def is_flat(self) -> bool:
        """Whether the latest validations have gained too little."""
        earlier = self.scores[: -self.patience]
        latest = self.scores[-self.patience :]
        return bool(earlier) and min(latest) >= (1 - self.gain) * min(earlier)

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        """A finished run stays finished, unless its data has changed."""
        provenance = watched(trainer).provenance
        lives = sum(provenance.training) + sum(provenance.validation)
        if lives != self.scored_lives:
            self.scores = []
        self.scored_lives = lives
        trainer.should_stop |= self.is_flat

    def on_validation_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            scores = watched(trainer).scores
            # While age alone predicts, only the network's own error shows whether it still learns.
            tag = "val/rmse" if scores.get("val/sensor_share", 1) else "val/rmse_unmixed"
            self.scores.append(scores[tag])
            trainer.should_stop |= self.is_flat

    def state_dict(self) -> dict[str, Any]:
        return {"scores": self.scores, "lives": self.scored_lives}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.scores = list(state_dict["scores"])
        self.scored_lives = state_dict["lives"]
