"""Why a table has several different rows for one unit and time."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError
from lightning_rul.fleet.duplicates import refuse_repeated_times
from lightning_rul.tables import names
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.units import content_columns
from lightning_rul.tables.values import is_dates, to_dates

COMMON = 0.2  # of the rows. Fewer repeats are slips, and more are the table's shape.
SAMPLE_ROWS = 20_000
SUNDAY = 6


def refuse_repeats(
    table: pd.DataFrame,
    rows: np.ndarray,
    starts: np.ndarray,
    time: np.ndarray,
    place: Callable[[int], str],
    schema: Schema,
) -> None:
    """Refuse the `rows` of `table`, sorted as on a timeline, if two share a life and a time."""
    is_new = starts | (np.diff(time, prepend=np.nan) != 0)
    if (~is_new).mean() < COMMON:
        if schema.time_unit and not (is_new.all() or schema.time_is_age):
            _refuse_clock_change(table[schema.time_column].take(rows[~is_new]), schema)
        refuse_repeated_times(starts.cumsum(), time, place)
        return
    cells = table.take(rows[:SAMPLE_ROWS])[content_columns(table)]
    moment = is_new.cumsum()[:SAMPLE_ROWS]
    found = (
        f"There are about {len(time) / is_new.sum():.3g} different rows for each "
        f"{schema.time_column}, as for {place(int(is_new.argmin()))}."
    )
    if is_new.sum() == starts.sum():
        raise UserError(
            f"The column {schema.time_column} never changes within a unit, so it is not the time. "
            "Name that with --data.time_column."
        )
    raise UserError(" ".join([found, *_ways_on(cells, moment, schema)]))


def _refuse_clock_change(repeated: pd.Series, schema: Schema) -> None:
    """Summer time ends early on a Sunday in October or November, or in April in the south."""
    if not is_dates(repeated):
        return
    when = to_dates(repeated, schema.day_first)[0].dt
    if (
        (when.day_of_week == SUNDAY) & when.hour.between(1, 3) & when.month.isin([4, 10, 11])
    ).all():
        raise UserError(
            f"There are two different rows at {repeated.iloc[0]}, when the clocks went back. Write "
            "the times in UTC or with their offsets. To take the mean of such rows, give "
            "--data.resample with the time between two rows, such as 10min."
        )


def _ways_on(cells: pd.DataFrame, moment: np.ndarray, schema: Schema) -> list[str]:
    others = [name for name in cells if name not in (*schema.unit_columns, schema.time_column)]
    telling = [
        name
        for name in others
        if not pd.DataFrame({"moment": moment, "cell": cells[name].to_numpy()}).duplicated().any()
        and cells[name].nunique() <= len(cells) / 3
        and not (pd.api.types.is_float_dtype(cells[name]) and (cells[name] % 1).any())
    ]
    ways = []
    for name in sorted(telling, key=lambda name: not names.is_usual("place", name))[:1]:
        key = ",".join([name, *schema.unit_columns])
        ways.append(f"If {name} tells machines apart, give --data.unit_column '[{key}]'.")
        values = [other for other in others if other != name and other not in schema.role_columns]
        if len(values) == 1:
            ways.insert(
                0,
                f"If {name} names the sensor, give --data.tag_column '{name}' "
                f"--data.value_column '{values[0]}'.",
            )
        if not pd.api.types.is_numeric_dtype(cells[name]):  # unlike the steps of a cycle
            return ways
    width = "1d, or another length of time" if is_dates(cells[schema.time_column]) else "1"
    return [
        *ways,
        f"If they are of the same sensors, as in a cycler's log, give --data.resample {width}.",
    ]
