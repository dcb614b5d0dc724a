"""Raw vibration: the features against arithmetic, and the folders that users have."""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, run, write_bearing
from pytest import approx
from scipy import stats
from scipy.io import wavfile

from lightning_rul import vibration_features
from lightning_rul.errors import UserError
from lightning_rul.vibration.indicators import Indicators

RATE = 25600
SECOND = np.arange(RATE) / RATE
COMMAND = f"features --input in --sample_rate {RATE} --output table.parquet"
NOISE = np.random.default_rng(0).normal(size=(256, 2)).round(3) * [1, 2]


def sine(hz):
    return np.sin(2 * np.pi * hz * SECOND)


def measured(signal, **options):
    return {name: value[0] for name, value in Indicators(RATE, **options)(signal[None]).items()}


def save(name, rows=NOISE, separator=",", header=""):
    path = Path("in", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, rows, "%.8g", separator, header=header, comments="")
    return path


@pytest.fixture
def features(capsys):
    """Runs the command on the folder `in`, and gives its table and what it said."""

    def features(options=""):
        run(f"{COMMAND} {options}")
        return pd.read_parquet("table.parquet"), capsys.readouterr().out

    return features


def test_a_sine_has_the_textbook_level_and_shape_whatever_its_offset():
    found = measured(9.81 + 2 * sine(100))
    expected = {
        "mean": 9.81,
        "rms": 2**0.5,
        "peak": 2,
        "peak_to_peak": 4,
        "skewness": 0,
        "kurtosis": 1.5,
        "crest_factor": 2**0.5,
        "shape_factor": np.pi / 8**0.5,
        "impulse_factor": np.pi / 2,
        "centroid_hz": 100,
        "entropy": 0,
    }
    assert {name: found[name] for name in expected} == approx(expected, abs=1e-4)


def test_moments_are_those_of_scipy():
    signal = np.random.default_rng(0).exponential(size=1000)
    found = measured(signal)
    assert found["skewness"] == approx(stats.skew(signal))
    assert found["kurtosis"] == approx(stats.kurtosis(signal, fisher=False))


def test_each_tone_falls_in_its_band_and_an_edge_belongs_to_the_lower():
    found = measured(3 * sine(800) + 4 * sine(5000), bands=[0, 800, 2000, 6000])
    levels = [found[f"band_{band}hz"] for band in ("0_800", "800_2000", "2000_6000")]
    assert levels == approx([3 / 2**0.5, 0, 4 / 2**0.5], abs=1e-9)
    assert found["centroid_hz"] == approx((9 * 800 + 16 * 5000) / 25)


@pytest.mark.parametrize("samples", [2560, 1001])
def test_the_bands_add_up_to_the_whole_level(samples):
    signal = np.random.default_rng(0).normal(size=samples)
    levels = [value for name, value in measured(signal).items() if name.startswith("band")]
    assert len(levels) == 16
    assert np.linalg.norm(levels) == approx(signal.std())


def test_an_impulse_has_a_flat_spectrum():
    assert measured(np.eye(1, 1001)[0])["entropy"] == approx(1)


def test_the_envelope_recovers_a_modulation_under_a_strong_shaft_tone():
    signal = 2 * (1 + 0.4 * sine(168)) * sine(5000) + 20 * sine(30)
    found = measured(signal, fault_frequencies={"outer": 166, "inner": 222})
    expected = {
        "envelope_mean": 2,
        "envelope_std": 0.8 / 2**0.5,
        "envelope_kurtosis": 1.5,
        "envelope_line": 0.8,
        "envelope_line_hz": 168,
        "fault_outer": 0.8,
        "fault_inner": 0,
    }
    assert {name: found[name] for name in expected} == approx(expected, abs=0.01)


@pytest.mark.parametrize(("band", "hz"), [((2000, 4000), 70), ((8000, 12800), 190)])
def test_the_envelope_band_chooses_the_resonance(band, hz):
    signal = (1 + 0.5 * sine(70)) * sine(3000) + (1 + 0.5 * sine(190)) * sine(10000)
    assert measured(signal, envelope_band=band)["envelope_line_hz"] == hz


