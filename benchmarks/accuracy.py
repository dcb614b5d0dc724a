"""Accuracy on C-MAPSS, safety on partial histories, and coverage of the intervals.

    python benchmarks/accuracy.py [FOLDER]

It trains amnl.yaml, with and without window_only.yaml, on each subset with seeds 0 to 4. A second
call reuses the runs.
"""

import sys
from pathlib import Path

import pandas as pd

from lightning_rul import CMAPSSDataModule, Predictor
from lightning_rul.study import Plan, run_study

SUBSETS = ["FD001", "FD002", "FD003", "FD004"]
METRICS = [
    "test/rmse",
    "test/nasa_score",
    "test/rmse_uncapped",
    "test/nasa_score_uncapped",
    "val/rmse",
]


def histories(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    last = table.groupby("unit").tail(30)
    back = table.groupby("unit").cumcount(ascending=False)
    return {
        "whole": table,
        "last 30": last,
        "renumbered": last.assign(cycle=last.groupby("unit").cumcount() + 1),
        "every 3rd": table[back % 3 == 0],
        "every 10th": table[back % 10 == 0],
    }


def last_cycle_predictions(folder: Path, subset: str) -> pd.DataFrame:
    """Every test engine's prediction and label, for each run and each kind of history."""
    table = CMAPSSDataModule(subset).report_table()
    label = table.groupby("unit", sort=False)["rul"].last().clip(upper=125).to_numpy(float)
    found = []
    for run in sorted(folder.glob(f"runs/{subset}_default@*")):
        predictor = Predictor.load(run)
        for history, rows in histories(table.drop(columns="rul")).items():
            result = predictor.predict(rows)
            found.append(result.assign(label=label, subset=subset, history=history, run=run.name))
    return pd.concat(found)


def print_accuracy(summary: pd.DataFrame) -> None:
    summary = summary[summary["metric"].isin(METRICS)]
    cell = summary["mean"].map("{:.2f}".format) + summary["std"].map(" ± {:.2f}".format)
    table = summary.assign(cell=cell).pivot(
        index=["variant", "metric"], columns="subset", values="cell"
    )
    print(table.to_string(), end="\n\n")


def print_histories(rows: pd.DataFrame) -> None:
    measures = ["square", "mean_error", "coverage", "width"]
    runs = rows.groupby(["history", "subset", "run"])[measures].mean()
    runs.insert(0, "rmse", runs.pop("square") ** 0.5)
    print(runs.groupby(["history", "subset"]).mean().round(3).to_string(), end="\n\n")


def print_coverage(rows: pd.DataFrame) -> None:
    parts = {
        "all": rows,
        "below the cap": rows.query("label < 125"),
        "30 or fewer left": rows.query("label <= 30"),
    }
    for name, part in parts.items():
        print(
            f"pooled, {name}: {len(part) // 5} engines, "
            f"coverage {part['coverage'].mean():.1%}, width {part['width'].mean():.1f}"
        )


def main(folder: Path) -> None:
    variants = {"default": None, "window only": {"config": "window_only.yaml"}}
    print_accuracy(run_study(Plan(variants=variants, subsets=SUBSETS), folder).summary)

    rows = pd.concat(last_cycle_predictions(folder, subset) for subset in SUBSETS)
    rows = rows.assign(
        mean_error=rows["rul"] - rows["label"],
        square=(rows["rul"] - rows["label"]) ** 2,
        coverage=rows["label"].between(rows["rul_low"], rows["rul_high"]),
        width=rows["rul_high"] - rows["rul_low"],
    )
    print_histories(rows)
    print_coverage(rows[rows["history"] == "whole"])


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/accuracy"))
