"""Confidence intervals for paired differences."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats


class Interval(NamedTuple):
    """A mean difference and its 95% confidence interval, which is NaN for a single seed."""

    difference: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """Which way the variant differs, if that is beyond noise."""
        return "lower" if self.high < 0 else "higher" if self.low > 0 else "inconclusive"


def influence(sums: np.ndarray, counts: np.ndarray, root: bool) -> np.ndarray:
    """How far each unit pulls a metric from its value, to first order: an RMSE if `root`, else a plain sum."""
    mean = sums.sum() / counts.sum()
    excess = sums - mean * counts
    return excess / (2 * max(np.sqrt(mean), 1e-12) * counts.sum()) if root else excess


def paired_interval(differences: np.ndarray, influences: pd.DataFrame | None = None) -> Interval:
    """The mean of `differences` [seeds], with an interval that covers both the seeds and the sampling of units.

    The spread over seeds misses what is due to a unit that several seeds share. That part comes from `influences`
    [seeds, units], each unit's pull on each seed's difference, NaN where the seed did not hold it out. This is the
    two-way clustered variance of Cameron, Gelbach and Miller (2011), with Satterthwaite's degrees of freedom.
    """
    seeds, mean = len(differences), float(differences.mean())
    if seeds < 2:
        return Interval(mean, np.nan, np.nan)
    by_seed, shared, units = differences.var(ddof=1) / seeds, 0.0, 2
    if influences is not None and influences.shape[1] > 1:
        pulls, units = influences.fillna(0).to_numpy() / seeds, influences.shape[1]
        by_unit, by_both = (
            np.square(part).sum() * units / (units - 1) for part in (pulls.sum(0), pulls)
        )
        shared = max(by_unit - min(by_both, by_seed), 0)
    if not (variance := by_seed + shared):
        return Interval(mean, mean, mean)
    freedom = variance**2 / (by_seed**2 / (seeds - 1) + shared**2 / (units - 1))
    half = float(stats.t.ppf(0.975, freedom) * np.sqrt(variance))
    return Interval(mean, mean - half, mean + half)
