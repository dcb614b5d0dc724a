"""A moment that is written in several columns, such as Date and Time, or year, month and day."""

from typing import NamedTuple

import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.values import first_cell, is_dates

TIME_OF_DAY = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?"
PADDING = r"[ T]00:00:00$|\.0$"  # as a spreadsheet's dates and whole numbers have it
# The numbers that a moment may be split into, and what goes before each.
MARKS = {"year": "", "month": "-", "day": "-", "hour": " ", "minute": ":", "second": ":"}
DATE = "date"  # the name of a moment that has no column of dates


class Piece(NamedTuple):
    """A column of a moment, and the text that goes around its cells."""

    column: str
    before: str = ""
    after: str = ""


def may_have_pieces(columns: list[str], parts: list[str]) -> bool:
    """Whether the names alone leave it possible that `split_moments` finds any."""
    stems = list(map(names.stem, columns))
    return bool(parts) or all(any(word in stem for stem in stems) for word in ("date", "time"))


def split_moments(sample: pd.DataFrame, parts: list[str]) -> dict[str, list[Piece]]:
    """The pieces of each moment, by the name that the whole of it gets.

    A date and a time of day show themselves. Numbers are pieces only if they are among the
    `parts`, which are keys of `MARKS`.
    """
    if not may_have_pieces(sample.columns.tolist(), parts):
        return {}
    by_stem = {names.stem(name): name for name in sample.columns}
    numbers = [Piece(by_stem[part], MARKS[part]) for part in parts if part in by_stem]
    if len(numbers) < len(parts):
        numbers = []
    elif parts[-1:] == ["hour"]:
        numbers[-1] = numbers[-1]._replace(after=":00")
    if numbers and "year" in parts:
        moments = {DATE: numbers}
    else:
        moments = {name: [Piece(name)] for name in date_columns(sample)}
        if len(moments) == 1:
            moments = {name: day + numbers for name, day in moments.items()}
    for name, pieces in moments.items():
        alike = by_stem.get(names.stem(name).replace("date", "time"))
        times = [alike, by_stem.get("time")] if len(moments) == 1 else [alike]
        time = next((each for each in times if each and holds_times_of_day(sample[each])), None)
        if time and "hour" not in parts:
            pieces.append(Piece(time, before=" "))
    return {name: pieces for name, pieces in moments.items() if len(pieces) > 1}


def date_columns(sample: pd.DataFrame) -> list[str]:
    """Those that hold dates, and are called so."""
    return [
        name for name in sample.columns if "date" in names.stem(name) and is_dates(sample[name])
    ]


def with_whole_moments(table: pd.DataFrame, parts: list[str]) -> pd.DataFrame:
    """`table` with one column in place of the pieces of each moment."""
    for name, pieces in split_moments(table, parts).items():
        moment = pd.Series("", table.index, "string")
        for column, before, after in pieces:
            cells = table[column].astype("string").str.replace(PADDING, "", regex=True)
            moment += (before + cells + after).fillna("")
        others = [piece.column for piece in pieces if piece.column != name]
        table = table.drop(columns=others).assign(**{name: moment.mask(moment == "")})
    return table


def joined_in_sql(pieces: list[Piece]) -> str:
    """The moment in the engine, where the `pieces` have the engine's names."""
    cells = (
        f"'{before}' || regexp_replace({column}::VARCHAR, '{PADDING}', '') || '{after}'"
        for column, before, after in pieces
    )
    return f"nullif(concat({', '.join(cells)}), '')"


def holds_times_of_day(column: pd.Series) -> bool:
    """Whether its cells are like 14:30."""
    return bool(pd.Series([first_cell(column)]).str.fullmatch(TIME_OF_DAY)[0])
