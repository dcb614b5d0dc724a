"""Which columns a model reads, and their values as numbers."""

import numpy as np
import pandas as pd
import torch

from lightning_rul.errors import UserError, require
from lightning_rul.features.conditions import find_conditions
from lightning_rul.tables import names
from lightning_rul.tables.leaks import LeakFinder
from lightning_rul.tables.timeline import Timeline
from lightning_rul.tables.values import MISSING, finite, is_dates, to_numbers, to_text

CONSTANT = "it never changes"
MAX_CATEGORIES = 20
SAMPLE_ROWS = 2000
BLOCK_ROWS = 20_000
HUGE = 1e30  # still a float32


def judge(
    timeline: Timeline, name: str, rows: np.ndarray, leaks: LeakFinder | None
) -> tuple[str | None, list[str]]:
    """Why the column `name` is left out, if it is; and its categories, if it is text. `rows` are those in use."""
    column = timeline.table[name]
    if name in timeline.table.attrs.get("partial", ()):
        return "some of the files lack it", []
    if not pd.api.types.is_numeric_dtype(column) and is_dates(column):
        return "it holds dates", []
    values, categories = timeline.numbers(name)[rows], []
    if not pd.api.types.is_numeric_dtype(column):
        text = _categories(column).iloc[timeline.rows[rows]]
        if (
            np.isnan(values).mean() - text.isna().mean() > np.isfinite(values).mean()
        ):  # more words than numbers
            codes, found = pd.factorize(text, sort=True)
            values, categories = np.where(codes < 0, np.nan, codes), list(found)
            if len(categories) > MAX_CATEGORIES:
                return (
                    f"it is text with {len(categories):,} different values, such as {categories[0]!r}",
                    [],
                )
    if np.isnan(values).all():
        return "it is empty", []
    if reason := leaks and leaks.reason(values):
        return reason, categories
    if np.nanmin(values) == np.nanmax(values):
        return CONSTANT, []
    numbering = np.ptp(values) == len(values) - 1 and (np.diff(np.sort(values)) == 1).all()
    if numbering or name.casefold().startswith("unnamed"):
        return "it numbers the rows" if numbering else "it has no name", []
    if categories and len(categories) == len(timeline.units) > 2:
        pairs = pd.DataFrame({"unit": timeline.unit[rows], "value": values}).drop_duplicates()
        return ("it names the unit", []) if len(pairs) == len(categories) else (None, categories)
    return None, categories


def expand(columns: list[str], categories: dict[str, list[str]]) -> list[str]:
    """The model's inputs: each text column becomes one for each of its values, named like "site=north"."""
    return [
        part
        for name in columns
        for part in [f"{name}={value}" for value in categories.get(name, ())] or [name]
    ]


def read_features(timeline: Timeline, inputs: list[str], rows: np.ndarray) -> np.ndarray:
    """[len(rows), len(inputs)] Float32, NaN where missing. A value that training never saw is 0 in all its inputs."""
    table, categories = timeline.table, timeline.schema.categories
    parts = {
        f"{name}={value}": (name, value) for name, values in categories.items() for value in values
    }
    columns = table.columns.tolist()
    wanted = {
        name: names.find(name, columns) for name in (parts.get(each, [each])[0] for each in inputs)
    }
    if missing := [name for name, found in wanted.items() if found is None]:
        raise UserError(
            f"The model needs the column {', '.join(missing)}. The table has {', '.join(columns)}."
        )
    features, chosen = np.empty((len(rows), len(inputs)), np.float32), timeline.rows[rows]
    texts = {
        name: _categories(table[found]).iloc[chosen]
        for name, found in wanted.items()
        if name in categories
    }
    kinds = dict(zip(columns, table.dtypes.tolist(), strict=True))
    numeric = {}  # by input, the column's place in the table
    for index, each in enumerate(inputs):
        if each in parts:
            text = texts[parts[each][0]]
            features[:, index] = np.where(text.isna(), np.nan, text == parts[each][1])
        elif pd.api.types.is_numeric_dtype(kinds[wanted[each]]):
            numeric[index] = columns.index(wanted[each])
        else:
            column = table[wanted[each]]
            features[:, index] = to_numbers(column, table.attrs["decimal"])[chosen].clip(
                -HUGE, HUGE
            )
            if np.isnan(features[:, index]).all():
                words = _categories(column).dropna()
                require(
                    words.empty,
                    f"The column {column.name} must hold numbers, not {''.join(words[:1])!r}.",
                )
    for start in range(
        0, len(chosen), BLOCK_ROWS
    ):  # pandas is slow column by column, and all at once is a large copy
        block = table.take(chosen[start : start + BLOCK_ROWS]).take(list(numeric.values()), axis=1)
        features[start : start + BLOCK_ROWS, list(numeric)] = finite(block).clip(-HUGE, HUGE)
    return features


def hidden_settings(readings: np.ndarray, position: np.ndarray) -> list[int]:
    """The columns that act as operating settings whatever their names.

    Such a column jumps among a few levels within a life, and its level explains nearly all of another column.
    """
    later = np.flatnonzero(position > 0)
    rows = np.random.default_rng(0).choice(later, min(len(later), SAMPLE_ROWS), replace=False)
    table, found = pd.DataFrame(readings[rows], dtype=float), {}
    for index in range(readings.shape[1]):
        now, before = readings[rows, index, None], readings[rows - 1, index, None]
        known = ~np.isnan(now + before)[:, 0]
        if known.sum() < 100:
            continue
        levels = (
            find_conditions(torch.from_numpy(now[known] - now[known].mean()), None).numpy()[:, 0]
            + now[known].mean()
        )
        level, earlier = (np.abs(values[known] - levels).argmin(1) for values in (now, before))
        rows_known = table[known]
        unexplained = (
            rows_known - rows_known.groupby(level).transform("mean")
        ).var() / rows_known.var()
        if (level != earlier).mean() > 0.05 and (unexplained.drop(index) < 0.02).any():
            found[index] = max(unexplained[index], 1e-6)
    # Sensors that follow the settings jump too, but less cleanly.
    return [index for index, blur in found.items() if blur <= 20 * min(found.values())]


def _categories(column: pd.Series) -> pd.Series:
    text = to_text(column)
    return text.mask(text.isin(MISSING)).str.normalize("NFKC").str.casefold()
