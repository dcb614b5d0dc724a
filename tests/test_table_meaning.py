"""What a table's columns mean: labels, lives, time and features."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import SMALL, assert_identical, recipe, run, train, trainer
from pytest import approx

from lightning_rul import DualTaskModule, FleetDataModule, Predictor, read_curves
from lightning_rul.data.simulator import SENSORS, simulate_fleet
from lightning_rul.data.split import HELD_OUT
from lightning_rul.errors import UserError
from lightning_rul.features.conditions import find_conditions
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.tables.infer.leaks import Answer
from lightning_rul.tables.infer.reasons import Reason

N = np.nan


def lives(options=None, **columns):
    """(ages, end, failed) of each life of one unit."""
    rows = len(next(iter(columns.values())))
    table = pd.DataFrame(
        {"unit": "a", "cycle": range(1, rows + 1), "x": np.sin(np.arange(rows) * 5)} | columns
    )
    fleet = FleetDataModule(table, **options or {}).fleet
    ages = [part.tolist() for part in fleet.age.split(fleet.lengths.tolist())]
    return list(zip(ages, fleet.end.tolist(), fleet.failed.tolist(), strict=True))


@pytest.mark.parametrize(
    ("options", "columns", "expected"),
    [
        ({}, {"rul": [9, 8, 7, 6]}, [([1, 2, 3, 4], 10, True)]),
        ({}, {"rul": [2, 2, 2, 1, 0]}, [([1, 2, 3, 4, 5], 5, True)]),
        ({}, {"rul": [30, 20, 10, 0]}, [([1, 2, 3, 4], 4, True)]),
        ({}, {"rul": [1, 0.5, 0, 1, 0.75, 0.5]}, [([1, 2, 3], 3, True), ([1, 2, 3], 5, True)]),
        ({}, {"rul": [100, 100, 75, 50, 25]}, [([1, 2, 3, 4, 5], 6, True)]),
        ({}, {"rul": [2, 1, 0, -1]}, [([1, 2, 3], 3, True)]),
        ({}, {"rul": [2, 1, 0, 0, 0]}, [([1, 2, 3], 3, True)]),
        ({}, {"rul": [-4, -3, -2, -1]}, [([1, 2, 3, 4], 5, True)]),
        ({}, {"rul": [N, N, N, 7]}, [([1, 2, 3, 4], 11, True)]),
        (
            {},
            {"unit": list("aaabbb"), "cycle": [1, 2, 3] * 2, "rul": [1, 1, 1, 9, 9, 9]},
            [([1, 2, 3], 4, True), ([1, 2, 3], 12, True)],
        ),
        (
            {},
            {"unit": list("aaabb"), "cycle": [1, 2, 3, 1, 2], "rul": [3, 3, 3, 9, 9]},
            [([1, 2, 3], 3, True), ([1, 2], 9, True)],
        ),
        (
            {},
            {"unit": list("aaabbb"), "cycle": [1, 2, 3] * 2, "rul": [2, 1, 0, -1, -1, -1]},
            [([1, 2, 3], 3, True), ([1, 2, 3], 3, False)],
        ),
        (
            {},
            {
                "cycle": pd.date_range("2024-01-01", periods=3),
                "rul": pd.to_timedelta([4, 3, 2], "D"),
            },
            [([0, 1, 2], 4, True)],
        ),
        (
            {"failed_column": "f"},
            {"f": [0, 0, 0, 17, 0, 0, 0, 0, 3, 0]},
            [([1, 2, 3, 4], 4, True), ([1, 2, 3, 4, 5], 5, True), ([1], 1, False)],
        ),
        ({"failed_column": "f"}, {"f": ["none", None, "-", "Seal"]}, [([1, 2, 3, 4], 4, True)]),
        ({"censored_column": "c"}, {"c": [0] * 4}, [([1, 2, 3, 4], 4, True)]),
        ({"censored_column": "c"}, {"c": [1, 1, 1, 0]}, [([1, 2, 3, 4], 4, True)]),
        ({"censored_column": "c"}, {"c": [N, N, N, 0]}, [([1, 2, 3, 4], 4, True)]),
        ({"censored_column": "c"}, {"c": [0, 0, 0, 1]}, [([1, 2, 3, 4], 4, False)]),
        ({"failed_column": "censored"}, {"censored": [1] * 4}, [([1, 2, 3, 4], 4, False)]),
        ({"failed_when": "c < 1"}, {"c": [0] * 4}, [([1, 2, 3, 4], 4, True)]),
        (
            {"failed_when": 'c > 9 or s == "Out and Down"'},
            {"c": [1, 2, 3, 1, 5, 10], "s": ["ok", None, "out and down", "ok", "ok", "ok"]},
            [([1, 2, 3], 3, True), ([1, 2, 3], 3, True)],
        ),
        (
            {"failed_when": "(wear and tear (mm) >= 8 AND load > 50) or load = 999"},
            {"wear and tear (mm)": [1, 8, 9, 10, 11], "load": [60, 40, 70, 40, 70]},
            [([1, 2, 3], 3, True)],
        ),
        (
            {"failed_column": "event", "time_column": "start"},
            {"start": [0, 10, 20, 30], "stop": [10, 20, 30, 34], "event": [0, 0, 0, 1]},
            [([10, 20, 30, 34], 34, True)],
        ),
        ({}, {"rul": [5, 5, 5, 5]}, [([1, 2, 3, 4], 9, False)]),
        ({}, {"cycle": [1, 2, 7, 9], "rul": [8, 7, 2, 0]}, [([1, 2, 7, 9], 9, True)]),
        (
            {},
            {"rul": [2, 1, 0, 1, 0, N, N]},
            [([1, 2, 3], 3, True), ([1, 2], 2, True), ([1, 2], 2, False)],
        ),
        (
            {"failed_column": "f"},
            {"f": [0, 0, 1, 0, 0]},
            [([1, 2, 3], 3, True), ([1, 2], 2, False)],
        ),
        (
            {"failed_column": "f"},
            {"f": ["no", "no", "no", "YES", "yes"]},
            [([1, 2, 3, 4], 4, True)],
        ),
        ({"failed_column": "f"}, {"f": [True] * 4}, [([1, 2, 3, 4], 4, True)]),
        (
            {"failed_column": "f", "rul_column": "r"},
            {"f": [0] * 4, "r": [3, 2, 1, 0]},
            [([1, 2, 3, 4], 4, False)],
        ),
        (
            {"failed_when": "c < 1.4"},
            {"c": [2, 1.8, 1.5, 1.3, 1.45, 1.2]},
            [([1, 2, 3, 4], 4, True)],
        ),
        ({"failed_when": "c < 1.4"}, {"c": [2, 0, 1.9, 1.8, N]}, [([1, 2, 3, 4, 5], 5, False)]),
        ({"failed_when": "c > 995"}, {"c": [800, 900, 990, 999]}, [([1, 2, 3, 4], 4, True)]),
        ({"failed_when": "c < 1.4"}, {"c": [2, 1.6, 0, 0, 1.55]}, [([1, 2, 3, 4, 5], 5, False)]),
        (
            {"failed_when": "c >= 20"},
            {"c": [1, 12, 20, 25, 2, 9]},
            [([1, 2, 3], 3, True), ([1, 2], 2, False)],
        ),
        (
            {"run_to_failure": True, "overhaul_column": "o"},
            {"o": [0, 0, 1, 0, 0]},
            [([1, 2, 3], 3, False), ([1, 2], 2, True)],
        ),
        (
            {"run_to_failure": True},
            {"cycle": [1, 2, 3, 4, 1, 2, 3]},
            [([1, 2, 3, 4], 4, True), ([1, 2, 3], 3, True)],
        ),
        ({"run_to_failure": True}, {"cycle": [9001, 9002, 9004, 9009]}, [([0, 1, 3, 8], 8, True)]),
        (
            {},
            {"cycle": pd.date_range("2024-01-01", periods=4), "rul": [72, 48, 24, 0]},
            [([0, 24, 48, 72], 72, True)],
        ),
    ],
)
def test_labels_give_lives(options, columns, expected):
    assert lives(options, **columns) == expected


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({}, {"event": [0, 0, 0, 1]}, "--data.run_to_failure true. The column event may be"),
        ({}, {"rul": [5, 6, 7, 8]}, "does not count down"),
        ({}, {"rul": [30, 20, 25, 0]}, "does not count down"),
        ({}, {"rul": [90, 70, 65, 64]}, "does not count down"),
        ({}, {"unit": list("aabb"), "cycle": [1, 2] * 2, "rul": [7, 7, 9, 9]}, "its lifetime or"),
        ({"failed_column": "cens"}, {"cens": [0, 0, 0, 1]}, "--data.censored_column cens"),
        ({"run_to_failure": True}, {"censored": [1] * 4}, "--data.censored_column censored"),
        ({"failed_column": "f"}, {"f": ["ok", "idle", "ok", "seal"]}, "'f == \"seal\"'"),
        ({"failed_column": "f"}, {"unit": [*"aabb"], "f": [*"FFSS"]}, "Say which of them"),
        ({}, {"rul": [2, 2, 2, 1, 1, 1, 0, 0, 0]}, "does not count down"),
        ({"failed_when": "x > 1 or"}, {"f": [0] * 4}, "must be like"),
        ({"failed_when": "(x > 1"}, {"f": [0] * 4}, "must be like"),
        ({"failed_when": "x > f"}, {"f": [0] * 4}, "must be like"),
        ({"failed_when": "print(1) or x > 1"}, {"f": [0] * 4}, "no column print"),
        ({}, {"rul": [3, 2, 1, 0], "event": [0] * 4}, "--data.failed_column event"),
        (
            {},
            {"rul": [3, 2, 1, 0], "failed": ["no", None, "no", "no"]},
            "--data.failed_column failed",
        ),
        ({"failed_when": "c > 1.4"}, {"c": [2, 1.8, 1.6, 1.3]}, "Check the comparison"),
        ({"failed_column": "f"}, {"f": [0, 1, 2, 0]}, "must hold 1 or 0"),
        ({"run_to_failure": True}, {"failure": ["no"] * 4}, "--data.failed_column failure"),
        ({"failed_column": "f"}, {"f": [1, 1, 1, 0]}, "swap its values"),
        ({"failed_column": "g"}, {"f": [0] * 4}, "no column g"),
        ({"failed_column": "f", "run_to_failure": True}, {"f": [0] * 4}, "only one of"),
        ({"failed_when": "x below 3"}, {"f": [0] * 4}, "must be like"),
    ],
)
def test_labels_are_never_guessed(options, columns, message):
    with pytest.raises(UserError, match=message):
        lives(options, **columns)


@pytest.fixture(scope="module")
def fleet():
    return simulate_fleet(20)


def test_columns_that_give_the_answer_away_are_left_out_whatever_their_names(fleet):
    rul = fleet["rul"]
    lifetime = fleet["rul"] + fleet["cycle"]
    noise = np.random.default_rng(0).normal(size=len(fleet))
    km = pd.Series(np.exp(noise)).groupby(fleet["unit"]).cumsum()
    leaks = {
        "a": rul,
        "b": rul.clip(upper=125),
        "c": np.log1p(rul) * -3,
        "d": rul + noise,
        "e": rul <= 30,
        "f": pd.cut(rul, [-1, 30, 80, 999], labels=["red", "amber", "green"]).astype(str),
        "g": lifetime,
        "h": fleet["cycle"] / lifetime,
        "i": np.where(rul == 0, "bearing", None),
        "j": np.where(rul < 10, noise, N),
        "k": (rul // 10) * 10,
        "l": rul * (1 + fleet["unit"] % 7),
        "m": (rul / (0.6 * lifetime)).clip(upper=1),
        "n": 1 - (fleet["cycle"] / lifetime) ** (1 + fleet["unit"] % 3),
        "o": rul.clip(upper=125) + 4 * noise,
        "q": (rul <= 30) ^ (np.arange(len(fleet)) == 5),
        "r": km.groupby(fleet["unit"]).transform("last") - km,
        "s": km / km.groupby(fleet["unit"]).transform("last"),
        "t": 1 / (1 + rul + np.abs(noise)),
        "u": (fleet["cycle"] / lifetime) ** 2 + noise / 1000,
        "p": lifetime * (20 + fleet["unit"] % 3),
    }
    fair = {
        "hours_run": fleet["cycle"] * 24.0,
        "site": fleet["unit"].map(lambda unit: "ns"[unit % 2]),
    }
    data = FleetDataModule(fleet.assign(**leaks, **fair))
    assert set(data.training_table.left_out) == set(leaks)
    assert set(data.fleet.columns) == {*SENSORS, "load", "speed", "hours_run", "site=n", "site=s"}
    assert (
        "g: it gives the answer away: it follows from the unit's lifetime"
        in data.summary()["left out"]
    )
    with pytest.raises(UserError, match="gives the answer away"):
        FleetDataModule(fleet.assign(**leaks), sensors=["flow", "b"]).read_fleet()


def cracks(at_fixed_lengths):
    """Cracks that grow by Paris' law, with a little scatter, and are stopped at 49.8 mm."""
    random = np.random.default_rng(0)
    lives = []
    for unit in range(30):
        length = np.linspace(9, 49.8, 164)
        power = random.normal(-1.5, 0.1)
        cycles = (
            1e3 * random.lognormal(0, 0.07) * (length / 20) ** power * random.lognormal(0, 0.1, 164)
        )
        time = np.append(0, cycles[:-1].cumsum()).round()
        if not at_fixed_lengths:
            regular = np.linspace(0, time[-1], int(time[-1]) // 1000).round()
            length = np.interp(regular, time, length)
            time = regular
        lives.append(pd.DataFrame({"unit": unit, "time": time, "crack_mm": length}))
    return pd.concat(lives, ignore_index=True)


@pytest.mark.parametrize("at_fixed_lengths", [True, False])
def test_a_very_good_indicator_is_kept_and_formulas_of_the_time_left_are_not(at_fixed_lengths):
    table = cracks(at_fixed_lengths)
    lifetime = table.groupby("unit")["time"].transform("last")
    left = lifetime - table["time"]
    leaks = {
        "a": left / 60,
        "b": np.log1p(left),
        "c": lifetime,
        "d": (100 * table["time"] / lifetime).round(),
        "e": (table["time"] / lifetime) ** 3,
        "f": (left * (1 + table["unit"] % 7) / 100).round(),
    }
    data = FleetDataModule(table.assign(**leaks), run_to_failure=True)
    assert data.spec.sensors == ["crack_mm"]


def test_a_column_that_tells_which_units_fail_is_left_out(fleet):
    watched = fleet[fleet["cycle"] <= 200].assign(broke=lambda t: t["rul"] == 0)
    cause = watched.groupby("unit")["broke"].transform("any").map({True: "seal", False: "none"})
    data = FleetDataModule(watched.assign(cause=cause), failed_column="broke")
    assert data.training_table.left_out["cause"].values == {"answer": Answer.OUTCOME}
    assert "rul" in data.training_table.left_out
    held_out = data.split_of(members=1).validation
    assert 0 < data.fleet.failed[held_out].sum() < len(held_out)


def test_conditions_are_found_by_effect_or_from_text(fleet):
    assert len(FleetDataModule(fleet).default_request.preprocessor.centres) == 3
    named = fleet.assign(mode=pd.cut(fleet["load"], 3, labels=["idle", "cruise", "full"]))
    data = FleetDataModule(named.drop(columns=["load", "speed"]))
    assert data.default_request.preprocessor.spec.settings == [
        "mode=cruise",
        "mode=full",
        "mode=idle",
    ]
    assert len(data.default_request.preprocessor.centres) == 3


def test_words_among_numbers_are_missing_readings(fleet):
    data = FleetDataModule(
        fleet.assign(flow=fleet["flow"].astype(object).mask(fleet["cycle"] == 5, "#ERR"))
    )
    assert data.fleet.column(["flow"]).isnan().sum() == 20
    assert "20 cells of flow" in data.summary()["remarks"]


def test_the_cap_follows_the_median_life_or_the_labels_own(fleet):
    data = FleetDataModule(fleet)
    assert data.spec.max_rul == approx(
        0.625 * data.fleet.end[data.split.training].median(), abs=1.5
    )
    assert FleetDataModule(fleet.assign(rul=fleet["rul"].clip(upper=90))).spec.max_rul == 90


@pytest.mark.parametrize(("warning", "low", "high"), [(20, 30, 110), (500, 500, 700)])
def test_the_cap_is_short_where_the_sensors_warn_only_shortly(warning, low, high):
    random = np.random.default_rng(0)
    lengths = random.integers(800, 1200, 30)
    table = pd.concat(
        pd.DataFrame({"unit": unit, "cycle": range(rows), "rul": range(rows)[::-1]})
        for unit, rows in enumerate(lengths)
    )
    data = FleetDataModule(
        table.assign(x=random.normal(size=len(table)) + (table["rul"] < warning))
    )
    assert low <= data.spec.max_rul <= high
    assert ("warning time" in data.summary()) == (warning == 20)


def test_age_alone_gives_the_mean_capped_life_of_the_survivors():
    survival = Survival([100.0, 200.0, 300.0], [2 / 3, 1 / 3, 0])
    assert survival.expected_rul(np.array([50.0, 150, 400]), 125) == approx(
        [(50 + 125 + 125) / 3, (50 + 125) / 2, 0]
    )


def test_inspect_shows_the_reading_and_trains_nothing(fleet, capsys, tmp_path):
    fleet.assign(**{"[bold]x": 1}).to_csv("pumps.csv", index=False)
    run("inspect --config fleet.yaml --data.table pumps.csv")
    shown = capsys.readouterr().out
    assert all(
        text in shown
        for text in ("of 20 units", "20 failed", "the RUL column rul", "[bold]x: it never changes")
    )
    assert [path.name for path in tmp_path.iterdir()] == ["pumps.csv"]


@pytest.mark.parametrize("dated", [False, True])
def test_the_schema_that_inspect_writes_reads_the_same_and_can_be_edited(dated, fleet, capsys):
    table = fleet.assign(site=np.where(fleet["unit"] % 2, "north", "south"), volts=400)
    if dated:
        table["cycle"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["cycle"], "D")
    table.to_csv("pumps.csv", index=False)
    run("inspect --config fleet.yaml --data.table pumps.csv --output schema.yaml")
    text = Path("schema.yaml").read_text()
    assert text in capsys.readouterr().out
    assert yaml.safe_load(text)["data"]["init_args"]["settings"] == ["load", "speed"]

    guessed = FleetDataModule("pumps.csv")
    told = recipe("--config schema.yaml --data.table pumps.csv").build().data
    assert (told.schema, told.spec) == (guessed.schema, guessed.spec)
    assert_identical(told.fleet.readings, guessed.fleet.readings)
    Path("schema.yaml").write_text(text.replace("flow,", ""))
    edited = recipe("--config schema.yaml --data.table pumps.csv").build().data
    assert set(guessed.spec.sensors) - set(edited.spec.sensors) == {"flow"}


def test_a_model_of_plain_numbers_refuses_dates():
    table = simulate_fleet(4)
    train(FleetDataModule(table, time_is_age=False), max_steps=1).save_checkpoint("m.ckpt")
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["cycle"], "h")
    with pytest.raises(UserError, match="must hold plain numbers"):
        Predictor.load("m.ckpt").predict(table.assign(cycle=dates))


