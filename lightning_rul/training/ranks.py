"""Ending all ranks of a node once its first one has ended.

srun and torchrun see to that themselves. When Lightning starts the ranks, the first is the parent
of the others, and under NCCL they would wait for it, with their GPUs, for half an hour.
"""

import atexit
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import pytorch_lightning as pl

PARENT = "LIGHTNING_RUL_FIRST_RANK"  # its process id, for the ranks that it starts
SECONDS_BETWEEN_CHECKS = 0.5


def ending_together(trainer: pl.Trainer) -> AbstractContextManager[None]:
    """The context for a loop of `trainer`, in which no rank outlives the one that started it."""
    # Windows does not tell a process that its parent has ended, and it has no NCCL.
    if trainer.world_size == 1 or os.name != "posix":
        return nullcontext()
    if trainer.local_rank == 0:
        return _leading(trainer)
    return _following(int(os.environ[PARENT])) if PARENT in os.environ else nullcontext()


@contextmanager
def _leading(trainer: pl.Trainer) -> Iterator[None]:
    os.environ[PARENT] = str(os.getpid())
    try:
        yield
    except BaseException:
        # Closing NCCL at exit can wait for the other ranks. The latest handler runs before that.
        if trainer.strategy.launcher is not None:
            atexit.register(trainer.strategy.launcher.kill, signal.SIGKILL)
        raise
    finally:
        del os.environ[PARENT]


@contextmanager
def _following(parent: int) -> Iterator[None]:
    """Watch from a thread, because the main one may be stuck in a collective call."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(SECONDS_BETWEEN_CHECKS):
            if os.getppid() != parent:
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


class DieOnSigterm(pl.Callback):
    """On several ranks, SIGTERM ends the process at once.

    Lightning's handler starts a collective call in the middle of whichever one is running, and can
    hang. Nothing is lost by dying, because checkpoints are written atomically.
    """

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        if trainer.world_size > 1:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    on_validation_start = on_train_start
    on_test_start = on_train_start
