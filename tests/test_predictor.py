import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, finish, run, start, train
from pytest import approx

from lightning_rul import FleetDataModule, Predictor
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.inference.predictions import Predictions
from lightning_rul.inference.warnings import Code, PredictionWarning
from lightning_rul.tables.file_format import FileFormat
from lightning_rul.tables.spreadsheet import write_csv

COLUMNS = [
    "unit",
    "time",
    "rul",
    "rul_low",
    "rul_high",
    "health",
    "p_healthy",
    "p_degrading",
    "p_critical",
    "note",
]
NUMBERS = ["rul", "rul_low", "rul_high", "p_critical"]


def fitted(table, **options):
    train(
        FleetDataModule(table, batch_size=64, steps_per_epoch=20, **options), max_epochs=1
    ).save_checkpoint("m.ckpt")
    return Predictor.load("m.ckpt")


def test_the_command_writes_each_unit_at_its_latest_time(pump_run, pumps):
    pumps.assign(unit=pumps["unit"].map("{:03}".format)).to_csv("now.csv", index=False)
    run(f"predict --ckpt_path {pump_run} --input now.csv --output rul.csv")
    run(
        f"predict --ckpt_path {pump_run} --input now.csv --output all.csv "
        "--every_cycle true --level 0.5"
    )
    latest, every = (pd.read_csv(name, dtype={"unit": str}) for name in ("rul.csv", "all.csv"))
    assert list(latest.columns) == COLUMNS
    assert latest["unit"].tolist() == ["001", "002", "003", "004", "005"]
    assert latest["time"].tolist() == pumps.groupby("unit")["cycle"].max().tolist()
    assert latest["note"].isna().all()
    assert len(every) == len(pumps)
    half = every.drop_duplicates("unit", keep="last")
    assert half["rul"].to_numpy() == approx(latest["rul"].to_numpy(), abs=1e-3)
    assert (half["rul_low"].to_numpy() > latest["rul_low"].to_numpy()).all()


def test_intervals_cover_new_units_and_narrow_towards_failure(predictor):
    table = simulate_fleet(100, seed=3)
    result = predictor.predict(table, every_cycle=True)
    label = table["rul"].clip(upper=125)
    width = result["rul_high"] - result["rul_low"]
    assert 0.88 <= label.between(result["rul_low"], result["rul_high"]).mean() <= 0.99
    assert width[label < 10].mean() < width[label.between(60, 90)].mean() / 2
    assert (result["health"][label == 0] == "critical").all()


@pytest.mark.parametrize("seed", range(3))
def test_row_order_other_units_and_later_rows_change_no_prediction(predictor, seed):
    rng = np.random.default_rng(seed)
    table = simulate_fleet(4, seed=10 + seed).drop(columns="rul")
    table = table[rng.random(len(table)) < 0.9].reset_index(drop=True)
    table.iloc[:, 2:] = table.iloc[:, 2:].mask(rng.random((len(table), 10)) < 0.05)
    whole = predictor.predict(table, every_cycle=True)
    assert whole[NUMBERS].notna().all(axis=None)
    for rows in (
        table["unit"] > 0,
        table["unit"] == rng.integers(1, 5),
        table["cycle"] <= rng.integers(1, 100),
    ):
        part = predictor.predict(table[rows].sample(frac=1, random_state=seed), every_cycle=True)
        assert part[NUMBERS].to_numpy() == approx(whole.loc[rows, NUMBERS].to_numpy(), abs=1e-3)


@pytest.mark.parametrize("factor", [24, 0.1])
def test_a_table_in_another_unit_of_time_gives_the_same_model(factor):
    table = simulate_fleet(12)
    scaled = table.assign(cycle=table["cycle"] * factor, rul=table["rul"] * factor)
    base, other = (fitted(each).predict(each, every_cycle=True) for each in (table, scaled))
    assert other[NUMBERS[:3]].to_numpy() / factor == approx(base[NUMBERS[:3]].to_numpy(), abs=0.02)
    assert other["p_critical"].to_numpy() == approx(base["p_critical"].to_numpy(), abs=1e-3)


