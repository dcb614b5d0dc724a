"""What makes a prediction doubtful: the `note` column."""

import contextlib
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from lightning_rul.data.windows import BLOCK_ROWS
from lightning_rul.errors import UserError
from lightning_rul.features.history import BASELINE_ROWS, FEW_ROWS
from lightning_rul.features.spacing import MOST_PARTS, UNLIKE, gaps, is_sparse, recent_spacing
from lightning_rul.fleet.fleet import Fleet
from lightning_rul.model.calibration import units_needed
from lightning_rul.model.network import RULNetwork
from lightning_rul.tables import names
from lightning_rul.tables.lives import Lives
from lightning_rul.tables.values import is_dates, to_dates

FAILED = "the unit has failed"
STALE = 0.2  # of the cap
BLANK_ROWS = 3

Doubt = tuple[np.ndarray, str]  # the rows that it concerns, and the note


def doubts(
    network: RULNetwork,
    lives: Lives,
    fleet: Fleet,
    rows: np.ndarray,
    kind: np.ndarray,
    level: float,
) -> Iterator[Doubt]:
    """The doubts about the predictions at `rows` of `fleet`, whose records are of these kinds."""
    preprocessor, layout, timeline = network.preprocessor, network.layout, lives.timeline
    life, position = fleet.life.numpy()[rows], fleet.position.numpy()[rows]
    blocks = (
        preprocessor.unfamiliar(fleet.readings[span], fleet.position[span])
        for span in fleet.spans(BLOCK_ROWS)
    )
    unseen, outside, far = (torch.cat(parts).numpy() for parts in zip(*blocks, strict=True))
    yield (
        _recent(unseen, rows, position, layout.window),
        "an operating condition that training did not see",
    )
    # A wild reading counts while it is in the window. Another unit of measure can also just stay a little outside.
    outside, far, known = (
        outside & ~unseen[:, None],
        far & ~unseen[:, None],
        ~np.isnan(fleet.readings.numpy()),
    )
    inside, blank = known[:, : outside.shape[1]] & ~outside, (~known).any(0)
    for index in np.flatnonzero(outside.any(0)).tolist():
        wild = _recent(far[:, index], rows, position, layout.window)
        stays = ~_recent(inside[:, index], rows, position, BASELINE_ROWS) & (position >= FEW_ROWS)
        yield (
            wild | stays & _recent(outside[:, index], rows, position, BASELINE_ROWS),
            f"{layout.sensors[index]} is outside the range of training",
        )
    for index in np.flatnonzero(blank).tolist():
        yield (
            ~_recent(known[:, index], rows, position, BLANK_ROWS),
            f"no recent value of {layout.columns[index]}",
        )
    for name, value in timeline.schema.constants.items():
        if column := names.find(name, timeline.table.columns):
            yield (
                np.abs(timeline.numbers(column)[rows] - value) > 0.01 * abs(value),
                f"{name} was always {value:g} in training",
            )
    for name, values in timeline.schema.categories.items():
        if set(inputs := [f"{name}={value}" for value in values]) <= set(fleet.columns):
            yield (
                (fleet.column(inputs).sum(1) == 0).numpy()[rows],
                f"a value of {name} that training did not see",
            )
    restarted = np.maximum.accumulate(
        np.where(timeline.starts[1:] & (np.diff(timeline.unit) == 0), timeline.unit[1:], -1)
    )
    yield (
        np.append(-1, restarted)[rows] == timeline.unit[rows],
        "its time starts again, so earlier rows count as another life",
    )
    yield position < FEW_ROWS, f"{FEW_ROWS} rows or fewer to go on"
    yield lives.failed[life] & (timeline.time[rows] >= lives.end[life]), FAILED
    units, needed = network.calibration.units.numpy(), units_needed(level)
    for count in np.unique(units[units < needed]):
        yield (
            units[kind] == count,
            f"a {100 * level:g}% interval needs {needed} calibration units, and there were {count}",
        )


def has_failed(predictions: pd.DataFrame) -> pd.Series:
    """Which rows of what `Predictor.predict` gave are at or after their unit's failure."""
    return predictions["note"].str.contains(FAILED, regex=False)


def sampling_doubts(
    network: RULNetwork, lives: Lives, fleet: Fleet, rows: np.ndarray
) -> Iterator[Doubt]:
    """The doubts that come from when the rows were taken."""
    timeline, spacing, position = (
        lives.timeline,
        network.preprocessor.spacing,
        fleet.position.numpy()[rows],
    )
    usual, narrowest, _, longest = spacing.tolist()
    recent = recent_spacing(fleet.age, fleet.position)
    odd = (is_sparse(recent, spacing) | (recent < narrowest / UNLIKE)).numpy()[rows]
    yield odd & (position >= BLANK_ROWS), "its rows are spaced unlike those in training"
    long_gap = gaps(fleet.age, fleet.position).numpy() > max(MOST_PARTS * usual, UNLIKE * longest)
    yield (
        _recent(long_gap, rows, position, len(fleet)),
        "its record has a gap far longer than any in training",
    )
    if (calendar := _calendar(lives)) is not None:
        latest = np.append(np.diff(timeline.unit) != 0, True)[rows]
        stale = np.nanmax(calendar) - calendar[rows] > STALE * network.layout.max_rul
        yield (
            latest & stale,
            "the last reading is much older than the fleet's latest, and the RUL counts from then",
        )


def _calendar(lives: Lives) -> np.ndarray | None:
    """[N] When each row was taken, in the unit of the RUL: by the time itself or, beside ages, by a date column."""
    timeline = lives.timeline
    if not timeline.schema.time_is_age:
        return timeline.time
    for name in names.usual("time", timeline.table.columns):
        if name != timeline.schema.time_column and is_dates(timeline.table[name]):
            with contextlib.suppress(
                UserError
            ):  # dates that the model does not need may be ambiguous
                dates = to_dates(timeline.table[name], timeline.schema.day_first)[0]
                seconds, within = (
                    (dates - dates.min()).dt.total_seconds().to_numpy()[timeline.rows],
                    ~lives.starts[1:],
                )
                if (elapsed := np.nansum(np.diff(seconds)[within])) > 0:
                    return seconds * np.diff(timeline.time)[within].sum() / elapsed
    return None


def _recent(flags: np.ndarray, rows: np.ndarray, position: np.ndarray, span: int) -> np.ndarray:
    """Whether any of the `span` rows of the same life up to each of `rows` is flagged."""
    if not flags.any():
        return np.zeros(len(rows), bool)
    total, start = flags.cumsum(), rows - np.minimum(position, span - 1)
    return (total[rows] > total[start]) | flags[start]


def notes(doubts: list[Doubt], count: int) -> np.ndarray:
    """[count] Each row's notes as one text."""
    texts, index = [""], np.zeros(count, int)
    for rows, note in doubts:
        if rows.any():
            before, which = np.unique(index[rows], return_inverse=True)
            index[rows] = len(texts) + which
            texts += [f"{texts[earlier]}; {note}".removeprefix("; ") for earlier in before]
    return np.array(texts, dtype=object)[index]
