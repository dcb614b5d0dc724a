"""Accuracy on C-MAPSS by the benchmark protocol, safety on partial histories, and coverage of the intervals.

    python benchmarks/accuracy.py [FOLDER]

Trains amnl.yaml, with and without window_only.yaml, on each subset with seeds 0 to 4. A second call reuses the runs.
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


def last_cycle_predictions(folder: Path, subset: str) -> list[pd.DataFrame]:
    """For each run of the default model and each kind of history, every test engine's prediction beside its label."""
    table, found = CMAPSSDataModule(subset).report_table(), []
    label = table.groupby("unit", sort=False)["rul"].last().clip(upper=125).to_numpy(float)
    for run in sorted(folder.glob(f"runs/{subset}_default@*")):
        predictor = Predictor.load(run)
        for history, rows in histories(table.drop(columns="rul")).items():
            found.append(
                predictor.predict(rows).assign(
                    label=label, subset=subset, history=history, run=run.name
                )
            )
    return found


def main(folder: Path) -> None:
    plan = Plan(
        variants={"default": None, "window only": {"config": "window_only.yaml"}}, subsets=SUBSETS
    )
    summary = run_study(plan, folder).summary.query("metric in @METRICS")
    cells = summary.assign(
        cell=summary["mean"].map("{:.2f}".format) + summary["std"].map(" ± {:.2f}".format)
    )
    print(
        cells.pivot(index=["variant", "metric"], columns="subset", values="cell").to_string(),
        end="\n\n",
    )

    rows = pd.concat(part for subset in SUBSETS for part in last_cycle_predictions(folder, subset))
    rows = rows.assign(
        mean_error=rows["rul"] - rows["label"],
        square=(rows["rul"] - rows["label"]) ** 2,
        coverage=rows["label"].between(rows["rul_low"], rows["rul_high"]),
        width=rows["rul_high"] - rows["rul_low"],
    )
    runs = rows.groupby(["history", "subset", "run"])[
        ["square", "mean_error", "coverage", "width"]
    ].mean()
    runs.insert(0, "rmse", runs.pop("square") ** 0.5)
    print(runs.groupby(["history", "subset"]).mean().round(3).to_string(), end="\n\n")
    whole = rows[rows["history"] == "whole"]
    for name, part in (
        ("all", whole),
        ("below the cap", whole.query("label < 125")),
        ("30 or fewer left", whole.query("label <= 30")),
    ):
        print(
            f"pooled, {name}: {len(part) // 5} engines, "
            f"coverage {part['coverage'].mean():.1%}, width {part['width'].mean():.1f}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/accuracy"))