def test_a_missing_column_is_named(predictor, pumps):
    for name in ("flow", "unit", "cycle"):
        with pytest.raises(UserError, match=f"column {name}"):
            predictor.predict(pumps.drop(columns=name))
    with pytest.raises(UserError, match="flow must hold numbers"):
        predictor.predict(pumps.assign(flow="high"))


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (
            lambda t: t.assign(temperature=t["temperature"] * 1.8 + 32),
            "temperature is outside the range of training",
        ),
        (
            lambda t: t.assign(oil_debris=t["oil_debris"] * 0.9),
            "oil_debris is outside the range of training",
        ),
        (lambda t: t.assign(flow=t["flow"].where(t["cycle"] < 73)), "no recent value of flow"),
        (lambda t: t.iloc[::3], "its rows are spaced unlike those in training"),
        (
            lambda t: pd.concat([t, t.assign(cycle=t["cycle"] + 0.4)]),
            "its time starts again, so earlier rows count as another life",
        ),
        (
            lambda t: t.assign(speed=2500 + t["cycle"] % 2),
            "an operating condition that training did not see",
        ),
        (lambda t: t.assign(flow=t["flow"].where(t["cycle"] < 20)), "no recent value of flow"),
        (lambda t: t.tail(3), "4 rows or fewer to go on"),
        (
            lambda t: pd.concat([t.assign(flow=t["flow"] + 1), t]),
            "its time starts again, so earlier rows count as another life",
        ),
    ],
)
def test_a_warning_shows_in_the_note_of_its_unit_alone(predictor, pumps, change, note):
    table = pd.concat([change(pumps[pumps["unit"] == 1]), pumps[pumps["unit"] > 1]])
    assert predictor.predict(table)["note"].tolist() == [note, "", "", "", ""]


