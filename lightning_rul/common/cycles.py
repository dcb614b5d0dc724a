"""The turbofan scale on which defaults are stated.

A default given in cycles holds for a cap of 125 and is multiplied by `time_scale` for any other,
so a table in hours trains the same model as that table in cycles.
"""

MAX_RUL = 125.0
HEALTH_STATES = ("healthy", "degrading", "critical")
DEGRADING_RUL = 80.0
CRITICAL_RUL = 30.0
NASA_EARLY = 13.0
NASA_LATE = 10.0
LEVEL = 0.9  # how often an interval holds the capped RUL, unless the user asks otherwise


def time_scale(max_rul: float) -> float:
    """The length of one turbofan cycle in the time unit of data capped at `max_rul`."""
    return max_rul / MAX_RUL


def health_thresholds(max_rul: float) -> list[float]:
    """The usual RULs at which a unit is degrading, and critical, under this cap."""
    return [DEGRADING_RUL * time_scale(max_rul), CRITICAL_RUL * time_scale(max_rul)]
