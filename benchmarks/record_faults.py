"""Changes to a table of units, as a daily export or an unusual machine would bring them.

A table has `unit`, `cycle`, `rul` and readings, with each unit's rows in order. Every change gives
a new table, whose `rul` is still the truth at each unit's last row.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

Table = pd.DataFrame
HEALTHY_ROWS = 20


def rows_back(table: Table) -> pd.Series:
    return table.groupby("unit").cumcount(ascending=False)


def position(table: Table) -> pd.Series:
    return table.groupby("unit").cumcount()


def renumbered(table: Table) -> Table:
    table = table.sort_values("unit", kind="stable", ignore_index=True)
    return table.assign(cycle=position(table) + 1)


def overwritten(table: Table, rows: pd.Series, columns: Sequence[str], value=np.nan) -> Table:
    table = table.copy()
    table.loc[rows, list(columns)] = value
    return table


def frozen(table: Table, columns: Sequence[str], rows: int) -> Table:
    emptied = overwritten(table, (rows_back(table) < rows) & (position(table) > 0), columns)
    return table.assign(**emptied.groupby("unit")[list(columns)].ffill())


def stepped(table: Table, sensor: str, step: pd.Series | float, rows: int) -> Table:
    return table.assign(**{sensor: table[sensor] + step * (rows_back(table) < rows)})


def healthy_first(table: Table, rows: int) -> Table:
    early = table[position(table) < HEALTHY_ROWS].groupby("unit")
    return renumbered(pd.concat([early.sample(rows, replace=True, random_state=0), table]))


def repaired(table: Table, failed: Table) -> Table:
    """Each unit after one of the `failed` lives, with no sign of the repair."""
    lives = [life for _, life in failed.groupby("unit")]
    units = table["unit"].unique()
    before = [lives[index % len(lives)].assign(unit=unit) for index, unit in enumerate(units)]
    return renumbered(pd.concat([*before, table]))


def faster(table: Table, factor: int) -> Table:
    return renumbered(table[rows_back(table) % factor == 0]).assign(rul=lambda t: t["rul"] / factor)


def denser(table: Table, factor: int, settings: Sequence[str]) -> Table:
    """With rows on the line between neighbours, or copies where the settings move the readings."""
    later = table.groupby("unit").shift(-1)
    columns = ["cycle"] if settings else list(later.columns)
    has_later = later["cycle"].notna()
    between = [
        table.assign(**(table[columns] + step / factor * (later[columns] - table[columns])))
        for step in range(1, factor)
    ]
    rows = pd.concat([table, *(each[has_later] for each in between)])
    return rows.sort_values(["unit", "cycle"], ignore_index=True)
