"""Writing CSV that a spreadsheet opens without running any of it."""

import re
from pathlib import Path

import pandas as pd

from lightning_rul.files import atomic

FORMULA = r"^(?![+-]\d*\.?\d+$)(?=\s*[=+\-@]|[\t\r])"  # a signed number is none


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write `table` atomically. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    table = table.copy()
    for name in table.select_dtypes(["object", "string", "category"]):
        texts = table[name].astype(str).astype("category")
        table[name] = texts.map({text: re.sub(FORMULA, "'", text) for text in texts.cat.categories})
    with atomic(path) as draft:
        table.to_csv(draft, index=False)
