"""Logging every step without making the host wait for the device at every step."""

import contextlib
from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import TensorBoardLogger
from torch import Tensor

from lightning_rul.callbacks.watched import watched

BLOCK_STEPS = 50

# For each optimiser step, the records of its accumulated batches.
Steps = list[list[dict[str, Any]]]


class BlockLogger(pl.Callback, ABC):
    """Keeps the steps' outputs on the device, and logs a block at a time, each under its number.

    Ranks meet once a block. A block also ends with an epoch, before a validation or a save, and on
    a crash.
    """

    needs: str  # the entry of a step's record without which there is nothing to log

    def __init__(self) -> None:
        self.pending: dict[int, list[dict[str, Any]]] = defaultdict(list)
        self._step = 0

    @abstractmethod
    def measure(self, trainer: pl.Trainer, steps: Steps) -> dict[str, Tensor]:
        """By tag, the global batch's value at each of the `steps`. Every rank calls this."""

    def inspect(self, numbers: list[int], values: dict[str, list[float]]) -> None:
        """Called on every rank with a block's step numbers and values, once they are logged."""

    def flush(self, trainer: pl.Trainer) -> None:
        """Measure and log the finished steps."""
        numbers = [number for number in self.pending if number < trainer.global_step]
        if not numbers:
            return
        measured = self.measure(trainer, [self.pending.pop(number) for number in numbers])
        on_host = torch.stack([series.double() for series in measured.values()]).tolist()
        values = dict(zip(measured, on_host, strict=True))
        for logger in trainer.loggers:
            for index, number in enumerate(numbers):
                logger.log_metrics(
                    {tag: series[index] for tag, series in values.items()}, step=number
                )
        trainer.callback_metrics.update(
            {tag: torch.tensor(series[-1]) for tag, series in values.items()}
        )
        self.inspect(numbers, values)

    def on_train_batch_start(self, trainer: pl.Trainer, *_: Any) -> None:
        self._step = trainer.global_step

    def on_train_batch_end(self, trainer: pl.Trainer, _: Any, outputs: Any, *__: Any) -> None:
        if outputs and "loss" in outputs:  # a subclass may skip a step
            self.keep(trainer, watched(trainer).step_record | {"loss": outputs["loss"]})

    def keep(self, trainer: pl.Trainer, record: dict[str, Any]) -> None:
        """Add the `record` of the batch that has just ended."""
        if self.needs in record:
            self.pending[self._step].append(record)
        if trainer.global_step % BLOCK_STEPS == 0:
            self.flush(trainer)

    def on_validation_start(self, trainer: pl.Trainer, _: Any) -> None:
        self.flush(trainer)

    def on_train_epoch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        self.flush(trainer)

    def on_save_checkpoint(self, trainer: pl.Trainer, _: Any, checkpoint: dict[str, Any]) -> None:
        """Leave no step before the checkpoint unlogged: a resume starts after it."""
        self.flush(trainer)
        for logger in trainer.loggers:
            logger.save()
        if state := self.state_dict():
            checkpoint["callbacks"][self.state_key] = state

    def on_exception(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.world_size == 1:  # other ranks may be gone, and waiting for them would hang
            with contextlib.suppress(OSError, ValueError):  # the first error is the one to show
                self.flush(trainer)
        self.pending.clear()


def step_means(steps: Steps, name: str) -> Tensor:
    """[S, ...] This rank's output `name` at each step, averaged over accumulated batches."""
    if all(len(batches) == 1 for batches in steps):
        return torch.stack([batches[0][name] for batches in steps])
    return torch.stack(
        [torch.stack([batch[name] for batch in batches]).mean(0) for batches in steps]
    )


def tensorboards(trainer: pl.Trainer) -> list[Any]:
    """The `SummaryWriter`s that this rank may write to."""
    loggers = trainer.loggers if trainer.is_global_zero else []
    return [logger.experiment for logger in loggers if isinstance(logger, TensorBoardLogger)]
