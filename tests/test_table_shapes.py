"""Folders, long exports, fast logs and keys: each is read rightly, or refused with a way on."""

import gzip
import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, assert_same_lives, recipe, run
from pyarrow.parquet import read_metadata
from pytest import approx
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
from lightning_rul.tables import file_format, parts
from lightning_rul.tables.infer import shape
from lightning_rul.tables.text_part import TextPart


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.bz2", "t.csv.xz", "t.zip"])
def test_a_packed_file_is_read(name):
    PUMPS.to_csv(name, index=False)
    assert_same_lives(read(name), read(PUMPS))
    Path(name).write_bytes(Path(name).read_bytes()[:-30])
    with pytest.raises(UserError, match="cut short or damaged"):
        read(name).read_fleet()


def test_packed_files_and_subfolders_are_read_and_other_files_are_named():
    by_pump = dict(list(PUMPS.groupby("pump")))
    save(by_pump["P1"], "plant/a.csv")
    save(by_pump["P2"], "plant/older [1]/it's b.csv.gz")
    with zipfile.ZipFile("plant/c.zip", "w") as archive:
        archive.writestr("c/3.csv.gz", gzip.compress(by_pump["P3"].to_csv(sep=";").encode()))
        archive.writestr("c/4.parquet", by_pump["P4"].to_parquet())
        archive.writestr("__MACOSX/c/._3.csv", "\0")
    for other in ("manual.pdf", "_SUCCESS", ".a.csv.crc"):
        Path("plant", other).touch()
    assert_same_lives(read("plant"), read(PUMPS))
    assert (
        "1 files that are no tables are skipped: manual.pdf" in read("plant").summary()["remarks"]
    )
    Path("plant/more.7z").touch()
    with pytest.raises(UserError, match=r"more\.7z is an archive"):
        read("plant").read_fleet()


@pytest.mark.parametrize("resample", [None, "1d"])
@pytest.mark.parametrize(
    ("name", "dropped"),
    [
        ("{day:%Y-%m-%d}.csv", []),
        ("{day:%d-%m-%Y}.csv", ["time"]),
        ("rig={pump}/part-00000.csv", ["pump"]),
        ("export_{day:%Y%m%d}.csv", ["time"]),
        ("{pump}/{day:%Y-%m-%d}.csv", ["pump"]),
        ("{day:%Y/%m/%d}/{pump}.csv", ["pump"]),
        ("{pump}_{day:%Y-%m}.csv", ["pump"]),
        ("{pump}/{day:%B}.csv", ["pump"]),
        ("year={day.year}/month={day.month}/pump={pump}/part-00000.csv", ["pump"]),
        ("date={day:%Y-%m-%d}/part-00000.csv", ["time"]),
    ],
)
def test_a_machine_may_be_spread_over_files(name, dropped, resample):
    files = [name.format(day=row.time, pump=row.pump) for row in PUMPS.itertuples()]
    for file, rows in PUMPS.groupby(np.array(files)):
        save(rows.drop(columns=dropped), f"plant/{file}")
    assert_same_lives(read("plant", resample=resample), read(PUMPS))


def test_the_parts_of_a_data_set_are_one_table():
    shuffled = PUMPS.sample(frac=1, random_state=0)
    shuffled.assign(day=shuffled["time"].dt.day).to_parquet("hive", partition_cols=["pump", "day"])
    Path("spark").mkdir()
    for number in range(3):
        shuffled.iloc[number::3].to_parquet(f"spark/part-0000{number}-9f3a.snappy.parquet")
    for folder in ("hive", "spark"):
        assert_same_lives(read(folder), read(PUMPS))
        assert_same_lives(read(folder, resample="1d"), read(PUMPS))


@pytest.mark.parametrize("resample", [None, "1h"])
@pytest.mark.parametrize("offset", ["0h", "12h"])
def test_names_that_start_again_in_another_plants_files_are_other_machines(offset, resample):
    south = pumps(seed=1).assign(time=lambda table: table["time"] + pd.Timedelta(offset))
    for plant, table in {"north": PUMPS, "south": south}.items():
        for month, rows in table.groupby(table["time"].dt.strftime("%Y-%m")):
            save(rows, f"plants/{plant}_{month}.csv")
    units = read("plants", resample=resample).fleet.units
    assert units == [f"{plant}/{pump}" for plant in ("north", "south") for pump in LENGTHS]


