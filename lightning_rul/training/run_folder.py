"""A run's folder: making one, finding it again, and reading its curves."""

import itertools
import re
from pathlib import Path

import pandas as pd

CONFIG = "config.yaml"
CHECKPOINTS = "checkpoints"


def new_folder(root: Path, name: str) -> Path:
    """Make `root/name_N` for the first free N. Making it is the claim, so runs that start together do not collide."""
    root.mkdir(parents=True, exist_ok=True)
    stem = re.sub(r"[^\w.-]+", "_", name)
    for number in itertools.count():
        try:
            (root / f"{stem}_{number}").mkdir()
        except FileExistsError:
            continue
        break
    return root / f"{stem}_{number}"


def folder_of(checkpoint: Path) -> Path | None:
    """The run folder that `checkpoint` lies in, if it is still in one."""
    folder = checkpoint.absolute().parent.parent
    return (
        folder
        if checkpoint.absolute().parent.name == CHECKPOINTS and (folder / CONFIG).is_file()
        else None
    )


def read_curves(folder: str | Path) -> dict[str, pd.Series]:
    """By tag, the values by step that TensorBoard shows for the run in `folder`."""
    from tensorboard.backend.event_processing.event_accumulator import SCALARS, EventAccumulator

    events = EventAccumulator(str(folder), size_guidance={SCALARS: 0}).Reload()
    points = {tag: events.Scalars(tag) for tag in events.Tags()[SCALARS]}
    return {
        tag: pd.Series([p.value for p in each], [p.step for p in each], name=tag)
        for tag, each in points.items()
    }
