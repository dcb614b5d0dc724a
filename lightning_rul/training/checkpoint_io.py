"""Writing checkpoints so that a kill at any moment leaves a whole one."""

import io
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning.plugins import TorchCheckpointIO

from lightning_rul.common.files import atomic


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a sibling file and renames it.

    Lightning stages a checkpoint in the temporary folder, from where a move to another filesystem is a copy that a kill
    can cut short. It also swallows a `PermissionError`.
    """

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        if "://" in str(path):  # an object store replaces a file in one step itself
            return super().save_checkpoint(checkpoint, path, storage_options)
        buffer = io.BytesIO()
        torch.save(
            checkpoint, buffer
        )  # to a file, torch would turn "no space left" into a RuntimeError about offsets
        with atomic(path) as draft:
            draft.write_bytes(buffer.getbuffer())

    def load_checkpoint(
        self,
        path: Any,
        map_location: Callable[..., Any] | None = None,
        weights_only: bool | None = None,
    ) -> dict[str, Any]:
        """Load to the CPU and run no code, also from a URL, unless `weights_only` is False."""
        return super().load_checkpoint(path, lambda storage, _: storage, weights_only is not False)
