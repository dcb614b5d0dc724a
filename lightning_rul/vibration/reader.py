"""Reading one unit's snapshots. What they hold is found once, from a typical one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median_high

import numpy as np

from lightning_rul.errors import UserError, require
from lightning_rul.vibration.channels import find_channels, plain_name
from lightning_rul.vibration.folders import Unit
from lightning_rul.vibration.formats import UNREADABLE, Format, Snapshot, reason_of
from lightning_rul.vibration.notes import Notes

FILES_TRIED = 9


@dataclass(frozen=True)
class Reader:
    """Reads the channels of the files that are laid out like a typical one."""

    format: Format
    channels: dict[str, int]  # each one's place among the columns
    header: bytes
    width: int
    samples: int

    def read(self, file: Path) -> np.ndarray:
        """[channels, samples] The signals in `file`."""
        columns, _, header, ends_in_mid_line = self.format.read(file)
        # The last number could be 1.5 in place of 1.5e-03.
        require(not ends_in_mid_line or columns.shape[1] >= self.samples, "it is cut short")
        require(
            header == self.header and len(columns) == self.width,
            "its columns differ from those of the unit's first files",
        )
        signals = columns[list(self.channels.values())]
        require(np.isfinite(signals).any(), "it holds no numbers")
        return signals


def reader_for(
    unit: Unit, sample_rate: float, wanted: Sequence[str] | None, notes: Notes
) -> Reader:
    """The reader of `unit`'s `wanted` channels. None: of all that are vibration."""
    form, typical = _typical_snapshot(unit, sample_rate)
    channels, others = find_channels(typical, form.names, sample_rate)
    if wanted:
        present = channels | others
        channels = {name: present[name] for name in map(plain_name, wanted) if name in present}
        require(
            channels,
            f"{unit.name} has none of the --channels {', '.join(wanted)}. "
            f"Its columns are {', '.join(present)}.",
        )
    elif others:
        notes.add(f"Left out {', '.join(others)}, as clocks, text or empty", [unit.name])
    require(
        channels,
        f"The snapshots of {unit.name} have no column of vibration, only {', '.join(others)}. "
        "Choose other files with --pattern, or name a column with --channels.",
    )
    return Reader(form, channels, typical.header, *typical.columns.shape)


def _typical_snapshot(unit: Unit, sample_rate: float) -> tuple[Format, Snapshot]:
    """One of the first files, so that later ones change nothing. A damaged one has an odd size."""
    files = list(islice((file for file in unit.files if file.stat().st_size), FILES_TRIED))
    require(files, f"The snapshots of {unit.name} are empty, such as {unit.files.iloc[0]}.")
    usual_size = median_high(file.stat().st_size for file in files)
    failures = []
    for file in sorted(files, key=lambda file: abs(file.stat().st_size - usual_size)):
        try:
            form = Format.of(file, sample_rate)
            return form, form.read(file)
        except UNREADABLE as error:
            failures.append(f"{file} is no snapshot: {reason_of(error)}.")
    raise UserError(f"{failures[0]} Mend the files of {unit.name}, or choose with --pattern.")
