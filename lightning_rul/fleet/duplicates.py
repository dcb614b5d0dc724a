"""Rows that share a unit and a time: exact copies count once, and others are refused."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError


def sorted_distinct_rows(
    unit: np.ndarray, time: np.ndarray, cells: Callable[[np.ndarray], pd.DataFrame]
) -> np.ndarray:
    """The positions of N rows by `unit` and `time` [N], less exact copies of an earlier row.

    `cells` gives the content of the rows at the positions that it is asked for.
    """
    rows = np.lexsort((time, unit))
    repeats = (np.diff(unit[rows]) == 0) & (np.diff(time[rows]) == 0)
    if not repeats.any():
        return rows
    suspects = np.union1d(rows[:-1][repeats], rows[1:][repeats])
    keys = {"(unit)": unit[suspects], "(time)": time[suspects]}
    copies = suspects[cells(suspects).assign(**keys).duplicated()]
    return rows[~np.isin(rows, copies)]


def refuse_repeated_times(life: np.ndarray, time: np.ndarray, place: Callable[[int], str]) -> None:
    """Refuse sorted, distinct rows of which two share a life and a time. `place` names a row."""
    repeats = np.flatnonzero((np.diff(life) == 0) & (np.diff(time) == 0))
    if len(repeats):
        raise UserError(
            f"There are two different rows for {place(repeats[0])}. "
            "Keep one or, if they come from two machines, give each its own name."
        )
