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
SPANS = "t|time|date|age|interval|h|hrs?|hours?|min|sec|d|days?|cycles?|km"
USUAL = {
    "unit": rf"id|({MACHINES})(id|no|nr|num|number|name)?",
    "time": r"(time(in)?|operating|run(ning)?)?(cycle|hour|day)s?(index|no|number|count)?"
    r"|time|t(ime)?stamp|date|datetime|age|run|runtime|week|cyc",
    "rul": r"(rul|ttf)(cycles|hours|days)?|remaining(useful)?life|remaining(cycles|hours|days)"
    r"|timetofailure",
    "failed": r"fail(ed|ure)?|event|broken|breakdown",
    "censored": r"(is|right)?(censored|suspended)"
    r"|(is|still)(alive|inservice)|alive|survived|stillrunning",
    # Some data sets mark the failures under such a name, and others the units that still run.
    "censoring": r"cens|censor(ing)?(flag|indicator|status)?",
    "start": rf"({SPANS})?(start|begin|from|entry)({SPANS})?|t0|time1",
    "stop": rf"({SPANS})?(stop|end|to|until|exit)({SPANS})?|t1|time2",
    "place": r"(site|plant|line|station|location|area|farm|park|facility|factory|customer|fleet"
    r"|vessel|ship|building)(id|no|nr|name)?",
    "tag": r"(tag|sensor|signal|variable|parameter|metric|channel|measurement|point|item)"
    r"(id|name|type|path)?|field|path",
    "value": r"(tag|sensor|measured|avg|numeric|float|double|int|string|v)?(value|val|reading)",
    "quality": r"(tag|value|data|opc)?(quality|integrity)(code|detail|flag)?"
    r"|(is)?good|status(code)?",
    "kind": r"kind|type|code|comp|component|part|cause|mode|category"
    r"|(failure|fault|error|alarm|event)(id|code|type|name|mode|kind)?",
    "part": r"motor|pump|gear(box)?|bearing|generator|rotor|stator|shaft|fan|compressor|turbine"
    r"|inlet|outlet|suction|discharge|oil|coolant|ambient|n?de",
    "calendar": r"year|month|week|day|hour|date|dt|ds",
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


def likeness(name: str) -> tuple[int | str, ...]:
    """What "P-07" and "p7" have in common: their letters and numbers."""
    parts = re.findall(r"[0-9]+|[^\W0-9_]+", name.casefold().removesuffix(".0"))
    return tuple(int(part) if part.isascii() and part.isdigit() else part for part in parts)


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


def counterpart(role: str, name: str | None, columns: Iterable[str]) -> str | None:
    """The column that stands for another table's `name`: by that, or by a usual name for `role`."""
    if name is None:
        return None
    return find(name, columns) or next(iter(usual(role, columns)), None)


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
