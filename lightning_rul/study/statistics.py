"""Confidence intervals for paired differences."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from lightning_rul.common.formulas import rmse


class Interval(NamedTuple):
    """A mean difference and its 95% confidence interval, which is NaN for a single seed."""

    difference: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        """Which way the variant differs, if that is beyond noise."""
        if self.high < 0:
            return "lower"
        return "higher" if self.low > 0 else "inconclusive"


def influence(sums: np.ndarray, counts: np.ndarray, is_rmse: bool) -> np.ndarray:
    """How far each unit moves a metric, to first order. The metric is an RMSE or a plain sum."""
    excess = sums - sums.sum() / counts.sum() * counts
    if not is_rmse:
        return excess
    return excess / (2 * max(rmse(sums.sum(), counts.sum()), 1e-12) * counts.sum())


def paired_interval(differences: np.ndarray, influences: pd.DataFrame | None = None) -> Interval:
    """The mean of `differences` [seeds], with an interval over both the seeds and the units.

    The spread over seeds misses what is due to a unit that several seeds share. That part comes
    from `influences` [seeds, units]: each unit's influence on each seed's difference, NaN where the
    seed did not hold it out. This is the two-way clustered variance of Cameron, Gelbach and Miller
    (2011), with Satterthwaite's degrees of freedom.
    """
    seeds = len(differences)
    mean = float(differences.mean())
    if seeds < 2:
        return Interval(mean, np.nan, np.nan)
    by_seed = differences.var(ddof=1) / seeds
    shared = 0.0
    units = 2
    if influences is not None and influences.shape[1] > 1:
        units = influences.shape[1]
        on_mean = influences.fillna(0).to_numpy() / seeds
        by_unit = np.square(on_mean.sum(0)).sum() * units / (units - 1)
        by_both = np.square(on_mean).sum() * units / (units - 1)
        shared = max(by_unit - min(by_both, by_seed), 0)
    variance = by_seed + shared
    if variance == 0:
        return Interval(mean, mean, mean)
    freedom = variance**2 / (by_seed**2 / (seeds - 1) + shared**2 / (units - 1))
    half_width = float(stats.t.ppf(0.975, freedom) * np.sqrt(variance))
    return Interval(mean, mean - half_width, mean + half_width)
