"""The files that a study leaves."""

import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from lightning_rul.common.files import atomic, write_text
from lightning_rul.study.results import Results
from lightning_rul.study.summary import NOTE, difference_table, mean_table, transfer_tables
from lightning_rul.tables.spreadsheet import write_csv

PLOTTED = [
    "cv/rmse",
    "cv/rmse_near_failure",
    "val/rmse",
    "val/rmse_near_failure",
    "val/nasa_score",
    "grad_tail/p99_over_median",
    "overshoot/rebound",
]
# What Markdown would take for a cell's border, HTML, emphasis, code or a link.
MARKUP = r"([\\|<>*`&]|\](?=\()|\b_|_\b)"


def write_results(results: Results, folder: Path) -> None:
    """Write the CSV files, the Markdown and LaTeX tables, and the plots."""
    write_csv(results.scores, folder / "results.csv")
    write_csv(results.differences, folder / "differences.csv")
    write_text(folder / "summary.md", _markdown_page(results))
    latex = mean_table(results).to_latex(index=False, escape=True)
    write_text(folder / "summary.tex", latex.replace("±", r"$\pm$"))

    means = results.summary.rename(columns={"mean": "value", "std": "error"})
    _plot(means, "mean ± sd over seeds", folder / "means.png")
    paired = results.differences
    paired = paired.assign(value=paired["difference"], error=paired["high"] - paired["difference"])
    title = f"difference from {results.baseline}, with 95% interval"
    _plot(paired, title, folder / "differences.png", mark_zero=True)


def _markdown_page(results: Results) -> str:
    parts = ["## Mean ± standard deviation over seeds", _markdown_table(mean_table(results))]
    for title, table in transfer_tables(results).items():
        parts += [f"## {title}", _markdown_table(table)]
    differences = difference_table(results)
    if len(differences):
        heading = f"## Difference from {_as_text(results.baseline)}, with 95% interval"
        parts += [heading, _markdown_table(differences), NOTE]
    if results.failures:
        failures = "\n".join(f"- {_as_text(failure)}" for failure in results.failures)
        parts += ["## Failed runs", failures]
    return "\n\n".join(parts) + "\n"


def _markdown_table(table: pd.DataFrame) -> str:
    return table.map(_as_text).to_markdown(index=False, disable_numparse=True)


def _as_text(text: str) -> str:
    return re.sub(MARKUP, r"\\\1", " ".join(text.split()))


def _plot(rows: pd.DataFrame, title: str, path: Path, mark_zero: bool = False) -> None:
    """A panel for each subset and metric, with each variant's `value` and its `error` bar."""
    rows = rows[rows["metric"].isin(PLOTTED)]
    if rows.empty:
        path.unlink(missing_ok=True)
        return
    subsets = list(rows["subset"].unique())
    variants = list(rows["variant"].unique())
    metrics = [metric for metric in PLOTTED if metric in set(rows["metric"])]
    width = 1.5 + 2.6 * len(metrics)
    height = 0.5 + len(subsets) * (0.9 + 0.22 * len(variants))
    figure = Figure(figsize=(width, height), layout="constrained")
    panels = figure.subplots(len(subsets), len(metrics), sharey=True, squeeze=False)
    for (subset, metric), group in rows.groupby(["subset", "metric"]):
        axes = panels[subsets.index(subset), metrics.index(metric)]
        places = group["variant"].map(variants.index)
        axes.errorbar(group["value"], places, xerr=group["error"], fmt="o", capsize=3)
        axes.set_title(f"{subset} {metric}", fontsize=9, parse_math=False)
        axes.set_yticks(range(len(variants)), variants, parse_math=False)
        axes.set_ylim(len(variants) - 0.5, -0.5)
        axes.locator_params("x", nbins=4)
        if mark_zero:
            axes.axvline(0, color="grey", linewidth=1)
    figure.suptitle(title, parse_math=False)
    with atomic(path) as draft:
        figure.savefig(draft, format="png")
