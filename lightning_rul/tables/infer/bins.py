"""When a table must be resampled though nobody said so, and how each column is then summed up."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.tables import names
from lightning_rul.tables.bins import bin_width
from lightning_rul.tables.condition import comparisons_in
from lightning_rul.tables.infer.time import rough_times
from lightning_rul.tables.schema import ROW_ORDER, Schema, Summary
from lightning_rul.tables.sources import FILE, columns_of
from lightning_rul.tables.stream import TAGGED, Stream
from lightning_rul.tables.values import is_dates, to_numbers

ROUND_TIMES = (
    "1ms 10ms 100ms 1s 2s 5s 10s 30s 1min 2min 5min 10min 15min 30min 1h 2h 4h 6h 12h 1d 1w"
)
ROUND_NUMBERS = [float(f"{digit}e{power}") for power in range(-6, 13) for digit in (1, 2, 5)]
TOGETHER = 0.5  # of a unit's tags, that its usual moment has if they share their times
MOSTLY = 0.75
RISING = 0.8  # of a total's moves within a cycle


def for_tags(stream: Stream, series: pd.DataFrame) -> str | float | None:
    """A round length of bin in which the usual tag has a reading, unless tags share their times."""
    if stream.schema.value_column:
        series = series[series["field"] == TAGGED]
    series = series.dropna(subset="column")
    unit = pd.factorize(series["unit"])[0]
    readings = stream.of_series(series[stream.identity].assign(unit=unit))
    moments = len(readings.select("unit, time").distinct())
    tags = series.groupby(["unit", "column"]).agg({"first": "min", "last": "max", "count": "sum"})
    if series["count"].sum() / moments > TOGETHER * tags.groupby("unit").size().median() + 0.25:
        return None
    steps = ((tags["last"] - tags["first"]) / (tags["count"] - 1)).dropna()
    step = 0.9 * steps.quantile(0.5, "lower") if len(steps) else 0
    if not stream.is_clocked:
        return next((each for each in ROUND_NUMBERS if each >= step), ROUND_NUMBERS[-1])
    long_enough = (
        each for each in ROUND_TIMES.split() if bin_width(each, stream.per_second) >= step
    )
    return next(long_enough, "1w")


def for_trips(series: pd.DataFrame, schema: Schema) -> dict[str, Summary]:
    """A flag or code that is mostly 0 and fails above a limit. Its mean would hide a short trip."""
    counts = series.groupby("column")[["zeros", "numbers"]].sum()
    at_rest = counts.index[counts["zeros"] > MOSTLY * counts["numbers"]]
    limits = [each for each in comparisons_in(schema.failed_when) if ">" in each.operator]
    found = filter(None, (names.find(each.column, at_rest) for each in limits))
    return {name: "max" for name in found if not names.find(name, schema.resample_by)}


def for_cycles(sample: pd.DataFrame, schema: Schema) -> Schema:
    """`schema` for a log with many rows in each cycle. That of any other table stays as it is."""
    if schema.time_column == ROW_ORDER or is_dates(sample[schema.time_column]):
        return schema
    cycle = pd.Series(_numbers(sample, str(schema.time_column)))
    unit = [sample[name] for name in (*schema.unit_columns, FILE) if name in sample]
    record = cycle.groupby(unit, observed=True).ngroup() if unit else cycle * 0
    steps = cycle.groupby(record).diff()
    if (steps == 0).mean() < 0.4 or (cycle % 1).any() or not (steps > 0).any():
        return schema
    others = [name for name in columns_of(sample) if name not in schema.role_columns]
    # A clock that runs on through every cycle shows that the rows are of one machine.
    clocks = [name for name in others if re.search("time|date|elapsed|sec", names.key(name))]
    is_log = any(_runs_on(sample, name, record, schema) for name in clocks)
    has_names = bool(unit) or "cyc" in names.key(str(schema.time_column))
    if not (schema.resample or (is_log and has_names)):
        return schema
    cycles = [record, cycle]
    totals: dict[str, Summary] = {
        name: "max" for name in others if _starts_each_cycle(_numbers(sample, name), cycles)
    }
    given = {names.find(name, others) or name: how for name, how in schema.resample_by.items()}
    return replace(schema, resample=schema.resample or 1, resample_by=totals | given)


def _numbers(sample: pd.DataFrame, name: str) -> np.ndarray:
    return to_numbers(sample[name], sample.attrs["decimal"])


def _runs_on(sample: pd.DataFrame, name: str, record: pd.Series, schema: Schema) -> bool:
    steps = rough_times(sample, name, schema).groupby(record).diff().dropna()
    return bool(len(steps) and (steps > 0).mean() > 0.9 and (steps < 0).mean() < 0.001)


def _starts_each_cycle(values: np.ndarray, cycles: list[pd.Series]) -> bool:
    """Whether it adds up from 0 in each cycle, as a charge does. Its mean would say little."""
    by_cycle = pd.Series(values).groupby(cycles)
    moves = by_cycle.diff().dropna()
    moves = moves[moves != 0]
    low = by_cycle.min()
    high = by_cycle.max()
    starts_at_0 = (low >= 0) & (low <= 1.5 * moves.median()) & (high > 0)
    return bool(len(moves) and (moves > 0).mean() >= RISING and starts_at_0.mean() > 0.5)
