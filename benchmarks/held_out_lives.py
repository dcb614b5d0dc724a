"""Two experiments on C-MAPSS training engines, read as a user's table.

    python benchmarks/held_out_lives.py [FOLDER]

Running units: each FD001 engine is watched up to a cycle drawn from 60 to 240. The engines that
still run are used as censored data, left out, or taken as failed, and each way gives a test RMSE.

End of life: a fifth of each subset's engines is set aside before training and validation. The
coverage is that of their last 5 cycles, which no test engine reaches.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from lightning_rul import CMAPSSDataModule, Predictor
from lightning_rul.study import Plan, run_study


def training_table(subset: str) -> pd.DataFrame:
    data = CMAPSSDataModule(subset)
    sensors, settings = data.inputs()
    if subset in ("FD001", "FD003"):  # they have one operating condition
        settings = []
    return data.fleet.to_table()[["unit", "cycle", "rul", *sensors, *settings]]


def study(folder: Path, variants: dict[str, dict], seed: int) -> pd.DataFrame:
    plan = Plan("fleet.yaml", {"data.max_rul": 125}, variants, seeds=[seed])
    return run_study(plan, folder).scores


def running_units(folder: Path) -> None:
    table = training_table("FD001")
    CMAPSSDataModule("FD001").report_table().to_parquet(folder / "test.parquet")
    scores = []
    for seed in range(5):
        watched_until = np.random.default_rng(seed).integers(60, 241, 100)
        watched = table[table["cycle"] <= watched_until[table["unit"].astype(int) - 1]]
        watched = watched.assign(failed=watched["rul"] == 0).drop(columns="rul")
        failed = watched.groupby("unit")["failed"].transform("any")
        last = watched["cycle"] == watched.groupby("unit")["cycle"].transform("max")
        tables = {
            "censored": watched,
            "left out": watched[failed],
            "taken as failed": watched.assign(failed=last),
        }
        variants = {}
        for name, rows in tables.items():
            path = folder / f"{name} {seed}.parquet"
            rows.to_parquet(path)
            variants[name] = {
                "data.table": str(path),
                "data.test_table": str(folder / "test.parquet"),
                "data.failed_column": "failed",
            }
        found = study(folder / f"seed_{seed}", variants, seed)
        scores.append(found.assign(running=100 - watched["failed"].sum()))
    rmse = pd.concat(scores).query("metric == 'test/rmse'")
    print(rmse.groupby("variant")["value"].agg(["mean", "std"]).round(2))
    print(f"{rmse['running'].mean():.0f} of 100 still run")


def end_of_life(folder: Path) -> None:
    aside = {}
    variants = {}
    for subset in ("FD001", "FD002", "FD003", "FD004"):
        table = training_table(subset)
        aside[subset] = table[table["unit"].astype(int) % 5 == 0]
        table.drop(aside[subset].index).to_parquet(folder / f"{subset}.parquet")
        variants[subset] = {"data.table": str(folder / f"{subset}.parquet")}
    study(folder / "end_of_life", variants, seed=0)
    for subset, table in aside.items():
        predictor = Predictor.load(next(folder.glob(f"end_of_life/runs/{subset}_*")))
        rows = (
            predictor.predict(table, every_cycle=True)
            .assign(label=table["rul"].to_numpy(float))
            .query("label < 5")
        )
        coverage = rows["label"].between(rows["rul_low"], rows["rul_high"])
        width = rows["rul_high"] - rows["rul_low"]
        print(
            f"{subset}, {len(rows) // 5} lives' ends: coverage {coverage.mean():.1%}, "
            f"width {width.mean():.1f}"
        )


if __name__ == "__main__":
    output = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/held_out_lives").absolute()
    output.mkdir(parents=True, exist_ok=True)
    running_units(output)
    end_of_life(output)
