"""Which folders are units, and which of their files are snapshots."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import pandas as pd

from lightning_rul.errors import require
from lightning_rul.tables.walk import walk
from lightning_rul.vibration import times
from lightning_rul.vibration.formats import SUFFIXES, is_readable
from lightning_rul.vibration.notes import Notes, some_of

TEMPERATURE = re.compile(r"(?<![a-z])temp(erature)?(?![a-z])", re.IGNORECASE)
# Vibration is sampled so fast that it fills most of a folder. Series of like size are more likely
# several units, or a file for each channel.
LEAST_SHARE_OF_BYTES = 0.8


@dataclass(frozen=True)
class Unit:
    """A machine, and its snapshots in order."""

    name: str
    files: pd.Series  # by the date or number in their names

    @property
    def is_dated(self) -> bool:
        """Whether the files' names have dates, and not numbers."""
        return isinstance(self.files.index, pd.DatetimeIndex)


def find_units(root: Path, pattern: str | None, notes: Notes) -> list[Unit]:
    """A unit for each folder at or below `root` that holds snapshots."""
    root = root.expanduser()
    require(root.exists(), f"There is no folder {root}.")
    require(root.is_dir(), f"{root} is a file. Give a folder of snapshots, and unpack an archive.")
    tree = walk(root, is_hidden=lambda name: name.startswith("."))
    notes.add("Skipped, as hidden", tree.hidden)
    notes.add("Skipped, as a second way to the same folder", tree.second_ways)
    found: dict[Path, list[Path]] = defaultdict(list)
    for folder, files in tree.files.items():
        if candidates := _candidates(files, pattern, notes):
            snapshots = _main_series(candidates, notes)
            # Right below `root`, a folder with a date may be a run of a test rig.
            is_day = root in folder.parent.parents and times.is_one_day(folder, snapshots)
            found[folder.parent if is_day else folder] += snapshots
    above = {parent for folder in found for parent in folder.parents}
    for parent in [parent for parent in found if parent in above]:
        if len(found[parent]) == 1:
            notes.add("Skipped, as a lone file beside the units' folders", found.pop(parent))
    require(
        found,
        f"{root} holds no snapshots. Each is a file with a number or date in its name, that ends "
        f"in {', '.join(SUFFIXES)} or nothing. Unpack archives first.\n" + "\n".join(notes.lines()),
    )

    own_names = {folder: Path(os.path.abspath(folder)).name for folder in found}
    uses = Counter(own_names.values())
    units = []
    for folder, name in own_names.items():
        if uses[name] > 1 and folder != root:
            name = folder.relative_to(root).as_posix()
        units.append(Unit(name, times.in_order(found[folder])))
    return units


def _candidates(files: list[Path], pattern: str | None, notes: Notes) -> list[Path]:
    candidates = []
    for file in files:
        if pattern and not fnmatch(file.name, pattern):
            notes.add(f"Skipped, as not matching {pattern}", [file])
        elif not is_readable(file):
            notes.add("Skipped, as another kind of file", [file])
        elif not times.has_time(file):
            notes.add("Skipped, as the name has no number or date", [file])
        elif not pattern and TEMPERATURE.search(file.name):
            notes.add("Skipped, as temperatures", [file])
        else:
            candidates.append(file)
    return candidates


def _main_series(files: list[Path], notes: Notes) -> list[Path]:
    series = defaultdict(list)
    for file in files:
        series[times.series_of(file)].append(file)
    if len(series) == 1:
        return files
    sizes = {name: sum(file.stat().st_size for file in series[name]) for name in series}
    main = max(sizes, key=lambda name: sizes[name])
    require(
        sizes[main] >= LEAST_SHARE_OF_BYTES * sum(sizes.values()),
        f"{files[0].parent} holds several series of files: {some_of(list(series))}. Choose one, "
        f"as with --pattern '{main}', or give each unit a folder of its own.",
    )
    others = (file for file in files if times.series_of(file) != main)
    notes.add("Skipped, as not named like the folder's snapshots", others)
    return series[main]
