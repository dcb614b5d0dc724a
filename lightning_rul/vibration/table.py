"""Measuring every snapshot, in parallel, and joining the rows into one table."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from lightning_rul.errors import UserError, require
from lightning_rul.vibration.batches import Batch, measure
from lightning_rul.vibration.channels import plain_name
from lightning_rul.vibration.folders import Unit, find_units
from lightning_rul.vibration.indicators import BANDS, Indicators
from lightning_rul.vibration.notes import Notes
from lightning_rul.vibration.reader import Reader, reader_for

# A call of SciPy costs as much as several short snapshots, so each call takes many.
SAMPLES_PER_BATCH = 500_000


def vibration_features(
    folder: str | Path,
    sample_rate: float,
    *,
    interval: float | None = None,
    pattern: str | None = None,
    channels: Sequence[str] | None = None,
    bands: int | Sequence[float] = BANDS,
    envelope_band: tuple[float, float] | None = None,
    fault_frequencies: Mapping[str, float] | None = None,
    workers: int | None = None,
) -> pd.DataFrame:
    """A row of level, shape, band and envelope features for each snapshot under `folder`.

    The parameters are the options of `lightning-rul features`. Its notes come as warnings.
    """
    indicators = Indicators(sample_rate, bands, envelope_band, fault_frequencies or {})
    notes = Notes()
    units = find_units(Path(folder), pattern, notes)
    table = feature_table(units, indicators, interval, channels, workers, notes)
    for line in notes.lines():
        warnings.warn(line, stacklevel=2)
    return table


def feature_table(
    units: list[Unit],
    indicators: Indicators,
    interval: float | None,
    channels: Sequence[str] | None,
    workers: int | None,
    notes: Notes,
    advance: Callable[[int], None] = lambda files: None,
) -> pd.DataFrame:
    """The rows of `units`. `advance` hears how many more files are done."""
    require(workers is None or workers > 0, "--workers must be at least 1.")
    time_column = _time_column(units, interval)
    readers = [reader_for(unit, indicators.sample_rate, channels, notes) for unit in units]
    _compare_channels(units, readers, channels or (), notes)
    jobs = [
        (unit, files, reader)
        for unit, reader in zip(units, readers, strict=True)
        for files in _split(unit.files, reader)
    ]
    # Parsing and transforms release the GIL, and a process would first import SciPy and pandas.
    parallel = Parallel(workers or -1, return_as="generator", prefer="threads")
    results = parallel(delayed(measure)(files, reader, indicators) for _, files, reader in jobs)
    batches: dict[str, list[Batch]] = {unit.name: [] for unit in units}
    for (unit, files, _), batch in zip(jobs, results, strict=True):
        batches[unit.name].append(batch)
        advance(len(files))

    rows = {unit.name: _rows_of(unit, batches[unit.name], notes) for unit in units}
    table = pd.concat(rows, names=["unit", time_column]).copy().reset_index()
    require(table.shape[1] > 2, "No snapshot shows any vibration.\n" + "\n".join(notes.lines()))
    if interval:
        table[time_column] *= interval
    return table


def _time_column(units: list[Unit], interval: float | None) -> str:
    """A name for each kind of time, so that a model of one kind is not given another unnoticed."""
    require(interval is None or 0 < interval < math.inf, "--interval must be above 0.")
    dated = [unit.name for unit in units if unit.is_dated]
    numbered = [unit.name for unit in units if not unit.is_dated]
    if dated and numbered:
        raise UserError(
            f"The files of {dated[0]} are named by date and those of {numbered[0]} by number, "
            "which give no common time. Make a table of each kind."
        )
    if dated:
        require(interval is None, "The files' names give their dates, so leave out --interval.")
        return "timestamp"
    return "time" if interval else "cycle"


def _compare_channels(
    units: list[Unit], readers: list[Reader], wanted: Sequence[str], notes: Notes
) -> None:
    found = dict.fromkeys(name for reader in readers for name in reader.channels)
    unknown = [name for name in wanted if plain_name(name) not in found]
    require(not unknown, f"No unit has the channel {', '.join(unknown)}.")
    for unit, reader in zip(units, readers, strict=True):
        if absent := [name for name in found if name not in reader.channels]:
            notes.add(f"Without {', '.join(absent)}, whose features stay empty", [unit.name])


def _split(files: pd.Series, reader: Reader) -> list[pd.Series]:
    size = max(1, SAMPLES_PER_BATCH // (reader.samples * len(reader.channels)))
    return [files.iloc[start : start + size] for start in range(0, len(files), size)]


def _rows_of(unit: Unit, batches: list[Batch], notes: Notes) -> pd.DataFrame:
    """The unit's rows by time, with notes on what its record lacks."""
    unread = [failure for batch in batches for failure in batch.unread]
    if len(unread) > len(unit.files) / 2:
        file, reason = unread[0]
        raise UserError(f"Most files of {unit.name} cannot be read, such as {file}: {reason}.")
    for file, reason in unread:
        notes.add(f"Skipped, as {reason}", [file])
    for batch in batches:
        notes.include(batch.notes)

    samples = pd.concat(batch.samples for batch in batches if len(batch.samples))
    is_short = samples < 0.9 * samples.median()
    notes.add("Used, though shorter than the unit's others", unit.files[samples.index[is_short]])
    if not unit.is_dated:
        numbers = unit.files.index
        steps = np.diff(numbers)
        # Numbers such as seconds since 1970 have uneven steps, and no gaps to speak of.
        if len(steps) and steps.min() == 1:
            gaps = (f"{unit.name} after {number}" for number in numbers[:-1][steps > 1])
            notes.add("Numbers are missing, and count as time", gaps)
    return pd.concat(batch.rows for batch in batches if len(batch.rows))
