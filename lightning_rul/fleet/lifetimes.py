"""What a fleet's lifetimes alone tell."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from lightning_rul.fleet.fleet import Fleet

FEWEST_AT_RISK = 10


class Survival(NamedTuple):
    """The Kaplan-Meier curve, with late entry.

    It counts the units that still run, because those that failed so far are the short-lived ones.
    A unit counts only from its first row on, because one that failed earlier has no record.
    """

    ages: list[float]
    alive: list[float]  # the share that outlives each age

    @classmethod
    def of(cls, fleet: Fleet, lives: Tensor | slice = slice(None)) -> "Survival":
        """The curve of the `lives` of `fleet`, or of all."""
        entry = np.sort(fleet.age[fleet.first[lives]].numpy())
        end = fleet.end[lives].numpy()
        ages, index, ends = np.unique(end, return_inverse=True, return_counts=True)
        failures = np.bincount(index, weights=fleet.failed[lives].numpy())
        still_to_end = ends[::-1].cumsum()[::-1]
        at_risk = still_to_end - (len(entry) - np.searchsorted(entry, ages))
        # The failure of the only unit yet in view must not speak for all that enter later.
        at_risk = np.maximum(at_risk, np.minimum(still_to_end, np.maximum(ends, FEWEST_AT_RISK)))
        return cls(ages.tolist(), np.cumprod(1 - failures / at_risk).tolist())

    def median(self) -> float:
        """The age by which half have failed, or the greatest age seen."""
        for age, alive in zip(self.ages, self.alive, strict=True):
            if alive <= 0.5 + 1e-9:
                return age
        return self.ages[-1]

    def mean_rate(self) -> float:
        """The failures for each unit of time lived."""
        lived = np.diff(self.ages, prepend=min(self.ages[0], 0)) @ np.array([1, *self.alive[:-1]])
        return (1 - self.alive[-1]) / lived if lived > 0 else 0.0

    def expected_rul(self, age: np.ndarray, max_rul: float) -> np.ndarray:
        """The mean capped RUL of the units that reached `age`: the best guess from age alone.

        If the oldest unit still ran, failures go on beyond its age at their mean rate so far.
        """
        start = min(age.min(), self.ages[0], 0) - 1e-9 * max_rul
        ages = np.array([start, *self.ages])
        alive = np.array([1, *self.alive])
        time_lived = np.append(0, (np.diff(ages) * alive[:-1]).cumsum())
        rate = max(self.mean_rate(), 1e-9 / max_rul)

        age = np.minimum(age, ages[-1])
        beyond = np.maximum(age + max_rul - ages[-1], 0)
        time_ahead = np.interp(age + max_rul, ages, time_lived) - np.interp(age, ages, time_lived)
        time_ahead -= alive[-1] * np.expm1(-rate * beyond) / rate
        alive_at_age = alive[np.searchsorted(ages, age) - 1]
        return np.minimum(time_ahead / np.maximum(alive_at_age, 1e-300), max_rul)