def test_a_rare_condition_is_found():
    rng = np.random.default_rng(0)
    levels = np.repeat([-1.0, 1.0, 0.0], [999, 998, 3])
    settings = (levels + rng.normal(0, 0.03, len(levels)))[:, None]
    assert np.sort(find_conditions(settings, None)[:, 0]) == approx([-1, 0, 1], abs=0.05)


def test_four_units_with_one_of_a_single_row_train_and_say_what_is_lacking(fleet, refused):
    small = fleet[(fleet["unit"] <= 3) | ((fleet["unit"] == 4) & (fleet["cycle"] == 1))]
    small.to_csv("four.csv", index=False)
    run(f"fit --config fleet.yaml --data.table four.csv {SMALL}")
    result = Predictor.load("runs").predict(small)
    assert result["rul"].notna().all()
    assert result["note"].str.contains("needs 9 calibration lives").all()
    assert "--data.test_table" in refused("test --ckpt_path runs")
    run("test --ckpt_path runs --data.test_table four.csv --data.table gone.csv")


def test_a_property_that_splits_the_lifetimes_is_for_the_user_to_allow(fleet):
    table = fleet.assign(material=np.where(fleet["rul"] + fleet["cycle"] > 200, "steel", "iron"))
    left_out = FleetDataModule(table).training_table.left_out["material"]
    assert left_out.reason is Reason.MAY_LEAK
    assert "name it in data.sensors" in str(left_out)
    assert "material=iron" in FleetDataModule(table, sensors=["flow", "material"]).fleet.columns
    assert "material=iron" in FleetDataModule(table[table["unit"] <= 5]).fleet.columns


