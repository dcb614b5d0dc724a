"""A study's figures as tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from lightning_rul.study.statistics import Interval, influence, paired_interval


@dataclass(frozen=True)
class Results:
    """The finished runs of a study by (subset, variant, seed), and a line for each that failed."""

    runs: dict[tuple[str, str, int], dict[str, Any]]
    baseline: str
    failures: list[str]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each subset, variant, seed and metric."""
        rows = [
            (*run, *score)
            for run, result in self.runs.items()
            for score in result["scores"].items()
        ]
        return pd.DataFrame(rows, columns=["subset", "variant", "seed", "metric", "value"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The mean, sample standard deviation and count over seeds."""
        groups = self.scores.groupby(["subset", "variant", "metric"], sort=False)["value"]
        return groups.agg(mean="mean", std="std", seeds="count").reset_index()

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Variant minus baseline on the same seeds and splits, with 95% intervals. Test figures get no verdict."""
        rows = []
        for subset, variant in dict.fromkeys(
            run[:2] for run in self.runs if run[1] != self.baseline
        ):
            seeds = [run[2] for run in self.runs if run[:2] == (subset, variant)]
            pairs = [
                (self.runs[subset, variant, seed], self.runs.get((subset, self.baseline, seed)))
                for seed in seeds
            ]
            # Another cap or split makes another task, whose scores cannot be subtracted.
            paired = [
                (own, base) for own, base in pairs if base and own["labels"] == base["labels"]
            ]
            for metric in paired[0][0]["scores"] if paired else ():
                having = [pair for pair in paired if all(metric in run["scores"] for run in pair)]
                if having and (
                    metric in having[0][0]["units"] or not metric.startswith(("val/", "test/"))
                ):
                    interval = _compare(metric, having)
                    verdict = "" if metric.startswith("test/") else interval.verdict
                    rows.append((subset, variant, metric, len(having), *interval, verdict))
        return pd.DataFrame(
            rows, columns=["subset", "variant", "metric", "seeds", *Interval._fields, "verdict"]
        )


def _compare(metric: str, pairs: list[tuple[dict[str, Any], dict[str, Any]]]) -> Interval:
    differences = np.array([own["scores"][metric] - base["scores"][metric] for own, base in pairs])
    if metric not in pairs[0][0]["units"]:  # a diagnostic of training
        return paired_interval(differences)
    return paired_interval(
        differences,
        pd.DataFrame([_pulls(own, metric) - _pulls(base, metric) for own, base in pairs]),
    )


def _pulls(run: dict[str, Any], metric: str) -> pd.Series:
    sums, counts = (np.array(run["units"][metric][name]) for name in ("sum", "count"))
    lives = run["labels"]["validation_lives"] if metric.startswith("val/") else None
    return pd.Series(influence(sums, counts, root="rmse" in metric), lives)
