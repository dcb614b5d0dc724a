"""Machines that stand still, are repaired and run again."""

import numpy as np
import pandas as pd
import pytest
import record_faults as change
from faults import last_weeks, pump_cases, pumps_on_several_days, scores
from helpers import assert_safe, train
from pumps import AT_REST, plant
from pytest import approx

from lightning_rul import FleetDataModule, Predictor
from lightning_rul.errors import UserError

NUMBERS = ["rul", "rul_low", "rul_high", "p_critical"]


def data_of(table, **options):
    return FleetDataModule(table.drop(columns="rul"), failed_column="failed", **options)


def fitted(data, path="m.ckpt", epochs=1):
    train(data, max_epochs=epochs, logger=False).save_checkpoint(path)
    return Predictor.load(path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Trained on failures that were flagged only after some days at rest."""
    data = data_of(plant(100, days=730, seed=1, most_idle=4))
    return fitted(data, tmp_path_factory.mktemp("plant") / "m.ckpt", epochs=4)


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


def test_idle_days_are_not_wear(model, today):
    running = today[today.groupby("unit")["rul"].transform("last") > 0]
    before = model.predict(running)
    after = model.predict(with_idle_days(running, 3, **AT_REST))
    assert after[NUMBERS].to_numpy() == approx(before[NUMBERS].to_numpy(), abs=1e-3)
    assert after["note"].str.contains("not running").all()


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


def test_a_row_dated_1970_is_as_good_as_none(model):
    table = plant(20, days=20, seed=2)
    is_wrong = change.position(table) == 7
    wrong = table.assign(date=table["date"].mask(is_wrong, pd.Timestamp("1970-01-01")))
    expected = model.predict(table[~is_wrong])[NUMBERS].to_numpy()
    assert model.predict(wrong)[NUMBERS].to_numpy() == approx(expected, abs=1e-3)
