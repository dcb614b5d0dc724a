"""The grades by which a historian says whether a reading can be trusted."""

import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.values import to_categories

GRADES = r"(good|bad|uncertain|questionable).*"
GOOD = r"good.*|ok|true|192"  # 192 is OPC's
BAD = r"bad.*|false|.*(fail|error|fault|timeout|invalid|not connected|out of service).*"
OPC_USABLE = (64, 255)
NEARLY_ALL = 0.9


def find_quality(sample: pd.DataFrame, columns: list[str]) -> tuple[str | None, int | None]:
    """The one of `columns` with grades, and the code of good readings if that is not OPC's."""
    found: list[tuple[str, int | None]] = []
    for name in names.usual("quality", columns):
        shares = to_categories(sample[name]).value_counts(normalize=True)
        words = shares.index.astype("string")
        if "status" in names.key(name):  # which may just as well be the machine's
            if len(words) and (words.str.fullmatch(GRADES).all() or "192" in words):
                return name, None
        elif words.str.fullmatch(GOOD).any():
            return name, None
        else:
            found += [(name, code) for code in (0, 1) if shares.get(str(code), 0) > NEARLY_ALL]
    return found[0] if found else (None, None)


def is_bad_in_sql(cell: str, good_code: int | None) -> str:
    """Whether the grade in `cell` rules a reading out. An unknown word does not."""
    word = f"lower(trim({cell}::VARCHAR))"
    code = f"try_cast({word} AS DOUBLE)"
    low, high = OPC_USABLE if good_code is None else (int(good_code),) * 2
    return f"regexp_full_match({word}, '{BAD}') OR {code} NOT BETWEEN {low} AND {high}"
