"""The distribution of the time to failure, from its formulas to what a fit gives users."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SMALL, TINY, ramps, run, train, trainer
from pytest import approx
from scipy import stats

from lightning_rul import (
    DualTaskModule,
    Fleet,
    FleetDataModule,
    Predictor,
    SimulatedDataModule,
    read_curves,
)
from lightning_rul.backbones import PooledMLP
from lightning_rul.callbacks import UntilFlat
from lightning_rul.common.distribution import FailureTime
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.features.timing import Extent
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.heads import HealthHead
from lightning_rul.losses import LinearDecay
from lightning_rul.model.calibration import Calibration, Evidence

DRAWS = 200_000


def drawn(location, scale, rate, count=DRAWS):
    """Times to failure by SciPy's distributions, with those below 0 at 0."""
    wear = stats.logistic(location, scale + 0.002).rvs(count, random_state=0)
    sudden = stats.expon(scale=1 / rate).rvs(count, random_state=1)
    return np.minimum(0.1 * (11 ** np.minimum(wear, 9) - 1), sudden).clip(min=0)


def repeated(count, location, scale, rate):
    return FailureTime(*(torch.full((count,), v) for v in (location, np.log(scale), np.log(rate))))


@pytest.mark.parametrize(
    "case", [(0.6, 0.01, 1e-3), (0.1, 0.1, 0.1), (1.1, 0.1, 0.3), (3, 0.2, 0.02)]
)
def test_quantiles_chances_and_means_are_those_of_random_draws(case):
    times = drawn(*case).clip(max=1)
    distribution = repeated(1, *map(float, case))
    found = torch.cat(distribution.quantiles(0.05, 0.5, 0.95)).numpy()
    assert found == approx(np.quantile(times, [0.05, 0.5, 0.95]), abs=0.004)
    assert distribution.survival(torch.tensor([0.3])).item() == approx(
        (times > 0.3).mean(), abs=0.004
    )
    beyond = distribution.mean_beyond(torch.tensor([0.2])).item()
    assert beyond == approx(times[times > 0.2].mean(), abs=0.08)


def test_the_likelihoods_of_all_outcomes_add_up_to_1():
    times = torch.cat([torch.arange(100) / 100, torch.tensor([0.995])])
    chances = repeated(101, 0.4, 0.2, 0.5).log_likelihood(times, torch.arange(101) < 100).exp()
    assert chances.sum().item() == approx(1, abs=1e-4)


@pytest.mark.parametrize("wild_rows", [0, 200])
def test_calibration_finds_the_true_distribution_from_censored_lives(wild_rows):
    count = 20_000
    times = drawn(0.8, 0.12, 0.01, count)
    seen_for = np.random.default_rng(0).uniform(0, 1.2, count).clip(max=1)
    evidence = Evidence(
        time=torch.tensor(np.minimum(times, seen_for)).float(),
        fails_then=torch.tensor(times < seen_for),
        stands_for=torch.ones(count),
        lives=int((times < seen_for).sum()),
    )
    zeros = torch.zeros(count)
    extent = Extent(zeros, zeros, zeros + 99, zeros + 1, zeros, zeros, is_wild=zeros > 0)
    early_and_narrow = repeated(count, 0.7, 0.05, 0.01)
    early_and_narrow.location[count - wild_rows :] = 0
    early_and_narrow.log_scale[count - wild_rows :] = -9
    calibration = Calibration(max_rul=1.0)
    calibration.fit(early_and_narrow, extent, evidence)
    low, middle = calibration.correct(early_and_narrow, extent).quantiles(0.05, 0.5)
    assert [low[0], middle[0]] == approx(np.quantile(times, [0.05, 0.5]), abs=0.015)


def test_lifetimes_count_a_unit_only_from_its_first_row():
    random = np.random.default_rng(0)
    lifetime = 100 * random.weibull(2, 20_000)
    entry = random.uniform(0, 100, len(lifetime)) * (random.random(len(lifetime)) < 0.9)
    end = np.minimum(lifetime, entry + 80)
    seen = lifetime > entry
    unit = pd.Series(np.tile(np.arange(seen.sum()), 2))
    fleet = Fleet.from_rows(unit, pd.Series([*entry[seen], *end[seen]]), unit.to_frame("x"))
    fleet.failed[:] = torch.tensor((end == lifetime)[seen])
    survival = Survival.of(fleet)
    assert survival.median() == approx(np.median(lifetime), rel=0.02)
    expected = (lifetime[lifetime > 30] - 30).clip(max=60).mean()
    assert survival.expected_rul(np.array([30.0]), 60).item() == approx(expected, rel=0.02)


def test_the_oldest_unit_is_not_taken_to_fail_where_its_record_ends():
    fleet = ramps(*[101] * 100)
    fleet.failed[1:] = False
    assert Survival.of(fleet).expected_rul(np.array([95.0, 400]), 50) == approx(
        [49.5, 49.5], abs=0.5
    )


