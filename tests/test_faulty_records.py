"""Faults in a record make no prediction late."""

import math

import numpy as np
import pandas as pd
import pytest
import record_faults as change
from faults import engine_scores, scores
from helpers import assert_safe, run, tiny_data, train
from pytest import approx

from lightning_rul import DualTaskModule, FleetDataModule, Predictor
from lightning_rul.data.simulator import SENSORS, simulate_fleet
from lightning_rul.features.augmentation import Augmentation

NUMBERS = ["rul", "rul_low", "rul_high", "p_critical"]


def history(units, seed):
    """With a count of errors that mostly stays at 0, and a load that is exact."""
    table = simulate_fleet(units, seed)
    errors = (table["unit"] % 4 == 0) * (table["cycle"] // 60)
    return table.assign(errors=errors, load=table["load"].round(-1))


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    data = FleetDataModule(
        history(100, 0), sensors=[*SENSORS, "errors"], settings=["load", "speed"], max_rul=125
    )
    path = tmp_path_factory.mktemp("faults") / "m.ckpt"
    train(data, max_epochs=4, logger=False).save_checkpoint(path)
    return path


@pytest.fixture
def model(checkpoint):
    return Predictor.load(checkpoint)


@pytest.fixture
def today():
    """New machines, with 6 to 150 cycles left."""
    table = history(150, 1)
    return table[(table["rul"] >= 6 + table["unit"] * 7 % 145) | (table["cycle"] <= 31)]


def numbers(model, table, **options):
    return model.predict(table, **options)[NUMBERS].to_numpy()


def test_no_fault_of_the_benchmark_makes_predictions_late(model, today):
    found = engine_scores(model, today, history(40, 2)).drop(index="errors", level="sensor")
    assert_safe(found)
    assert found.loc[("clean", ""), "noted"] <= 0.05


def test_without_the_fault_model_a_long_life_would_be_late(model, today):
    model.network.calibration.sound_odds.fill_(math.inf)
    assert scores(model, change.healthy_first(today, 500), near=50)["late"] > 0.5


@pytest.mark.parametrize("value", [np.nan, -999, 0, 65535])
@pytest.mark.parametrize("lost", ["cycle <= 5", "10 <= cycle <= 28"])
def test_rows_without_readings_give_the_same_as_their_absence(model, today, value, lost):
    is_lost = today.eval(lost)
    filled = change.overwritten(today, is_lost, SENSORS, value).assign(errors=np.nan)
    absent = today[~is_lost].assign(errors=np.nan)
    assert numbers(model, filled) == approx(numbers(model, absent), abs=1e-3)


def test_a_frozen_sensor_is_an_empty_one_from_the_row_on_which_that_can_be_told(model, today):
    frozen = change.frozen(today, ["flow"], 25)
    column = model.network.spec.sensors.index("flow")
    told_after = int(model.network.preprocessor.screen.frozen_after[column])
    is_told = change.rows_back(today) <= 25 - told_after
    assert told_after <= 3
    emptied = change.overwritten(frozen, is_told, ["flow"])
    assert numbers(model, frozen) == approx(numbers(model, emptied), abs=1e-3)


def test_the_time_since_the_last_real_reading_counts(model, today):
    worn = today[today.groupby("unit")["rul"].transform("last").between(10, 60)]
    is_lost = change.rows_back(worn) < 20
    then = model.predict(worn[~is_lost])["rul"]
    now = model.predict(change.overwritten(worn, is_lost, [*SENSORS, "errors"]))["rul"]
    assert (then - now).median() == approx(20, abs=2)


def test_a_counter_that_stays_at_0_is_neither_frozen_nor_a_placeholder(model, today):
    result = model.predict(today, every_cycle=True)
    assert not result["note"].str.contains("errors").any()


def test_a_faulty_record_is_judged_by_its_past_alone(model, today):
    table = change.frozen(today[today["unit"] <= 10], SENSORS[:4], 20)
    table = change.overwritten(table, table["cycle"].between(8, 14), ["flow", "torque"], -999)
    whole = numbers(model, table, every_cycle=True)
    for early in (table["cycle"] <= 11, change.rows_back(table) >= 19):
        assert numbers(model, table[early], every_cycle=True) == approx(whole[early], abs=1e-3)


def test_a_wild_reading_may_be_a_bad_value_or_damage_and_the_interval_covers_both(model, today):
    healthy = today[today.groupby("unit")["rul"].transform("last") > 140]
    wild = change.overwritten(healthy, change.rows_back(healthy) == 0, ["vibration"], 40.0)
    result = model.predict(wild)
    assert (result["rul_low"] < 10).all()
    assert result["rul_high"].median() == 125
    assert result["note"].str.contains("vibration is outside").all()
    # Once sound values follow, it was a bad one.
    earlier = change.overwritten(healthy, change.rows_back(healthy) == 1, ["vibration"], 40.0)
    assert model.predict(earlier)["rul_low"].median() > 80


@pytest.mark.parametrize(
    ("fault", "note"),
    [
        (lambda t: change.frozen(t, ["flow"], 20), "frozen values of flow"),
        (lambda t: change.frozen(t, SENSORS, 20), "frozen values of each of 8 columns"),
        (lambda t: change.overwritten(t, t["cycle"] < 6, ["flow"], 0), "placeholders"),
        (lambda t: change.overwritten(t, t["cycle"] < 20, ["flow"]), "flow was empty"),
        (lambda t: change.stepped(t, "oil_debris", -0.3, 25), "oil_debris may read wrongly"),
        (lambda t: t.assign(cycle=t["cycle"] + 1000), "its age does not fit"),
        (lambda t: change.repaired(t, history(40, 2)), "as if it was repaired"),
    ],
)
def test_the_note_names_the_cause(model, today, fault, note):
    assert model.predict(fault(today).drop(columns="rul"))["note"].str.contains(note).mean() > 0.7


def test_the_command_sums_up_the_faults(checkpoint, today, capsys):
    frozen = change.frozen(today, ["flow"], 20)
    frozen.where(today["unit"] <= 7, today).to_csv("now.csv", index=False)
    run(f"predict --ckpt_path {checkpoint} --input now.csv --output rul.csv")
    assert "Note on 7 of 150 units: frozen values of flow" in capsys.readouterr().out


def test_faults_in_the_training_table_count_as_absent_too():
    table = simulate_fleet(12)
    lost = (table["unit"] % 3 == 0) & table["cycle"].between(20, 40)
    curves = []
    for value in (np.nan, -999):
        data = FleetDataModule(change.overwritten(table, lost, ["flow"], value), steps_per_epoch=10)
        curves.append(train(data).logger.values("val/rmse"))
    assert curves[0] == approx(curves[1], rel=1e-3)


def test_the_fault_model_leaves_the_main_network_as_it_is_and_can_be_switched_off():
    networks = [
        train(tiny_data(augmentation=Augmentation(faults=epochs)), DualTaskModule())
        for epochs in (3, 0)
    ]
    assert networks[0].logger.values("train/loss") == networks[1].logger.values("train/loss")
    is_trained = [bool(each.lightning_module.network.fault_model.is_trained) for each in networks]
    assert is_trained == [True, False]
    networks[1].save_checkpoint("m.ckpt")
    result = Predictor.load("m.ckpt").predict(simulate_fleet(3).eval("cycle = cycle + 1000"))
    assert pd.notna(result[NUMBERS]).all(axis=None)
    assert not result["note"].str.contains("does not fit").any()
