"""What a column's cells mean: numbers, dates, flags or text."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Number

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require

MISSING = [
    "",
    "-",
    "--",
    "?",
    "NA",
    "N/A",
    "n/a",
    "na",
    "NaN",
    "nan",
    "NULL",
    "null",
    "None",
    "#N/A",
]
YES = {"1", "true", "yes", "y", "x", "failed", "fail", "failure", "broken"}
NO = {"0", "false", "no", "n", "running", "ok", "censored", "normal"}
DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}(?!\d)|\d{4}-\d\d$"  # 2024-01-31, 31.1.24, 2024-01
    r"|\d\d?\.?[- ][A-Za-z]{3,9}[- ]\d\d|[A-Za-z]{3,9}\.? \d\d?,? \d{4}"  # 31-Jan-24, January 31, 2024
)


def to_text(column: pd.Series) -> pd.Series:
    """The cells as text, equal where they look equal, NaN where empty. A whole number has no ".0"."""
    codes, values = pd.factorize(column)
    typed = (
        str(int(value) if isinstance(value, float) and value.is_integer() else value)
        for value in values.tolist()
    )
    texts = [
        " ".join(unicodedata.normalize("NFC", text).replace("\0", " ").split()) or None
        for text in typed
    ]
    return pd.Series(
        np.array([*texts, None], dtype=object)[codes],
        index=column.index,
        name=column.name,
        dtype=object,
    )


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that `cells` show. None if they show none, or only forms like 1,234, which can be either."""
    cells = [cell.strip() for cell in cells]

    def count(mark: str, other: str) -> int:
        number = rf"[-+−]?(\d{{1,3}}([{other} '\xa0\u202f]\d{{3}})+|\d*)[{mark}]\d+([eE][-+]?\d+)?"
        either = rf"[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}"
        return sum(
            1 for cell in cells if re.fullmatch(number, cell) and not re.fullmatch(either, cell)
        )

    commas, points = count(",", "."), count(".", ",")
    return "," if commas > points else "." if points else None


def finite(numbers: pd.Series | pd.DataFrame) -> np.ndarray:
    """Numeric cells as float64, NaN where they are missing or infinite."""
    values = numbers.to_numpy(float, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def to_numbers(column: pd.Series, decimal: str | None) -> np.ndarray:
    """The cells as float64, NaN where a cell is no finite number. `decimal` is the table's mark, if it is known."""
    if pd.api.types.is_numeric_dtype(column):
        return finite(column)
    codes, found = pd.factorize(column)
    cells = found.tolist()
    # A column with one word in it still holds numbers that are already read. Their points are decimal marks.
    values = np.array(
        [*(cell if isinstance(cell, Number) else np.nan for cell in cells), np.nan], float
    )
    if texts := [index for index, cell in enumerate(cells) if isinstance(cell, str)]:
        values[texts] = _parse(
            pd.Series([cells[index] for index in texts], name=column.name), decimal
        )
    return finite(pd.Series(values))[codes]


def _parse(text: pd.Series, decimal: str | None) -> np.ndarray:
    text = text.str.normalize("NFKC").str.strip().str.replace("−", "-")
    for negative in (r"^\(([\d., ]+)\)$", r"^([\d., ]+)-$"):  # as accounts write it
        text = text.str.replace(negative, r"-\1", regex=True)
    decimal = (
        decimal_mark(text[text.str.contains(",")][:1000]) or decimal or decimal_mark(text[:1000])
    )
    if decimal is None and (grouped := text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+")).any():
        raise UserError(
            f"In the column {text.name}, {text[grouped].iloc[0]} could have a decimal comma or a thousands "
            "separator. Say which is the decimal mark: --data.decimal comma or --data.decimal point."
        )
    marks = "[. ']" if decimal == "," else "[, ']"
    thousands = text.str.match(rf"[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+(\D|$)")
    text = text.where(~thousands, text.str.replace(marks, "", regex=True)).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)


def is_dates(column: pd.Series) -> bool:
    """Whether the column holds dates: as such, as text, or as numbers like 20240131."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return True
    if pd.api.types.is_numeric_dtype(column):
        return bool(
            19_700_101 <= column.min() <= column.max() <= 21_001_231
            and _compact(column).notna().all()
        )
    sample = column.dropna()[:100].astype(str)
    return sum(bool(re.match(DATE, cell.strip())) for cell in sample) > len(sample) / 2


def to_dates(column: pd.Series, day_first: bool | None) -> tuple[pd.Series, bool | None]:
    """The cells as moments in UTC, NaT where a cell is none; and whether the day stands before the month, if known."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True), day_first
    if pd.api.types.is_numeric_dtype(column):
        return _compact(column), day_first
    codes, values = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series(values.astype(str)).str.strip()
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if (rest := dates.isna() & text.notna()).any():
        parts = text[rest].str.extract(r"^(\d{1,2})([-/.])(\d{1,2})[-/.]\d").dropna()
        if len(parts):
            day_first = _day_first(
                parts, day_first, f"{text[parts.index[0]]} in the column {column.name}"
            )
        others = pd.to_datetime(
            text[rest],
            format="mixed",
            dayfirst=bool(len(parts) and day_first),
            utc=True,
            errors="coerce",
        )
        year_first = pd.to_datetime(
            text[rest].str[:8].str.replace(r"[/.]", "-", regex=True),
            format="%y-%m-%d",
            errors="coerce",
        )
        require(
            year_first.isna().any()
            or not np.ptp(year_first) < (others.max() - others.min()) / 5
            or text[rest].str.match(r"\d\d?[-/.]\d\d?[-/.]\d{4}").any(),
            f"{text[rest].iloc[0]} in the column {column.name} may have the year first. Write years with four digits.",
        )
        dates = dates.dt.as_unit("us").fillna(others.dt.as_unit("us"))
    return dates.iloc[codes].set_axis(column.index), day_first


def _day_first(parts: pd.DataFrame, given: bool | None, example: str) -> bool:
    days, months = (parts[0].astype(int) > 12).any(), (parts[2].astype(int) > 12).any()
    require(
        not (days and months),
        f"Dates like {example} have the day first in some rows and the month in others.",
    )
    if days or months:
        return bool(days)
    require(
        given is not None or (parts[1] == ".").all(),
        f"{example} could have the day or the month first. Say which: --data.day_first true or false.",
    )
    return given is not False


def _compact(column: pd.Series) -> pd.Series:
    return pd.to_datetime(to_text(column), format="%Y%m%d", utc=True, errors="coerce")


def to_flags(column: pd.Series, others: bool = False) -> np.ndarray:
    """The cells as booleans. An empty cell is False. A cell that is no flag is True with `others`, else an error."""
    text = to_text(column).str.casefold()
    flags = text.notna() & ~text.isin(NO)
    if not others and len(unknown := text[flags & ~text.isin(YES)]):
        raise UserError(
            f"The column {column.name} must hold 1 or 0 (or true, false, yes, no), not {unknown.iloc[0]}."
        )
    return flags.to_numpy()