@pytest.mark.parametrize("name", ["test_{day:%Y-%m-%d}", "rig{rig}/{pump}", "data_{days}"])
@pytest.mark.parametrize("first_days", [[0, 50, 170, 230], [0, 25, 57, 85]])
def test_rigs_that_ran_one_after_another_stay_apart(name, first_days):
    for days, (pump, rows) in zip(first_days, PUMPS.groupby("pump"), strict=True):
        rows = rows.drop(columns="pump").assign(time=rows["time"] + pd.Timedelta(days=days))
        file = name.format(day=rows["time"].iloc[0], rig=days > 55, pump=pump, days=days)
        save(rows, f"rigs/{file}.csv")
    assert read("rigs").fleet.lengths.tolist() == list(LENGTHS.values())


def test_a_file_that_repeats_the_others_never_doubles_a_life():
    cycles = PUMPS.assign(time=PUMPS.groupby("pump").cumcount() + 1)
    for pump, rows in cycles.groupby("pump"):
        save(rows, f"named/{pump}.csv")
        save(rows.drop(columns="pump"), f"unnamed/{pump}.csv")
    save(cycles, "named/all.csv")
    assert_same_lives(read("named"), read(cycles))
    save(cycles.drop(columns="pump"), "unnamed/all.csv")
    with pytest.raises(UserError, match=r"in all\.csv repeats the readings of unit P1 in P1\.csv"):
        read("unnamed").read_fleet()


def test_a_message_about_a_folder_names_the_file():
    for pump, rows in PUMPS.groupby("pump"):
        save(rows, f"plant/{pump}.csv")
    with Path("plant/P3.csv").open("a") as file:
        file.write("P3,soon,1,50\n")
    with pytest.raises(UserError, match=r"Data row 28 of P3\.csv in .*plant has 'soon'"):
        read("plant").read_fleet()
    with pytest.raises(UserError, match=r"P3\.csv has 'soon'"):
        read("plant", resample="1d").read_fleet()
    save(PUMPS.query("pump == 'P3'").drop(columns="time"), "plant/P3.csv")
    with pytest.raises(UserError, match=r"P3\.csv lacks the time column"):
        read("plant").read_fleet()


