"""Writing CSV that a spreadsheet opens without running any of it."""

import re
from pathlib import Path

import pandas as pd
import pyarrow.csv

from lightning_rul.common.files import atomic

# A signed number is not a formula.
FORMULA = r"^(?![+-]\d*\.?\d+$)(?=\s*[=+\-@]|[\t\r])"


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write `table` atomically. Text that would run as a formula gets a leading apostrophe."""
    table = table.copy()
    quoting = "none"
    not_numbers = table.select_dtypes(exclude="number").columns
    for name in not_numbers.union(table.select_dtypes("timedelta").columns):
        texts = table[name].astype(str).astype("category")
        table[name] = texts.map({text: re.sub(FORMULA, "'", text) for text in texts.cat.categories})
        if texts.cat.categories.str.contains(r'[,"\r\n]').any():
            quoting = "needed"  # Arrow then quotes all text
    with atomic(path) as draft, draft.open("wb") as file:
        table.head(0).to_csv(file, index=False, lineterminator="\n")
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table, preserve_index=False), file, options)
