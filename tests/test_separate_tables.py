"""Failures, overhauls, alarms and attributes in tables of their own."""

import re
from pathlib import Path

import azure
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, run
from pytest import approx

from lightning_rul import FleetDataModule, Predictor
from lightning_rul.errors import UserError

START = pd.Timestamp("2031-03-01")


def at(hours):
    return START + pd.to_timedelta(hours, "h")


def readings(hours=48, pumps=("P1",)):
    rows = pd.MultiIndex.from_product([pumps, at(range(hours))], names=["pump", "time"])
    noise = np.random.default_rng(0).normal(5, 1, len(rows))
    return rows.to_frame(index=False).assign(vib=noise)


def events(*rows):
    """From (hour, kind), of P1, or (hour, kind, pump)."""
    table = pd.DataFrame([(*row, "P1")[:3] for row in rows], columns=["time", "kind", "pump"])
    return table.assign(time=at(table["time"].astype(float)))


def lives(table=None, **options):
    """(rows, end, failed) of each life."""
    fleet = FleetDataModule(readings() if table is None else table, **options).fleet
    ends = fleet.end.round(decimals=6).tolist()
    return list(zip(fleet.lengths.tolist(), ends, fleet.failed.tolist(), strict=True))


@pytest.mark.parametrize(
    ("failures", "overhauls", "expected"),
    [
        ([10], [], [(11, 10, True), (37, 36, False)]),
        ([10.5], [], [(11, 10.5, True), (37, 36, False)]),
        ([10.5], [30.25], [(11, 10.5, True), (20, 19.25, False), (17, 16, False)]),
        # A failure that is also listed as maintenance, at its own time or nearly so.
        ([10], [10], [(11, 10, True), (37, 36, False)]),
        ([10.5], [10.25], [(11, 10.5, True), (37, 36, False)]),
        ([10.25], [9.75], [(10, 9.75, True), (1, 0.25, False), (37, 36, False)]),
        # Just after the last row is within the record, and a day later is its future.
        ([47.5], [], [(48, 47.5, True)]),
        ([10, 71], [], [(11, 10, True), (37, 36, False)]),
        # An overhaul before the readings tells the age at which they start.
        ([10], [-100, -30], [(11, 40, True), (37, 36, False)]),
    ],
)
def test_events_end_lives(failures, overhauls, expected):
    tables = {"failures": events(*((hour, "seal") for hour in failures))}
    if overhauls:
        tables["overhauls"] = events(*((hour, "seal") for hour in overhauls))
    assert lives(**tables) == expected


def test_a_date_alone_covers_its_day():
    failure = pd.DataFrame({"pump": ["P1"], "date": ["2031-03-01"]})
    assert lives(failures=failure) == [(24, 23, True), (24, 23, False)]
    fleet = FleetDataModule(readings(), failures=failure, events=failure).fleet
    assert fleet.column(["events.(other)"])[:, 0].nonzero().tolist() == [[24]]


def test_a_bin_that_straddles_a_failure_belongs_to_neither_life():
    failure = events((10.5, "seal"))
    assert lives(failures=failure, resample="4h") == [(3, 10.5, True), (9, 32, False)]
    assert lives(readings(11), failures=failure, resample="4h") == [(3, 10.5, True)]


def test_a_work_order_just_before_a_flagged_row_is_that_failure():
    table = readings().assign(broke=lambda rows: rows.index == 10)
    found = lives(table, failed_column="broke", overhauls=events((9.5, "seal")))
    assert found == [(11, 10, True), (37, 36, False)]


def test_times_may_be_ages_and_the_table_may_list_running_units_too():
    table = readings(20, ("P1", "P2")).assign(time=[*range(1, 21)] * 2)
    outcomes = pd.DataFrame({"pump": ["P1", "P2"], "time": [31, 20], "event": [1, 0]})
    assert lives(table, failures=outcomes) == [(20, 31, True), (20, 20, False)]


def test_an_alarm_counts_from_its_time_on_and_an_attribute_from_its_own():
    alarms = events(
        (-5, "hot"), (3, "hot"), (3.5, "Hot"), (4, "hot"), (7.1, "low oil"), (99, "hot")
    )
    attributes = pd.DataFrame(
        {"pump": ["P1", "P1", "P2"], "since": at([-9, 5.5, -9]), "vib": [1, 2, 7], "make": [*"aab"]}
    )
    data = FleetDataModule(
        readings(10, ("P1", "P2", "P3")), run_to_failure=True, events=alarms, attributes=attributes
    )
    hot, oil, rating, make = data.fleet.column(
        ["events.hot", "events.low oil", "attributes.vib", "make=b"]
    ).T.nan_to_num(-1)
    assert hot.tolist() == [0, 0, 0, 1, 2] + [0] * 25
    assert oil.nonzero().tolist() == [[8]]
    assert rating.tolist() == [1] * 6 + [2] * 4 + [7] * 10 + [-1] * 10
    assert make.tolist() == [0] * 10 + [1] * 10 + [-1] * 10
    assert (
        "4 of 6 rows of the table of events matched; 1 lie after the readings; 1 lie before"
        in data.summary()["remarks"]
    )


