"""Finding the columns that give the answer away, by what they hold and not by their names."""

from enum import StrEnum

import numpy as np
import pandas as pd

from lightning_rul.fleet import Fleet
from lightning_rul.tables.infer.reasons import LeftOut, Reason

SAMPLE_ROWS = 100_000
FEW_VALUES = 12
FEW_LIVES = 8  # with fewer, a unit's type can split the long lives from the short by chance
NEARLY = 0.999  # a correlation that only a very good sensor has with the answer across a fleet
EXACTLY = 0.9998  # one that no measured wear has
ROUND_ENDS = (0, 1, 100)  # at which a count of what is left, or a share, ends
STRAIGHT = 0.9999  # one with time that no measured wear has through a whole life
TYPOS = 0.01  # the share of a class's rows, at each end, that may be wrong


class Answer(StrEnum):
    """What only a unit's future could tell."""

    RUL = "the RUL"
    LIFETIME = "the unit's lifetime"
    SHARE_OF_LIFE = "the share of life used"
    OUTCOME = "whether the unit failed"


class LeakFinder:
    """Compares a column with each `Answer`, on a sample of the rows of the lives that failed."""

    def __init__(self, fleet: Fleet) -> None:
        self.first = fleet.first.numpy()
        self.last = fleet.last.numpy()
        self.failed = fleet.failed.numpy()
        self.lifetimes = pd.Series(fleet.end.numpy()[self.failed])
        ends_at_last_row = (fleet.end == fleet.age[fleet.last]).numpy()
        self.failure_rows = self.last[self.failed & ends_at_last_row]

        self.rows = np.flatnonzero(self.failed[fleet.life.numpy()])
        if len(self.rows) > SAMPLE_ROWS:
            self.rows = np.sort(np.random.default_rng(0).choice(self.rows, SAMPLE_ROWS))
        self.life = fleet.life.numpy()[self.rows]
        age = fleet.age.numpy()[self.rows]
        start = fleet.age.numpy()[self.first][self.life]
        end = fleet.end.numpy()[self.life]
        length = fleet.lengths.numpy()[self.life]
        position = self.rows - self.first[self.life]
        self.age = age
        self.counters = [pd.Series(age).rank(), pd.Series(position).rank()]
        self.rul = end - age
        with np.errstate(invalid="ignore", divide="ignore"):
            answers = [
                (Answer.RUL, self.rul),
                (Answer.RUL, length - position),
                (Answer.LIFETIME, end),
                (Answer.LIFETIME, length),
                (Answer.SHARE_OF_LIFE, age / end),
                (Answer.SHARE_OF_LIFE, (age - start) / (end - start)),
                (Answer.SHARE_OF_LIFE, (position + 1) / length),
            ]
        # Each is sorted here, once for all columns. Its index keeps the rows.
        sorted_answers = [
            (answer, pd.Series(values).round(9).sort_values(kind="stable"))
            for answer, values in answers
        ]
        self.answers = [(answer, values, values.rank()) for answer, values in sorted_answers]

    def find(self, values: np.ndarray) -> LeftOut | None:
        """Why `values` [N] must not be an input, if so. Text is given as numbered categories."""
        answer = self._answer_in(values)
        if answer is Answer.LIFETIME and self._groups_the_lives(values):
            return LeftOut(Reason.MAY_LEAK) if len(self.lifetimes) >= FEW_LIVES else None
        if answer:
            return LeftOut(Reason.LEAKS, answer=answer)
        # A tag that is logged a little after the others is missing at the ends of each record.
        is_empty = np.isnan(values)
        has_gaps = np.delete(is_empty, np.union1d(self.first, self.last)).any()
        if has_gaps and (answer := self._answer_in(is_empty.astype(float))):
            return LeftOut(Reason.LEAKS_WHERE_EMPTY, answer=answer)
        return LeftOut(Reason.MAY_LEAK) if self._sorts_the_lifetimes(values) else None

    def _answer_in(self, values: np.ndarray) -> Answer | None:
        column = pd.Series(values[self.rows])
        ranks = column.rank()
        distinct = ranks.nunique()
        if distinct > 1:
            for answer, answer_values, answer_ranks in self.answers:
                if self._follows(ranks, answer_ranks, column, answer_values):
                    return answer
        if distinct > FEW_VALUES and (self._is_blurred_rul(values) or self._counts_down(values)):
            return Answer.RUL
        return Answer.OUTCOME if self._tells_outcome(values) else None

    def _groups_the_lives(self, values: np.ndarray) -> bool:
        """Whether several lives share each value, as they would a type or a material."""
        return len(np.unique(values[self.rows])) < len(self.lifetimes) / 2 + 1

    def _sorts_the_lifetimes(self, values: np.ndarray) -> bool:
        """Whether it is one number for each life, and nearly in the order of their lengths."""
        at_start = pd.Series(values[self.first[self.failed]])
        at_end = values[self.last[self.failed]]
        if at_start.nunique() <= FEW_VALUES or not np.array_equal(at_start, at_end):
            return False
        return bool(abs(at_start.rank().corr(self.lifetimes.rank())) > 0.9)

    def _is_blurred_rul(self, values: np.ndarray) -> bool:
        """Whether it is the RUL itself, with noise or a cap."""
        miss = values[self.rows] - self.rul
        late_in_life = (self.rul <= np.median(self.rul)) & ~np.isnan(miss)
        if not late_in_life.any():
            return False
        return bool(np.square(miss[late_in_life]).mean() < 0.1 * self.rul[late_in_life].var())

    def _counts_down(self, values: np.ndarray) -> bool:
        """Whether a formula of time takes it through each life, to one value at the end of all.

        Wear that is measured can do the same, but its pace jitters from row to row, and its limit
        is no round end of a count or a share.
        """
        if len(self.failure_rows) < 3:
            return False
        column = values[self.rows]
        ends_alike = np.ptp(values[self.failure_rows]) <= 1e-9 * np.nanstd(column)
        same_life = (np.diff(self.life) == 0) & (np.diff(self.age) > 0)
        pace = np.diff(column) / np.where(same_life, np.diff(self.age), np.nan)
        if not ends_alike or ((pace > 0).any() and (pace < 0).any()):
            return False
        if np.isclose(values[self.failure_rows[0]], ROUND_ENDS).any():
            return True
        bend = np.diff(pace)
        bends = np.sign(bend[np.abs(bend) > 1e-3 * np.nanmean(np.abs(pace))])
        is_smooth = (np.diff(bends) != 0).sum() <= 2 * len(self.failure_rows)
        return bool(is_smooth or self._is_straight(column) or self._is_in_steps(pace))

    def _is_straight(self, column: np.ndarray) -> bool:
        """Whether it is a line in time in most lives, as a rounded count of the time left is."""
        by_life = pd.Series(column).groupby(self.life)
        return bool(by_life.corr(pd.Series(self.age)).abs().median() > STRAIGHT)

    @staticmethod
    def _is_in_steps(pace: np.ndarray) -> bool:
        """Whether it moves by a few fixed steps alone, as any rounded formula does."""
        steps = pace[np.abs(pace) > 0]
        return len(np.unique((steps / np.abs(steps).min(initial=np.inf)).round(3))) <= 3

    def _follows(
        self, ranks: pd.Series, answer: pd.Series, values: pd.Series, answer_values: pd.Series
    ) -> bool:
        """Whether a column is a function of an answer. Both come as ranks, and as values."""
        ranks = ranks.take(answer.index)
        known = ranks.notna() & answer.notna()
        ranks = ranks[known]
        answer = answer[known]
        distinct = ranks.nunique()
        if distinct < 2 or answer.nunique() < 2:
            return False
        if distinct <= min(FEW_VALUES, answer.nunique() / 2):
            return _classes_divide(answer, classes=ranks)
        # A capped or binned answer never turns back, and is equal where the answer is equal.
        steps = np.diff(ranks.to_numpy())
        ties = np.diff(answer.to_numpy()) == 0
        turns = min((steps > 0).sum(), (steps < 0).sum()) + steps[ties].astype(bool).sum()
        correlation = abs(ranks.corr(answer))
        if correlation <= NEARLY:
            return bool(turns == 0)
        # Where lives are alike, a mere counter of age or of rows comes as near.
        counters = [counter.take(ranks.index) for counter in self.counters]
        if any(
            each.nunique() > 1 and abs(ranks.corr(each)) >= correlation - 1e-12 for each in counters
        ):
            return False
        # Wear that is measured bends and scatters. A formula does one or the other at most.
        tame = values.clip(*values.quantile([TYPOS, 1 - TYPOS]))
        is_function = correlation > EXACTLY or turns <= TYPOS * len(steps)
        return bool(is_function or abs(tame.corr(answer_values)) > NEARLY)

    def _tells_outcome(self, values: np.ndarray) -> bool:
        """Whether the first row of a life already says if it will fail."""
        if not np.array_equal(values[self.first], values[self.last], equal_nan=True):
            return False
        at_start = np.nan_to_num(values[self.first], nan=np.inf)
        of_failed = set(at_start[self.failed])
        of_running = set(at_start[~self.failed])
        can_tell = self.failed.any() and (~self.failed).sum() > 1
        return bool(can_tell and len(of_running) == 1 and of_failed.isdisjoint(of_running))


def _classes_divide(answer: pd.Series, classes: pd.Series) -> bool:
    """Whether each of the `classes` has its own stretch of the `answer`."""
    by_class = answer.groupby(classes)
    low = by_class.quantile(TYPOS, "lower").sort_values()
    high = by_class.quantile(1 - TYPOS, "higher")[low.index]
    return bool((low > high.shift()).iloc[1:].all())
