"""Reusing a step's memory in the next step."""

import ctypes
import platform
from typing import Any

import pytorch_lightning as pl

# Parameters of glibc's mallopt(3).
TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4
KEEPING = {MMAP_MAX: 0, TRIM_THRESHOLD: -1}
# glibc cannot go back to adapting its thresholds. These are the ones at which it arrives with large tensors.
USUAL = {MMAP_MAX: 65_536, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 64 << 20}


class KeepMemory(pl.Callback):
    """Has glibc keep the memory that is freed during training on a CPU, and hand it back at the end.

    Otherwise each large tensor gets fresh pages from the kernel, which takes a fifth of a step of the book's network.
    """

    _keeping = False

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self._keeping = pl_module.device.type == "cpu" and platform.libc_ver()[0] == "glibc"
        if self._keeping:
            _set_allocator(KEEPING)

    def on_train_end(self, *_: Any) -> None:
        if self._keeping:
            _set_allocator(USUAL)
            self._keeping = False

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()


def _set_allocator(parameters: dict[int, int]) -> None:
    libc = ctypes.CDLL(None)
    for parameter, value in parameters.items():
        libc.mallopt(parameter, value)
    libc.malloc_trim(0)
