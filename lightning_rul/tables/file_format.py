"""What a file does not show of itself, and how large it may be."""

from dataclasses import dataclass
from typing import Literal

from lightning_rul.errors import require

MAX_CELLS = 300_000_000  # about 8 GB in memory
DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class FileFormat:
    """What a user can say about a file that it does not show itself.

    Args:
        sheet: The sheet of a workbook with several.
        encoding: The encoding of a text file, if its names come out garbled.
        decimal: The decimal mark, if the table has only numbers like 1,234.
        day_first: Whether 01/02/2024 is the first of February. Null: as the table shows, else as in
            training.
        unit_column: The column or columns that name the machine, if not called as in training.
        time_column: The time column, if it is not called as in training. Its unit of time must be
            the same.
        time_zone: If only the readings or only a separate table states a zone: that of the other.
    """

    sheet: str | None = None
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    day_first: bool | None = None
    unit_column: str | list[str] | None = None
    time_column: str | None = None
    time_zone: str | None = None

    @property
    def decimal_mark(self) -> str | None:
        """The decimal mark as a character."""
        return DECIMAL_MARKS.get(self.decimal or "")


def require_size(cells: float, source: object) -> None:
    """Refuse a table of more than `MAX_CELLS`."""
    require(
        cells <= MAX_CELLS,
        f"{source} has about {cells:,.0f} cells, and the limit is {MAX_CELLS:,}. "
        "Text and Parquet of any size can be reduced as they are read: give --data.resample, such "
        "as 1h, or a longer one than now.",
    )
