"""A worker's job: the features of a few snapshots of one unit."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from lightning_rul.vibration.formats import UNREADABLE, reason_of
from lightning_rul.vibration.indicators import Indicators
from lightning_rul.vibration.notes import Notes
from lightning_rul.vibration.reader import Reader


class Batch(NamedTuple):
    """What came of some files."""

    rows: pd.DataFrame  # by time
    samples: pd.Series  # by time, each snapshot's length
    unread: list[tuple[Path, str]]  # the files without a row, and why
    notes: Notes


def measure(files: pd.Series, reader: Reader, indicators: Indicators) -> Batch:
    """The features of `files`, which are indexed by their time."""
    signals = {}
    unread = []
    for time, file in files.items():
        try:
            signals[time] = reader.read(file)
        except UNREADABLE as error:
            unread.append((file, reason_of(error)))

    notes = Notes()
    samples = pd.Series({time: signal.shape[1] for time, signal in signals.items()}, dtype=int)
    parts = []
    for _, alike in samples.groupby(samples):
        stacked = np.stack([signals[time] for time in alike.index])
        parts.append(_rows(stacked, files[alike.index], list(reader.channels), indicators, notes))
    return Batch(pd.concat(parts).sort_index() if parts else pd.DataFrame(), samples, unread, notes)


def _rows(
    signals: np.ndarray, files: pd.Series, channels: list[str], indicators: Indicators, notes: Notes
) -> pd.DataFrame:
    """A row for each of `files`, from their `signals` [files, channels, samples]."""
    is_whole = np.isfinite(signals).all(axis=2)
    # A level of 0 would pass for perfect health, so a dead sensor gives missing readings.
    is_dead = is_whole & (signals == signals[..., :1]).all(axis=2)
    for place, channel in enumerate(channels):
        notes.add(f"Features stay empty, as {channel} lacks samples", files[~is_whole[:, place]])
        notes.add(f"Features stay empty, as {channel} is constant", files[is_dead[:, place]])

    is_live = is_whole & ~is_dead
    if not is_live.any():
        return pd.DataFrame(index=files.index)
    features = indicators(signals[is_live])
    values = np.full((*is_live.shape, len(features)), np.nan)
    values[is_live] = np.column_stack(list(features.values()))
    columns = [f"{channel}_{name}" for channel in channels for name in features]
    return pd.DataFrame(values.reshape(len(files), -1), files.index, columns)
