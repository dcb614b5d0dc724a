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
NO |= {
    "none",
    "healthy",
    "good",
    "no failure",
    "no fault",
    "suspended",
    "alive",
}  # beside codes of failures
EPOCH = pd.Timestamp("1970-01-01", tz="UTC").as_unit("us")
DATE = "|".join(
    [
        r"\d{4}[-/.]\d\d?[-/.]\d\d?(?!\d)",  # 2024-01-31
        r"\d\d?[-/.]\d\d?[-/.](\d\d){1,2}(?!\d)",  # 31.1.24
        r"\d{4}-\d\d$",  # 2024-01
        r"\d\d?\.?[- ][A-Za-z]{3,9}[- ]\d\d",  # 31-Jan-24
        r"[A-Za-z]{3,9}\.? \d\d?,? \d{4}",  # January 31, 2024
    ]
)


def to_text(column: pd.Series) -> pd.Series:
    """The cells as text, equal where they look equal, and None where empty."""
    codes, values = pd.factorize(column)
    texts = np.array([*map(_cell_text, values.tolist()), None], dtype=object)
    return pd.Series(texts[codes], index=column.index, name=column.name, dtype=object)


def _cell_text(cell: object) -> str | None:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = unicodedata.normalize("NFC", str(cell)).replace("\0", " ")
    return " ".join(text.split()) or None


def first_cell(column: pd.Series) -> str:
    """The first that is not empty, as an example of how they are written."""
    return next(map(str, column.dropna().iloc[:1]), "").strip()


def to_categories(column: pd.Series) -> pd.Series:
    """The cells as text without letter case, and NaN where they are missing."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    text = to_text(pd.Series(values))
    words = text.mask(text.isin(MISSING)).map(_folded, na_action="ignore")
    return pd.Series(
        words.to_numpy(object)[codes], index=column.index, name=column.name, dtype=object
    )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that `cells` show, if any. A form like 1,234 shows none."""
    lines = "\n".join(cell.strip() for cell in cells)

    def count(mark: str, other: str) -> int:
        grouped_digits = rf"\d{{1,3}}([{other} '\xa0\u202f]\d{{3}})+"
        number = rf"[-+−]?({grouped_digits}|\d*)[{mark}]\d+([eE][-+]?\d+)?"
        ambiguous = rf"[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}"
        return len(re.findall(rf"^(?!{ambiguous}$){number}$", lines, re.MULTILINE))

    commas = count(",", ".")
    points = count(".", ",")
    if commas > points:
        return ","
    return "." if points else None


