"""Studies in folds, with age alone and LightGBM as variants."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, TINY, run
from pytest import approx

from lightning_rul import FleetDataModule, Predictor
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.study import Plan


def scores():
    return pd.read_csv("out/results.csv").set_index(["metric", "variant", "seed"])["value"]


def test_each_unit_is_tested_once_by_models_that_never_saw_it():
    table = simulate_fleet(15).eval("part = 10 * (unit % 3)")
    table.to_csv("pumps.csv", index=False)
    run(
        "study --config cross_validation.yaml --output out --folds 3 --seeds 0 1 "
        f"--data.table pumps.csv --data.fold_column part --data.max_rul 125 {SMALL}"
    )
    label = table["rul"].clip(upper=125)
    lifetime = table["cycle"] + table["rul"]
    ours = pd.Series(0.0, table.index)
    by_age = pd.Series(0.0, table.index)
    for fold in range(3):
        rows = table["part"] == 10 * fold
        (folder,) = Path("out/runs").glob(f"*lightning-rul@*_seed0_fold{fold}")
        predictor = Predictor.load(folder)
        assert "part" not in predictor.network.spec.columns
        assert len(predictor.checkpoint.provenance.folds) == 10
        ours[rows] = predictor.predict(table[rows], every_cycle=True)["rul"].to_numpy()
        left = (
            lifetime[~rows & (table["rul"] == 0)].to_numpy()
            - table["cycle"][rows].to_numpy()[:, None]
        )
        by_age[rows] = left.clip(0, 125).sum(1) / (left >= 0).sum(1).clip(min=1)

    rmse = scores()["cv/rmse"]
    assert rmse["lightning-rul", 0] == approx(np.sqrt(((ours - label) ** 2).mean()), rel=1e-4)
    assert rmse["age", 0] == approx(np.sqrt(((by_age - label) ** 2).mean()), rel=1e-4)
    assert rmse["lightgbm", 0] < 0.8 * rmse["age", 0]
    difference = pd.read_csv("out/differences.csv").query(
        "variant == 'age' and metric == 'cv/rmse'"
    )
    assert difference["verdict"].tolist() == ["higher"]
    assert "cv/interval_score" in Path("out/summary.md").read_text(encoding="utf-8")


def test_without_folds_a_rival_is_scored_on_the_models_own_validation():
    Path("study.yaml").write_text("base: demo.yaml\nvariants: {ours: , guess: {model: age}}")
    run(f"study --config study.yaml --output out --seeds 0 --data.units 12 {SMALL}")
    found = scores()
    assert found["val/rmse", "guess", 0] == approx(found["val/rmse_by_age", "ours", 0])
    assert {"val/rmse", "test/rmse"} <= set(pd.read_csv("out/differences.csv")["metric"])


def test_random_folds_share_out_the_failures_and_keep_a_machines_lives_together():
    table = simulate_fleet(24).eval("failed = rul == 0 and unit % 12 < 6").drop(columns="rul")
    table["unit"] %= 12
    table["cycle"] = table.groupby("unit").cumcount()
    tested = []
    for fold in range(3):
        data = FleetDataModule(table, failed_column="failed", folds=3, test_fold=fold)
        test = data.test_fleet_for(data.default_request)
        assert test.failed.sum() == 4
        assert set(test.units).isdisjoint(data.fleet.units)
        tested += set(test.units)
    assert sorted(map(int, tested)) == list(range(12))


@pytest.mark.parametrize("column", ["unit % 2", "cycle % 3"])
def test_a_fold_column_that_does_not_give_each_unit_one_of_the_folds_is_refused(column):
    data = FleetDataModule(simulate_fleet(6).eval(f"part = {column}"), fold_column="part", folds=3)
    with pytest.raises(UserError, match="one of 3 numbers"):
        data.summary()


def test_wrong_folds_an_unknown_rival_and_a_missing_extra_are_named(refused, monkeypatch):
    with pytest.raises(UserError, match="folds must be"):
        Plan(folds=1)
    Path("study.yaml").write_text("base: demo.yaml\nvariants: {trees: {model: xgboost}}")
    assert "age or lightgbm" in refused("study --config study.yaml --output out")
    Path("study.yaml").write_text("base: demo.yaml\nvariants: {lightgbm: }")
    monkeypatch.setattr("lightning_rul.study.rivals.find_spec", lambda _: None)
    assert "lightgbm extra" in refused("study --config study.yaml --output out")


def test_a_fold_that_trained_the_model_is_never_its_test(refused):
    run(f"fit {TINY} --data.folds 3")
    run("test --ckpt_path runs")
    assert "have trained the model" in refused("test --ckpt_path runs --data.test_fold 1")
