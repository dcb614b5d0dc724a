"""The habits of historians, work order systems and loggers change nothing, or are asked about."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, assert_same_lives, run
from small_plant import (
    LENGTHS,
    PUMPS,
    START,
    cycler_log,
    following_the_advice,
    melted,
    pumps,
    read,
    save,
)

from lightning_rul import FleetDataModule, Predictor
from lightning_rul.errors import UserError
from lightning_rul.tables.infer import shape

HOURLY = pumps("1h")
IS_LAST = ~PUMPS["pump"].duplicated(keep="last")
FAILURES = PUMPS[IS_LAST][["pump", "time"]]
AGED = PUMPS.assign(time=PUMPS.groupby("pump").cumcount() + 1).rename(columns={"time": "cycle"})


def outcomes(data):
    fleet = data.read_fleet()
    return list(zip(fleet.units, fleet.end.tolist(), fleet.failed.tolist(), strict=True))


@pytest.mark.parametrize("sample_rows", [20, 50_000])
@pytest.mark.parametrize("form", [lambda table: table, melted])
def test_machines_under_an_unusual_name_are_not_averaged(form, sample_rows, monkeypatch):
    monkeypatch.setattr(shape, "SAMPLE_ROWS", sample_rows)
    save(form(HOURLY).rename(columns={"pump": "WTG"}), "t.csv")
    with pytest.raises(UserError, match="unit_column, perhaps WTG"):
        read("t.csv", resample="1h").summary()
    assert_same_lives(read("t.csv", resample="1h", unit_column="WTG"), read(HOURLY))


@pytest.mark.parametrize(
    "columns",
    [
        {"TagName": "tag", "DateTime": "time", "Value": "value", "vValue": "value"},
        {"Path": "tag", "Timestamp": "time", "Value": "value"},
        {"tagpath": "tag", "t_stamp": "time", "intvalue": "temp", "floatvalue": "vib"},
        {"id": "number", "tag": "tag", "time": "time", "value": "value"},
    ],
)
def test_each_historians_columns_are_known(columns):
    long = melted(HOURLY)
    long = long.assign(**{tag: long["value"].where(long["tag"] == tag) for tag in ("temp", "vib")})
    long["tag"] = long["pump"] + "." + long["tag"]
    long["number"] = long["tag"].factorize()[0] + 100
    save(pd.DataFrame({name: long[source] for name, source in columns.items()}), "t.csv")
    assert_same_lives(read("t.csv"), read(HOURLY))


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("OPCQuality", 192, 0),
        ("Quality", 0, 1),
        ("Quality", 1, 0),
        ("Good", True, False),
        ("Quality", "Good", "Comm Failure"),
    ],
)
def test_each_historians_bad_readings_are_missing(column, good, bad):
    long = melted(HOURLY)
    is_bad = long.index.isin([5, 6])
    long[column] = np.where(is_bad, bad, good)
    save(long.assign(value=long["value"].mask(is_bad, 77)), "t.csv")
    assert_same_lives(read("t.csv"), read(HOURLY.assign(vib=HOURLY["vib"].mask(is_bad[:118]))))


@pytest.mark.parametrize("resample", [None, "1h"])
@pytest.mark.parametrize(
    ("name", "pieces"),
    [
        ("t", {"date": "%Y-%m-%d", "hour": "%H"}),
        (
            "t",
            {
                "year": "%Y",
                "month": "%m",
                "day": "%d",
                "hour": "%H",
                "minute": "%M",
                "second": "%S",
            },
        ),
        ("date=%Y-%m-%d/part-00000", {"hour": "%H"}),
        ("year=%Y/month=%m/day=%d/part-00000", {"time": "%H:%M"}),
        ("%Y-%m-%d", {"time": "%H:%M:%S"}),
    ],
)
def test_a_moment_may_come_in_pieces(name, pieces, resample):
    time = HOURLY["time"].dt
    table = HOURLY.drop(columns="time").assign(**{k: time.strftime(v) for k, v in pieces.items()})
    for file, rows in table.groupby(time.strftime(name)):
        save(rows, f"in/{file}.csv")
    assert_same_lives(read("in", resample=resample), read(HOURLY))


@pytest.mark.parametrize(
    ("column", "grades"),
    [("status", ["Good", "Warning"]), ("quality", ["Good", "OK"]), ("quality", ["L", "H"])],
)
def test_a_grade_that_is_not_bad_costs_no_reading(column, grades):
    long = melted(HOURLY)
    long[column] = np.where(long["pump"] == "P1", *grades[::-1])
    assert_same_lives(read(long, sensors=["temp", "vib"], settings=[]), read(HOURLY))


def test_a_column_called_value_comes_before_its_rounded_copy():
    long = melted(HOURLY)
    long.insert(0, "int_value", long["value"].round())
    assert_same_lives(read(long), read(HOURLY))


def test_an_hour_beside_whole_moments_stays_a_feature_at_midnight_too():
    table = HOURLY.assign(hour=HOURLY["time"].dt.hour).rename(columns={"time": "datetime"})
    save(table, "t.csv")
    options = "--data.run_to_failure true --data.time_column datetime --data.sensors [vib,hour]"
    run(f"fit --config fleet.yaml --data.table t.csv {options} {SMALL}")
    assert len(Predictor.load("runs").predict(table[table["hour"] == 0])) == len(LENGTHS)


def test_a_quote_that_is_never_closed_is_refused_and_an_inch_mark_is_not():
    lines = PUMPS.assign(remark="").to_csv(index=False).splitlines()
    for remark, file in {'"see': "open.csv", '3" pipe': "inch.csv"}.items():
        Path(file).write_text("\n".join([*lines[:70], lines[70] + remark, *lines[71:], ""]))
    assert_same_lives(read("inch.csv", sensors=["temp", "vib"]), read(PUMPS))
    with pytest.raises(UserError, match=r"Line 71 of .* never closed"):
        read("open.csv").summary()


def test_one_machines_shifts_can_be_named_as_settings():
    log = PUMPS.drop(columns="pump").assign(
        time=pd.date_range(START, periods=len(PUMPS)),
        shift=np.where(PUMPS.index % 2, "day", "night"),
        failed=IS_LAST,
    )
    save(log, "t.csv")
    _, data = following_the_advice("t.csv", failed_column="failed")
    assert [end + 1 for _, end, _ in outcomes(data)] == list(LENGTHS.values())


def test_names_that_differ_in_a_sign_stay_apart():
    signed = PUMPS.replace({"P1": "-10C", "P2": "10C", "P3": "A+", "P4": "A-"})
    for number, (_, rows) in enumerate(signed.groupby("pump")):
        save(rows, f"in/run{number}.csv")
    assert_same_lives(read("in"), read(signed))


def test_one_machines_files_of_sensors_are_one_unit():
    for pump, rows in PUMPS.groupby("pump"):
        for sensor in ("vib", "temp"):
            save(rows[["time", sensor]], f"in/{pump}/{sensor}.csv")
    run(f"fit --config fleet.yaml --data.table in --data.run_to_failure true {SMALL}")
    assert Predictor.load("runs").predict("in/P2")["unit"].tolist() == ["P2"]


def test_a_rul_of_zeros_changes_no_prediction():
    save(AGED.assign(rul=AGED["pump"].map(LENGTHS) - AGED["cycle"]), "t.csv")
    run(f"fit --config fleet.yaml --data.table t.csv {SMALL}")
    predictor = Predictor.load("runs")
    for rows in (AGED, AGED[AGED["cycle"] <= 3]):
        pd.testing.assert_frame_equal(
            predictor.predict(rows.assign(rul=0)), predictor.predict(rows)
        )


def test_a_failure_in_the_afternoon_is_no_preventive_maintenance():
    failures = FAILURES.assign(shift=["AM", "PM"] * 2)
    assert_same_lives(FleetDataModule(PUMPS, failures=failures), read(PUMPS))


def test_seconds_of_the_day_make_no_life_of_each_day():
    two_days = pumps("2h")
    for (pump, day), rows in two_days.groupby(["pump", two_days["time"].dt.date]):
        seconds = (rows["time"].dt.hour + 1) * 3600
        save(rows.drop(columns="pump").assign(time=seconds), f"in/{pump}/{day}.csv")
    with pytest.raises(UserError, match="seems to be the time of day"):
        read("in").summary()


def test_hives_files_need_no_ending():
    Path("in").mkdir()
    for part in range(3):
        PUMPS.iloc[part::3].to_parquet(f"in/00000{part}_0", index=False)
    assert_same_lives(read("in"), read(PUMPS))


@pytest.mark.parametrize("resample", [None, "1d"])
def test_a_later_file_may_spell_a_name_otherwise(resample):
    numbered = PUMPS.assign(pump=PUMPS["pump"].str[1].astype(int))
    is_early = PUMPS["time"] < START + pd.Timedelta(days=10)
    save(numbered[is_early], "in/a.csv")
    save(numbered[~is_early].astype({"pump": float}), "in/b.csv")
    assert_same_lives(read("in", resample=resample), read(numbered))


def test_one_machines_folder_is_read_as_in_training_though_a_week_is_missing():
    for (pump, week), rows in PUMPS.groupby(["pump", PUMPS["time"].dt.to_period("W")]):
        save(rows.drop(columns="pump"), f"in/{pump}/{week.start_time:%Y-%m-%d}.csv")
    run(f"fit --config fleet.yaml --data.table in --data.run_to_failure true {SMALL}")
    for file in sorted(Path("in/P1").iterdir())[1:-1]:
        file.unlink()
    assert Predictor.load("runs").predict("in/P1")["unit"].tolist() == ["P1"]


def test_a_clock_that_was_not_set_is_named():
    with pytest.raises(UserError, match=r"1970-01-01.* Was a clock not set"):
        read(PUMPS.assign(time=PUMPS["time"].mask(PUMPS.index == 7, "1970-01-01"))).summary()


def test_the_hour_that_comes_twice_in_autumn_is_named():
    utc = HOURLY["time"] - START + pd.Timestamp("2030-10-26 12:00", tz="UTC")
    local = utc.dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    with pytest.raises(UserError, match=r"when the clocks went back.*--data\.resample"):
        read(HOURLY.assign(time=local)).summary()
    assert read(HOURLY.assign(time=local), resample="1h").read_fleet().units == list(LENGTHS)


def test_starts_and_stops_may_carry_their_unit():
    table = AGED.assign(start_h=AGED["cycle"] - 1).rename(columns={"cycle": "stop_h"})
    assert_same_lives(read(table), read(AGED))


@pytest.mark.parametrize(
    ("column", "failure", "other"),
    [
        ("WORKTYPE", "CM", "PM"),
        ("Status", "Closed", "Cancelled"),
        ("Breakdown", "X", None),
    ],
)
def test_planned_work_is_not_taken_for_failures(column, failure, other):
    planned = FAILURES.assign(time=FAILURES["time"] - pd.Timedelta(days=9), **{column: other})
    save(pd.concat([FAILURES.assign(**{column: failure}), planned]), "orders.csv")
    save(PUMPS, "t.csv")
    _, data = following_the_advice("t.csv", failures="orders.csv")
    assert_same_lives(data, read(PUMPS))


def test_the_date_of_the_booking_does_not_pass_for_that_of_the_failure():
    orders = FAILURES.rename(columns={"time": "Failure Date"}).assign(Date=START)
    with pytest.raises(UserError, match="one of Failure Date, Date"):
        FleetDataModule(PUMPS, failures=orders).summary()


def test_a_failure_without_a_time_is_refused_and_one_without_a_unit_is_counted():
    save(FAILURES.assign(time=FAILURES["time"].mask(FAILURES["pump"] == "P2")), "f.csv")
    with pytest.raises(UserError, match=r"Data row 2 of .*f\.csv has no time"):
        FleetDataModule(PUMPS, failures="f.csv").summary()
    save(FAILURES.replace("P2", None), "f.csv")
    remarks = FleetDataModule(PUMPS, failures="f.csv").summary()["remarks"]
    assert remarks.startswith("3 of 4 rows")
    assert "1 name no unit" in remarks


@pytest.mark.parametrize("resample", [None, "2h"])
@pytest.mark.parametrize(("code", "limit"), [(1, ">= 1"), (503, ">= 500")])
def test_a_short_trip_is_a_failure_and_no_glitch(code, limit, resample):
    table = HOURLY.assign(trip=code * (AGED["cycle"] == 15))
    data = FleetDataModule(table, failed_when=f"trip {limit}", resample=resample)
    assert [end for _, end, failed in outcomes(data) if failed] == [14] * len(LENGTHS)


def test_a_cycle_that_lacks_only_the_end_of_its_discharge_is_no_failure():
    log = cycler_log(0.02)
    resting = pd.concat([log[log["Q (Ah)"] == 0]] * 20)
    log = pd.concat([resting, log]).sort_index().assign(**{"Test_Time (s)": range(24 * 30)})
    for name, rows in {"a": 24 * 7 - 1, "b": 24 * 9, "c": 22}.items():
        save(log.iloc[:rows], f"cells/{name}.csv")
    data = FleetDataModule("cells", failed_when="Q < 1.6")
    assert outcomes(data) == [("a", 6, False), ("b", 9, False), ("c", 1, False)]


def test_an_empty_status_is_no_repair():
    status = AGED["cycle"].map({15: "broken", 16: "", 17: "broken"}).fillna("run")
    data = FleetDataModule(AGED.assign(status=status), failed_when='status == "broken"')
    assert [end for _, end, failed in outcomes(data) if failed] == [15] * len(LENGTHS)


@pytest.mark.parametrize(
    ("code", "options"),
    [("007", {"failed_when": 'code == "007"'}), ("E12", {"failed_column": "code"})],
)
def test_codes_may_have_leading_zeros(code, options):
    save(AGED.assign(code=np.where(IS_LAST, code, "000")), "t.csv")
    assert_same_lives(FleetDataModule("t.csv", **options), read(AGED))


def test_the_rul_of_a_unit_that_still_runs_is_no_failure():
    left = AGED["pump"].map(LENGTHS) - AGED["cycle"]
    runs = AGED["pump"] == "P4"
    expected = [(pump, rows, pump != "P4") for pump, rows in LENGTHS.items()]
    assert outcomes(FleetDataModule(AGED.assign(rul=left.mask(runs, 0)))) == expected
    save(AGED.assign(rul=left, status=np.where(runs, "censored", "failed")), "t.csv")
    assert outcomes(following_the_advice("t.csv", rul_column="rul")[1]) == expected


def test_a_rul_may_be_in_whole_weeks():
    weeks = (AGED["pump"].map(LENGTHS) - AGED["cycle"]) // 7
    assert outcomes(FleetDataModule(AGED.assign(rul=weeks))) == outcomes(read(AGED))