def test_a_short_row_is_refused_unless_its_last_cells_are_mostly_empty():
    lines = PUMPS.to_csv(index=False).splitlines()
    Path("t.csv").write_text("\n".join([lines[0] + ",note", lines[1] + ",oiled", *lines[2:]]))
    assert_same_lives(read("t.csv"), read(PUMPS))
    lines[40] = lines[40].split(",", 1)[1]
    Path("t.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match=r"Data row 40 of .* has 3 cells under 4 columns"):
        read("t.csv").read_fleet()


def test_a_folder_or_workbook_over_the_limit_is_refused_before_it_is_read(monkeypatch):
    for pump, rows in PUMPS.groupby("pump"):
        save(rows, f"plant/{pump}.csv.gz")
    PUMPS.to_excel("t.xlsx", index=False)
    monkeypatch.setattr(file_format, "MAX_CELLS", 300)
    assert len(read("plant", resample="2d").fleet) == 12 + 16 + 14 + 18  # which is few enough
    monkeypatch.setattr(file_format, "MAX_CELLS", 200)
    with pytest.raises(UserError, match="Once resampled"):
        read("plant", resample="1d").read_fleet()
    monkeypatch.delattr(TextPart, "relation")
    monkeypatch.delattr(parts, "read_workbook")
    for source in ("plant", "t.xlsx"):
        with pytest.raises(UserError, match="the limit is 200"):
            read(source).read_fleet()


def test_a_bin_has_the_mean_up_to_its_stamp_without_placeholders_and_bad_values():
    readings = [
        ("00:00:00", "vib", "1", "Good"),
        ("00:00:01", "vib", "2", "Good"),
        ("00:20:00", "vib", "-999", "Good"),
        ("00:30:00", "vib", "70", "Bad_CommFailure"),
        ("00:40:00", "vib", "I/O Timeout", "Good"),
        ("01:00:00", "VIB ", "5", "Good"),
        ("00:59:00", "temp", "1,050.5", "Good"),
        ("02:10:00", "vib", "8", "Good"),
        ("02:50:00", "temp", "(3.5)", "Good"),
    ]
    table = pd.DataFrame(readings, columns=["time", "tag", "value", "quality"])
    table.assign(time="2031-03-01T" + table["time"] + "+02:00", pump="P1").to_csv("t.csv")
    fleet = FleetDataModule("t.csv", failed_when="vib > 99", resample="1h", time_unit="hours").fleet
    assert fleet.age.tolist() == [0, 1, 3]
    assert fleet.readings.nan_to_num().tolist() == [[0, 1], [1050.5, 3.5], [-3.5, 8]]


def own_times(table, seed=0):
    """A long export in which each tag is read at a moment of its own within the hour before."""
    rows = melted(table)
    earlier = pd.to_timedelta(np.random.default_rng(seed).integers(1, 3600, len(rows)), "s")
    return rows.assign(time=rows["time"] - earlier)


def test_tags_at_their_own_times_get_bins_unasked():
    data = read(own_times(pumps("1h")))
    assert data.schema.resample == "1h"
    assert_same_lives(data, read(pumps("1h")))
    assert read(melted(PUMPS)).schema.resample is None


@pytest.mark.parametrize("form", ["{pump}.{tag}", "{pump}_{tag}", "{pump}/{tag}", "{tag}_{pump}"])
@pytest.mark.parametrize("has_unit_column", [False, True])
def test_a_tag_may_hold_the_unit_beside_a_unit_of_measure(form, has_unit_column):
    rows = melted(PUMPS)
    rows["unit"] = rows["tag"].map({"vib": "mm/s", "temp": "°C"})
    rows["tag"] = [form.format(**row) for row in rows.to_dict("records")]
    save(rows if has_unit_column else rows.drop(columns="pump"), "t.csv")
    assert_same_lives(read("t.csv"), read(PUMPS))


def test_the_parts_of_one_machine_are_no_units():
    log = PUMPS.assign(time=pd.date_range(START, periods=len(PUMPS)))
    failures = log.groupby("pump").tail(1)[["time"]]
    wide = log[["time"]].assign(
        **{
            f"{part}.{sensor}": pumps(seed=seed)[sensor]
            for seed, part in enumerate(["gearbox", "motor"])
            for sensor in ("temp", "vib")
        }
    )
    long = wide.melt("time", var_name="tag")
    assert_same_lives(*(FleetDataModule(each, failures=failures) for each in (long, wide)))


def test_a_state_holds_until_it_is_logged_again_and_an_event_is_not_averaged_away():
    rows = melted(pumps("1h").query("pump == 'P1'"))
    logged = [
        ("mode", 0, "eco"),
        ("mode", 9, "full"),
        ("mode", 15, "eco"),
        ("status", 20.2, "broken"),
    ]
    logged += [("status", 20.4, "ok")]
    events = pd.DataFrame(logged, columns=["tag", "time", "value"]).assign(pump="P1")
    events["time"] = START + pd.to_timedelta(events["time"], "h")
    table = pd.concat([rows, events])
    fleet = FleetDataModule(table, resample="1h", failed_when="status == broken").fleet
    assert (fleet.end.tolist(), fleet.failed.tolist()) == ([21, 1], [True, False])
    assert fleet.column(["mode=full"])[:, 0].tolist() == [0] * 9 + [1] * 6 + [0] * 9


def test_a_long_table_with_other_names_is_not_taken_for_one_sensor():
    names = {"tag": "Messstelle", "value": "Wert"}
    save(own_times(pumps("1h")).rename(columns=names), "own.csv")
    save(melted(PUMPS).rename(columns=names), "shared.csv")
    assert_same_lives(following_the_advice("own.csv")[1], read(pumps("1h")))
    with pytest.raises(UserError, match=r"--data.tag_column 'Messstelle' --data.value_column 'W"):
        read("shared.csv").read_fleet()


def test_two_values_of_a_tag_at_one_time_are_refused():
    with pytest.raises(UserError, match="two different values of"):
        read(pd.concat([melted(PUMPS), melted(pumps(seed=1))])).read_fleet()


def test_a_fast_log_keeps_its_rul_and_its_flags():
    table = pumps("20min")
    table["rul"] = (
        table.groupby("pump")["time"].transform("max") - table["time"]
    ).dt.seconds / 3600
    by_rul = FleetDataModule(table, resample="1h").fleet
    assert by_rul.end.tolist() == approx([(rows - 1) / 3 for rows in LENGTHS.values()])
    flagged = table.assign(broke=table["rul"] == 0).drop(columns="rul")
    by_flag = FleetDataModule(flagged, resample="1h", failed_column="broke").fleet
    assert (by_flag.end.tolist(), by_flag.failed.all()) == ([8, 10, 9, 12], True)


def test_a_cyclers_log_gives_a_row_for_each_cycle_with_its_whole_charge():
    for name, fade in {"a": 0.02, "b": 0.025}.items():
        save(cycler_log(fade), f"cells/{name}.csv")
    assert FleetDataModule("cells", failed_when="Q < 1.6").fleet.end.tolist() == [21, 17]
    _, data = following_the_advice("cells", failed_when="Q < 1.6", time_column="Test_Time")
    assert data.time_column == "Cycle_Index"
    chosen = FleetDataModule("cells", failed_when="Q < 0.8", resample_by={"Q": "mean"})
    assert chosen.fleet.end.tolist() == [21, 17]
    save(pd.concat([cycler_log(0.02), cycler_log(0.025)]), "both.csv")
    with pytest.raises(UserError, match="starts again within a unit"):
        FleetDataModule("both.csv", failed_when="Q < 1.6", resample=1).read_fleet()


@pytest.mark.parametrize(
    ("table", "resample", "message"),
    [
        (PUMPS, 5, "needs a unit"),
        (PUMPS.assign(time=PUMPS.index), "1h", "holds plain numbers"),
        (PUMPS, "1 month", "must be like"),
        (PUMPS, "0h", "must be like"),
    ],
)
def test_a_bin_must_suit_the_time(table, resample, message):
    with pytest.raises(UserError, match=message):
        read(table, resample=resample).read_fleet()


@pytest.mark.parametrize("resample", [None, "1h"])
@pytest.mark.parametrize(("name", "offset"), [("site", "0h"), ("site", "12h"), ("Werk", "12h")])
def test_two_columns_may_name_a_unit(name, offset, resample):
    south = pumps(seed=1).assign(time=lambda table: table["time"] + pd.Timedelta(offset))
    save(pd.concat([PUMPS.assign(**{name: "north"}), south.assign(**{name: "south"})]), "t.csv")
    options = {"resample": resample, "run_to_failure": True} if resample else {}
    fleet = following_the_advice("t.csv", **options)[1].fleet
    assert fleet.units[3:5] == ["north/P4", "south/P1"]
    assert fleet.lengths.tolist() == list(LENGTHS.values()) * 2


def test_shifts_that_take_turns_are_no_part_of_a_units_name():
    assert read(PUMPS.assign(crew=np.array(["day", "night"])[PUMPS.index % 2])).fleet.units == [
        *LENGTHS
    ]


def test_a_column_for_each_unit_is_refused_with_a_way_to_read_it():
    hours = np.arange(20) * 150
    drift = {
        f"diode_{n}": hours / life + np.sin(hours) / 99 for n, life in enumerate([310, 410, 900])
    }
    save(pd.DataFrame({"hours": hours} | drift), "t.csv")
    message, data = following_the_advice("t.csv", failed_when="diode_0 > 6")
    assert "call the reading diode" in message
    fleet = FleetDataModule("t.csv", tag_pattern=data.tag_pattern, failed_when="diode > 6").fleet
    assert (fleet.end.tolist(), fleet.failed.tolist()) == ([1950, 2550, 2850], [True, True, False])


@pytest.mark.parametrize("has_id", [False, True])
@pytest.mark.parametrize("options", [{}, {"time_column": "lifetime", "max_rul": 30}])
def test_one_row_for_each_machine_is_no_history(has_id, options):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "lifetime": random.integers(22, 60, 40),
            "broken": random.integers(0, 2, 40),
            "pressure": random.normal(6, 0.3, 40),
            "crew": random.choice(["red", "blue"], 40),
        }
    )
    table = table.assign(id=table.index) if has_id else table
    with pytest.raises(UserError, match="is a list of lifetimes") as refusal:
        FleetDataModule(table, failed_column="broken", **options).summary()
    assert not re.search("perhaps|max_rul", str(refusal.value))