def test_units_keep_their_side_of_the_split_when_the_table_grows(pump_run):
    before = FleetDataModule(pump_run.parent / "pumps.csv")
    grown = pd.concat([pd.read_csv(before.table), simulate_fleet(1, seed=9).assign(unit=0)])
    data = FleetDataModule(grown, seed=3)
    validator = trainer()
    validator.validate(DualTaskModule(pretrained=pump_run), data, verbose=False)
    held_out = validator.val_dataloaders.held_out
    folds = dict(zip(np.array(held_out.fleet.units)[held_out.life], held_out.fold, strict=True))
    assert folds.pop("0") == HELD_OUT
    assert folds == dict(zip(before.fleet.units, before.split.fold, strict=True))


def test_a_test_table_is_scored_only_where_its_truth_is_known(pump_run, fleet):
    def scores(table):
        data = FleetDataModule(pump_run.parent / "pumps.csv", test_table=table)
        return trainer().test(DualTaskModule(pretrained=pump_run), data, verbose=False)[0]

    stopped = fleet[fleet["rul"] >= 40]
    assert "test/rmse" not in scores(fleet)
    assert scores(stopped.assign(rul=stopped["rul"].where(stopped["unit"] <= 3)))[
        "test/rmse"
    ] == approx(scores(stopped[stopped["unit"] <= 3])["test/rmse"])


