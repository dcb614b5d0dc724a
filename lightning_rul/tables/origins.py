"""Which of a folder's files are of the same machines.

A name in several files is one machine, unless its records there run side by side and differ. Then
the part of the path that tells them apart goes before the name. Without a unit column, that part
is the name.
"""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from lightning_rul.tables.files import without_endings
from lightning_rul.tables.schema import FILE_NAME, Schema

# How Spark, Hive and Arrow name the parts of one table, whose rows may lie anywhere.
PART = r"part-\d{5}.*|[0-9a-f]{32}-\d+\..*|\d{6}_\d+(\..*)?"
LIKELY_PART = r"(.*/)?(part|data|chunk)[-._]?\d+"
YEAR = r"(?<!\d)(?P<year>(?:19|20)\d\d)"
DATE = YEAR + r"[-_./]?(?:month=)?(?P<month>0[1-9]|1[0-2]|(?<=[=/])\d)"
DAY = r"[-_./]?(?:day=)?(?P<day>[0-3]\d|(?<=[=/])\d)"
CLOCK = r"(?:[-_.T /]?(?:hour=)?[0-2]\d(?:[-_.:h]?[0-5]\d){0,2})"
YEAR_LAST = r"(?<!\d)[0-3]\d[-_.][0-3]\d[-_.](?:19|20)\d\d(?!\d)"
SLIPS = 0.1  # of a machine's files. If so few overlap, they are mistakes and no second machine.
GAP_STEPS = 3  # usual steps from one file to the next, within which they are one record


def origins_of(
    files: Iterable[str], rows: pd.DataFrame, has_names: bool, schema: Schema
) -> dict[str, str]:
    """For each of the `files`, what tells its machines from others of the same names.

    Args:
        files: Their names within the folder.
        rows: The columns `file`, `unit`, `time` and `content`, which is equal for copies of a row.
            A record's first and last row are enough, if one record is there in full.
        has_names: Whether a column names the units. If not, `unit` is the same for all.
        schema: Of the table.
    """
    tables = {file: table_of(file) for file in files}
    rows = rows.assign(table=rows["file"].map(tables))
    undated = {file: without_dates(table) for file, table in tables.items()}
    folders = {file: name.rpartition("/")[0] for file, name in undated.items()}
    if schema.tag_column == FILE_NAME and not has_names:  # each is called after its sensors
        return folders
    own_names = [PurePosixPath(name).name for name in set(undated.values())]
    # Files that are named after machines do not come again in each folder.
    are_of_times = all(folders.values()) and len(set(own_names)) < len(own_names)
    has_several = len(set(undated.values())) > 1
    are_logs = has_several or schema.dates_name_units is False
    # One machine alone cannot have run to failure often enough.
    are_runs = schema.dates_name_units or (schema.run_to_failure and not has_several)
    candidates = [undated] if has_names or not are_runs else []
    if are_of_times or (has_names and all(folders.values())):
        candidates.insert(0, folders)
    if has_names:
        candidates.insert(0, dict.fromkeys(tables, ""))
    for origins in candidates:
        machines = rows.assign(
            machine=rows.groupby([rows["file"].map(origins), "unit"], observed=True).ngroup()
        )
        spans = _spans(machines)
        # Rigs that ran one after another also have files that do not overlap.
        is_named = has_names or (origins is undated and are_logs)
        if not _run_side_by_side(machines, spans) and (is_named or _follow_closely(spans)):
            return origins
    return tables


def without_dates(name: str) -> str:
    """A file's `name` without what only says when it was written, or which part it is."""
    name = re.sub(rf"{YEAR_LAST}|{DATE}({DAY}{CLOCK}?)?(?!\d)", "", name)
    name = re.sub(r"(?:^|(?<=/))(?:19|20)\d\d/", "", name)  # a folder for each year
    name = re.sub(r"(?<=\w)[-_ ]part[-_ ]?\d+$", "", name)
    pieces = [piece.strip("-_. ") for piece in name.split("/")]
    return "/".join(filter(None, pieces))