def test_a_table_without_a_usual_time_may_have_text_and_empty_columns():
    table = PUMPS.drop(columns="time").assign(spare=np.nan, file=PUMPS.index.astype(str) + ".wav")
    assert read(table).fleet.lengths.tolist() == list(LENGTHS.values())
    with pytest.raises(UserError, match="perhaps elapsed_s"):
        read(table.assign(elapsed_s=600 * table.groupby("pump").cumcount())).read_fleet()


def test_a_fixed_age_is_not_the_time():
    table = PUMPS.assign(age=PUMPS["pump"].map({"P1": 3, "P2": 9, "P3": 3, "P4": 9}))
    assert read(table).schema.time_column == "time"
    with pytest.raises(UserError, match="age never changes within a unit"):
        read(table, time_column="age").read_fleet()


def test_a_table_without_failures_says_so():
    table = PUMPS.assign(broke=0, rating=7.0)
    with pytest.raises(UserError, match=r"there are 0\. The column broke shows no failure"):
        FleetDataModule(table, failed_column="broke").summary()
    with pytest.raises(UserError, match=r"No unit has vib > 9: vib runs from 0\.\d+ to 2\.\d+"):
        FleetDataModule(table, failed_when="vib > 9").summary()


def test_a_model_reads_new_files_as_it_read_its_own_and_its_schema_can_be_given_back(capsys):
    rows = own_times(pumps("1h")).rename(columns={"tag": "it's {a}", "value": 'b"; --'})
    rows.to_parquet("t.parquet")
    given = shlex.join(["--data.tag_column", "it's {a}", "--data.value_column", 'b"; --'])
    table = "--config fleet.yaml --data.table t.parquet"
    run(f"inspect {table} {given} --data.run_to_failure true --output schema.yaml")
    run(f"fit {table} --config schema.yaml --data.resample_by '{{temp: max}}' {SMALL}")
    run("validate --ckpt_path runs")
    run("report --ckpt_path runs --output report.html")
    run("predict --ckpt_path runs --input t.parquet --output rul.csv")
    predictor = Predictor.load("runs")
    from_wide = predictor.predict(pumps("1h"))
    assert pd.read_csv("rul.csv")["rul"].tolist() == approx(from_wide["rul"].tolist())
    assert from_wide["time"].tolist() == [
        START + pd.Timedelta(hours=n - 1) for n in LENGTHS.values()
    ]
    without_temp = predictor.predict(rows[rows["it's {a}"] == "vib"])
    assert without_temp["note"].str.contains("no recent value of temp").all()


