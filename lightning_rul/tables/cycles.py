"""A log that stops within a cycle has only a part of that cycle's charge, which is no failure."""

import numpy as np
import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.condition import comparisons_in
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import UNIT
from lightning_rul.tables.values import to_numbers

SHORT = 0.9  # of the readings in the cycle before
SUDDEN = 0.05  # of a total, by which it falls more than twice as fast as before


def without_open_cycles(table: pd.DataFrame, readings: np.ndarray, schema: Schema) -> pd.DataFrame:
    """`table`, whose rows each sum up so many `readings`, less those of cycles that still run.

    That matters only where `failed_when` sets a lower limit to a total.
    """
    totals = [name for name, summary in schema.resample_by.items() if summary in ("max", "range")]
    for limit in comparisons_in(schema.failed_when):
        name = names.find(limit.column, table.columns)
        if "<" not in limit.operator or not (name and names.find(name, totals)):
            continue
        unit = table[UNIT]
        total = pd.Series(to_numbers(table[name], "."))
        fall = -total.groupby(unit).diff()
        is_sudden = fall > 2 * fall.groupby(unit).shift().abs() + SUDDEN * total
        length = readings / pd.Series(readings).groupby(unit).shift()
        is_open = ~unit.duplicated(keep="last") & ((length < SHORT) | ((length < 1) & is_sudden))
        # A first cycle has none to be compared with.
        is_unsure = ~unit.duplicated(keep=False) & limit.is_met(limit.margin(total.to_numpy()))
        table = table.assign(**{name: table[name].mask(is_unsure)})[~is_open].reset_index(drop=True)
        readings = readings[~is_open]
    return table