def finite(numbers: pd.Series | pd.DataFrame) -> np.ndarray:
    """Numeric cells as float64, NaN where they are missing or infinite."""
    values = numbers.to_numpy(float, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def to_numbers(column: pd.Series, decimal: str | None) -> np.ndarray:
    """The cells as float64, NaN where not a finite number. `decimal` is the table's mark."""
    if pd.api.types.is_numeric_dtype(column):
        return finite(column)
    codes, found = pd.factorize(column)
    cells = found.tolist()
    # A column with one word in it still holds numbers that are read already.
    values = np.array(
        [*(cell if isinstance(cell, Number) else np.nan for cell in cells), np.nan], float
    )
    if texts := [index for index, cell in enumerate(cells) if isinstance(cell, str)]:
        values[texts] = _parse_numbers(
            pd.Series([cells[index] for index in texts], name=column.name), decimal
        )
    return finite(pd.Series(values))[codes]


def _parse_numbers(text: pd.Series, decimal: str | None) -> np.ndarray:
    text = text.str.normalize("NFKC").str.strip().str.replace("−", "-")
    for negative in (r"^\(([\d., ]+)\)$", r"^([\d., ]+)-$"):  # as accounts write it
        text = text.str.replace(negative, r"-\1", regex=True)
    with_comma = text[text.str.contains(",")]
    decimal = decimal_mark(with_comma[:1000]) or decimal or decimal_mark(text[:1000])
    if decimal is None and (grouped := text.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+")).any():
        raise UserError(
            f"In the column {text.name}, {text[grouped].iloc[0]} could have a decimal comma or a "
            "thousands separator. Say which is the decimal mark: --data.decimal comma or "
            "--data.decimal point."
        )
    separators = "[. ']" if decimal == "," else "[, ']"
    thousands = text.str.match(rf"[-+]?[1-9]\d{{0,2}}({separators}\d{{3}})+(\D|$)")
    text = text.where(~thousands, text.str.replace(separators, "", regex=True)).str.replace(
        ",", "."
    )
    return pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)


def is_dates(column: pd.Series) -> bool:
    """Whether the column holds dates: as such, as text, or as numbers like 20240131."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return True
    if pd.api.types.is_numeric_dtype(column):
        in_range = 19_700_101 <= column.min() <= column.max() <= 21_001_231
        return bool(in_range and _compact_dates(column).notna().all())
    sample = column.dropna().iloc[:100].astype(str)
    return sum(bool(re.match(DATE, cell.strip())) for cell in sample) > len(sample) / 2


def to_dates(column: pd.Series, day_first: bool | None) -> tuple[pd.Series, bool | None]:
    """The cells as moments in UTC or NaT, and whether the day stands first, if that is known."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True), day_first
    if pd.api.types.is_numeric_dtype(column):
        return _compact_dates(column), day_first
    codes, values = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series(values.astype(str), name=column.name).str.strip()
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    not_iso = dates.isna() & text.notna()
    if not_iso.any():
        others, day_first = _other_dates(text[not_iso], day_first)
        dates = dates.dt.as_unit("us").fillna(others.dt.as_unit("us"))
    return dates.iloc[codes].set_axis(column.index), day_first


def _other_dates(text: pd.Series, day_first: bool | None) -> tuple[pd.Series, bool | None]:
    parts = text.str.extract(r"^(?P<first>\d{1,2})(?P<mark>[-/.])(?P<second>\d{1,2})[-/.]\d")
    parts = parts.dropna()
    if len(parts):
        example = f"{text[parts.index[0]]} in the column {text.name}"
        day_first = _is_day_first(parts, day_first, example)
    dayfirst = bool(len(parts) and day_first)
    dates = pd.to_datetime(text, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")

    # Dates that lie far closer together with the year first may well be meant so.
    with_dashes = text.str[:8].str.replace(r"[/.]", "-", regex=True)
    year_first = pd.to_datetime(with_dashes, format="%y-%m-%d", errors="coerce")
    closer = year_first.notna().all() and np.ptp(year_first) < (dates.max() - dates.min()) / 5
    has_full_years = text.str.match(r"\d\d?[-/.]\d\d?[-/.]\d{4}").any()
    require(
        has_full_years or not closer,
        f"{text.iloc[0]} in the column {text.name} may have the year first. "
        "Write years with four digits.",
    )
    return dates, day_first


def _is_day_first(parts: pd.DataFrame, given: bool | None, example: str) -> bool:
    shows_day_first = (parts["first"].astype(int) > 12).any()
    shows_month_first = (parts["second"].astype(int) > 12).any()
    require(
        not (shows_day_first and shows_month_first),
        f"Dates like {example} have the day first in some rows and the month in others.",
    )
    if shows_day_first or shows_month_first:
        return bool(shows_day_first)
    require(
        given is not None or (parts["mark"] == ".").all(),
        f"{example} could have the day or the month first. "
        "Say which: --data.day_first true or false.",
    )
    return given is not False


def _compact_dates(column: pd.Series) -> pd.Series:
    return pd.to_datetime(to_text(column), format="%Y%m%d", utc=True, errors="coerce")


def to_flags(column: pd.Series, any_word: bool = False) -> np.ndarray:
    """The cells as booleans, False where empty. With `any_word`, a word that is no flag is True."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    text = to_categories(pd.Series(values)).replace(r"^0+(\.0+)?$", "0", regex=True)
    flags = text.notna() & ~text.isin(NO)
    unknown = text[flags & ~text.isin(YES)]
    if len(unknown) and not any_word:
        raise UserError(
            f"The column {column.name} must hold 1 or 0 (or true, false, yes, no), "
            f"not {unknown.iloc[0]}."
        )
    return flags.to_numpy()[codes]
