"""Writing a file so that it is either whole or unchanged."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lightning_rul.errors import require


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a sibling of `path` to write to. It replaces `path` if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_output(output: str | Path, suffix: str, *inputs: str | Path) -> None:
    """Refuse an `output` that is a folder, one of the `inputs`, or of another kind of file."""
    output = Path(output)
    require(not output.is_dir(), f"--output {output} is a folder. Give the name of a file.")
    for path in map(Path, inputs):
        same = output.exists() and path.exists() and output.samefile(path)
        require(not same, f"--output {output} would overwrite an input. Give another name.")
    require(
        output.suffix.lower() in ("", suffix),
        f"This writes {suffix[1:].upper()}, so --output must end in {suffix}, not {output.suffix}.",
    )


def write_text(path: str | Path, text: str) -> None:
    """Write `text` to `path` atomically."""
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")
