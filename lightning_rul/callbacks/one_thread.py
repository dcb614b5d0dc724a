"""Keeping a small network on one core."""

from typing import Any

import pytorch_lightning as pl
import torch

SMALL_STEP = 20_000_000  # parameters times rows in a batch; the default's is about 6 million


class OneThread(pl.Callback):
    """Trains on one thread if a step is small.

    More threads do not make such a step faster, and they make it many times slower once other work takes a core.
    """

    _before: int | None = None

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        rows = pl_module.data.batch_size * pl_module.network.window
        if rows * sum(parameter.numel() for parameter in pl_module.parameters()) < SMALL_STEP:
            self._before = torch.get_num_threads()
            torch.set_num_threads(1)

    def on_train_end(self, *_: Any) -> None:
        if self._before:
            torch.set_num_threads(self._before)
            self._before = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
