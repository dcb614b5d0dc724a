"""Rows that lie further apart than in training."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, run
from pytest import approx

from lightning_rul import Predictor
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.data.spacing import fill_gaps


def filled(age, position, spacing):
    age = torch.tensor(age, dtype=torch.float64)
    return fill_gaps(10 * age.float()[:, None], age, torch.tensor(position), torch.tensor(spacing))


def test_a_gap_gets_rows_at_the_usual_spacing_and_none_come_between_two_lives():
    z, age, position, given = filled([0, 2, 8, 20, 24], [0, 1, 2, 0, 1], spacing=[2.0, 2.0, 2.0])
    assert age.tolist() == approx([0, 2, 4, 6, 8, 20, 22, 24])
    assert z[:, 0].tolist() == approx([0, 20, 40, 60, 80, 200, 220, 240])
    assert position.tolist() == [0, 1, 2, 3, 4, 0, 1, 2]
    assert given.tolist() == [0, 1, 4, 5, 7]


def test_gaps_like_those_in_training_stay_and_a_huge_one_gets_twenty_steps():
    assert filled([0, 1, 4], [0, 1, 2], spacing=[1.0, 1.0, 2.0]).given.tolist() == [0, 1, 2]
    assert filled([0, 1e9], [0, 1], spacing=[1.0, 1.0, 2.0]).given.tolist() == [0, 20]


@pytest.mark.parametrize("kept", [0.5, 0.2])
def test_missing_rows_do_not_make_predictions_late(predictor, kept):
    table = simulate_fleet(40, seed=3)
    rows = np.random.default_rng(0).random(len(table)) < kept
    whole, thin = (predictor.predict(each.drop(columns="rul"), every_cycle=True) for each in (table, table[rows]))
    shift = thin["rul"].to_numpy() - whole["rul"][rows].to_numpy()
    assert abs(shift[table["rul"][rows] < 80].mean()) < 3


def test_test_and_predict_agree_on_thinned_rows(pump_run, predictor):
    table = simulate_fleet(6, seed=3).query("rul % 4 == 0 and rul >= 20")
    table.to_csv("thin.csv", index=False)
    run(f"test --ckpt_path {pump_run} --data.test_table thin.csv --output metrics.json")
    miss = predictor.predict(table.drop(columns="rul"))["rul"] - 20
    assert json.loads(Path("metrics.json").read_text())["test/mae"] == approx(miss.abs().mean(), rel=1e-4)


def test_fine_tuning_takes_the_spacing_of_the_new_data(pump_run):
    simulate_fleet(6, seed=3).query("rul % 4 == 0").to_csv("thin.csv", index=False)
    run(f"fit --config fleet.yaml --data.table thin.csv --model.pretrained {pump_run} {SMALL}")
    assert Predictor.load("runs").network.preprocessor.spacing.tolist() == [4, 4, 4]
