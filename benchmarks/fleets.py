"""The default model on real fleets, beside age alone and LightGBM.

    python benchmarks/fleets.py [--output FOLDER] [--seeds 0 1] [PART ...]

A part is a fleet, `autorul` or `cutters`; without any, all run. A second call reuses the runs.

LIGHTNING_RUL_FLEETS names a folder with a Parquet file for each fleet: `unit`, `time`, the sensors,
`failed` (1 on the row of a failure) and `fold` (0 to 2). docs/results.md says where each is from.
The cutters are under LIGHTNING_RUL_TABLES.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_rul import FleetDataModule, Predictor
from lightning_rul.study import Plan, run_study

FLEETS = Path(os.environ.get("LIGHTNING_RUL_FLEETS", "."))
TABLES = Path(os.environ.get("LIGHTNING_RUL_TABLES", "."))
CAPS = {
    "dust_filters": 60,
    "liquid_filters": 130,
    "bearings": 9000,
    "mit_cells": 480,
    "hust_cells": 1150,
    "xjtu_cells": 245,
    "cracks": 160_000,
    "drives": 4320,
}
OURS = "lightning-rul"
OUR_METRICS = ["interval_score", "coverage", "auc", "failure_ratio"]
AUTORUL_CAP = 310  # above every life, so the RUL is not capped
AUTORUL_UNSCORED_ROWS = 125


def cross_validate(
    table: Path, folds: int, options: dict, folder: Path, seeds: list[int]
) -> pd.DataFrame:
    """The scores by metric and variant, on the table's own folds."""
    overrides = {"data.table": str(table), "data.fold_column": "fold", **options}
    plan = replace(
        Plan.read("cross_validation.yaml"), overrides=overrides, folds=folds, seeds=seeds
    )
    results = run_study(plan, folder, progress=lambda _: None)
    assert not results.failures, results.failures
    return results.summary.pivot(index="metric", columns="variant", values="mean")


def fleet_row(name: str, folder: Path, seeds: list[int]) -> dict[str, float]:
    options = {
        "data.failed_column": "failed",
        "data.max_rul": CAPS[name],
        "model.rule.horizon": CAPS[name],
    }
    scores = cross_validate(FLEETS / f"{name}.parquet", 3, options, folder / name, seeds)
    rmse = scores.loc["cv/rmse"]
    ours = {metric: scores.loc[f"cv/{metric}", OURS] for metric in OUR_METRICS}
    return {**rmse, "ratio": rmse[OURS] / rmse["lightgbm"], **ours}


def cutters(folder: Path, seeds: list[int]) -> None:
    """The cutters that wore out, with every fifth in a fold."""
    data = FleetDataModule(
        TABLES / "milling_nasa/mill.csv",
        unit_column="case",
        time_column="run",
        failed_when="VB >= 0.4",
    )
    worn = data.fleet.take(data.fleet.failed.nonzero()[:, 0])
    table = worn.to_table().drop(columns="rul").assign(fold=worn.life.numpy() % 5)
    table.to_csv(folder / "cutters.csv", index=False)
    options = {"data.failed_when": "VB >= 0.4", "data.time_column": "cycle", "data.max_rul": 4}
    scores = cross_validate(folder / "cutters.csv", 5, options, folder / "cutters", seeds)
    print("cutters", scores.loc[["cv/rmse", "cv/coverage"]].round(3), sep="\n")


def autorul(folder: Path) -> None:
    """AutoRUL's ten folds of the dust filters: the RMSE of each run, averaged."""
    table = pd.read_parquet(FLEETS / "dust_filters.parquet")
    table = table[["unit", "time", "pressure_pa", "dust_feed", "failed"]]
    lines = (FLEETS / "dust_filters_published_folds.csv").read_text().split()
    tested = {}
    variants = {}
    for number, line in enumerate(lines):
        is_tested = table["unit"].astype(str).isin(line.split(","))
        path = folder / f"autorul{number}.parquet"
        table[~is_tested].to_parquet(path)
        tested[path.stem] = table[is_tested]
        variants[path.stem] = {"data.table": str(path)}
    options = {"data.failed_column": "failed", "data.max_rul": AUTORUL_CAP}
    plan = Plan("fleet.yaml", options, variants, seeds=[0])
    run_study(plan, folder / "autorul", progress=lambda _: None)

    by_fold = []
    for name, readings in tested.items():
        newest = max(folder.glob(f"autorul/runs/{name}_*"), key=os.path.getmtime)
        rows = Predictor.load(newest).predict(readings, every_cycle=True)
        runs = rows.groupby("unit")
        squares = (runs["time"].transform("last") - rows["time"] - rows["rul"]) ** 2
        scored = squares[runs.cumcount() >= AUTORUL_UNSCORED_ROWS]
        by_fold.append((scored.groupby(rows["unit"]).mean() ** 0.5).mean())
    print(f"AutoRUL's protocol: {np.mean(by_fold):.2f} ± {np.std(by_fold, ddof=1):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=[*CAPS, "cutters", "autorul"])
    parser.add_argument("--output", type=Path, default=Path("runs/fleets"))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    given = parser.parse_args()
    folder = given.output.absolute()
    folder.mkdir(parents=True, exist_ok=True)

    rows = {name: fleet_row(name, folder, given.seeds) for name in given.parts if name in CAPS}
    if rows:
        table = pd.DataFrame(rows).T
        table.loc["geometric mean"] = np.exp(np.log(table[["ratio", "interval_score"]]).mean())
        print(table.round(3).to_string(na_rep=""))
    if "cutters" in given.parts:
        cutters(folder, given.seeds)
    if "autorul" in given.parts:
        autorul(folder)


if __name__ == "__main__":
    main()
