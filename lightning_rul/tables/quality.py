"""The grades by which a historian says whether a reading can be trusted."""

import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.values import to_categories

# In words, or as the codes of OPC from 64 to 255.
USABLE = r"(good|uncertain|questionable).*|6[4-9]|[7-9]\d|1\d\d|2[0-4]\d|25[0-5]"
GOOD = r"good.*|192"
MOST_GRADES = 12


def find_quality(sample: pd.DataFrame, columns: list[str]) -> tuple[str | None, str | None]:
    """The one of `columns` with grades, and its usual grade if that is a code of its own."""
    grades = {
        name: to_categories(sample[name]).dropna() for name in names.usual("quality", columns)
    }
    for name, cells in grades.items():
        if pd.Series(cells.unique(), dtype="string").str.fullmatch(GOOD).any():
            return name, None
    for name, cells in grades.items():
        # A status may just as well be the machine's.
        if "status" not in names.key(name) and 0 < cells.nunique() <= MOST_GRADES:
            return name, cells.mode()[0]
    return None, None


def is_usable_in_sql(cell: str, good_grade: str) -> str:
    """Whether the grade in `cell` is empty, `USABLE`, or the one in the table `good_grade`."""
    grade = rf"regexp_replace(lower(trim({cell}::VARCHAR)), '\.0$', '')"
    is_good = f"regexp_full_match({grade}, '{USABLE}|') OR {grade} IN (FROM {good_grade})"
    return f"({cell} IS NULL OR {is_good})"
