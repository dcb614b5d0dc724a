"""Finding the columns that give the answer away, by what they hold and not by their names."""

import numpy as np
import pandas as pd

from lightning_rul.fleet.fleet import Fleet

SAMPLE_ROWS = 100_000
FEW_VALUES = 12
FEW_LIVES = 8  # with fewer, a unit's type can split the long lives from the short by chance
NEARLY = 0.999  # a rank correlation that no real sensor has with the answer across a fleet
TYPOS = 0.01  # the share of a class's rows, at each end, that may be wrong
LIFETIME = "the unit's lifetime"
# A property that was known from the start, such as a material, can look like a leak. Only the user can tell.
UNSURE = "it goes with the unit's lifetime and may give the answer away; if it is known early, name it in data.sensors"


class LeakFinder:
    """Compares a column with what only a unit's future could tell, on the lives that failed."""

    def __init__(self, fleet: Fleet) -> None:
        self.first, self.last, self.failed = (
            fleet.first.numpy(),
            fleet.last.numpy(),
            fleet.failed.numpy(),
        )
        life = fleet.life.numpy()
        rows = np.flatnonzero(self.failed[life])
        self.rows = (
            rows
            if len(rows) <= SAMPLE_ROWS
            else np.sort(np.random.default_rng(0).choice(rows, SAMPLE_ROWS))
        )
        self.life = life = life[self.rows]
        age, end, rows_seen = (
            fleet.age.numpy()[self.rows],
            fleet.end.numpy()[life],
            self.rows - self.first[life],
        )
        start, length = fleet.age.numpy()[self.first][life], fleet.lengths.numpy()[life]
        self.age, self.rul = pd.Series(age).rank(), end - age
        self.ends = self.last[
            self.failed & (fleet.end == fleet.age[fleet.last]).numpy()
        ]  # the rows at a failure
        self.lifetimes = pd.Series(fleet.end.numpy()[self.failed])
        with np.errstate(invalid="ignore", divide="ignore"):
            answers = [
                ("the RUL", end - age),
                ("the RUL", length - rows_seen),
                (LIFETIME, end),
                (LIFETIME, length),
                ("the share of life used", age / end),
                ("the share of life used", (age - start) / (end - start)),
                ("the share of life used", (rows_seen + 1) / length),
            ]
        # Each in its own order, sorted once for all columns. The index keeps the rows.
        self.answers = [
            (name, pd.Series(values).round(9).rank().sort_values(kind="stable"))
            for name, values in answers
        ]

    def reason(self, values: np.ndarray) -> str | None:
        """Why the column `values` [N] must not be a feature, if it must not. Text is given as numbered categories."""
        cause = self._cause(values)
        if cause == LIFETIME and len(np.unique(values[self.rows])) < len(self.lifetimes) / 2 + 1:
            return UNSURE if len(self.lifetimes) >= FEW_LIVES else None
        if cause:
            return f"it gives the answer away: it follows from {cause}"
        if cause := self._cause(np.isnan(values).astype(float)):
            return f"it gives the answer away: where it is empty follows from {cause}"
        starts = pd.Series(values[self.first[self.failed]])
        constant = starts.nunique() > FEW_VALUES and np.array_equal(
            starts, values[self.last[self.failed]]
        )
        return UNSURE if constant and abs(starts.rank().corr(self.lifetimes.rank())) > 0.9 else None

    def _cause(self, values: np.ndarray) -> str | None:
        ranks = pd.Series(values[self.rows]).rank()
        for name, answer in self.answers if ranks.nunique() > 1 else ():
            if self._follows(ranks, answer):
                return name
        if ranks.nunique() > FEW_VALUES and (
            self._is_blurred_rul(values[self.rows]) or self._counts_down(values)
        ):
            return "the RUL"
        return "whether the unit failed" if self._tells_outcome(values) else None

    def _is_blurred_rul(self, values: np.ndarray) -> bool:
        """Whether it is the RUL itself, with noise or a cap."""
        near = (self.rul <= np.median(self.rul)) & ~np.isnan(values)
        return bool(
            near.any() and np.square(values - self.rul)[near].mean() < 0.1 * self.rul[near].var()
        )

    def _counts_down(self, values: np.ndarray) -> bool:
        """Whether it moves one way through each life, at that life's own pace, and ends on one value in all."""
        if len(self.ends) < 3 or not np.ptp(values[self.ends]) <= 1e-9 * np.nanstd(
            values[self.rows]
        ):
            return False
        steps = np.diff(values[self.rows])[np.diff(self.life) == 0]
        return not ((steps > 0).any() and (steps < 0).any())

    def _follows(self, ranks: pd.Series, answer: pd.Series) -> bool:
        ranks = ranks.take(answer.index)
        known = ranks.notna() & answer.notna()
        ranks, answer, count = ranks[known], answer[known], ranks[known].nunique()
        if count < 2 or answer.nunique() < 2:
            return False
        if count <= min(
            FEW_VALUES, answer.nunique() / 2
        ):  # a class: each value has its own stretch of the answer
            classes = answer.groupby(ranks)
            low, high = (
                classes.quantile(TYPOS, "lower").sort_values(),
                classes.quantile(1 - TYPOS, "higher"),
            )
            return bool((low > high[low.index].shift()).iloc[1:].all())
        match = abs(ranks.corr(answer))
        if match > NEARLY:  # where lives are alike, a mere counter of age comes as near
            age = self.age.take(ranks.index)
            return bool(age.nunique() < 2 or match > abs(ranks.corr(age)))
        # A capped or binned answer: never turning back as the answer grows, and equal where that is equal.
        steps, ties = np.diff(ranks.to_numpy()), np.diff(answer.to_numpy()) == 0
        return bool(((steps >= 0).all() or (steps <= 0).all()) and not steps[ties].any())

    def _tells_outcome(self, values: np.ndarray) -> bool:
        """Whether the first row of a life already says if it will fail."""
        at_start = np.nan_to_num(values[self.first], nan=np.inf)
        failed, running = set(at_start[self.failed]), set(at_start[~self.failed])
        constant = np.array_equal(values[self.first], values[self.last], equal_nan=True)
        return constant and len(running) == 1 and (~self.failed).sum() > 1 and not failed & running
