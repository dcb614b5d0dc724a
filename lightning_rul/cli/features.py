"""The command that turns raw vibration into a table."""

from functools import partial
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from lightning_rul.cli import console
from lightning_rul.cli.command import command
from lightning_rul.common.files import atomic, check_output
from lightning_rul.errors import require
from lightning_rul.tables.spreadsheet import write_csv
from lightning_rul.vibration.folders import find_units
from lightning_rul.vibration.indicators import BANDS, Indicators
from lightning_rul.vibration.notes import Notes, some_of
from lightning_rul.vibration.table import feature_table
from lightning_rul.vibration.times import has_time

TIMES = {
    "cycle": "the number in each file's name; --interval makes it a time",
    "time": "the number in each file's name, times --interval",
    "timestamp": "the date in each file's name",
}


@command
def features(
    input: Path,
    sample_rate: float,
    output: Path,
    interval: float | None = None,
    pattern: str | None = None,
    channels: list[str] | None = None,
    bands: int | list[float] = BANDS,
    envelope_band: tuple[float, float] | None = None,
    fault_frequencies: dict[str, float] | None = None,
    workers: int | None = None,
) -> None:
    """Write a row of level, shape, band and envelope features for each snapshot of vibration.

    Args:
        input: One unit's folder of snapshots, or a folder with such folders at any depth.
        sample_rate: The samples per second, in Hz.
        output: The Parquet or CSV file to write.
        interval: The time between numbered snapshots, in the unit that the RUL should have.
            Null: time counts in snapshots.
        pattern: The snapshots' names, such as 'acc_*.csv'. Null: each folder's main series.
        channels: The channels to use, such as [ch1,ch2]. Null: each column that is no clock.
        bands: How many equal bands divide the spectrum, or their edges in Hz: [10,1000,5000].
        envelope_band: The resonance to demodulate, in Hz: [2000,8000]. Null: all above a
            sixteenth of the sample rate.
        fault_frequencies: Adds the envelope's amplitude at each, in Hz: '{outer: 168, inner: 222}'.
        workers: How many snapshots are measured at once. Null: one for each core.
    """
    suffix = output.suffix.lower()
    require(suffix in (".parquet", ".csv"), f"--output {output} must end in .parquet or .csv.")
    indicators = Indicators(sample_rate, bands, envelope_band, fault_frequencies or {})
    notes = Notes()
    units = find_units(input, pattern, notes)
    # Also the skipped files of a series, such as temperatures, are the user's raw data.
    folders = [unit.files.iloc[0].parent for unit in units]
    recorded = (file for folder in folders for file in folder.iterdir() if has_time(file))
    check_output(output, suffix, *recorded)

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("measuring", total=sum(len(unit.files) for unit in units))
        advance = partial(progress.advance, task)
        table = feature_table(units, indicators, interval, channels, workers, notes, advance)

    if suffix == ".csv":
        write_csv(table, output)
    else:
        with atomic(output) as draft:
            table.to_parquet(draft, index=False)
    _describe(table)
    console.say(*notes.lines(), f"Wrote {len(table):,} rows to {output}.")


def _describe(table: pd.DataFrame) -> None:
    counts = table.groupby("unit", sort=False).size()
    time_column = table.columns[1]
    channels = [name.removesuffix("_rms") for name in table if name.endswith("_rms")]
    console.facts(
        {
            "units": some_of([f"{unit} ({rows:,} rows)" for unit, rows in counts.items()]),
            time_column: TIMES[time_column],
            "channels": ", ".join(channels),
            "features": str(table.shape[1] - 2),
        }
    )
