"""A table as people save it gives the fleet of the clean one, or a message that names the cause."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_identical

from lightning_rul import CMAPSSDataModule, FleetDataModule
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.tables import file_format
from lightning_rul.tables.infer import diagnosis
from lightning_rul.tables.infer.reasons import Reason
from lightning_rul.tables.names import key
from lightning_rul.tables.text_part import TextPart

CLEAN = (
    simulate_fleet(4)
    .round(4)
    .query("rul < 45")
    .assign(cycle=lambda t: 45 - t["rul"])
    .reset_index(drop=True)
)
CLEAN = CLEAN[["unit", "cycle", "rul", "temperature", "pressure", "flow"]].assign(
    flow=lambda t: (t["flow"] * 10).round(2)
)
TEXT = CLEAN.to_csv(index=False)
DAYS = pd.Timestamp("2024-03-01") + pd.to_timedelta(CLEAN["cycle"] + 3 * CLEAN["unit"], "D")


def dated(form):
    return (
        CLEAN.assign(cycle=DAYS.dt.strftime(form))
        .rename(columns={"cycle": "date"})
        .to_csv(index=False)
    )


def assert_same_fleet(source, **options):
    fleet = FleetDataModule(source, **options).fleet
    clean = FleetDataModule(CLEAN).fleet
    assert fleet.units == clean.units
    assert (
        [key(name) for name in fleet.columns]
        == clean.columns
        == ["flow", "pressure", "temperature"]
    )
    assert_identical(
        (fleet.readings, fleet.rul, fleet.failed), (clean.readings, clean.rul, clean.failed)
    )
    assert_identical(fleet.age - fleet.age.min(), clean.age - 1)


def with_commas(cell):
    return f"{cell:,}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "clean": TEXT,
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "aligned": CLEAN.to_string(index=False),
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands": CLEAN.assign(flow=CLEAN["flow"].map("{:,}".format)).to_csv(index=False),
    "European thousands": CLEAN.assign(flow=CLEAN["flow"].map(with_commas)).to_csv(
        index=False, sep=";", decimal=","
    ),
    "spaces": TEXT.replace(",", " , "),
    "Windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "names": CLEAN.rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False),
    "empty rows": "\n" + TEXT.replace("\n2,1,", "\n\n,,,,,\n2,1,") + ",,,,,\n",
    "title": "Pump log, plant 7\nExported 2024-01-31,,,,,\n\n" + TEXT + "End of report\n",
    "trailing separators": TEXT.replace("\n", ",\n"),
    "joined exports": TEXT.replace("\n3,1,", f"\n{TEXT.splitlines()[0]}\n3,1,"),
    "shuffled": CLEAN.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(index=False),
    "index column": CLEAN.sample(frac=1, random_state=0).to_csv(),
    "copies": TEXT + TEXT.split("\n", 1)[1],
    "ISO dates": dated("%Y-%m-%d"),
    "timestamps": dated("%Y-%m-%dT06:00:00+02:00"),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y 06:30"),
    "month names": dated("%d-%b-%Y"),
    "compact dates": dated("%Y%m%d"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms_give_the_clean_fleet(form):
    Path("table.csv").write_text(FORMS[form], encoding="utf-8", newline="")
    assert_same_fleet("table.csv")


@pytest.mark.parametrize(
    ("encoding", "machine", "sensor"),
    [
        ("utf-8", "Pumpe Süd", "Öl (°C)"),
        ("utf-8", "Łódź", "Δp"),
        ("utf-16", "Pumpe Süd", "Öl (°C)"),
        ("utf-16-le", "Pump", "warmth"),
        ("cp1252", "Pumpe Süd", "Öl (°C)"),
        ("cp1252", "Pompe", "température"),
        ("cp1251", "Двигатель", "температура"),
        ("gb18030", "电池", "平均放电温度"),
        ("cp932", "ポンプ", "温度の値"),
    ],
)
def test_encodings_keep_names_as_typed(encoding, machine, sensor):
    table = CLEAN.assign(unit=f"{machine} " + CLEAN["unit"].astype(str))
    table.rename(columns={"temperature": sensor}).to_csv(
        "table.csv", index=False, encoding=encoding
    )
    fleet = FleetDataModule("table.csv").fleet
    assert (fleet.units[0], fleet.columns[-1]) == (f"{machine} 1", sensor)


def test_excel_parquet_and_a_folder_give_the_clean_fleet():
    with pd.ExcelWriter("table.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="notes", header=False, index=False)
        CLEAN.assign(cycle=DAYS).to_excel(
            book, sheet_name="log", index=False, startrow=3, startcol=1
        )
        book.sheets["log"].write(0, 1, "Pump log")
    CLEAN.set_index(["unit", "cycle"]).to_parquet("table.parquet")
    Path("folder").mkdir()
    for unit, rows in CLEAN.groupby("unit"):
        rows.drop(columns="unit").to_csv(f"folder/{unit}.csv", index=False, sep=",;"[unit % 2])
    for source in ("table.xlsx", "table.parquet", "folder"):
        assert_same_fleet(source)


def test_an_opendocument_sheet_gives_the_clean_fleet():
    def cell(value):
        kind = 'string" office:string-value' if isinstance(value, str) else 'float" office:value'
        return f'<table:table-cell office:value-type="{kind}="{value}"/>'

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row))}</table:table-row>"
        for row in [CLEAN, *CLEAN.values]
    )
    with zipfile.ZipFile("table.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="log">{rows}</table:table>')
    assert_same_fleet("table.ods")


def test_a_units_name_may_be_merged_over_its_rows():
    with pd.ExcelWriter("table.xlsx") as book:  # pandas merges the cells of an index's first level
        CLEAN.set_index(["unit", "cycle"]).to_excel(book, sheet_name="log", startrow=2, startcol=1)
        book.sheets["log"].merge_range("M1:M300", "")
    assert pd.read_excel("table.xlsx", header=2, engine="calamine")["unit"].count() == 4
    assert_same_fleet("table.xlsx")


def test_other_spellings_of_a_number_or_a_name_are_the_same_value():
    table = CLEAN.astype({"pressure": object}).assign(unit="Süd " + CLEAN["unit"].astype(str))
    table.loc[:3, "pressure"] = ["(1.5)", "1.5-", "−1.5", "-\uff11.5"]
    table.loc[:1, "unit"] = ["Su\u0308d 1", "Süd\xa01 "]
    fleet = FleetDataModule(table).fleet
    assert fleet.column(["pressure"])[:4, 0].tolist() == [-1.5] * 4
    assert len(fleet.units) == 4


def test_one_word_among_decimal_commas_changes_no_other_reading():
    table = CLEAN.assign(pressure=CLEAN["pressure"].round(3))
    Path("folder").mkdir()
    for unit, rows in table.astype({"pressure": object}).groupby("unit"):
        text = rows.astype(str).replace(r"\.", ",", regex=True)
        text.assign(
            pressure=text["pressure"].mask((rows["cycle"] == 9) & (unit == 2), "#DIV/0!")
        ).to_csv(f"folder/{unit}.csv", sep=";", index=False)
    values = FleetDataModule("folder").fleet.column(["pressure"])[:, 0]
    assert values.isnan().sum() == 1
    assert_identical(
        values[~values.isnan()],
        FleetDataModule(table).fleet.column(["pressure"])[~values.isnan(), 0],
    )


def test_a_dataframe_may_repeat_its_index_and_hold_lists():
    assert_same_fleet(
        CLEAN.assign(spectrum=[[row, 1.5] for row in CLEAN.index]).set_index("unit", drop=False)
    )


def test_unit_names_stay_as_typed():
    CLEAN.assign(unit=CLEAN["unit"].map({1: "007", 2: "7", 3: "NA", 4: "1e3"})).to_csv(
        "table.csv", index=False
    )
    assert sorted(FleetDataModule("table.csv").fleet.units) == ["007", "1e3", "7", "NA"]


def test_files_never_merge_two_machines():
    Path("folder").mkdir()
    CLEAN.to_csv("folder/north.csv", index=False)
    CLEAN.assign(flow=CLEAN["flow"] + 1).to_csv("folder/south.csv", index=False)
    assert FleetDataModule("folder").fleet.units[3:5] == ["north/4", "south/1"]
    CLEAN.assign(cycle=CLEAN["cycle"] + 100).to_csv("folder/south.csv", index=False)
    fleet = FleetDataModule("folder").fleet  # its times go on, so each is one machine's next life
    assert fleet.units == ["1", "1", "2", "2", "3", "3", "4", "4"]


@pytest.mark.parametrize(
    ("january", "february"),
    [("cycle <= 6", "cycle >= 6"), ("cycle <= 6", "cycle > 0"), ("cycle > 0",) * 2],
)
def test_exports_that_overlap_never_make_two_machines_of_one(january, february):
    Path("folder").mkdir()
    CLEAN.query(january).to_csv("folder/january.csv")
    CLEAN.query(february).to_csv("folder/february.csv")
    assert_same_fleet("folder")


EARLY = CLEAN[CLEAN["cycle"] <= 9]
AMBIGUOUS = [
    (
        EARLY.assign(cycle=EARLY["cycle"].map("0{}/02/2024".format)).to_csv(index=False),
        "day_first",
        True,
    ),
    (CLEAN.rename(columns={"unit": "Anlage"}).to_csv(index=False), "unit_column", "anlage"),
    (CLEAN.assign(id=CLEAN["unit"] * 2).to_csv(index=False), "unit_column", "unit"),
    (CLEAN.rename(columns={"cycle": "Zyklus"}).to_csv(index=False), "time_column", "Zyklus"),
    (
        CLEAN[["unit", "cycle", "rul"]]
        .assign(flow=CLEAN["flow"].map(lambda v: f"1,{int(v) % 1000:03}"))
        .to_csv(index=False),
        "decimal",
        "point",
    ),
]


@pytest.mark.parametrize(("text", "option", "value"), AMBIGUOUS, ids=[row[1] for row in AMBIGUOUS])
def test_an_ambiguous_table_names_the_option_that_settles_it(text, option, value):
    Path("table.csv").write_text(text)
    with pytest.raises(UserError, match=f"--data.{option}"):
        FleetDataModule("table.csv").read_fleet()
    fleet = FleetDataModule("table.csv", **{option: value}).fleet
    assert len(fleet.units) == 4
    assert fleet.rul[:2].tolist() == [44, 43]
    assert fleet.readings[0, 0] > 500


def test_a_workbook_with_two_tables_asks_which():
    with pd.ExcelWriter("table.xlsx") as book:
        for name in ("2023", "2024"):
            CLEAN.to_excel(book, sheet_name=name, index=False)
    with pytest.raises(UserError, match=r"--data.sheet. Its tables: 2023, 2024"):
        FleetDataModule("table.xlsx").read_fleet()
    assert_same_fleet("table.xlsx", sheet="2024")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", TEXT.splitlines()[0], "no rows"),
        ("a.csv", TEXT + "4,7,38,1,2,3\n", "two different rows for unit 4 at time 7"),
        ("a.csv", TEXT + "Total,,,1,2,3\n", "row 181 has nothing in the time column"),
        ("a.csv", TEXT + ",46,0,1,2,3\n", "row 181 has nothing in the unit column"),
        ("a.csv", TEXT + "4,46,0,1,2,3,4\n", "Line: 182.*Columns: 6 Found: 7"),
        ("a.csv", TEXT[: TEXT.rindex(",") - 3], "cut short"),
        ("a.csv", TEXT.replace("flow", "Pressure"), "cannot be told apart"),
        ("a.txt", TEXT.replace(",", " ") + "4 46 0 1 2\n", "lacks a value"),
        ("a.csv", dated("%y-%m-%d"), "may have the year first"),
        ("a.xlsx", "PK", "not a whole workbook"),
        ("a.parquet", TEXT, "cannot be read"),
    ],
    ids=range(12),
)
def test_a_broken_table_is_refused_with_the_cause(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(UserError, match=message):
        FleetDataModule(name).read_fleet()


def test_the_size_limits_refuse_before_the_work(monkeypatch):
    Path("table.csv").write_text(TEXT)
    monkeypatch.setattr(diagnosis, "MAX_LIFE_ROWS", 40)
    with pytest.raises(UserError, match="45 rows in one life"):
        FleetDataModule("table.csv").read_fleet()
    monkeypatch.setattr(file_format, "MAX_CELLS", 500)
    monkeypatch.delattr(TextPart, "relation")
    with pytest.raises(UserError, match="the limit is 500"):
        FleetDataModule("table.csv").read_fleet()


@pytest.mark.parametrize(
    ("name", "labelled", "leaks"),
    [
        ("csv_header/PM_train.csv", False, []),
        ("no_cycle_column/train_FD001.csv", True, []),
        ("r_export/train_FD001.csv", True, ["event"]),
        ("semicolon_decimal_comma/PM_train.csv", True, ["label1", "label2"]),
        ("tab_header/train_FD001.txt", False, []),
        ("xlsx/train_FD001.xlsx", False, []),
    ],
)
def test_every_real_copy_of_fd001_gives_nasas_values(name, labelled, leaks, tables, cmapss):
    data = FleetDataModule(tables / f"cmapss_{name}", run_to_failure=not labelled)
    nasa = CMAPSSDataModule().fleet
    varying = [column.tolist() for column in nasa.readings.T if len(column.unique()) > 1]
    assert sorted(data.fleet.readings.T.tolist()) == sorted(varying)
    assert_identical((data.fleet.age, data.fleet.rul), (nasa.age, nasa.rul))
    leaking = {Reason.NAMED_AS_RUL, Reason.NAMED_AS_FAILURE, Reason.LEAKS, Reason.MAY_LEAK}
    left_out = data.training_table.left_out
    assert [name for name, why in left_out.items() if why.reason in leaking] == leaks


def test_real_batteries_with_mixed_encodings_and_headers(tables):
    data = FleetDataModule(
        tables / "battery_nasa", time_column="循环次数", failed_when="容量 < 1.4"
    )
    assert data.fleet.units == ["B0005", "B0006", "B0007", "B0018"]
    assert data.fleet.failed.tolist() == [True, True, False, True]
    assert len(data.fleet.columns) == 4
    capacity = pd.read_csv(tables / "battery_nasa/B0005.csv")["容量"]
    assert data.fleet.end[0] == np.argmax(capacity < 1.4) + 1


def test_real_batteries_without_a_unit_column_and_with_wild_readings(tables):
    data = FleetDataModule(tables / "battery_hnei/Battery_RUL.csv")
    preprocessor = data.default_request.preprocessor
    z = preprocessor.judge(data.fleet.column(data.spec.columns), data.fleet.position).z
    quartiles = z.nanquantile(torch.tensor([0.25, 0.75]), 0)
    assert z.isnan().float().mean() < 0.02
    assert (len(data.fleet.units), len(data.fleet.columns)) == (14, 7)
    assert (quartiles.diff(dim=0) > 0.7).all()
    assert z.nan_to_num().abs().max() < 20


def test_utf_8_is_never_taken_for_another_encoding():
    table = simulate_fleet(4).query("rul < 25").round(2)
    table.assign(
        unit=table["unit"].map("Pump {}".format).replace("Pump 1", "Meë Rülä-Guçvälä")
    ).to_csv("t.csv", index=False)
    assert FleetDataModule("t.csv").fleet.units[0] == "Meë Rülä-Guçvälä"


def test_a_row_of_totals_is_no_unit():
    pd.concat([CLEAN, CLEAN.sum().to_frame().T.assign(unit="Total")]).to_csv("t.csv", index=False)
    with pytest.raises(UserError, match=f"Data row {len(CLEAN) + 1}, Total, sums up"):
        FleetDataModule("t.csv").read_fleet()
