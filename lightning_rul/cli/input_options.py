"""The `--data` options of the commands that read new rows with a trained model."""

from dataclasses import dataclass
from pathlib import Path

from lightning_rul.tables.file_format import FileFormat


@dataclass(frozen=True)
class InputOptions(FileFormat):
    """The tables beside the readings, as they stand now, if the model was trained with them.

    Args:
        failures: A row for each failure.
        overhauls: A row for each time that a unit or component was made as new.
        events: A row for each alarm or other event.
        attributes: A row for each machine.
    """

    failures: Path | None = None
    overhauls: Path | None = None
    events: Path | None = None
    attributes: Path | None = None
