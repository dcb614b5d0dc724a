"""Finding operating settings by their effect, whatever their names."""

import numpy as np
import pandas as pd

from lightning_rul.features.conditions import find_conditions
from lightning_rul.fleet import Fleet

SAMPLE_ROWS = 2000
LEAST_ROWS = 100


def hidden_settings(fleet: Fleet) -> list[str]:
    """The columns that jump among a few levels within a life, and so explain another column."""
    readings = fleet.readings.numpy()
    later_rows = np.flatnonzero(fleet.position.numpy() > 0)
    sample_size = min(len(later_rows), SAMPLE_ROWS)
    rows = np.random.default_rng(0).choice(later_rows, sample_size, replace=False)
    sample = pd.DataFrame(readings[rows], columns=fleet.columns, dtype=float)

    blur = {}  # by column, the share of its own variance that its levels leave
    for index, name in enumerate(fleet.columns):
        now = readings[rows, index, None]
        before = readings[rows - 1, index, None]
        known = ~np.isnan(now + before)[:, 0]
        if known.sum() < LEAST_ROWS:
            continue
        mean = now[known].mean()
        levels = find_conditions(now[known] - mean, count=None)[:, 0] + mean
        level = np.abs(now[known] - levels).argmin(1)
        level_before = np.abs(before[known] - levels).argmin(1)
        if (level != level_before).mean() <= 0.05:
            continue
        table = sample[known]
        unexplained = (table - table.groupby(level).transform("mean")).var() / table.var()
        if (unexplained.drop(name) < 0.02).any():
            blur[name] = max(unexplained[name], 1e-6)
    # Sensors that follow the settings jump too, but less cleanly.
    return [name for name in blur if blur[name] <= 20 * min(blur.values())]