@pytest.mark.parametrize("name", ["{pump}/{tag}", "{pump}.{tag}"])
@pytest.mark.parametrize("has_tag_column", [False, True])
def test_each_tag_may_have_a_file(name, has_tag_column):
    for (pump, tag), rows in melted(PUMPS).groupby(["pump", "tag"]):
        path = name.format(pump=pump, tag=tag)
        tags = {"tag": Path(path).name} if has_tag_column else {}
        save(rows[["time", "value"]].assign(**tags), f"tags/{path}.csv")
    assert_same_lives(read("tags"), read(PUMPS))


@pytest.mark.parametrize(
    "name", ["{pump}_{part}", "{pump}/{part}", "{part}", "{part}/{time:%Y-%m}"]
)
def test_files_with_other_sensors_of_the_same_machines_are_joined(name):
    whole = PUMPS.assign(flow=pumps(seed=1)["temp"])
    keys = ["time"] if "{pump}" in name else ["pump", "time"]
    for part, sensors in {"shaker": ["vib"], "process": ["flow", "temp"]}.items():
        files = [name.format(part=part, **row) for row in whole.to_dict("records")]
        for file, rows in whole.groupby(pd.Series(files)):
            save(rows[keys + sensors], f"in/{file}.csv")
    data = read("in")
    assert_same_lives(data, read(whole))
    assert "joined by unit and time" in data.summary()["shape"]


def test_a_model_of_files_for_each_sensor_reads_them_again_and_also_one_table():
    for sensor in ("vib", "temp"):
        save(PUMPS[["pump", "time", sensor]], f"in/{sensor}.csv")
    options = "--config fleet.yaml --data.table in --data.run_to_failure true"
    run(f"inspect {options} --output schema.yaml")
    run(f"fit {options} --config schema.yaml {SMALL}")
    predictor = Predictor.load("runs")
    assert predictor.predict("in")["rul"].tolist() == approx(
        predictor.predict(PUMPS)["rul"].tolist()
    )


def test_a_sensor_that_begins_in_a_later_file_is_resampled_too(monkeypatch):
    monkeypatch.setattr(shape, "SAMPLE_ROWS", 20)
    is_early = PUMPS["time"] < START + pd.Timedelta(days=8)
    save(PUMPS[is_early].drop(columns="temp"), "in/1.csv")
    save(PUMPS[~is_early], "in/2.csv")
    assert_same_lives(
        read("in", resample="1d"), read(PUMPS.assign(temp=PUMPS["temp"].mask(is_early)))
    )