def lasting_name(file: object) -> str:
    """What a `file` has in common with the others of its series."""
    return without_dates(table_of(str(file)))


def has_date(name: str) -> bool:
    """Whether a month or a day is written in `name`."""
    return re.search(f"{YEAR_LAST}|{DATE}", name) is not None


def date_in(name: str) -> str | None:
    """The last date in a file's `name`, as 2024-01-31 or 31-01-2024."""
    if year_last := re.findall(YEAR_LAST, name):
        return year_last[-1].replace("_", "-")
    found = list(re.finditer(DATE + DAY, name))
    return "{}-{:0>2}-{:0>2}".format(*found[-1].groups()) if found else None


def tag_in(name: str) -> str:
    """The tag that a file is named after."""
    return PurePosixPath(lasting_name(name)).name


def table_of(file: str) -> str:
    """The name of the file, or of the data set whose part it is. "site=north" is a column."""
    path = PurePosixPath(file)
    folders = [folder for folder in path.parent.parts if "=" not in folder]
    own = [] if re.fullmatch(PART, path.name) else [without_endings(PurePosixPath(path.name))]
    return "/".join(folders + own)


def _spans(rows: pd.DataFrame) -> pd.DataFrame:
    """Each machine's times in each table, beside how far its earlier ones reach."""
    times = rows.groupby(["machine", "table"], observed=True)["time"]
    spans = times.agg(["min", "max", "size"]).reset_index().sort_values(["machine", "min"])
    spans["reach"] = spans.groupby("machine")["max"].cummax()
    earlier = spans.groupby("machine")[["min", "reach"]].shift()
    return spans.assign(earlier_min=earlier["min"], earlier_max=earlier["reach"]).dropna()


def _run_side_by_side(rows: pd.DataFrame, spans: pd.DataFrame) -> bool:
    """Whether some machine is really two. Exports of one follow, repeat or fill in each other."""
    overlap = np.minimum(spans["max"], spans["earlier_max"]) - spans["min"]
    shorter = np.minimum(spans["max"] - spans["min"], spans["earlier_max"] - spans["earlier_min"])
    share_of_files = (overlap >= shorter / 2).groupby(spans["machine"]).mean()
    rows = rows[rows["machine"].map(share_of_files) > SLIPS]
    if rows.empty:
        return False
    once_each = rows.drop_duplicates(["machine", "time", "table"])
    in_an_earlier_file = once_each.duplicated(["machine", "time"])
    if in_an_earlier_file.any():
        is_copy = once_each.duplicated(["machine", "time", "content"])[in_an_earlier_file]
        return bool(is_copy.mean() <= 0.5)
    # No time comes twice, so either the rows were dealt out, or each machine has its own clock.
    if all(re.fullmatch(LIKELY_PART, table) for table in rows["table"].unique()):
        return False
    fullest = once_each[once_each["machine"] == once_each["machine"].mode()[0]].sort_values("time")
    steps = fullest["time"].diff().dropna()
    steps_within_files = fullest.groupby("table", observed=True)["time"].diff().dropna()
    is_counter = steps.median() == 1 and fullest["time"].iloc[0] in (0, 1)
    return not (is_counter or _evenness(steps) > _evenness(steps_within_files) + 0.1)


def _evenness(steps: pd.Series) -> float:
    """The share of the `steps` that are the most common one."""
    return float(steps.round(6).value_counts(normalize=True).max()) if len(steps) else 0.0


def _follow_closely(spans: pd.DataFrame) -> bool:
    """Whether most files begin soon after the one before, or at even times, as a logger's do."""
    if spans.empty:
        return True
    step = ((spans["max"] - spans["min"]) / (spans["size"] - 1)).median()
    gap = (spans["min"] - spans["earlier_max"]).median()
    periods = spans["min"] - spans["earlier_min"]
    is_even = len(spans) > 2 and ((periods / periods.median() - 1).abs() < 0.05).mean() > 0.5
    return bool(gap <= GAP_STEPS * step or is_even)
