"""Keeping a small network on one core."""

import os
from typing import Any

import pytorch_lightning as pl
import torch

from lightning_rul.callbacks.watched import watched

SMALL_STEP = 50_000_000  # parameters times rows in a batch; the default's is about 15 million


class OneThread(pl.Callback):
    """Trains on one thread if a step is small, unless OMP_NUM_THREADS says how many to use.

    More threads do not make such a step faster, and they make it many times slower once other work
    takes a core. The command line and a study's workers add this to their own processes. A program
    that imports this package gets it only by asking.
    """

    _threads_before: int | None = None

    def on_train_start(self, trainer: pl.Trainer, *_: Any) -> None:
        module = watched(trainer)
        rows = module.data.batch_size * module.network.window
        parameters = sum(parameter.numel() for parameter in module.network.parameters())
        if rows * parameters < SMALL_STEP and "OMP_NUM_THREADS" not in os.environ:
            self._threads_before = torch.get_num_threads()
            torch.set_num_threads(1)

    def on_train_end(self, *_: Any) -> None:
        if self._threads_before:
            torch.set_num_threads(self._threads_before)
            self._threads_before = None

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
