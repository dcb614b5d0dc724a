"""A moment that is written in two columns, such as Date and Time."""

import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.values import first_cell, is_dates

TIME_OF_DAY = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?"
MIDNIGHT = r"[ T]00:00:00$"  # as a spreadsheet's date has it


def named_pairs(columns: list[str]) -> dict[str, str]:
    """By each column that is named as a date, the one that is named as its time."""
    stems = {names.stem(name): name for name in columns}
    return {
        name: stems[stem.replace("date", "time")]
        for stem, name in stems.items()
        if "date" in stem and stem.replace("date", "time") in stems
    }


def split_moments(sample: pd.DataFrame) -> dict[str, str]:
    """Those of the `named_pairs` that hold a date and a time of day."""
    return {
        date: time
        for date, time in named_pairs(sample.columns.tolist()).items()
        if is_dates(sample[date])
        and pd.Series([first_cell(sample[time])]).str.fullmatch(TIME_OF_DAY)[0]
    }


def with_whole_moments(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with each time of day put behind its date."""
    for date, time in split_moments(table).items():
        day = table[date].astype("string").str.replace(MIDNIGHT, "", regex=True)
        moment = (day + " " + table[time].astype("string")).fillna(day)
        table = table.drop(columns=time).assign(**{date: moment})
    return table
