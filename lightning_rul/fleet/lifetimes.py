"""What a fleet's lifetimes alone tell."""

from typing import NamedTuple

import numpy as np

from lightning_rul.fleet.fleet import Fleet


class Survival(NamedTuple):
    """The Kaplan-Meier curve. It counts the units still running: those that failed so far are the short-lived ones."""

    ages: list[float]
    alive: list[float]  # the share that outlives each age

    @classmethod
    def of(cls, fleet: Fleet) -> "Survival":
        """The curve of `fleet`."""
        from scipy import stats

        curve = stats.ecdf(
            stats.CensoredData.right_censored(fleet.end.numpy(), ~fleet.failed.numpy())
        ).sf
        return cls(curve.quantiles.tolist(), curve.probabilities.tolist())

    def median(self) -> float:
        """The age by which half have failed, or the greatest age seen."""
        return next(
            (age for age, alive in zip(*self, strict=True) if alive <= 0.5 + 1e-9), self.ages[-1]
        )

    def expected_rul(self, age: np.ndarray, max_rul: float) -> np.ndarray:
        """The mean capped RUL of the units that reached `age`: the best guess from age alone."""
        ages, alive = (
            np.array([min(age.min(), self.ages[0]) - 1, *self.ages]),
            np.array([1, *self.alive[:-1], 0]),
        )
        lived = np.append(0, (np.diff(ages) * alive[:-1]).cumsum())
        ahead = np.interp(age + max_rul, ages, lived) - np.interp(age, ages, lived)
        return ahead / np.maximum(alive[np.searchsorted(ages, age) - 1], 1e-12)
