"""Machines that stand still, are repaired and run again."""

import numpy as np
import pandas as pd
import pytest
import record_faults as change
from faults import last_weeks, pump_cases, pumps_on_several_days, scores
from helpers import assert_safe, train
from pumps import AT_REST, plant
from pytest import approx

from lightning_rul import DualTaskModule, FleetDataModule, Predictor
from lightning_rul.errors import UserError

NUMBERS = ["rul", "rul_low", "rul_high", "p_critical"]


def data_of(table, **options):
    return FleetDataModule(table.drop(columns="rul"), failed_column="failed", **options)


def fitted(data, path="m.ckpt", epochs=1):
    train(data, max_epochs=epochs, logger=False).save_checkpoint(path)
    return Predictor.load(path)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Trained on failures that were flagged only after some days at rest."""
    data = data_of(plant(100, days=730, seed=1, most_idle=4))
    return fitted(data, tmp_path_factory.mktemp("plant") / "m.ckpt", epochs=4).checkpoint


@pytest.fixture
def model(checkpoint):
    return Predictor(checkpoint)


@pytest.fixture(scope="module")
def today():
    return pumps_on_several_days(plant(60, seed=2))


def with_idle_days(table, days, **at_rest):
    last = table[change.rows_back(table) == 0]
    idle = [last.assign(date=last["date"] + pd.Timedelta(days=1 + day)) for day in range(days)]
    return pd.concat([table, pd.concat(idle).assign(**at_rest)])


def test_no_fault_of_the_benchmark_makes_predictions_late(model, today):
    found = {case: scores(model, table, near=30) for case, table in pump_cases(today)}
    assert_safe(pd.DataFrame(found).T.rename_axis("case"))


def test_a_failure_flagged_during_a_stop_happened_at_its_start(model):
    table = plant(10, most_idle=4)
    running = table[table["flow"] > 0]
    ends = running["date"][running["rul"] == 0]
    fleet = data_of(table).fleet
    assert int(fleet.failed.sum()) == int(table["failed"].sum()) <= len(ends)
    assert (fleet.column(["flow"])[fleet.last][fleet.failed] > 50).all()
    assert scores(model, last_weeks(plant(seed=2)), near=7)["coverage"] >= 0.85


@pytest.mark.parametrize("temperature", [20, 55])
def test_idle_days_are_not_wear_even_while_the_pump_is_warm(model, today, temperature):
    running = today[today.groupby("unit")["rul"].transform("last") > 0]
    before = model.predict(running)
    after = model.predict(with_idle_days(running, 3, **AT_REST | {"temperature": temperature}))
    assert after["rul"].to_numpy() == approx(before["rul"].to_numpy(), abs=1e-3)
    assert after["health"].tolist() == before["health"].tolist()
    assert (before["rul_low"] - after["rul_low"]).median() == approx(3, abs=1)
    assert after["note"].str.contains("not running").all()


def test_a_pump_runs_on_from_where_it_stopped(model):
    table = plant(30, days=200, seed=3)
    table = table[~table.groupby("unit")["failed"].transform("any")]
    is_later = change.rows_back(table) < 10
    later = table[is_later].assign(date=table["date"] + pd.Timedelta(days=90))
    with_stop = pd.concat([with_idle_days(table[~is_later], 90, **AT_REST), later])
    model.network.calibration.sensor_share.fill_(1)  # age alone goes by the calendar
    found, expected = (model.predict(rows)[NUMBERS].to_numpy() for rows in (with_stop, table))
    assert found == approx(expected, abs=1e-3)


def test_before_its_first_run_a_pump_is_known_by_its_fixed_properties():
    table = plant(12, days=500).assign(size=lambda t: 10.0 + t["unit"] % 2)
    model = fitted(data_of(table, steps_per_epoch=30))
    model.network.calibration.sensor_share.fill_(1)
    result = model.predict(table[change.position(table) == 0].assign(**AT_REST))
    assert result["note"].str.contains("not running").all()
    assert result["rul"].round(3).nunique() == 2


def test_a_stop_that_is_only_guessed_may_be_a_fault_of_the_sensors(model, today):
    dead = change.overwritten(today, change.rows_back(today) < 60, ["flow", "temperature"], 0.01)
    assert scores(model, dead, near=30)["late"] <= 0.15


@pytest.mark.parametrize("share", [0.1, 0.5, 0.8])
def test_idle_rows_are_found_however_many_there_are(share):
    table = plant(10, days=600)
    stands = (np.random.default_rng(0).random(len(table)) < share) & (table["rul"] > 0)
    table.loc[stands, list(AT_REST)] = list(AT_REST.values())
    assert data_of(table).training_table.idle_rows == stands.sum()


def test_sensors_that_wear_down_towards_0_show_no_stop():
    table = plant(20, days=600)
    left = 0.1 + 0.9 * (table["rul"] / 40).clip(upper=1)
    table = table.assign(flow=table["flow"] * left, temperature=table["temperature"] * left)
    assert data_of(table).training_table.idle_rows == 0


@pytest.mark.parametrize(("reading", "running_when"), [(0, "temperature > 40"), (-999, None)])
def test_neither_a_stop_nor_a_placeholder_crosses_a_limit(reading, running_when):
    table = plant(10, days=600).assign(flow=lambda t: 29 + t["rul"].clip(upper=70))
    stands = (change.position(table) % 100).between(50, 56) & (table["rul"] > 8)
    table.loc[stands, ["flow", "temperature"]] = reading, 20
    data = FleetDataModule(
        table.drop(columns=["rul", "failed"]), failed_when="flow < 30", running_when=running_when
    )
    assert data.fleet.failed.sum() == table["failed"].sum()


def test_running_when_says_which_rows_are_idle_whatever_the_sensors_read():
    table = plant(12, days=500).assign(speed=1500.0)
    stands = np.random.default_rng(0).random(len(table)) < 0.1
    table.loc[stands & (table["rul"] > 0), ["speed", "vibration"]] = 0, 7.0
    data = data_of(table, running_when="speed > 100", steps_per_epoch=30)
    model = fitted(data)
    assert model.network.preprocessor.mean[0, model.network.spec.sensors.index("vibration")] < 3
    now = table[(table["date"] < "2022-01-20") & (table["speed"] > 0)]
    after = model.predict(with_idle_days(now, 5, speed=0, vibration=7.0))
    assert after[NUMBERS].to_numpy() == approx(model.predict(now)[NUMBERS].to_numpy(), abs=1e-3)
    with pytest.raises(UserError, match="column speed"):
        model.predict(now.drop(columns="speed"))
    with pytest.raises(UserError, match="running_when 'speed > 100'"):
        train(data_of(table), DualTaskModule(pretrained="m.ckpt"))
    train(
        data_of(table, running_when="speed>100"), DualTaskModule(pretrained="m.ckpt"), max_steps=1
    )


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("flow", "data.running_when must be like"),
        ("speed > 1", "column speed"),
        ("flow > 1000", "No row has flow > 1000"),
    ],
)
def test_a_wrong_running_when_is_refused(limit, message):
    with pytest.raises(UserError, match=message):
        data_of(plant(5), running_when=limit).read_fleet()


def test_a_table_that_cannot_show_repairs_is_refused_with_what_to_add(model, today):
    with pytest.raises(UserError, match="Add the column failed"):
        model.predict(today.drop(columns=["failed", "rul"]))


def test_a_model_of_single_lives_needs_no_flag():
    table = plant(12, days=600)
    first_lives = table[table.groupby("unit")["failed"].cumsum() <= table["failed"]]
    model = fitted(data_of(first_lives, steps_per_epoch=5))
    assert len(model.predict(first_lives.drop(columns=["failed", "rul"]))) == 12


@pytest.mark.parametrize("date", ["1970-01-01", "2019-01-08"])
def test_a_row_dated_years_too_early_is_as_good_as_none(model, date):
    table = plant(20, days=20, seed=2)
    is_wrong = change.position(table) == 7
    wrong = table.assign(date=table["date"].mask(is_wrong, pd.Timestamp(date)))
    expected = model.predict(table[~is_wrong])[NUMBERS].to_numpy()
    assert model.predict(wrong)[NUMBERS].to_numpy() == approx(expected, abs=1e-3)