def test_a_model_of_flagged_failures_takes_a_test_table_with_a_rul_column(fleet):
    flagged = fleet.assign(broke=fleet["rul"] == 0).drop(columns="rul")
    test = FleetDataModule(
        flagged, test_table=fleet[fleet["rul"] >= 40], failed_column="broke"
    ).read_test_fleet()
    assert test.rul[test.last].tolist() == [40] * 20


def test_a_numbered_calendar_is_never_taken_for_ages():
    table = simulate_fleet(12)
    calendar = table.assign(cycle=table["cycle"] + 100 * (table["unit"] - 4).clip(lower=0))
    with pytest.raises(
        UserError, match=r"Only 33% of the units start near 0 in cycle\. Give --data\.time_is_age"
    ):
        FleetDataModule(calendar).read_fleet()
    assert (
        FleetDataModule(calendar, time_is_age=False).fleet.end.tolist()
        == (table.groupby("unit").size() - 1).tolist()
    )


def test_a_rounded_rul_is_not_taken_for_a_capped_one():
    table = simulate_fleet(12)
    days = table.assign(cycle=table["cycle"] / 4, rul=table["rul"] // 4)
    assert days.groupby("unit")["rul"].agg(lambda rul: (rul == days["rul"].max()).sum()).max() > 1
    assert FleetDataModule(days).spec.max_rul == approx(
        FleetDataModule(table).spec.max_rul / 4, abs=1
    )


@pytest.mark.parametrize("val_fraction", [None, 0.2])
def test_units_whose_readings_start_alike_keep_their_own_sides(val_fraction):
    table = simulate_fleet(12)
    table.loc[table["cycle"] <= 3, ["load", "speed", *SENSORS]] = table.iloc[0, 3:].to_numpy()
    before = FleetDataModule(table.query("unit <= 8"), val_fraction=val_fraction)
    grown = FleetDataModule(table, val_fraction=val_fraction, seed=1)
    assert_identical(grown.split_for(before.default_request).fold[:8], before.split.fold)


def test_rescaling_keeps_the_networks_inputs_when_the_new_fleet_has_one_condition(pump_run):
    simulate_fleet(6).assign(
        load=lambda t: np.sin(t.index), speed=lambda t: np.cos(3 * t.index)
    ).to_csv("new.csv")
    run(
        f"fit --config fleet.yaml --data.table new.csv --model.pretrained {pump_run} "
        f"--model.rescale true {SMALL}"
    )
    assert Predictor.load("runs").network.spec == Predictor.load(pump_run).network.spec


def test_a_resume_on_a_grown_table_forgets_the_best_score_of_other_units():
    simulate_fleet(6).to_csv("fleet.csv")
    run(f"fit --config fleet.yaml --data.table fleet.csv {SMALL}")
    others = (
        simulate_fleet(20, seed=1).eval("unit = unit + 6").eval("rul = rul + 60 * (unit % 2)")
    )  # harder ones
    pd.concat([simulate_fleet(6), others]).to_csv("fleet.csv")
    run("fit --ckpt_path runs --trainer.max_epochs 3 --data.batch_size 16")
    curve = read_curves("runs/fleet_0")["val/rmse"]
    assert curve.iloc[-1] > curve.iloc[:-1].min()
    assert Checkpoint.read("runs").step == 30
