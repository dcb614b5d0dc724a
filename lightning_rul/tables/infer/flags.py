"""What a failed column marks, and flags that are likely a mistake."""

import re

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables import names
from lightning_rul.tables.schema import Flags
from lightning_rul.tables.timeline import Timeline, first_and_last
from lightning_rul.tables.values import NO, YES, to_categories, to_flags

PLAIN = {"0", "1", "true", "false", "yes", "no", "y", "n", "x"}
OTHER_WORK = r"planned.*|prevent.*|predictive.*|scheduled|cancel.*|rejected"
NO_FAILURE = (
    r"warn.*|alarm|alert|degrad.*|critical|worn|idle|stand ?by|off|on|stop.*|paused"
    r"|maint.*|serv.*|repair.*|overhaul.*|recover.*|inspect.*|active|operati(ng|onal)|working"
    rf"|-1|pm|{OTHER_WORK}"
)
KIND_OF_ORDER = r"(work|wo|order|workorder|job|maint.*|activity|notification)type"
FEW_VALUES = 12
RARE = 0.25  # of the rows, up to which codes mark events


def meaning_of(timeline: Timeline, column: str, given: Flags) -> Flags:
    """Whether `column` has flags of failures, their codes, or flags of the units that still run."""
    cells = pd.Series(to_categories(timeline.table[column]).to_numpy()[timeline.rows])
    values = set(cells.dropna().unique())
    if given == "censored" or (values <= PLAIN and names.is_usual("censored", column)):
        return "censored"
    require(
        not (values <= PLAIN and names.is_usual("censoring", column)),
        f"In a column called {column}, 1 may mean a failure or a unit that still runs. Give "
        f"--data.failed_when '{column} == 1' for the first, or --data.censored_column {column}.",
    )
    if values <= YES | NO:
        _refuse_inverted(timeline, column)
        return "failures"
    _refuse_states(cells, timeline, column)
    return "codes"


def _refuse_inverted(timeline: Timeline, column: str) -> None:
    flags = timeline.flags(column)
    first, _ = first_and_last(timeline.starts)
    changes = np.logical_or.reduceat(flags, first) & ~np.logical_and.reduceat(flags, first)
    most_start_set = flags[first][changes].sum() > changes.sum() / 2
    if most_start_set and flags.mean() >= 0.5:
        raise UserError(
            f"Most units start with {column} set, and it clears later. It must be 1 at a failure: "
            f"swap its values, or give --data.censored_column {column} in its place."
        )


def _refuse_states(cells: pd.Series, timeline: Timeline, column: str) -> None:
    """Codes each say how a unit failed. States follow one another, and only some are failures."""
    flagged = to_flags(cells, any_word=True)
    codes = cells[flagged]
    goes_on = flagged & np.append(False, flagged[:-1]) & ~timeline.starts
    changes = goes_on & (cells != cells.shift())
    is_sequence = changes.sum() > 0.1 * (flagged & ~goes_on).sum()
    is_outcome = cells.fillna("").groupby(timeline.unit).nunique().max() == 1
    # Where every row has a code, one of them may well stand for the units that still run.
    are_events = not flagged.all() if is_outcome else flagged.mean() <= RARE
    names_a_state = any(re.fullmatch(NO_FAILURE, code) for code in codes.unique())
    if is_sequence or names_a_state or not are_events:
        shown = cells.value_counts().index[:8].tolist()
        last = cells[timeline.is_latest & flagged].mode().tolist() or codes.mode().tolist()
        raise UserError(
            f"The column {column} must hold 1 or 0, or a code at each failure, but it has "
            f"{', '.join(shown)}. Say which of them are failures, as in "
            f"--data.failed_when '{_any_of(column, last[:1])}', or give --data.run_to_failure true "
            "if every unit failed."
        )


def refuse_other_outcomes(failures: pd.DataFrame, columns: list[str]) -> None:
    """Refuse a table of `failures` of which one of the `columns` suggests that some are none."""
    for name in columns:
        cells = to_categories(failures[name])
        values = set(cells.dropna())
        are_flags = names.is_usual("failed", name) and values <= YES | NO
        if are_flags and values and values <= YES and cells.isna().any():
            raise _unclear_rows(failures, name, [*values, "empty cells"], sorted(values))
        if are_flags or names.is_usual("censored", name) or not 1 < len(values) <= FEW_VALUES:
            continue
        is_status = re.search("status|event|cens", names.key(name)) and values <= {"0", "1", "2"}
        others = {value for value in values if re.fullmatch(NO_FAILURE, value)}
        if not names.is_usual("failed", name):
            others |= values & NO
        is_kind = any(names.is_usual(role, name) for role in ("kind", "failed", "quality"))
        if is_status or values <= PLAIN or (is_kind and others) or _has_other_work(name, values):
            likely = sorted(values - others - NO) or sorted(values)
            likely = likely[-1:] if is_status else likely
            raise _unclear_rows(failures, name, sorted(values), likely)


def _has_other_work(column: str, values: set[str]) -> bool:
    """Whether it sorts work orders by their type, or has words for planned or cancelled ones."""
    if re.fullmatch(KIND_OF_ORDER, names.key(column)) or {"cm", "pm"} <= values:
        return True
    return any(re.fullmatch(OTHER_WORK, value) for value in values)


def _unclear_rows(
    failures: pd.DataFrame, column: str, found: list[str], likely: list[str]
) -> UserError:
    return UserError(
        f"The column {column} of {failures.attrs['label']} has {', '.join(found)}, so some rows "
        f"may be no failures. Say which are, as in --data.failed_when '{_any_of(column, likely)}'. "
        "If all are, name each value so."
    )


def _any_of(column: str, values: list[str]) -> str:
    quoted = [value if re.fullmatch(r"-?\d+", value) else f'"{value}"' for value in values]
    return " or ".join(f"{column} == {value}" for value in quoted)
