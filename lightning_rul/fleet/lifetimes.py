"""What a fleet's lifetimes alone tell."""

from typing import NamedTuple

import numpy as np
from torch import Tensor


class Survival(NamedTuple):
    """The Kaplan-Meier curve.

    It counts the units that still run, because those that failed so far are the short-lived ones.
    """

    ages: list[float]
    alive: list[float]  # the share that outlives each age

    @classmethod
    def of(cls, end: Tensor, failed: Tensor) -> "Survival":
        """The curve of lives that `failed`, or were last seen running, at the ages `end`."""
        from scipy import stats

        lifetimes = stats.CensoredData.right_censored(end.numpy(), ~failed.numpy())
        curve = stats.ecdf(lifetimes).sf
        return cls(curve.quantiles.tolist(), curve.probabilities.tolist())

    def median(self) -> float:
        """The age by which half have failed, or the greatest age seen."""
        for age, alive in zip(self.ages, self.alive, strict=True):
            if alive <= 0.5 + 1e-9:
                return age
        return self.ages[-1]

    def expected_rul(self, age: np.ndarray, max_rul: float) -> np.ndarray:
        """The mean capped RUL of the units that reached `age`: the best guess from age alone."""
        before_all = min(age.min(), self.ages[0]) - 1
        ages = np.array([before_all, *self.ages])
        alive = np.array([1, *self.alive[:-1], 0])
        time_lived = np.append(0, (np.diff(ages) * alive[:-1]).cumsum())
        time_ahead = np.interp(age + max_rul, ages, time_lived) - np.interp(age, ages, time_lived)
        alive_at_age = alive[np.searchsorted(ages, age) - 1]
        return time_ahead / np.maximum(alive_at_age, 1e-12)
