"""A moment that is written in several columns, such as Date and Time, or year, month and day."""

from typing import NamedTuple

import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.values import first_cell, is_dates

TIME_OF_DAY = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?"
PADDING = r"[ T]00:00:00$|\.0$"  # as a spreadsheet's dates and whole numbers have it
RANGES = {
    "year": (1900, 2200),
    "month": (1, 12),
    "day": (1, 31),
    "hour": (0, 23),
    "minute": (0, 59),
}


class Piece(NamedTuple):
    """A column of a moment, and the text that goes around its cells."""

    column: str
    before: str = ""
    after: str = ""


def may_have_pieces(columns: list[str]) -> bool:
    """Whether the names alone leave it possible that `split_moments` finds any."""
    stems = set(map(names.stem, columns))
    has_clock = any("time" in stem for stem in stems) or "hour" in stems
    return "month" in stems or (has_clock and any("date" in stem for stem in stems))


def split_moments(sample: pd.DataFrame, time_column: str | None) -> dict[str, list[Piece]]:
    """The pieces of each moment, by the name that the whole of it gets.

    Beside a `time_column` that is no date, numbers such as the month stay columns of their own.
    """
    if not may_have_pieces(sample.columns.tolist()):
        return {}
    by_stem = {names.stem(name): name for name in sample.columns}
    is_wanted = time_column is None or "date" in names.stem(time_column)
    stems = [stem for stem in RANGES if stem in by_stem and is_wanted]
    counts = {stem: by_stem[stem] for stem in stems if _counts(sample[by_stem[stem]], stem)}
    dated = [name for name in sample.columns if is_dates(sample[name])]
    days = {name: [Piece(name)] for name in dated if "date" in names.stem(name)}
    if {"year", "month", "day"} <= set(counts) and not dated and "date" not in by_stem:
        days["date"] = [
            Piece(counts["year"], after="-"),
            Piece(counts["month"], after="-"),
            Piece(counts["day"]),
        ]

    moments = {}
    for name, day in days.items():
        alike = by_stem.get(names.stem(name).replace("date", "time"))
        times = [alike, by_stem.get("time")] if len(days) == 1 else [alike]
        time = next((each for each in times if each and holds_times_of_day(sample[each])), None)
        if time:
            moments[name] = [*day, Piece(time, before=" ")]
        elif "hour" in counts and len(days) == 1 and _holds_whole_days(sample[day[0].column]):
            minute = [Piece(counts["minute"], before=":")] if "minute" in counts else []
            moments[name] = [*day, Piece(counts["hour"], " ", "" if minute else ":00"), *minute]
        elif len(day) > 1:
            moments[name] = day
    return moments


def with_whole_moments(table: pd.DataFrame, time_column: str | None) -> pd.DataFrame:
    """`table` with one column in place of the pieces of each moment."""
    for name, pieces in split_moments(table, time_column).items():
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


def _counts(column: pd.Series, stem: str) -> bool:
    numbers = pd.to_numeric(pd.Series(column.dropna().unique(), dtype=object), errors="coerce")
    return bool(len(numbers) and (numbers.between(*RANGES[stem]) & (numbers % 1 == 0)).all())


def _holds_whole_days(column: pd.Series) -> bool:
    start = column.iloc[:100].astype("string").str.replace(PADDING, "", regex=True)
    return not start.str.contains(":").any()
