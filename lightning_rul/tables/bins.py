"""The bins of `resample`. Each is stamped at its end, so that no row tells of a later time."""

import math
import re

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.tables.schema import SECONDS

NEARLY = 1e-9  # of a bin. A time so little beyond its end is a rounding error.
UNITS = {
    "ms": 1e-3,
    "s|secs?|seconds?": SECONDS["seconds"],
    "min|mins|minutes?": SECONDS["minutes"],
    "h|hrs?|hours?": SECONDS["hours"],
    "d|days?": SECONDS["days"],
    "w|weeks?": SECONDS["weeks"],
    "cycles?|": None,
}


def bin_width(resample: str | float, per_second: float | None) -> float:
    """The length of a bin, in a time that counts so much `per_second`, or in plain numbers."""
    count, seconds = parse_resample(resample)
    if per_second is None:
        require(
            seconds is None,
            "The time column holds plain numbers, so data.resample must be one too, and not "
            f"{resample}: 3600 for an hour of seconds, or 1 for each cycle.",
        )
        return count
    if seconds is None:
        raise UserError(
            "The time column holds dates, so data.resample needs a unit, as in 10min, 1h or 1d. "
            "For a row each cycle, give the cycle as --data.time_column."
        )
    return count * seconds * per_second


def parse_resample(resample: str | float | None) -> tuple[float, float | None]:
    """So many of a unit of so many seconds, which is None for the time column's own."""
    for unit, seconds in UNITS.items():
        pattern = rf"(\d*\.?\d+(?:e[-+]?\d+)?)?\s*(?:{unit})"
        match = re.fullmatch(pattern, str(resample).strip(), re.IGNORECASE)
        if match and 0 < float(match[1] or 1) < math.inf:
            return float(match[1] or 1), seconds
    raise UserError(
        f"data.resample must be like 30s, 10min, 1h or 1d, or a number above 0, not {resample}."
    )


def end_of_bin(time: np.ndarray | pd.Series, width: float) -> np.ndarray:
    """The stamp of the bin that each `time` lies in."""
    return np.ceil(np.asarray(time) / width - NEARLY) * width


def end_of_bin_in_sql(time: str, width: float) -> str:
    """`end_of_bin` for the engine. Adding 0 turns -0 into 0."""
    return f"ceil({time} / {width!r}::DOUBLE - {NEARLY}) * {width!r}::DOUBLE + 0"