def test_femto_folders_give_two_channels_in_the_order_of_the_numbers(features):
    signals = write_bearing("in/Learning_set/Bearing1_1", 4)
    write_bearing("in/Test_set/Bearing1_4", 4)
    for file in Path("in/Test_set/Bearing1_4").iterdir():
        file.write_text(file.read_text().replace(",", ";"))
    # The clock jumps back.
    shutil.copy(
        "in/Learning_set/Bearing1_1/acc_00001.csv", "in/Learning_set/Bearing1_1/acc_00005.csv"
    )
    table, said = features("--interval 10")
    assert table["unit"].tolist() == ["Bearing1_1"] * 5 + ["Bearing1_4"] * 4
    assert table["time"].tolist() == [10, 20, 30, 40, 50, 10, 20, 30, 40]
    expected = signals.std(axis=1)[[0, 1, 2, 3, 0, 0, 1, 2, 3]]
    assert table.filter(like="_rms").to_numpy() == approx(expected)
    assert "temp_00001.csv" in said
    assert "Left out column_1, column_2, column_3, column_4" in said


def test_xjtu_folders_are_read_in_natural_order_with_their_channels_names(features):
    for number in range(1, 13):
        save(
            f"35Hz12kN/Bearing1_1/{number}.csv", number * NOISE, header="Horizontal_g,Vertical (g)"
        )
    table, _ = features()
    assert table["cycle"].tolist() == list(range(1, 13))
    assert table["vertical_g_rms"].to_numpy() == approx(table["cycle"] * NOISE[:, 1].std())
    assert "horizontal_g_rms" in table


@pytest.mark.parametrize(
    "form", ["%Y.%m.%d.%H.%M.%S", "data-%Y%m%dT%H%M%SZ.txt", "pump7 %Y-%m-%d_%H-%M-%S.csv"]
)
def test_dates_in_names_are_the_time(form, features, refused):
    dates = pd.to_datetime(["2003-10-22 12:06:24", "2003-10-22 12:09:13", "2003-11-01 00:00:00"])
    for date in dates:
        save(date.strftime(form), np.tile(NOISE, 2), "\t")
    table, _ = features()
    assert table["timestamp"].tolist() == dates.tolist()
    assert list(table.filter(like="_rms")) == ["ch1_rms", "ch2_rms", "ch3_rms", "ch4_rms"]
    assert "leave out --interval" in refused(f"{COMMAND} --interval 10")


@pytest.mark.parametrize("name", ["B1_1_{}.csv", "{}_ch1.csv", "acc_{}_25600Hz.csv", "run.00{}"])
def test_the_number_that_changes_is_the_time(name, features):
    for number in (8, 9, 10):
        save(name.format(number))
    assert features()[0]["cycle"].tolist() == [8, 9, 10]


def test_one_bearings_folder_is_one_unit_by_its_own_name(monkeypatch):
    save("1.csv")
    monkeypatch.chdir("in")
    assert vibration_features(".", RATE)["unit"].tolist() == ["in"]


def test_folders_of_one_name_stay_apart_and_links_are_followed_once(features):
    save("a/pump/1.csv")
    save("b/pump/1.csv")
    Path("in/b/again").symlink_to(Path("in").resolve())
    table, said = features()
    assert table["unit"].tolist() == ["a/pump", "b/pump"]
    assert "again" in said


