"""NASA's C-MAPSS turbofans (Saxena and Goebel, 2008)."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.download import locate, read_file
from lightning_rul.errors import require
from lightning_rul.fleet.fleet import Fleet
from lightning_rul.tables.nasa import COLUMNS, SENSORS, SETTINGS, read_numbers

USUAL_SENSORS = (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)


class RowCounts(NamedTuple):
    """The size of one of NASA's files."""

    first_engine: int  # by which NASA's file is told from another in its format
    total: int


# A file that is cut between two lines looks whole, but mislabels its last engine.
ROWS = {
    "FD001": {"train": RowCounts(192, 20_631), "test": RowCounts(31, 13_096)},
    "FD002": {"train": RowCounts(149, 53_759), "test": RowCounts(258, 33_991)},
    "FD003": {"train": RowCounts(259, 24_720), "test": RowCounts(233, 16_596)},
    "FD004": {"train": RowCounts(321, 61_249), "test": RowCounts(230, 41_214)},
}


class CMAPSSDataModule(WindowDataModule):
    """One or several of the four C-MAPSS subsets."""

    def __init__(
        self,
        subset: list[str] | str = "FD001",
        root: str | Path | None = None,
        sensors: list[int | str] | None = None,
        **kwargs: Any,
    ) -> None:
        """Choose the subset.

        Args:
            subset: FD001, FD002, FD003 or FD004. Several, as a list or as FD001+FD003, are one
                fleet.
            root: A folder of NASA's text files, or NASA's zip. Null: LIGHTNING_RUL_DATA, else a
                download.
            sensors: Inputs, by sensor number or as setting_1 to setting_3. Null: the usual 14.
            **kwargs: The settings of any fleet.
        """
        super().__init__(**kwargs)
        self.subset = subset
        self.subsets = subset.split("+") if isinstance(subset, str) else list(subset)
        require(
            self.subsets and sorted(self.subsets) == sorted(ROWS.keys() & self.subsets),
            f"There is no subset {subset!r}. Choose from {', '.join(ROWS)}, each once.",
        )
        self.root = root and Path(root).expanduser().absolute()
        self.sensors = sensors
        chosen, _ = self.inputs()
        require(
            chosen and set(chosen) <= {*SENSORS, *SETTINGS} and len(set(chosen)) == len(chosen),
            f"data.sensors must list, each once, numbers from 1 to 21 or {', '.join(SETTINGS)}, "
            f"not {sensors}.",
        )

    @property
    def label(self) -> str:
        """The subsets."""
        return "+".join(self.subsets)

    def inputs(self) -> tuple[list[str], list[str]]:
        """The chosen sensors, and the three settings."""
        sensors = USUAL_SENSORS if self.sensors is None else self.sensors
        return [
            f"sensor_{sensor}" if str(sensor).isdigit() else str(sensor) for sensor in sensors
        ], SETTINGS

    def files(self) -> list[Path]:
        """NASA's files, as text or zipped."""
        root = locate(self.root)
        return [root, *root.glob("*_FD00?.txt"), *root.glob("*.zip")]

    def prepare_data(self) -> None:
        """Download the files if there is no copy."""
        locate(self.root)

    def read_fleet(self) -> Fleet:
        """The training engines, which all run to failure."""
        return Fleet.join(
            {subset: self._engines(subset, "train").failing_after() for subset in self.subsets}
        )

    def read_test_fleet(self) -> Fleet:
        """The test engines, which stop early, with the cycles that each had left."""
        return Fleet.join({subset: self._test_engines(subset) for subset in self.subsets})

    def _test_engines(self, subset: str) -> Fleet:
        fleet = self._engines(subset, "test")
        name = f"RUL_{subset}.txt"
        rul = torch.tensor(read_numbers(read_file(locate(self.root), name), name, columns=1)[:, 0])
        require(
            len(rul) == len(fleet.units) and rul.min() >= 0,
            f"{name} must give each of the {len(fleet.units)} test engines a label of 0 or more, "
            f"but has {len(rul)} labels from {rul.min():g} up. Replace it with a fresh copy.",
        )
        return fleet.failing_after(rul)

    def _engines(self, subset: str, part: str) -> Fleet:
        name = f"{part}_{subset}.txt"
        fleet = read_engines(read_file(locate(self.root), name), name)
        expected = ROWS[subset][part]
        require(
            fleet.lengths[0] != expected.first_engine or len(fleet) >= expected.total,
            f"{name} is cut short: it has {len(fleet):,} of NASA's {expected.total:,} rows. "
            "Replace it with a fresh copy.",
        )
        return fleet


def read_engines(content: bytes, name: str) -> Fleet:
    """The engines in a `train_*.txt` or `test_*.txt`, by number, as yet unlabelled."""
    table = pd.DataFrame(read_numbers(content, name, len(COLUMNS)), columns=COLUMNS)
    return Fleet.from_rows(table.pop("unit").astype(int), table.pop("cycle"), table)