def test_one_distribution_gives_the_interval_the_health_and_the_chance_of_failure(predictor):
    table = simulate_fleet(60, seed=3)
    result = predictor.predict(table, every_cycle=True, horizon=30)
    assert result["p_failure"].to_numpy() == approx(result["p_critical"].to_numpy(), abs=1e-6)
    assert result["rul"].between(result["rul_low"], result["rul_high"]).all()
    row = result[result["rul"].between(40, 60)].index[0]
    for end, chance in (("rul_low", 0.05), ("rul_high", 0.95)):
        at_end = predictor.predict(table, every_cycle=True, horizon=result[end][row])
        assert at_end["p_failure"][row] == approx(chance, abs=0.002)
    observed = (
        (table["rul"] <= 30).groupby(pd.cut(result["p_failure"], [0, 0.1, 0.5, 0.9, 1])).mean()
    )
    predicted = (
        result["p_failure"].groupby(pd.cut(result["p_failure"], [0, 0.1, 0.5, 0.9, 1])).mean()
    )
    assert observed.to_numpy() == approx(predicted.to_numpy(), abs=0.1)


def test_the_commands_take_a_horizon_up_to_the_cap(pump_run, pumps, predictor, refused):
    pumps.to_csv("now.csv", index=False)
    command = f"predict --ckpt_path {pump_run} --input now.csv --output rul.csv --horizon"
    run(f"{command} 125")
    expected = predictor.predict(pumps, horizon=125)["p_failure"].to_numpy()
    assert pd.read_csv("rul.csv")["p_failure"].to_numpy() == approx(expected, abs=1e-5)
    for wrong in ("126", "0", ".nan"):
        assert "at most the model's cap of 125" in refused(f"{command} {wrong}")
    briers = []
    for option in ("", "--horizon 30", "--horizon 100"):
        run(f"validate --ckpt_path {pump_run} {option} --output scores.json")
        briers.append(json.loads(Path("scores.json").read_text())["val/brier"])
    assert briers[0] == briers[1] < briers[2]


def fitted(table, model=None, steps=300, **options):
    data = FleetDataModule(table, max_rul=125, steps_per_epoch=steps, **options)
    train(data, model, max_epochs=1).save_checkpoint("m.ckpt")
    return Predictor.load("m.ckpt")


def coverage_and_failure_ratio(predictor):
    table = simulate_fleet(100, seed=3)
    result = predictor.predict(table.drop(columns="rul"), every_cycle=True, horizon=60)
    inside = table["rul"].clip(upper=125).between(result["rul_low"], result["rul_high"])
    assert (result["rul_high"] - result["rul_low"]).mean() < 65
    return inside.mean(), result["p_failure"].mean() / (table["rul"] <= 60).mean()


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_fn": LinearDecay(20)},
        {"lam_hs": 0},
        {"lam_hs": 1},
        {"backbone": PooledMLP, "health_head": HealthHead(), "lam_hs": 0},
    ],
)
def test_the_distribution_is_calibrated_for_any_weight_lambda_and_head(settings):
    predictor = fitted(simulate_fleet(60), DualTaskModule(**settings))
    coverage, ratio = coverage_and_failure_ratio(predictor)
    assert 0.87 <= coverage <= 0.98
    assert ratio == approx(1, abs=0.1)


def test_a_fleet_in_which_most_units_still_run_is_calibrated():
    table = simulate_fleet(150).eval("failed = rul == 0").drop(columns="rul")
    watched = table[table["cycle"] <= 60 + table["unit"]]
    assert 15 < watched["failed"].sum() < 40
    coverage, ratio = coverage_and_failure_ratio(fitted(watched, failed_column="failed"))
    assert coverage >= 0.87
    assert ratio == approx(1, abs=0.15)


def test_nine_failed_lives_give_an_interval_that_holds(pumps):
    assert "needs 9 calibration lives, and there were 8" in "".join(
        fitted(simulate_fleet(8), steps=10).predict(pumps)["note"]
    )
    predictor = fitted(simulate_fleet(9))
    assert "calibration" not in "".join(predictor.predict(pumps)["note"])
    assert coverage_and_failure_ratio(predictor)[0] >= 0.87


@pytest.mark.parametrize("machines", [1, 3])
def test_lives_are_counted_and_stay_with_their_machine_unless_there_is_only_one(machines):
    table = simulate_fleet(12).eval("failed = rul == 0").drop(columns="rul")
    table["unit"] %= machines
    table["cycle"] = table.groupby("unit").cumcount()
    data = FleetDataModule(table, failed_column="failed")
    folds = pd.Series(data.split.fold).groupby(data.fleet.units).nunique()
    assert folds.tolist() == ([5] if machines == 1 else [1, 1, 1])
    assert fitted(table, steps=5, failed_column="failed").network.calibration.lives == 12


