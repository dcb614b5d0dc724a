"""How a table shows its failures, and labels that are likely a mistake."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.condition import Comparison, Condition
from lightning_rul.tables.countdown import read_rul, stays_of
from lightning_rul.tables.infer.flags import meaning_of
from lightning_rul.tables.limits import is_measured, margin_to_failure
from lightning_rul.tables.lives import Lives, find_lives
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import columns_of
from lightning_rul.tables.timeline import Timeline, first_and_last
from lightning_rul.tables.values import NO, YES, to_categories, to_flags

FEW_STATES = 12
CODES = r"(code|status|(?<![a-z])(state|alarm|error|fault|trip))$"  # the ends of their names
HEALTH_CLASSES = 3
MANY_CROSSINGS = 5  # of a limit by one unit


def with_label_columns(schema: Schema, timeline: Timeline, has_failures: bool) -> Schema:
    """`schema` with the source of its labels settled. Only a RUL column is recognised unasked."""
    columns = columns_of(timeline.table)
    flag_option = "censored_column" if schema.flags == "censored" else "failed_column"
    options = {
        flag_option: schema.failed_column,
        "failed_when": schema.failed_when,
        "run_to_failure": schema.run_to_failure,
        "failures": has_failures,
    }
    given = [f"--data.{option}" for option, value in options.items() if value]
    hint = " To choose among the rows of the failures, give --data.failed_when." * has_failures
    require(len(given) < 2, f"Give only one of {' and '.join(given)}.{hint}")
    if schema.rul_column and given and not schema.failed_column:
        raise UserError(f"Give only one of --data.rul_column and {given[0]}.")

    rul = None
    if schema.rul_column or not given:
        rul = names.choose("rul", schema.rul_column, columns)
    if not (rul or given):
        hints = [
            f" The column {name} may be the {role} column."
            for role in ("failed", "censored")
            for name in names.usual(role, columns)[:1]
        ]
        raise UserError(
            "Say how the table shows failures, with --data.failures FILE, --data.rul_column, "
            "--data.failed_column, --data.censored_column, --data.failed_when 'capacity < 1.4' or "
            f"--data.run_to_failure true.{''.join(hints)}"
        )
    failed = schema.failed_column and names.need(schema.failed_column, columns)
    return replace(
        schema,
        rul_column=rul,
        failed_column=failed,
        flags=meaning_of(timeline, failed, schema.flags) if failed else "failures",
        overhaul_column=schema.overhaul_column and names.need(schema.overhaul_column, columns),
    )


def with_limits(schema: Schema, timeline: Timeline) -> Schema:
    """`schema` with the states in its `failed_when`, and how far new units are from its limits."""
    condition = Condition.parse(str(schema.failed_when))
    states = []
    for comparison in condition.comparisons:
        name = names.need(comparison.column, columns_of(timeline.table))
        if _asks_for_a_state(comparison, timeline.table[name], timeline.table):
            states.append(name)
    schema = replace(schema, state_columns=list(dict.fromkeys(states)))

    margins = {}
    for limit in filter(lambda each: is_measured(each, schema), condition.comparisons):
        at_start = (
            pd.Series(margin_to_failure(limit, timeline, schema)).groupby(timeline.unit).first()
        )
        # Some records start in mid-life, so the median of the first readings would be too low.
        margins[str(limit)] = float(np.nan_to_num(at_start.quantile(0.75)))
    met_when_new = [margins.get(str(each), 1) <= 0 for each in condition.comparisons]
    if condition.combine(met_when_new, all, any):
        raise UserError(
            f"Most units start with {schema.failed_when} already, or have no such reading. "
            + _why_met_from_the_start(condition, timeline)
        )
    return replace(schema, new_margins=margins)


def _asks_for_a_state(comparison: Comparison, column: pd.Series, table: pd.DataFrame) -> bool:
    """Whether `column` has words, flags or codes, and no readings that move towards a limit."""
    if isinstance(comparison.value, str):
        return True
    if column.nunique() > FEW_STATES:
        return False
    readings = comparison.readings(table)
    within_limit = set(readings[comparison.truth(table) == 0])
    is_flag = set(readings) <= {0, 1} or within_limit == {0}
    has_codes = re.search(CODES, comparison.column.casefold())
    return bool(is_flag or has_codes or not comparison.is_limit)


def with_rul_shape(schema: Schema, timeline: Timeline) -> Schema:
    """`schema` with the shape of its RUL column, if that is not simply the time left."""
    rul = pd.Series(read_rul(timeline, schema))
    if rul.max() <= 0 and rul.min() < 0:
        return replace(schema, rul_shape="negative")
    try:
        find_lives(timeline, schema)
    except UserError:
        record = timeline.starts.cumsum()
        if rul.groupby(record).nunique().max() == 1:
            return _with_one_value_a_unit(schema, timeline, rul.to_numpy())
        # A few classes of health are no countdown.
        usual, longest = stays_of(rul.to_numpy(), timeline.starts)
        is_rounded = longest <= usual + 1 and rul.nunique() > HEALTH_CLASSES
        if rul.nunique() <= FEW_STATES and (rul.diff() == 0).mean() > 0.5 and not is_rounded:
            raise
        on_own_scale = replace(schema, rul_shape="own scale")
        with suppress(UserError):
            if find_lives(timeline, on_own_scale).failed.any():
                return on_own_scale
        raise
    return schema


def has_repairs(lives: Lives, schema: Schema) -> bool:
    """Whether a table without its labels of failure would join some of these lives."""
    timeline = lives.timeline
    if timeline.renewals and (timeline.renewals.is_failure & ~timeline.is_latest).any():
        return True
    if not (schema.failed_column or schema.rul_column or schema.state_columns):
        return False
    without_labels = replace(schema, failed_column=None, rul_column=None, failed_when=None)
    return bool((lives.starts != find_lives(timeline, without_labels).starts).any())


def refuse_failures_of_running_units(lives: Lives, schema: Schema) -> None:
    """Refuse labels that a column which was not chosen contradicts."""
    if not (schema.run_to_failure or schema.rul_column) or schema.failed_column:
        return
    timeline = lives.timeline
    first, last = first_and_last(lives.starts)
    fails_in_record = lives.failed & (lives.end <= timeline.time[last])
    columns = columns_of(timeline.table)
    outcomes = [
        name for name in columns if _tells_outcomes(timeline.table[name].take(timeline.rows[last]))
    ]
    by_role = {role: names.usual(role, columns) for role in ("failed", "censored")}
    by_role["failed"] += outcomes
    for role, found in by_role.items():
        for column in found:
            flags = to_flags(timeline.table[column], any_word=True)[timeline.rows]
            runs = flags[last] if role == "censored" else ~np.logical_or.reduceat(flags, first)
            if (fails_in_record & runs).any():
                row = last[(fails_in_record & runs).argmax()]
                instead = " in place of --data.run_to_failure" if schema.run_to_failure else ""
                raise UserError(
                    f"The labels make {timeline.place(row)} a failure, but the column {column} "
                    f"shows none. If that unit is still running, give --data.{role}_column "
                    f"{column}{instead}; if not, leave that column out."
                )


def _tells_outcomes(last_cells: pd.Series) -> bool:
    """Whether the cells at the ends of the lives are words like "failed" and "censored"."""
    words = set(to_categories(last_cells).dropna())
    return words <= YES | NO and any(word.startswith(("fail", "broken")) for word in words)


def _with_one_value_a_unit(schema: Schema, timeline: Timeline, rul: np.ndarray) -> Schema:
    """One number for a whole record is its lifetime, or else the RUL at its last row."""
    _, last = first_and_last(timeline.starts)
    beyond = rul[last] - timeline.time[last]
    if (beyond < 0).any():
        return replace(schema, rul_shape="at the end")
    require(
        (beyond == 0).any(),
        f"The RUL column {schema.rul_column} has one value for each unit, which could be its "
        "lifetime or its RUL at the last row. Keep it on each unit's last row alone, as the time "
        "left then, or give the times of failure as --data.failures.",
    )
    return replace(schema, rul_shape="lifetime")


def _why_met_from_the_start(condition: Condition, timeline: Timeline) -> str:
    holds = condition.truth(timeline.table)[timeline.rows] == 1
    crossings = (holds[1:] & ~holds[:-1]).sum() / len(timeline.units)
    cycles = [
        name for name in names.usual("time", timeline.table.columns) if "cycle" in names.key(name)
    ]
    if crossings < MANY_CROSSINGS:
        return "Check the comparison."
    return (
        f"It comes and goes about {crossings:.0f} times in each, as in a log with many rows for "
        f"each cycle. If so, give --data.time_column {cycles[0] if cycles else 'with the cycle'} "
        "and --data.resample 1."
    )
