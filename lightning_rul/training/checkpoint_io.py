"""Checkpoint files that a kill leaves whole, and that are checked when they are read."""

import io
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning.plugins import TorchCheckpointIO
from torch.utils.serialization import config as serialization

from lightning_rul.common.files import atomic
from lightning_rul.common.loading import open_verified


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a sibling file and renames it.

    Lightning stages a checkpoint in the temporary folder. From there a move to another filesystem
    is a copy, which a kill can cut short. It also swallows a `PermissionError`.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with serialization.patch("save.compute_crc32", True):  # type: ignore[attr-defined]
            if "://" in str(path):  # an object store replaces a file in one step itself
                super().save_checkpoint(checkpoint, path, storage_options)
                return
            # Given a file, torch would turn "no space left" into a RuntimeError about offsets.
            buffer = io.BytesIO()
            torch.save(checkpoint, buffer)
        with atomic(path) as draft:
            draft.write_bytes(buffer.getbuffer())

    def load_checkpoint(
        self,
        path: Any,
        map_location: Callable[..., Any] | None = None,
        weights_only: bool | None = None,
    ) -> dict[str, Any]:
        """Load to the CPU and run no code, also from a URL, unless `weights_only` is False."""
        return torch.load(open_verified(path), "cpu", weights_only=weights_only is not False)