TEXTS = {
    "decimal commas": lambda rows: rows.to_csv(sep=";", decimal=",", index=False, header=False),
    "aligned": lambda rows: rows.to_string(index=False, header=False),
    "separator at the end": lambda rows: rows.assign(c="").to_csv(index=False, header=False),
    "pandas index": lambda rows: rows.to_csv(),
    "titles": lambda rows: "Logger 7\n\n" + rows.to_csv(index=False, lineterminator="\r\n"),
    "units": lambda rows: rows.to_csv(index=False).replace("\n", "\ng,g\n", 1),
    "seconds": lambda rows: rows.set_axis(SECOND[:256]).to_csv(header=False),
    "seconds last": lambda rows: rows.assign(c=SECOND[:256]).to_csv(index=False, header=False),
    "still time": lambda rows: rows.assign(**{"Time (s)": 5}).to_csv(index=False),
    "dates": lambda rows: rows.set_axis(pd.date_range("2024", periods=256, freq="ms")).to_csv(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_the_form_of_the_text_makes_no_difference(form, features):
    save("1.csv").write_text(TEXTS[form](pd.DataFrame(NOISE, columns=["ch1", "ch2"])), newline="")
    table, _ = features()
    assert table.filter(like="_rms").iloc[0].to_dict() == approx(
        {"ch1_rms": NOISE[:, 0].std(), "ch2_rms": NOISE[:, 1].std()}
    )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_a_header_may_be_in_any_usual_encoding(encoding, features):
    for name in ("1.csv", "2.csv"):
        file = save(name)
        file.write_text("Gehäuse,Lager außen\n" + file.read_text(), encoding)
    assert features()[0]["gehäuse_rms"].tolist() == approx([NOISE[:, 0].std()] * 2)


@pytest.mark.parametrize("header", ["", "ch1"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_a_file_may_have_one_column(header, decimal, features):
    file = save("1.txt", NOISE[:, 0], header=header)
    file.write_text(file.read_text().replace(".", decimal))
    assert features()[0].filter(like="_rms").to_dict("list") == {
        "ch1_rms": approx([NOISE[:, 0].std()])
    }


def test_two_columns_of_counts_are_not_one_with_a_decimal_comma(features):
    counts = (2048 + 100 * NOISE).round()
    save("1.csv", counts)
    assert features()[0].filter(like="_rms").iloc[0].tolist() == approx(counts.std(axis=0))


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"), [("int16", 2**15, 0), ("uint8", 128, 128), ("float32", 1, 0)]
)
def test_wav_counts_in_full_scale_and_must_have_the_rate(dtype, scale, zero, features, refused):
    Path("in").mkdir()
    wavfile.write("in/1.wav", RATE, (zero + scale * 0.5 * sine(1010)).astype(dtype))
    row = features()[0].iloc[0]
    assert [row["ch1_rms"], row["ch1_mean"]] == approx([0.5 / 2**0.5, 0], abs=0.005)
    assert "25600 Hz" in refused(f"{COMMAND} --sample_rate 20000")


@pytest.mark.parametrize("array", [NOISE, NOISE.T, NOISE[:, 0]])
def test_the_longer_axis_of_an_array_is_time(array, features):
    Path("in").mkdir()
    np.save("in/1.npy", array)
    assert features()[0]["ch1_rms"].item() == approx(NOISE[:, 0].std())


def test_an_array_of_objects_is_not_unpickled(refused):
    Path("in").mkdir()
    np.save("in/1.npy", NOISE.astype(object))
    assert "1.npy" in refused(COMMAND)


def test_a_row_stays_the_same_with_later_files_other_units_and_more_workers(features, monkeypatch):
    write_bearing("all", 30)
    shutil.copytree("all", "in/b", ignore=shutil.ignore_patterns("acc_000[123]*"))
    early, _ = features("--workers 1")
    shutil.copytree("all", "in/b", dirs_exist_ok=True)
    write_bearing("in/a", 3, seed=1)
    monkeypatch.setattr("lightning_rul.vibration.table.SAMPLES_PER_BATCH", 2000)
    late = features("--workers 3")[0].query("unit == 'b'").reset_index(drop=True)
    assert late["cycle"].tolist() == list(range(1, 31))
    pd.testing.assert_frame_equal(early, late.head(9), rtol=1e-12)


def test_missing_numbers_count_as_time(features):
    for number in (1, 2, 7):
        save(f"{number}.csv")
    table, said = features("--interval 0.5")
    assert table["time"].tolist() == [0.5, 1, 3.5]
    assert "in after 2" in said


DAMAGE = {
    "empty": lambda text: "",
    "blank": lambda text: "\n\n",
    "cut in a row": lambda text: text[: text.index(",", len(text) // 2)],
    "cut in a number": lambda text: text[: text.index(",", len(text) // 2) + 3],
    "few rows": lambda text: "1,2\n3,4\n",
    "no numbers": lambda text: "nan,nan\n" * 256,
    "a message": lambda text: "sensor offline\n",
    "zero bytes": lambda text: "\0" * 2 * len(text),
    "more columns": lambda text: text.replace("\n", ",1\n"),
}


@pytest.mark.parametrize("number", [1, 3])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_skipped_by_name(damage, number, features):
    for name in "1234":
        save(f"{name}.csv")
    file = Path("in", f"{number}.csv")
    file.write_text(DAMAGE[damage](file.read_text()))
    table, said = features()
    assert table["cycle"].tolist() == sorted({1, 2, 3, 4} - {number})
    assert table["ch2_rms"].tolist() == approx([NOISE[:, 1].std()] * 3)
    assert any(line.startswith("Skipped") and str(file) in line for line in said.splitlines())


def test_a_file_with_swapped_columns_is_not_read_by_position(features):
    for number, header in enumerate(["x,y", "x,y", "y,x", "x,y", "x,y"]):
        save(f"{number}.csv", header=header)
    save("2.csv", NOISE[:, ::-1] / 3, header="y,x")
    table, said = features()
    assert table["cycle"].tolist() == [0, 1, 3, 4]
    assert "columns differ" in said


def test_a_shorter_snapshot_is_used_and_named(features):
    for number, samples in enumerate([256, 128, 256]):
        save(f"{number}.csv", NOISE[:samples])
    table, said = features()
    assert table["ch1_rms"].tolist() == approx([NOISE[:n, 0].std() for n in (256, 128, 256)])
    assert f"shorter than the unit's others: {Path('in/1.csv')}" in said


@pytest.mark.parametrize(
    ("rows", "value", "remark"),
    [(slice(None), 0.1, "is constant"), (slice(None), np.nan, "lacks"), (70, np.inf, "lacks")],
)
def test_a_dead_or_broken_channel_is_empty_and_spares_the_other(rows, value, remark, features):
    signals = NOISE.copy()
    signals[rows, 0] = value
    save("1.csv", np.column_stack([SECOND[:256], signals]))
    table, said = features()
    assert table.filter(like="ch1_").isna().all(axis=None)
    assert table["ch2_rms"].item() == approx(NOISE[:, 1].std())
    assert f"ch1 {remark}" in said


def test_units_may_differ_in_their_channels(features, refused):
    save("a/1.csv", header="X,Y")
    save("b/1.csv", header="z,x")
    table, said = features()
    assert table["x_rms"].tolist() == approx(NOISE.std(axis=0))
    assert table["y_rms"].isna().tolist() == [False, True]
    assert "Without y, whose features stay empty: b" in said
    assert list(features("--channels [X]")[0].filter(like="_rms")) == ["x_rms"]
    assert "No unit has the channel w" in refused(f"{COMMAND} --channels [x,w]")
    assert "Its columns are x, y" in refused(f"{COMMAND} --channels [z]")


def test_each_file_that_is_no_snapshot_is_named():
    save("a/acc_1.csv")
    others = ["labels_2024.csv", "a/notes.txt", "a/plot_1.png", "a/rpm_1.csv", "a/.DS_Store"]
    for name in others:
        save(name, NOISE[:3])
    with pytest.warns(UserWarning, match="Skipped") as caught:
        assert len(vibration_features("in", RATE)) == 1
    said = " ".join(str(warning.message) for warning in caught)
    assert all(Path(name).name in said for name in others)


def test_a_pattern_chooses_between_series_of_like_size(features, refused):
    save("left_1.csv")
    save("right_1.csv", 2 * NOISE)
    assert "--pattern" in refused(COMMAND)
    assert features("--pattern 'right*'")[0]["ch1_rms"].item() == approx(2 * NOISE[:, 0].std())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("bearing1.tar.xz", "Unpack"),
        ("1.csv 01.csv", "same time"),
        ("pump1_1.csv pump1_2.csv pump2_1.csv pump2_2.csv", "order is unclear"),
        ("31-01-2024.csv 01-02-2024.csv", "year first"),
        ("2024-02-31.csv", "looks like a date"),
        ("a/1.csv b/2024-01-31.csv", "no common time"),
    ],
)
def test_names_that_give_no_clear_time_are_refused(files, message, refused):
    for name in files.split():
        save(name)
    assert message in refused(COMMAND)


def test_a_unit_without_enough_to_measure_is_refused(refused):
    save("1.csv", np.zeros((256, 2)))
    assert "is constant" in refused(COMMAND)
    for name in ("2.csv", "3.csv"):
        save(name).write_text("")
    assert "2.csv: it is empty" in refused(COMMAND)
    assert not Path("table.parquet").exists()


@pytest.mark.parametrize(
    "option",
    [
        "--sample_rate 0",
        "--interval 0",
        "--workers 0",
        "--bands 0",
        "--bands [100,50]",
        "--bands [0,20000]",
        "--envelope_band [0,1000]",
        "--fault_frequencies '{outer: -1}'",
        "--output table.xlsx",
    ],
)
def test_a_wrong_option_is_refused_by_name(option, refused):
    save("1.csv")
    assert option.split()[0] in refused(f"{COMMAND} {option}")


def test_the_output_replaces_no_recording_but_may_lie_among_them(refused):
    write_bearing("in", 2)
    for name in ("acc_00001.csv", "temp_00001.csv"):
        assert "overwrite an input" in refused(f"{COMMAND} --output in/{name}")
    for _ in range(2):
        run(f"{COMMAND} --output in/table.csv")
    assert len(pd.read_csv("in/table.csv")) == 2


@pytest.mark.parametrize(("table", "dated"), [("table.parquet", False), ("table.csv", True)])
def test_the_table_goes_straight_into_fit_and_predict(table, dated):
    for seed, snapshots in enumerate((40, 55, 70)):
        write_bearing(f"in/bearing{seed}", snapshots, seed)
        if dated:
            dates = pd.date_range(f"2024-0{seed + 1}-01", periods=snapshots, freq="10min")
            for file, date in zip(sorted(Path().glob(f"in/*{seed}/acc*")), dates, strict=True):
                file.rename(file.with_name(f"{date:%Y.%m.%d.%H.%M.%S}"))
    run(f"{COMMAND} --output {table} --bands 2")
    run(f"fit --config fleet.yaml --data.table {table} --data.run_to_failure true {SMALL}")
    run(f"predict --ckpt_path runs --input {table} --output rul.csv")
    predictions = pd.read_csv("rul.csv")
    assert sorted(predictions["unit"]) == ["bearing0", "bearing1", "bearing2"]
    assert predictions["rul"].notna().all()


def test_the_command_needs_no_torch():
    save("1.csv")
    script = (
        f"import sys; from lightning_rul.cli import main; main({COMMAND.split()}); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_real_bearings_agree_with_an_independent_table(snapshots, features):
    for name in ("Bearing2_7", "Bearing1_4_first3_semicolons"):
        with tarfile.open(snapshots / f"raw_{name}.tar.xz") as archive:
            archive.extractall("in", filter="data")
    table, _ = features("--interval 10")
    reference = pd.read_parquet(snapshots.parent / "fleets/bearings.parquet")
    both = table.merge(reference.assign(time=reference["time"] + 10.0), on=["unit", "time"])
    assert len(both) == len(table) == 230 + 3
    # The last band is left out: the reference counts the line at half the sample rate twice.
    bands = {f"band_{800 * n}_{800 * (n + 1)}hz": f"band{n:02}" for n in range(15)}
    for ours, theirs in {"rms": "rms", "kurtosis": "kurt", **bands}.items():
        for channel, direction in (("ch1", "h"), ("ch2", "v")):
            expected = both[f"{direction}_{theirs}"].to_numpy()
            assert both[f"{channel}_{ours}"].to_numpy() == approx(expected, rel=1e-6)


def test_a_folder_for_each_day_is_no_unit(features):
    for name in ("2024-01-31/235900", "2024-02-01/000900"):
        save(f"B1/{name}.csv")
    table, _ = features()
    assert table["unit"].tolist() == ["B1", "B1"]
    assert table["timestamp"].dt.strftime("%d %H:%M").tolist() == ["31 23:59", "01 00:09"]


def test_dates_that_end_in_the_year_are_not_sorted_as_numbers():
    for name in ("31012024", "01022024"):
        save(f"B1/{name}.csv")
    with pytest.raises(UserError, match="with the year first"):
        vibration_features("in", RATE)


def test_a_recorders_settings_above_the_header_are_no_samples(features):
    save("B1/1.csv", header="Sample rate,25600\nSensor,AC102\n\nx,y")
    table, _ = features()
    assert table["y_rms"][0] == approx(NOISE[:, 1].std(), rel=0.02)
