"""Rows that lie further apart than in training."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, run
from pytest import approx

from lightning_rul import FleetDataModule, Predictor
from lightning_rul.data.evaluation_batches import EvaluationBatches
from lightning_rul.data.held_out import HeldOut
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.data.windows import Placement
from lightning_rul.features.gaps import fill_gaps
from lightning_rul.features.timing import Spacing, measure_timing
from lightning_rul.features.views import Views


def filled(age, position, usual):
    age = torch.tensor(age, dtype=torch.float64)
    position = torch.tensor(position)
    timing = measure_timing(age, position, Spacing(*torch.full((4,), usual)), counts_rows=True)
    return fill_gaps(10 * age.float()[:, None], age, position, timing.steps)


def test_a_gap_gets_rows_at_the_usual_spacing_and_none_come_between_two_lives():
    z, age, position, given = filled([0, 2, 8, 20, 24], [0, 1, 2, 0, 1], usual=2.0)
    assert age.tolist() == approx([0, 2, 4, 6, 8, 20, 22, 24])
    assert z[:, 0].tolist() == approx([0, 20, 40, 60, 80, 200, 220, 240])
    assert position.tolist() == [0, 1, 2, 3, 4, 0, 1, 2]
    assert given.tolist() == [0, 1, 4, 5, 7]


def test_a_little_jitter_adds_no_row_and_a_huge_gap_gets_twenty_steps():
    assert filled([0, 0.2, 1.6], [0, 1, 2], usual=1.0).given.tolist() == [0, 1, 2]
    assert filled([0, 1e9], [0, 1], usual=1.0).given.tolist() == [0, 20]


def test_training_on_windows_fills_its_gaps_at_the_usual_spacing():
    data = FleetDataModule(simulate_fleet(10).query("unit > 3 or cycle % 3 == 1"))
    fleet = data.train_dataloader().fleet
    steps = fleet.age.diff()[fleet.position[1:] > 0]
    assert steps.tolist() == approx([1] * (len(fleet) - len(fleet.units)))
    assert data.default_request.preprocessor.spacing.tolist() == [1, 1, 3, 3]


@pytest.mark.parametrize("window", [1, 5])
def test_a_partial_record_for_calibration_has_the_windows_that_a_prediction_would_give_it(window):
    data = FleetDataModule(simulate_fleet(5).sample(frac=0.6, random_state=0), time_is_age=True)
    preprocessor = data.default_request.preprocessor
    survivals = dict.fromkeys(range(5), data.default_request.provenance.survival)
    held_out = HeldOut.for_validation(data.fleet, data.split, survivals, preprocessor, window)
    batches = EvaluationBatches(held_out, preprocessor, Placement(), window)
    windows = torch.cat([batch.windows for batch in batches])
    extent = held_out.extent
    number = int(((extent.first_age > 50) & (extent.position > 20)).nonzero()[0])

    life = data.fleet.take(held_out.life[number][None])
    skip = (life.age < extent.first_age[number] + preprocessor.origin).sum()
    raw = life.take(torch.tensor([0]), skip, keep=extent.position[number] + 1)
    alone = preprocessor.prepare_fleet(raw, window).fleet
    past = preprocessor.past(alone.readings, alone.age, alone.position)
    expected = past.windows(Views.whole(alone.last, alone.position), window)
    torch.testing.assert_close(windows[number], expected[0], atol=1e-4, rtol=0)


def test_a_long_gap_is_noted_for_the_rest_of_that_life(predictor, pumps):
    table = pumps.query("unit == 5 or unit == 4 and not 5 < cycle < 40")
    result = predictor.predict(table, every_cycle=True)
    noted = result["note"].str.contains("gap far longer")
    assert noted.tolist() == ((table["unit"] == 4) & (table["cycle"] >= 40)).tolist()


@pytest.mark.parametrize("kept", [0.5, 0.2])
def test_missing_rows_do_not_make_predictions_late(predictor, kept):
    table = simulate_fleet(40, seed=3)
    rows = np.random.default_rng(0).random(len(table)) < kept
    whole, thin = (
        predictor.predict(each.drop(columns="rul"), every_cycle=True)
        for each in (table, table[rows])
    )
    shift = thin["rul"].to_numpy() - whole["rul"][rows].to_numpy()
    assert abs(shift[table["rul"][rows] < 80].mean()) < 3
    label = table["rul"][rows].to_numpy()
    assert ((thin["rul_low"] <= label) & (label <= thin["rul_high"]))[label < 125].mean() >= 0.9


def test_test_and_predict_agree_on_thinned_rows(pump_run, predictor):
    table = simulate_fleet(6, seed=3).query("rul % 4 == 0 and rul >= 20")
    table.to_csv("thin.csv", index=False)
    run(f"test --ckpt_path {pump_run} --data.test_table thin.csv --output metrics.json")
    result = predictor.predict(table.drop(columns="rul"))
    scores = json.loads(Path("metrics.json").read_text())
    assert scores["test/mae"] == approx((result["rul"] - 20).abs().mean(), rel=1e-4)
    assert scores["test/interval_width"] == approx(
        (result["rul_high"] - result["rul_low"]).mean(), rel=1e-4
    )


def test_fine_tuning_takes_the_spacing_of_the_new_data(pump_run):
    simulate_fleet(6, seed=3).query("rul % 4 == 0").to_csv("thin.csv", index=False)
    run(f"fit --config fleet.yaml --data.table thin.csv --model.pretrained {pump_run} {SMALL}")
    assert Predictor.load("runs").network.preprocessor.spacing.tolist() == [4, 4, 4, 4]
