"""A study's main figures as tables of text."""

import math

import pandas as pd

from lightning_rul.study.results import Results, transfer_tag

SHOWN = [
    "cv/rmse",
    "cv/rmse_near_failure",
    "cv/interval_score",
    "cv/coverage",
    "cv/auc",
    "val/rmse",
    "val/rmse_near_failure",
    "val/nasa_score",
    "test/rmse",
    "test/nasa_score",
    "grad_tail/p99_over_median",
    "overshoot/rebound",
    "overshoot/peak_over_final",
]
TRANSFER_TITLES = {
    False: "Test RMSE on each subset, with the scaling of training",
    True: "Test RMSE on each subset, rescaled to its training rows",
}
NOTE = (
    "Variants are compared on validation units or folds; test figures only stand beside them. An "
    "interval covers both the seeds and the sampling of units, and a difference whose interval "
    "holds 0 is inconclusive. Among many comparisons, up to 1 in 20 will seem to differ by chance. "
    "No table can choose w_max: that comes from the costs of late and early warnings."
)


def mean_table(results: Results) -> pd.DataFrame:
    """Mean ± standard deviation of the main metrics."""
    return _wide(_means_as_text(results), SHOWN)


def transfer_tables(results: Results) -> dict[str, pd.DataFrame]:
    """By title, the test RMSE of each subset's models, with a column for each subset tested."""
    means = _means_as_text(results)
    tables = {}
    for rescaled, title in TRANSFER_TITLES.items():
        subset = means["metric"].str.extract(f"^{transfer_tag('(.*)', rescaled, 'rmse')}$")[0]
        if subset.notna().any():
            rows = means.assign(metric="on " + subset).dropna(subset="metric")
            tables[title] = _wide(rows, list(rows["metric"].unique()))
    return tables


def _means_as_text(results: Results) -> pd.DataFrame:
    cells = []
    for mean, deviation in results.summary[["mean", "std"]].to_numpy():
        decimals = _decimals(mean)
        spread = "" if math.isnan(deviation) else f" ± {deviation:.{decimals}f}"
        cells.append(f"{mean:.{decimals}f}{spread}")
    return results.summary.assign(cell=cells)


def difference_table(results: Results) -> pd.DataFrame:
    """The paired differences of the main metrics."""
    cells = []
    for row in results.differences.itertuples():
        form = f"+.{_decimals(10 * max(abs(row.difference), abs(row.low), abs(row.high)))}f"
        interval = "" if math.isnan(row.low) else f" [{row.low:{form}}, {row.high:{form}}]"
        cells.append(f"{row.difference:{form}}{interval} {row.verdict}".strip())
    return _wide(results.differences.assign(cell=cells), SHOWN)


def _wide(rows: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """A row for each subset and variant, in the study's order, and a column for each metric."""
    lines = []
    for (subset, variant), group in rows.groupby(["subset", "variant"], sort=False):
        line = {"subset": subset, "variant": variant, "seeds": str(group["seeds"].max())}
        lines.append(line | dict(zip(group["metric"], group["cell"], strict=True)))
    return pd.DataFrame(lines).filter(["subset", "variant", "seeds", *metrics]).fillna("")


def _decimals(size: float) -> int:
    """The decimals that suit a figure of this `size`."""
    if abs(size) >= 100:
        return 0
    return 2 if abs(size) >= 1 else 3
