"""Which columns of a snapshot are vibration, and what they are called."""

import math
import re

import numpy as np

from lightning_rul.tables import names
from lightning_rul.vibration.formats import Snapshot

CLOCK = re.compile(
    r"t|(time|t)(in)?(m?s|us|sec(ond)?s?)|(milli|micro)?sec(ond)?s?|min(ute)?s?|month|year"
    r"|index|sample(no|number|index)?"
)
LEAST_RISES_PER_FALL = 10


def find_channels(
    snapshot: Snapshot, header: list[str], sample_rate: float
) -> tuple[dict[str, int], dict[str, int]]:
    """The places of the channels among the snapshot's columns, and of the rest, by name."""
    is_other = _is_clock(snapshot.columns, sample_rate)
    is_other[list(snapshot.text)] = True
    is_other[-1] |= np.isnan(snapshot.columns[-1]).all()  # lines that end in a separator

    channels: dict[str, int] = {}
    others: dict[str, int] = {}
    for place in range(len(is_other)):
        title = header[place] if place < len(header) else ""
        given = plain_name(title)
        if is_other[place] or _is_clock_name(title):
            others[given or f"column_{place + 1}"] = place
        else:
            # Counted without the clocks, so that units with and without them agree.
            name = given or f"ch{len(channels) + 1}"
            channels[f"{name}_{place + 1}" if name in channels else name] = place
    return channels, others


def plain_name(name: str) -> str:
    """`name` as it begins the names of features: "Acc X (g)" is acc_x_g."""
    return re.sub(r"\W+", "_", name).strip("_").lower()


def _is_clock_name(name: str) -> bool:
    return names.is_usual("time", name) or bool(CLOCK.fullmatch(names.stem(name)))


def _is_clock(columns: np.ndarray, sample_rate: float) -> np.ndarray:
    """[C] Vibration falls about as often as it rises. A clock falls once a second at most."""
    steps = np.diff(columns)
    falls = (steps < 0).sum(axis=1)
    seldom_falls = falls <= math.ceil(columns.shape[1] / sample_rate)
    runs = seldom_falls & ((steps > 0).sum(axis=1) > LEAST_RISES_PER_FALL * np.maximum(falls, 1))
    # Hours and minutes stand as still as a dead sensor, but they lead up to a part that runs.
    leads = np.logical_and.accumulate(seldom_falls)
    last_part = np.flatnonzero(leads & runs).max(initial=-1)
    return runs | (np.arange(len(columns)) <= last_part)