def test_replacing_one_component_does_not_renew_the_others():
    failures = events((10, "Seal"), (30, "bearing"))
    overhauls = events((10, "seal"), (20, "bearing"), (25, "oil"), (40, None))
    data = FleetDataModule(readings(), failures=failures, overhauls=overhauls, by_component=True)
    assert data.fleet.end.tolist() == [20, 9, 9, 6, 10, 29, 6]
    assert data.fleet.failed.tolist() == [False, True, False, False, True, False, False]
    assert data.fleet.column(["component=seal"])[data.fleet.first, 0].tolist() == [0] * 4 + [1] * 3
    assert data.summary()["lives"].startswith("2 failed, 3 overhauled, 2 still running")

    codes = readings().assign(code=lambda rows: rows.index.map({10: "seal", 30: "bearing"}))
    joined = FleetDataModule(codes, failed_column="code", overhauls=overhauls, by_component=True)
    assert joined.fleet.end.tolist() == data.fleet.end.tolist()


FAILURE = events((10, "seal"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"failures": FAILURE.assign(pump="K7")},
            "are like K7, but those of the readings are like P1",
        ),
        ({"failures": FAILURE.assign(pump="p-01")}, "p-01 .* which have P1. Spell it alike"),
        ({"failures": events((9000, "seal"))}, "readings run from 2031-03-01.* Check the years"),
        ({"failures": FAILURE.assign(time=7)}, "The readings have dates, but the column time"),
        ({"failures": FAILURE.assign(time=None)}, "Data row 1 of .* has no time"),
        ({"failures": FAILURE.iloc[:0]}, "It has no rows"),
        ({"failures": FAILURE, "run_to_failure": True}, "only one of"),
        ({"failures": FAILURE.drop(columns="kind"), "by_component": True}, "needs to know what"),
        (
            {"failures": FAILURE, "overhauls": events((3, "oil")), "by_component": True},
            "has oil, but the components that fail are seal",
        ),
        (
            {"failures": FAILURE, "attributes": pd.DataFrame({"pump": "P1", "size": [1, 2]})},
            "two different rows for unit P1",
        ),
    ],
)
def test_a_table_that_does_not_fit_is_refused_with_the_likely_cause(options, message):
    with pytest.raises(UserError, match=message):
        FleetDataModule(readings(), **options).read_fleet()


def test_a_table_of_work_orders_asks_which_of_its_columns_count():
    Path("orders.csv").write_text(
        "Work orders\n\nID;Anlage;opened;closed;text\n"
        "1;P1;01.03.2031 08:00;01.03.2031 10:30;seal\n2;;01.03.2031 09:00;;fence\n"
    )
    with pytest.raises(UserError, match=r"--data.event_time_column, one of opened, closed"):
        lives(failures="orders.csv")
    assert lives(failures="orders.csv", event_time_column="closed")[0] == (11, 10.5, True)


@pytest.mark.parametrize(
    ("column", "values"),
    [("status", [1, 0]), ("status", [2, 1]), ("type", ["corrective", "preventive"])],
)
def test_a_table_that_may_list_more_than_failures_asks_which_rows_are(column, values):
    orders = events((10, "seal"), (30, "seal")).drop(columns="kind").assign(**{column: values})
    with pytest.raises(UserError, match="some rows may be no failures") as refusal:
        lives(failures=orders)
    condition = re.search("--data.failed_when '(.*)'", str(refusal.value))[1]
    found = lives(failures=orders, overhauls=orders, failed_when=condition)
    assert found == [(11, 10, True), (20, 19, False), (17, 16, False)]


@pytest.mark.parametrize("resample", [None, "1h"])
@pytest.mark.parametrize("zoned", ["table", "failures"])
def test_times_with_and_without_a_zone_are_not_joined_unasked(zoned, resample):
    tables = {"table": readings(), "failures": FAILURE.copy()}
    tables[zoned]["time"] = tables[zoned]["time"].dt.tz_localize("Asia/Tokyo")
    with pytest.raises(UserError, match=r"--data\.time_zone"):
        lives(**tables, resample=resample)
    assert lives(**tables, resample=resample, time_zone="Asia/Tokyo") == lives(failures=FAILURE)


