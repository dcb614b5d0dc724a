"""The files that a study leaves."""

import math
import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lightning_rul.common.files import atomic, write_text
from lightning_rul.study.results import Results
from lightning_rul.tables.spreadsheet import write_csv

COMPARED = [
    "val/rmse",
    "val/rmse_near_failure",
    "val/nasa_score",
    "grad_tail/p99_over_median",
    "overshoot/rebound",
]
SHOWN = [*COMPARED[:3], "test/rmse", "test/nasa_score", *COMPARED[3:], "overshoot/peak_over_final"]
NOTE = (
    "Variants are compared on validation units; the test figures only stand beside them. An interval covers both the "
    "seeds and the sampling of units, and a difference whose interval holds 0 is inconclusive. Among many comparisons, "
    "up to 1 in 20 will seem to differ by chance. No table can choose w_max: that comes from the costs of late and "
    "early warnings."
)


def write_results(results: Results, folder: Path) -> None:
    """Write the CSV files, the Markdown and LaTeX tables, and the plots."""
    write_csv(results.scores, folder / "results.csv")
    write_csv(results.differences, folder / "differences.csv")
    means, differences = mean_table(results), difference_table(results)
    parts = ["## Mean ± standard deviation over seeds", _markdown(means)]
    if len(differences):
        parts += [
            f"## Difference from {_escape(results.baseline)}, with 95% interval",
            _markdown(differences),
            NOTE,
        ]
    if results.failures:
        parts += [
            "## Failed runs",
            "\n".join(f"- {_escape(failure)}" for failure in results.failures),
        ]
    write_text(folder / "summary.md", "\n\n".join(parts) + "\n")
    latex = means.to_latex(index=False, escape=True).replace("±", r"$\pm$")
    write_text(folder / "summary.tex", latex)
    summary, paired = results.summary, results.differences
    _plot(
        summary.assign(value=summary["mean"], error=summary["std"]),
        "mean ± sd over seeds",
        folder / "means.png",
    )
    title = f"difference from {results.baseline}, with 95% interval"
    _plot(
        paired.assign(value=paired.difference, error=paired.high - paired.difference),
        title,
        folder / "differences.png",
    )


def mean_table(results: Results) -> pd.DataFrame:
    """Mean ± standard deviation of the main metrics, as text."""
    rows = results.summary
    cells = [
        _number(m, m) + ("" if math.isnan(s) else f" ± {_number(s, m)}")
        for m, s in rows[["mean", "std"]].to_numpy()
    ]
    return _wide(rows.assign(cell=cells))


def difference_table(results: Results) -> pd.DataFrame:
    """The paired differences of the main metrics, as text."""
    cells = []
    for row in results.differences.itertuples():
        size = max(abs(row.difference), abs(row.low), abs(row.high)) * 10
        difference, low, high = (
            _number(value, size, "+") for value in (row.difference, row.low, row.high)
        )
        cells.append(
            f"{difference} {'' if math.isnan(row.low) else f'[{low}, {high}] '}{row.verdict}".strip()
        )
    return _wide(results.differences.assign(cell=cells))


def _wide(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each subset and variant, in the study's order, and a column for each main metric."""
    lines = {
        line: {"seeds": str(group["seeds"].max())}
        | dict(zip(group["metric"], group["cell"], strict=True))
        for line, group in rows.groupby(["subset", "variant"], sort=False)
    }
    table = pd.DataFrame(
        [
            {"subset": subset, "variant": variant} | cells
            for (subset, variant), cells in lines.items()
        ]
    )
    return table[[name for name in ("subset", "variant", "seeds", *SHOWN) if name in table]].fillna(
        ""
    )


def _number(value: float, size: float, sign: str = "") -> str:
    """`value` with the decimals that suit a figure of this `size`."""
    return f"{value:{sign}.{0 if abs(size) >= 100 else 2 if abs(size) >= 1 else 3}f}"


def _escape(text: str) -> str:
    return re.sub(r"([\\|<>*`&]|\](?=\()|\b_|_\b)", r"\\\1", " ".join(text.split()))


def _markdown(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(map(_escape, row))} |" for row in rows)


def _plot(rows: pd.DataFrame, title: str, path: Path) -> None:
    """A panel for each subset and compared metric, with a point and an error bar for each variant."""
    rows = rows[rows["metric"].isin(COMPARED)]
    if rows.empty:
        path.unlink(missing_ok=True)
        return
    subsets, variants = list(rows["subset"].unique()), list(rows["variant"].unique())
    metrics = [metric for metric in COMPARED if metric in set(rows["metric"])]
    size = 1.5 + 2.6 * len(metrics), 0.5 + len(subsets) * (0.9 + 0.22 * len(variants))
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(len(subsets), len(metrics), sharey=True, squeeze=False)
    for (subset, metric), group in rows.groupby(["subset", "metric"]):
        axes = panels[subsets.index(subset), metrics.index(metric)]
        axes.errorbar(
            group["value"],
            group["variant"].map(variants.index),
            xerr=group["error"],
            fmt="o",
            capsize=3,
        )
        axes.set_title(f"{subset} {metric}", fontsize=9, parse_math=False)
        axes.set_yticks(range(len(variants)), variants, parse_math=False)
        axes.set_ylim(len(variants) - 0.5, -0.5)
        axes.locator_params("x", nbins=4)
        if "difference" in rows:
            axes.axvline(0, color="grey", linewidth=1)
    figure.suptitle(title, parse_math=False)
    with atomic(path) as draft:
        figure.savefig(draft, format="png")
