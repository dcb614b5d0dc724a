"""A study's figures: each run's stored result, and the tables that follow from all."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError, require
from lightning_rul.study.statistics import Interval, influence, paired_interval

RESULT = "result.json"
FORMAT = 1
RMSE_METRICS = ("rmse", "rmse_near_failure")  # the other metrics with units are sums

RunResult = dict[str, Any]  # the content of a run's `RESULT`


class Pair(NamedTuple):
    """A variant's run, and the baseline's with the same seed."""

    variant: RunResult
    baseline: RunResult


def transfer_tag(subset: str, rescaled: bool, name: str) -> str:
    """The tag of the score `name` on the test units of another `subset`."""
    return f"test/{'rescaled_on' if rescaled else 'on'}/{subset}/{name}"


def read_result(folder: Path) -> RunResult:
    """The result in a finished run's `folder`."""
    path = folder / RESULT
    try:
        result = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged. Delete it, and run the study again.") from error
    require(result["format"] <= FORMAT, f"{folder} is from a later release. Upgrade lightning-rul.")
    return result


@dataclass(frozen=True)
class Results:
    """The finished runs of a study by (subset, variant, seed), and a line for each that failed."""

    runs: dict[tuple[str, str, int], RunResult]
    baseline: str
    failures: list[str]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each subset, variant, seed and metric."""
        rows = [
            (*run, metric, value)
            for run, result in self.runs.items()
            for metric, value in result["scores"].items()
        ]
        return pd.DataFrame(rows, columns=["subset", "variant", "seed", "metric", "value"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The mean, sample standard deviation and count over seeds."""
        groups = self.scores.groupby(["subset", "variant", "metric"], sort=False)["value"]
        return groups.agg(mean="mean", std="std", seeds="count").reset_index()

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Variant minus baseline on the same seeds and splits, with 95% intervals."""
        rows = []
        for (subset, variant), pairs in self._pairs().items():
            for metric in pairs[0].variant["scores"]:
                scored = [pair for pair in pairs if all(metric in run["scores"] for run in pair)]
                if scored and _is_comparable(metric, scored[0].variant):
                    interval = _compare(metric, scored)
                    verdict = "" if metric.startswith("test/") else interval.verdict
                    rows.append((subset, variant, metric, len(scored), *interval, verdict))
        columns = ["subset", "variant", "metric", "seeds", *Interval._fields, "verdict"]
        return pd.DataFrame(rows, columns=columns)

    def _pairs(self) -> dict[tuple[str, str], list[Pair]]:
        """By subset and variant, the runs that have the baseline's beside them."""
        pairs: dict[tuple[str, str], list[Pair]] = {}
        for (subset, variant, seed), result in self.runs.items():
            baseline = self.runs.get((subset, self.baseline, seed))
            # Another cap or split makes another task, whose scores cannot be subtracted.
            if variant != self.baseline and baseline and result["labels"] == baseline["labels"]:
                pairs.setdefault((subset, variant), []).append(Pair(result, baseline))
        return pairs


def _is_comparable(metric: str, result: RunResult) -> bool:
    """A score of units needs each unit's part in it. A diagnostic of training has no units."""
    return metric in result["units"] or not metric.startswith(("val/", "test/", "cv/"))


def _compare(metric: str, pairs: list[Pair]) -> Interval:
    differences = np.array(
        [pair.variant["scores"][metric] - pair.baseline["scores"][metric] for pair in pairs]
    )
    if metric not in pairs[0].variant["units"]:
        return paired_interval(differences)
    influences = [
        _influence(pair.variant, metric) - _influence(pair.baseline, metric) for pair in pairs
    ]
    return paired_interval(differences, pd.DataFrame(influences))


def _influence(result: RunResult, metric: str) -> pd.Series:
    totals = result["units"][metric]
    is_rmse = metric.partition("/")[2] in RMSE_METRICS
    values = influence(np.array(totals["sum"]), np.array(totals["count"]), is_rmse)
    lives = result["labels"]["validation_lives"] if metric.startswith("val/") else None
    return pd.Series(values, lives)