def test_readings_in_unix_time_take_dated_events():
    table = readings().assign(time=lambda rows: rows["time"].dt.as_unit("s").astype(int))
    assert lives(table, failures=FAILURE, time_zone="UTC")[0] == (11, 36_000, True)


def test_the_number_of_a_work_order_is_not_that_of_a_machine():
    table = readings(pumps=(1, 2)).rename(columns={"pump": "id"})
    orders = pd.DataFrame({"id": [1, 2], "machine_id": [2, 1], "time": at([10, 20])})
    assert [end for _, end, failed in lives(table, failures=orders) if failed] == [20, 10]


def test_events_have_their_own_order_of_day_and_month_and_may_be_open_ended():
    table = readings().assign(time=lambda rows: rows["time"].dt.strftime("%d.%m.%Y %H:%M"))
    orders = pd.DataFrame({"pump": "P1", "time": ["03/01/2031 10:00", "9999-12-31 00:00"]})
    with pytest.raises(UserError, match=r"--data\.day_first"):
        lives(table, failures=orders)
    assert lives(table, failures=orders.replace("03/01", "01/03", regex=True), day_first=True) == (
        lives(failures=FAILURE)
    )


def test_the_tables_may_lie_in_the_readings_folder_or_workbook():
    Path("plant").mkdir()
    readings().to_csv("plant/march.csv", index=False)
    FAILURE.to_csv("plant/failures.csv", index=False)
    with pd.ExcelWriter("plant.xlsx") as book:
        readings().to_excel(book, sheet_name="log", index=False)
        FAILURE.to_excel(book, sheet_name="Failures", index=False)
    expected = lives(failures=FAILURE)
    assert lives("plant", failures="plant/failures.csv") == expected
    assert lives("plant.xlsx", sheet="log", failures="plant.xlsx") == expected


def test_every_command_takes_the_same_raw_files(refused, capsys):
    pumps = [f"P{number}" for number in range(1, 7)]
    kinds = ["seal", "bearing"]
    tables = {
        "failures": events(*((20 + 7 * n, kinds[n % 2], pump) for n, pump in enumerate(pumps))),
        "overhauls": events((5, "seal"), (79.5, "seal", "P2")),
        "events": events((8, "hot"), (30, "hot", "P3")),
        "attributes": pd.DataFrame({"pump": pumps, "make": [*"ababab"]}),
    }
    readings(80, pumps).to_csv("log.csv", index=False)
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    given = " ".join(f"--data.{name} {name}.csv" for name in tables)
    run(f"fit --config fleet.yaml --data.table log.csv {given} --data.by_component true {SMALL}")
    assert "--input FILE --data.failures FILE --data.overhauls FILE" in capsys.readouterr().out
    predict = "predict --ckpt_path runs --input log.csv"
    run(f"{predict} {given} --output rul.csv")
    assert "6 of 6 rows of failures.csv matched." in capsys.readouterr().out
    written = pd.read_csv("rul.csv")
    assert written[["unit", "component"]].head(3).to_numpy().tolist() == [
        ["P1", "bearing"],
        ["P1", "seal"],
        ["P2", "bearing"],
    ]
    assert written["note"].str.contains("overhauled after its last").tolist().index(True) == 3
    predictor = Predictor.load("runs")
    assert predictor.predict(readings(80, pumps), **tables)["rul"].tolist() == approx(
        written["rul"].tolist()
    )
    nothing_yet = {name: table.iloc[:0] for name, table in tables.items()}
    assert len(predictor.predict(readings(9, ["new"]), **nothing_yet)) == 2

    assert "trained with --data.failures and --data.overhauls" in refused(
        f"{predict} --output x.csv"
    )
    with pytest.raises(UserError, match="No row of the table of failures matches"):
        predictor.predict(readings(9, [f"K{n}" for n in range(6)]), **tables)
    assert "would overwrite an input" in refused(f"{predict} {given} --output events.csv")
    run("report --ckpt_path runs --output own.html")
    run(f"report --ckpt_path runs --input log.csv {given} --output given.html")
    assert "P1, seal" in Path("own.html").read_text()
    run("test --ckpt_path runs --data.test_table log.csv")


def test_azures_tables_are_read_as_they_are(tables):
    folder = tables / "azure_events"
    given = {option: folder / name for option, name in azure.TABLES.items()}
    data = FleetDataModule(azure.telemetry(folder, machines=10), by_component=True, **given)
    failures = azure.failures_in(folder).query("machineID <= 10")
    assert data.fleet.failed.sum() == len(failures)
    assert data.schema.time_column == "datetime"
    assert {"age", "model=model3", "events.error5", "component=comp4"} <= set(data.fleet.columns)
    # The first machine's comp4 was replaced on 16 July 2019, and failed on 5 January.
    assert data.fleet.end[data.fleet.failed].tolist().count(24 * 173) >= 1
