"""Finding a column by its name, however that is spelt."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from lightning_rul.errors import require

MACHINES = (
    "unit|engine|machine|asset|device|equipment|serial|battery|cell|pump|motor|bearing|turbine"
    "|vehicle|case"
)
USUAL = {
    "unit": rf"id|({MACHINES})(id|no|nr|num|number|name)?",
    "time": r"(time(in)?|operating|run(ning)?)?(cycle|hour|day)s?(index|no|number|count)?"
    r"|time|timestamp|date|datetime|age|run|runtime|week",
    "rul": r"(rul|ttf)(cycles|hours|days)?|remaining(useful)?life|remaining(cycles|hours|days)"
    r"|timetofailure",
    "failed": r"fail(ed|ure)?|event|broken|breakdown",
    "summary": r"(grand|sub)?totals?|sum|average|mean",
    "setting": r".*(setting|regime).*|(op|operating|operational)?(condition|mode)\d*|op\d+",
}


@cache
def key(name: str) -> str:
    """`name` without case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


@cache
def stem(name: str) -> str:
    """The key of `name` without a remark in brackets at its end."""
    return key(re.sub(r"(?<=.)[(\[][^(\[]*[)\]]\s*$", "", unicodedata.normalize("NFKC", name)))


def is_unnamed(name: str) -> bool:
    """Whether `name` stands for an empty header cell, here or in a file that pandas wrote."""
    return name.casefold().startswith("unnamed")


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts "pump 2" before "pump 10"."""
    parts = re.findall(r"[0-9]+|[^0-9]+", name)
    return [
        (int(part), part) if part.isascii() and part.isdigit() else (-1, part) for part in parts
    ]


def find(name: str, columns: Iterable[str]) -> str | None:
    """The column called `name`. "Time" finds "time (h)" if that is the only such."""
    columns = list(columns)
    if name in columns:
        return name
    keys = {key(column): column for column in columns}
    if key(name) in keys:
        return keys[key(name)]
    near = [
        column for column in keys.values() if key(name) == stem(column) or stem(name) == key(column)
    ]
    return near[0] if len(near) == 1 else None


def need(name: str, columns: Iterable[str]) -> str:
    """As `find`, but a missing column is an error."""
    found = find(name, columns)
    require(found, f"The table has no column {name}. Its columns are {', '.join(columns)}.")
    return str(found)


def usual(role: str, columns: Iterable[str]) -> list[str]:
    """The columns that have a usual name for `role`."""
    return [column for column in columns if is_usual(role, column)]


@cache
def is_usual(role: str, column: str) -> bool:
    """Whether `column` has a usual name for `role`."""
    return bool(re.fullmatch(USUAL[role], stem(column)))


def choose(role: str, given: str | None, columns: Iterable[str]) -> str | None:
    """The column `given` for `role`, else the one with a usual name, else None."""
    if given is not None:
        return need(given, columns)
    found = usual(role, columns)
    require(
        len(found) < 2,
        f"Each of {', '.join(found)} could be the {role} column. Choose with --data.{role}_column.",
    )
    return found[0] if found else None
