"""A user's `ModelCheckpoint` beside the run's best.ckpt and last.ckpt."""

from pathlib import Path

from pytorch_lightning.callbacks import ModelCheckpoint

from lightning_rul.model.checkpoint import BEST, LAST


def place_beside(saver: ModelCheckpoint, folder: Path) -> None:
    """Make `saver` write to `folder` unless it has its own, and there leave the two names free."""
    folder = folder.resolve()
    if saver.dirpath is None:
        saver.dirpath = str(folder)
    if Path(saver.dirpath) == folder:
        saver.CHECKPOINT_NAME_LAST = _free_name(saver.CHECKPOINT_NAME_LAST)
        if saver.filename:
            saver.filename = _free_name(saver.filename)


def _free_name(stem: str) -> str:
    is_taken = f"{stem.lower()}.ckpt" in (BEST, LAST)  # some filesystems ignore the case
    return f"{stem}-own" if is_taken else stem
