"""Lightning's ways to load a checkpoint, made safe for a file from elsewhere."""

import io
from pathlib import Path
from typing import IO, Any, Self

from lightning_fabric.utilities.cloud_io import get_filesystem

from lightning_rul.common.archive import verified


class SafeLoading:
    """For a Lightning module or data module. It stands before Lightning's class among the bases."""

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: str | Path | IO[bytes], *args: Any, **kwargs: Any
    ) -> Self:
        """As Lightning's, but the checksums must hold, and stored arguments stay plain values."""
        # A stored instantiator would import the classes that the stored arguments name.
        kwargs["_instantiator"] = None
        file = open_verified(checkpoint_path)
        return super().load_from_checkpoint(file, *args, **kwargs)  # type: ignore[misc]


def open_verified(source: str | Path | IO[bytes]) -> io.BytesIO:
    """The checkpoint at a path or URL, or in an open file, if its checksums hold."""
    if isinstance(source, str | Path):
        return verified(get_filesystem(source).cat_file(str(source)), source)
    return verified(source.read(), "The checkpoint")