def test_sensors_that_tell_nothing_leave_the_prediction_to_age_and_the_summary_says_so(capsys):
    def noise_for_sensors(table, seed):
        noise = np.random.default_rng(seed).normal(size=(len(table), 3))
        return table[["unit", "cycle", "rul"]].join(pd.DataFrame(noise, columns=list("abc")))

    noise_for_sensors(simulate_fleet(40), 0).to_csv("noise.csv", index=False)
    run("fit --config fleet.yaml --data.table noise.csv --data.max_rul 125 --trainer.max_epochs 1")
    assert "those of age alone" in capsys.readouterr().out
    table = noise_for_sensors(simulate_fleet(100, seed=3), 1)
    result = Predictor.load("runs").predict(table, every_cycle=True)
    left = simulate_fleet(40).groupby("unit")["cycle"].max().to_numpy() - 150
    assert result["rul"][table["cycle"] == 150].to_numpy() == approx(
        left[left >= 0].clip(max=125).mean(), abs=0.5
    )
    assert result["note"].str.contains("age alone").all()
    assert (
        table["rul"].clip(upper=125).between(result["rul_low"], result["rul_high"]).mean() >= 0.87
    )


@pytest.mark.parametrize(
    ("scores", "is_flat"),
    [
        ([9, 8, 8, 8], False),
        ([9, 8, 7.99, 7.98, 7.97], True),
        ([9, 8, 7.94, 7.88, 7.82], False),  # small gains add up
        ([9, 8, 7, 9, 9], False),
    ],
)
def test_a_run_is_flat_once_it_gains_too_little(scores, is_flat):
    callback = UntilFlat()
    callback.scores = scores
    assert callback.is_flat == is_flat


@pytest.mark.parametrize(("lives", "steps"), [(9, 100), (400, 500)])
def test_more_failures_make_a_longer_epoch(lives, steps):
    assert len(SimulatedDataModule(units=lives).train_dataloader()) == steps


def test_a_run_without_a_length_stops_when_flat_and_stays_finished(capsys):
    run(f"fit {TINY} --trainer.max_epochs -1")
    curve = read_curves("runs/simulated_0")["val/rmse"]
    assert len(curve) > 3
    assert curve.iloc[-3:].min() > 0.98 * curve.iloc[:-3].min()
    run("fit --ckpt_path runs")
    assert "had finished already" in capsys.readouterr().out
    run(f"fit --ckpt_path runs --trainer.max_epochs {len(curve) + 2}")
    assert len(read_curves("runs/simulated_0")["val/rmse"]) == len(curve) + 2


def test_a_run_that_could_never_stop_is_refused():
    with pytest.raises(UserError, match="cannot tell when to stop"):
        train(max_epochs=-1, limit_val_batches=0)


def test_a_large_backbone_stays_one_network_with_one_split(capsys):
    run(
        f"fit --config demo.yaml --model.backbone PlainLSTM --data.units 10 --data.window 3 {SMALL}"
    )
    assert "8 train, 2 validate" in capsys.readouterr().out
    assert Predictor.load("runs").network.calibration.lives == 2


@pytest.mark.parametrize(("lives", "seed"), [(3, 1), (5, 0)])
def test_age_does_not_lift_the_rul_of_a_worn_unit_whose_dated_record_is_short(lives, seed):
    predictor = fitted(simulate_fleet(lives, seed), time_is_age=False)
    result = predictor.predict(simulate_fleet(30, seed=3).query("rul < 10").drop(columns="rul"))
    assert result["rul"].median() < 30


def test_validating_on_another_fleet_scores_what_predict_gives():
    predictor = fitted(simulate_fleet(12), steps=5)
    assert predictor.network.calibration.sensor_share < 1
    short_lived = simulate_fleet(6, seed=3).query("rul % 2 == 0").eval("rul = rul / 2")
    short_lived["cycle"] = short_lived.groupby("unit").cumcount() + 1
    miss = predictor.predict(short_lived, every_cycle=True)["rul"].to_numpy() - short_lived[
        "rul"
    ].clip(upper=125)
    model = DualTaskModule(pretrained="m.ckpt")
    (scores,) = trainer().validate(model, FleetDataModule(short_lived), verbose=False)
    assert scores["val/rmse"] == approx(np.sqrt((miss**2).mean()), rel=0.01)


@pytest.mark.parametrize("val_fraction", [None, 0.2])
def test_a_table_of_one_folds_units_alone_validates(val_fraction):
    table = simulate_fleet(10)
    fitted(table, steps=5, val_fraction=val_fraction)
    data = FleetDataModule(table, val_fraction=val_fraction)
    units = np.array(data.fleet.units)[data.split.fold == data.split.fold.min()]
    part = FleetDataModule(table[table["unit"].isin(units.astype(int))], val_fraction=val_fraction)
    validator = trainer()
    validator.validate(DualTaskModule(pretrained="m.ckpt"), part, verbose=False)
    assert validator.val_dataloaders.held_out.fleet.units == list(units)


def test_a_finished_run_trains_on_once_its_table_has_grown():
    simulate_fleet(14).query("unit <= 6").to_csv("fleet.csv")
    run(f"fit --config fleet.yaml --data.table fleet.csv {SMALL} --trainer.max_epochs -1")
    epochs = len(read_curves("runs/fleet_0")["val/rmse"])
    simulate_fleet(14).to_csv("fleet.csv")
    run("fit --ckpt_path runs")
    assert len(read_curves("runs/fleet_0")["val/rmse"]) > epochs + 3
    assert Predictor.load("runs").network.calibration.lives == 14
