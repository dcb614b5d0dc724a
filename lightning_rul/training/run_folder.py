"""A run's folder: claiming one, finding it again, and reading its curves."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from lightning_rul.errors import UserError
from lightning_rul.model.checkpoint import BEST, LAST

CONFIG = "config.yaml"
CHECKPOINTS = "checkpoints"
LOCK = ".fit.lock"


def new_folder(root: Path, name: str) -> Path:
    """Make `root/name_N` for the first free N. Of runs that start together, only one makes each."""
    root.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w.-]+", "_", name)
    for number in itertools.count():
        folder = root / f"{stem}_{number}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep every other fit out of `folder`. The claim ends with the process, however that dies."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise UserError(
            f"Another fit is writing to {folder}. Wait for it, or choose another --run_name."
        ) from error
    try:
        yield
    finally:
        lock.release()


def holds_run(folder: Path) -> bool:
    """Whether a run has saved a checkpoint of its own in `folder`."""
    return any((folder / CHECKPOINTS / name).exists() for name in (BEST, LAST))


def folder_of(checkpoint: Path) -> Path | None:
    """The run folder that `checkpoint` lies in, if it is still in one."""
    parent = checkpoint.absolute().parent
    if parent.name == CHECKPOINTS and (parent.parent / CONFIG).is_file():
        return parent.parent
    return None


def read_curves(folder: str | Path) -> dict[str, pd.Series]:
    """By tag, the values by step that TensorBoard shows for the run in `folder`."""
    from tensorboard.backend.event_processing.event_accumulator import SCALARS, EventAccumulator

    events = EventAccumulator(str(folder), size_guidance={SCALARS: 0}).Reload()
    curves = {}
    for tag in events.Tags()[SCALARS]:
        points = events.Scalars(tag)
        steps = [point.step for point in points]
        curves[tag] = pd.Series([point.value for point in points], steps, name=tag)
    return curves
