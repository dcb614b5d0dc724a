"""The time of a snapshot, from its file's name. Clocks inside the files can jump back."""

import re
from datetime import datetime
from pathlib import Path

import pandas as pd

from lightning_rul.errors import UserError, require

# The year comes first, as in 2003.10.22.12.06.24, 20130307T015746Z and 2024-01-31.
DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)\D?(0[1-9]|1[0-2])\D?([0-3]\d)"
    r"(?:\D?(\d\d)\D?(\d\d)(?:\D?(\d\d))?)?(?!\d)"
)
YEAR_LAST = re.compile(r"(?<!\d)(?:0[1-9]|[12]\d|3[01]){2}(?:19|20)\d\d(?!\d)")
CLOCK = re.compile(r"[0-2]\d\D?[0-5]\d\D?[0-5]\d")
NUMBER = re.compile(r"\d+(?!\d*\s?(?:k?hz|rpm))", re.IGNORECASE)


def has_time(file: Path) -> bool:
    """Whether the name of `file` has a date or a number."""
    return bool(NUMBER.search(file.name))


def series_of(file: Path) -> str:
    """What the names of a series share: acc_*.csv for acc_00001.csv."""
    return re.sub(r"\d+", "*", file.name.lower())


def in_order(files: list[Path]) -> pd.Series:
    """The `files` of one series in order, with each one's date or number as the index."""
    dated = all(DATE.search(_with_day(file)) for file in files)
    require(
        dated or not all(YEAR_LAST.search(file.name) for file in files),
        f"The names in {files[0].parent}, such as {files[0].name}, seem to be dates that end in "
        "the year, so their order is unclear. Write them with the year first.",
    )
    times = [_date(file) for file in files] if dated else _numbers(files)
    series = pd.Series(files, index=times).sort_index(kind="stable")
    twins = series[series.index.duplicated(keep=False)].head(2)
    require(
        twins.empty,
        f"The names of {' and '.join(map(str, twins))} give the same time. Keep a folder for each "
        "unit and a file for each time, or choose files with --pattern.",
    )
    return series


def is_one_day(folder: Path, files: list[Path]) -> bool:
    """Whether `folder` is called as a day, and its `files` as times on that day."""
    day = DATE.fullmatch(folder.name)
    if day is None or day[4]:
        return False
    found = (DATE.search(_with_day(file)) for file in files)
    return all(each and each.groups()[:3] == day.groups()[:3] for each in found)


def _with_day(file: Path) -> str:
    """Its name, after its folder's if that is the day of a name like 143000.csv."""
    is_time_of_day = CLOCK.fullmatch(file.stem) and DATE.fullmatch(file.parent.name)
    return f"{file.parent.name}/{file.name}" if is_time_of_day else file.name


def _date(file: Path) -> datetime:
    year, month, day, hour, minute, second = (int(n or 0) for n in DATE.findall(_with_day(file))[0])
    try:
        return datetime(year, month, day, hour, minute, second)
    except ValueError as error:
        raise UserError(f"The name of {file} looks like a date, but {error}.") from error


def _numbers(files: list[Path]) -> list[int]:
    """The last number that changes from name to name."""
    numbers = pd.DataFrame([list(map(int, NUMBER.findall(file.name))) for file in files])
    changing = [place for place in numbers if numbers[place].nunique() > 1]
    counter = (changing or list(numbers))[-1]
    ordered = numbers.sort_values([counter, *changing])
    require(
        all(ordered[place].is_monotonic_increasing for place in changing),
        f"Several numbers change in the names in {files[0].parent}, such as {files[0].name} and "
        f"{files[-1].name}, so their order is unclear. Keep a folder for each unit, write dates "
        "with the year first, or choose files with --pattern.",
    )
    return numbers[counter].tolist()