def test_a_dated_fleet_notes_stale_failed_and_unseen_units_and_restarts_a_repaired_one():
    table = simulate_fleet(60).assign(site=lambda t: np.where(t["unit"] % 2, "north", "south"))
    table["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table.pop("cycle"), "D")
    table["broke"] = table.pop("rul") == 0
    predictor = fitted(table, failed_column="broke")
    now = table[(table["unit"] <= 4) & (table["date"] < "2024-04-01")].copy()
    now = now[(now["unit"] != 1) | (now["date"] < "2024-02-01")]
    now.loc[now["unit"] == 2, "site"] = "east"
    now.loc[
        (now["unit"] == 3) & (now["date"] == "2024-03-31")
        | (now["unit"] == 4) & (now["date"] == "2024-02-01"),
        "broke",
    ] = True
    result = predictor.predict(now)
    assert result["time"].iloc[0] == pd.Timestamp("2024-01-31")
    assert [note.split(",")[0] for note in result["note"]] == [
        "the last reading is much older than the fleet's latest",
        "a value of site that training did not see",
        "the unit has failed",
        "",
    ]
    second_life = predictor.predict(now[(now["unit"] == 4) & (now["date"] > "2024-02-01")])
    assert result["rul"].iloc[3] == approx(second_life["rul"].item(), abs=1e-3)


def test_simulated_training_is_noted(tiny_run, pumps):
    assert "simulated data" in Predictor.load(tiny_run).predict(pumps)["note"][0]


def test_names_stay_text_in_a_spreadsheet(pump_run, pumps):
    names = {1: "=1+1", 2: "@SUM(A1)", 3: "-2+3", 4: "-7", 5: "a=b"}
    pumps.assign(unit=pumps["unit"].map(names)).to_csv("now.csv", index=False)
    run(f"predict --ckpt_path {pump_run} --input now.csv --output rul.csv")
    assert set(pd.read_csv("rul.csv")["unit"]) == {"'=1+1", "'@SUM(A1)", "'-2+3", "-7", "a=b"}


@pytest.mark.parametrize(
    "command",
    [
        "predict --input now.csv --output now.csv",
        "predict --input now.csv --output link.csv",
        "predict --input . --output now.csv",
        "report --input now.csv --output now.csv",
        "report --output {run}/../pumps.csv",
        "predict --input now.csv --output {run}/../pumps.csv",
        "validate --output {run}/../pumps.csv",
        "export --output {run}/checkpoints/best.ckpt",
    ],
)
def test_no_output_replaces_an_input(command, pump_run, pumps, refused):
    pumps.to_csv("now.csv", index=False)
    os.symlink("now.csv", "link.csv")
    assert "would overwrite an input" in refused(
        f"{command.format(run=pump_run)} --ckpt_path {pump_run}"
    )
    assert Path("now.csv").read_text() == pumps.to_csv(index=False)


def test_a_note_that_only_reads_like_a_failure_is_none(capsys):
    name = "the unit has failed"
    table = simulate_fleet(4).rename(columns={"flow": name})
    fitted(table)
    now = table.query("cycle < 50").drop(columns="rul")
    now.assign(**{name: now[name].where(now["cycle"] < 40)}).to_csv("now.csv", index=False)
    run("predict --ckpt_path m.ckpt --input now.csv --output rul.csv")
    assert pd.read_csv("rul.csv")["note"].str.contains(f"no recent value of {name}").all()
    assert "Most urgent of 4 running units" in capsys.readouterr().out


def test_units_are_ordered_by_the_lower_end_then_the_rul_and_failed_ones_last():
    table = pd.DataFrame(
        {"unit": list("aabcd"), "rul_low": [0, 5, 0, 2, 2], "rul": [1, 6, 0, 9, 8]}
    )
    failed = PredictionWarning(Code.FAILED, np.array([True, False, True, False, False]))
    assert Predictions(table, [failed]).by_urgency()["unit"].tolist() == list("dcab")


def test_predicting_imports_no_lightning(pump_run, pumps):
    pumps.to_csv("now.csv", index=False)
    Path("program.py").write_text(
        "import sys\nfrom lightning_rul.cli import main\nmain()\n"
        "assert not {'pytorch_lightning', 'sklearn'} & set(sys.modules)"
    )
    command = f"program.py predict --ckpt_path {pump_run} --input now.csv --output rul.csv"
    assert "Wrote 5 rows" in finish(start(command, [sys.executable]))


def test_a_level_in_percent_is_refused(predictor, pumps):
    with pytest.raises(UserError, match=r"such as 0\.9"):
        predictor.predict(pumps, level=90)


def test_another_time_column_is_never_taken_for_the_trained_one(predictor, pumps):
    with pytest.raises(UserError, match="no column cycle"):
        predictor.predict(pumps.rename(columns={"cycle": "hours"}))
    renamed = pumps.rename(columns={"cycle": "Zyklus", "unit": "Anlage"})
    named = predictor.predict(renamed, form=FileFormat(unit_column="Anlage", time_column="Zyklus"))
    pd.testing.assert_frame_equal(named, predictor.predict(pumps))


def test_a_date_beside_the_age_shows_a_stale_unit(predictor, pumps):
    days = (
        pumps["cycle"]
        - pumps.groupby("unit")["cycle"].transform("max")
        - 900 * (pumps["unit"] == 2)
    )
    notes = predictor.predict(
        pumps.assign(date=pd.Timestamp("2024-06-01") + pd.to_timedelta(days, "D"))
    )["note"]
    assert notes.str.contains("much older").tolist() == [False, True, False, False, False]


def test_what_training_took_for_granted_is_checked(pumps):
    predictor = fitted(simulate_fleet(6).assign(voltage=400, renewed=0), overhaul_column="renewed")
    assert (
        "voltage was always 400"
        in predictor.predict(pumps.assign(voltage=690, renewed=0))["note"][0]
    )
    with pytest.raises(UserError, match="no column renewed"):
        predictor.predict(pumps)


def test_a_record_that_starts_near_the_limit_does_not_make_a_failed_unit_new():
    table = simulate_fleet(6).assign(capacity=lambda t: 1.39 + t["rul"] / 400)
    worn = pd.concat([table[table["unit"] == 1].tail(12)] * 2).assign(
        cycle=range(1, 25)
    )  # it recovers a little
    assert (
        "the unit has failed"
        in fitted(table, failed_when="capacity < 1.4").predict(worn.iloc[:14])["note"].item()
    )


def test_under_a_calendar_the_intervals_hold_for_the_last_weeks_of_a_record():
    options = {"time_is_age": False, "max_rul": 125, "batch_size": 128}
    train(FleetDataModule(simulate_fleet(100), **options), max_epochs=1).save_checkpoint("m.ckpt")
    table = simulate_fleet(300, seed=3)
    last = table[(table["rul"] - table["unit"] % 100).between(0, 44)]
    result = Predictor.load("m.ckpt").predict(last.drop(columns="rul"))
    label = last.groupby("unit")["rul"].last()
    assert (
        np.mean((result["rul_low"] <= label.to_numpy()) & (label.to_numpy() <= result["rul_high"]))
        >= 0.85
    )


def test_predictions_do_not_depend_on_the_size_of_a_block(predictor, pumps, monkeypatch):
    table = pumps.assign(flow=pumps["flow"] * (1 + 9 * (pumps["unit"] == 4)))
    whole = predictor.predict(table, every_cycle=True)
    monkeypatch.setattr("lightning_rul.inference.predictor.BLOCK_ROWS", 150)
    pd.testing.assert_frame_equal(predictor.predict(table, every_cycle=True), whole, atol=1e-3)


def test_an_unseen_condition_is_noted_while_it_is_in_the_window(predictor, pumps):
    unit = pumps.query("unit == 1")
    notes = predictor.predict(
        unit.assign(load=unit["load"].mask(unit["cycle"] == 20, 500)), every_cycle=True
    )
    assert notes["time"][notes["note"].str.contains("operating condition")].tolist() == list(
        range(20, 50)
    )


def test_the_command_lists_only_running_units_as_urgent_and_counts_the_notes(capsys):
    table = simulate_fleet(3, seed=7).query("unit == 1 or rul > 40")
    table.assign(
        unit=table["unit"].map({1: "broken", 2: "east", 3: "west"}), broke=table["rul"] == 0
    ).drop(columns="rul").to_csv("t.csv")
    simulate_fleet(4).eval("broke = rul == 0").drop(columns="rul").to_csv("past.csv")
    run(f"fit --config fleet.yaml --data.table past.csv --data.failed_column broke {SMALL}")
    capsys.readouterr()
    run("predict --ckpt_path runs --input t.csv --output rul.csv")
    printed = capsys.readouterr().out
    assert "Most urgent of 2 running units" in printed
    assert "broken" not in printed
    assert "Note on 1 of 3 units: the unit has failed." in printed


@pytest.mark.parametrize("name", ["Öl 7", 'a, "b"\nc'])
def test_a_written_table_reads_back_cell_for_cell(name):
    columns = {
        "unit": [name, "007"],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01"]),
        "span": pd.to_timedelta([1, 2], "h"),
    }
    write_csv(
        pd.DataFrame(columns | {"rul": np.float32([0.1, np.nan]), "note": ["", "late"]}), "t.csv"
    )
    assert pd.read_csv("t.csv", dtype=str, keep_default_na=False).to_numpy().tolist() == [
        [name, "2024-01-31", "0 days 01:00:00", "0.1", ""],
        ["007", "2024-02-01", "0 days 02:00:00", "", "late"],
    ]
