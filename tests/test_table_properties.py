"""Generated plants: every form gives one fleet, and no later row changes a prediction."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_lives, train

from lightning_rul import FleetDataModule, Predictor

START = pd.Timestamp("2030-12-30")
KEYS = ["pump", "time"]
NUMBERS = ["rul", "rul_low", "rul_high", "p_failure", "p_critical"]
PARTS = ["bearing", "seal"]


def plant(seed):
    """Hourly rows with gaps and empty cells, in which the events have columns of their own."""
    random = np.random.default_rng(seed)
    records = []
    for number in range(random.integers(4, 8)):
        hours = np.flatnonzero(random.random(random.integers(90, 160)) < 0.9) + random.integers(30)
        is_end = np.isin(np.arange(len(hours)), random.integers(15, 45, 6).cumsum())
        fails = is_end & (random.random(len(hours)) < 0.7)
        part = random.choice(PARTS, len(hours))
        record = {
            "pump": f"{number:03}",
            "time": START + pd.to_timedelta(hours, "h"),
            "vib": random.normal(3, 1, len(hours)).round(3),
            "temp": np.where(hours % 17 == 5, np.nan, random.normal(60, 3, len(hours)).round(2)),
            "events.hot": random.poisson(0.1, len(hours)),
            "size": number % 2 + 1,
            "failure": np.where(fails, part, None),
            "overhaul": is_end & ~fails,
        }
        records.append(pd.DataFrame(record))
    return pd.concat(records, ignore_index=True)


def apart(table):
    """The readings, and the four tables that hold the rest."""
    failures = table.dropna(subset="failure")[[*KEYS, "failure"]]
    alarms = table.loc[table.index.repeat(table["events.hot"]), KEYS].assign(code="hot")
    return table[[*KEYS, "vib", "temp"]], {
        "failures": failures,
        "overhauls": pd.concat([table[table["overhaul"]][KEYS], failures]),
        "events": alarms,
        "attributes": table[["pump", "size"]].drop_duplicates(),
    }


def long(readings, random=None):
    """With `random`, each reading is taken at some moment of the hour before its row."""
    rows = readings.melt(KEYS, var_name="tag").dropna()
    seconds = random.integers(0, 3600, len(rows)) if random else 0
    return rows.assign(time=rows["time"] - pd.to_timedelta(seconds, "s"))


def saved(table, name, layout, random):
    """Where the shuffled `table` is, once it has been written with that `layout`."""
    table = table.sample(frac=1, random_state=random)
    if layout == "frame":
        return table
    Path(name).mkdir()
    if layout == "hive":
        table.to_parquet(name, partition_cols=["pump"], index=False)
        return name
    files = {
        "file": np.zeros(len(table), int),
        "days": table["time"].dt.strftime("%Y-%m-%d"),
        "dealt": random.choice(["a", "b", "c"], len(table)),
    }
    for file, rows in table.groupby(np.array(files[layout])):
        rows.to_csv(f"{name}/{file}.csv.gz", index=False, sep=";", decimal=",")
    return f"{name}/0.csv.gz" if layout == "file" else name


@pytest.mark.parametrize("seed", range(4))
def test_every_form_gives_the_same_fleet(seed):
    random = np.random.default_rng(seed)
    table = plant(seed)
    labels = {"failed_column": "failure", "overhaul_column": "overhaul"}
    by_component = {"by_component": seed % 2 == 1}
    expected = FleetDataModule(table, **labels, **by_component)
    assert {"events.hot", "size", "temp", "vib"} <= set(expected.fleet.columns)
    readings, separate = apart(table)
    for name, each in separate.items():
        each.sample(frac=1, random_state=seed).to_csv(f"{name}.csv", index=False)
    files = {name: f"{name}.csv" for name in separate}
    forms = {
        "joined": (table, labels),
        "joined and long": (long(table.astype({"overhaul": int})).astype({"value": str}), labels),
        "separate": (readings, files),
        "long": (long(readings), files),
        "own times": (long(readings, random), files | {"resample": "1h"}),
    }
    for form, layout in itertools.product(forms, ["frame", "file", "days", "dealt", "hive"]):
        if (form, layout) == ("own times", "dealt"):  # as three plants with one set of names are
            continue
        rows, options = forms[form]
        source = saved(rows, f"{form} {layout}", layout, random)
        data = FleetDataModule(source, **options, **by_component)
        assert_same_lives(data, expected, f"{form}, {layout}")


@pytest.mark.parametrize(
    ("seed", "is_long", "by_component"),
    [(0, False, False), (1, True, False), (2, False, True), (3, True, True)],
)
def test_rows_added_after_a_time_never_change_the_numbers_before_it(seed, is_long, by_component):
    random = np.random.default_rng(seed)
    readings, separate = apart(plant(seed))
    for name in (
        "failures",
        "overhauls",
        "events",
    ):  # no longer on a row's time, or on each other's
        minutes = random.integers(-90, 90, len(separate[name]))
        separate[name]["time"] += pd.to_timedelta(minutes, "min")
    options = {"resample": "2h"} if is_long else {}
    readings = long(readings, random) if is_long else readings
    data = FleetDataModule(readings, **separate, **options, by_component=by_component, window=5)
    trainer = train(data, max_epochs=1, limit_train_batches=20)
    trainer.lightning_module.network.calibration.sensor_share.fill_(1)  # so that all inputs count
    trainer.save_checkpoint("m.ckpt")
    predictor = Predictor.load("m.ckpt")

    def predicted(until):
        tables = {
            name: table[table["time"] <= until] if "time" in table else table
            for name, table in {"table": readings, **separate}.items()
        }
        return predictor.predict(**tables, every_cycle=True, horizon=3)

    in_hindsight = predicted(readings["time"].max())
    assert in_hindsight["rul"].nunique() > len(in_hindsight) / 2
    for minutes in random.integers(35 * 60, 140 * 60, 6):
        until = START + pd.Timedelta(minutes=minutes)
        then, now = (
            rows[rows["time"] <= until].reset_index(drop=True)
            for rows in (predicted(until), in_hindsight)
        )
        columns = ["unit", "time", *NUMBERS]
        pd.testing.assert_frame_equal(then[columns], now[columns], atol=1e-3, rtol=1e-4)