def test_a_link_to_a_folder_adds_no_machines():
    for pump, rows in PUMPS.groupby("pump"):
        save(rows.drop(columns="pump"), f"in/{pump}/log.csv")
    read_before = read("in").summary()
    Path("in/Latest").symlink_to(Path("in/P4").resolve())
    Path("in/P1/up").symlink_to(Path("in").resolve())
    assert read("in").summary() == read_before


def test_a_condition_on_the_command_line_may_have_a_colon():
    is_last = ~PUMPS["pump"].duplicated(keep="last")
    save(PUMPS.assign(status=np.where(is_last, "E7: seal", "ok")), "t.csv")
    condition = shlex.quote('status == "E7: seal"')
    data = recipe(f"--config fleet.yaml --data.table t.csv --data.failed_when {condition}")
    assert_same_lives(data.build().data, read(PUMPS))


def test_a_historians_endings_codes_and_offsets_change_nothing():
    rows = melted(PUMPS)
    rows["time"] -= pd.to_timedelta(7 * (rows["tag"] == "vib"), "min")
    rows = rows.assign(tag=rows.pop("pump") + "." + rows["tag"] + ".PV", quality=192)
    rows = pd.concat([rows, rows.iloc[::9].assign(value=0, quality=0)])
    expected = PUMPS.rename(columns={"vib": "vib.PV", "temp": "temp.PV"})
    assert_same_lives(read(rows, resample="1d"), read(expected))


def test_a_tag_that_the_first_and_last_bins_lack_gives_no_answer_away():
    rows = melted(pumps("1h"))
    rows["time"] += pd.to_timedelta(7 * (rows["tag"] == "vib"), "min")
    assert read(rows).fleet.columns == ["temp", "vib"]


@pytest.mark.parametrize("dropped", [[], ["temp"]])
def test_a_wide_table_with_a_long_ones_names_stays_wide(dropped):
    table = PUMPS.rename(columns={"vib": "value"}).drop(columns=dropped)
    assert_same_lives(read(table.assign(sensor_id="S" + table["pump"])), read(table))


@pytest.mark.parametrize("resample", [None, "7h"])
def test_the_date_and_the_time_of_day_may_be_two_columns(resample):
    table = pumps("7h")
    save(table.assign(Date=table["time"].dt.date, time=table["time"].dt.time), "t.csv")
    assert_same_lives(read("t.csv", resample=resample), read(table, resample=resample))


def test_a_cycle_that_is_still_running_is_no_failure():
    for name, rows in {"a": 4 * 6 + 2, "b": 4 * 9}.items():
        save(cycler_log(0.02).iloc[:rows], f"cells/{name}.csv")
    fleet = FleetDataModule("cells", failed_when="Q < 1.6").fleet
    assert (fleet.end.tolist(), fleet.failed.tolist()) == ([6, 9], [False, False])


def test_a_counter_of_cycles_stays_the_time_beside_their_starts_and_ends():
    table = PUMPS.rename(columns={"time": "start"}).assign(cycle=PUMPS.groupby("pump").cumcount())
    assert read(table.assign(end=table["start"] + pd.Timedelta("1D"))).schema.time_column == "cycle"


def test_a_file_that_is_damaged_beyond_its_start_is_refused(monkeypatch):
    monkeypatch.setattr(shape, "SAMPLE_ROWS", 20)
    PUMPS.to_parquet("t.parquet", row_group_size=50)
    start = read_metadata("t.parquet").row_group(2).column(2).data_page_offset
    with Path("t.parquet").open("rb+") as file:
        file.seek(start)
        file.write(b"\xff" * 30)
    for resample in (None, "1d"):
        with pytest.raises(UserError, match="cannot be read"):
            read("t.parquet", resample=resample).read_fleet()


def test_one_revised_day_does_not_split_every_machine():
    for day, rows in PUMPS.groupby("time"):
        save(rows, f"days/{day:%Y-%m-%d}.csv")
    save(PUMPS.iloc[[3]].assign(vib=9), "days/2031-04-30.csv")
    with pytest.raises(UserError, match="two different rows for unit P1 at time 2031-03-04"):
        read("days").read_fleet()


def test_a_column_that_changes_only_late_in_a_long_table_is_kept(monkeypatch):
    monkeypatch.setattr(shape, "SAMPLE_ROWS", 20)
    table = PUMPS.assign(speed=np.where(PUMPS.index % 30 < 22, 50, 60))
    rows = table.melt(["pump", "time", "speed"], var_name="tag")
    assert_same_lives(read(rows), read(table))
