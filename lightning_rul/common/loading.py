"""Lightning's ways to load a checkpoint, made safe for a file from elsewhere."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any, Self

import torch
from lightning_fabric.utilities.cloud_io import get_filesystem

from lightning_rul.common.archive import verified


class SafeLoading:
    """For a Lightning module or data module. It stands before Lightning's class among the bases."""

    @classmethod
    def stored_arguments(cls, content: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
        """The arguments that a checkpoint with this `content` has, beside those `given`."""
        return {}

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: str | Path | IO[bytes], *args: Any, **kwargs: Any
    ) -> Self:
        """As Lightning's, with the arguments that trained it. The file's checksums must hold."""
        file = open_verified(checkpoint_path)
        content = torch.load(file, "cpu", weights_only=kwargs.get("weights_only") is not False)
        file.seek(0)
        # What `save_hyperparameters` kept may have been changed since, and Lightning passes it on.
        saved = content.get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {})  # type: ignore[attr-defined]
        kwargs |= cls.stored_arguments(content, kwargs.keys() | saved.keys())
        # A stored instantiator would import the classes that the stored arguments name.
        kwargs["_instantiator"] = None
        return super().load_from_checkpoint(file, *args, **kwargs)  # type: ignore[misc]


def open_verified(source: str | Path | IO[bytes]) -> io.BytesIO:
    """The checkpoint at a path or URL, or in an open file, if its checksums hold."""
    if isinstance(source, str | Path):
        return verified(get_filesystem(source).cat_file(str(source)), source)
    return verified(source.read(), "The checkpoint")
