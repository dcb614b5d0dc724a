import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, run, train
from pytest import approx

from lightning_rul import DualTaskModule, FleetDataModule, Predictor, read_curves
from lightning_rul.backbones import PooledMLP
from lightning_rul.data.simulator import SENSORS, simulate_fleet
from lightning_rul.report import write_report
from lightning_rul.report.findings import Findings

SCRIPT = "<script>document.title='ran'</script><img src=x>"


def findings(predictor, table):
    return Findings(predictor, predictor.read(table, labels=True), 0.9)


def test_errors_are_those_of_the_predictions_and_beat_age_alone(predictor):
    table = simulate_fleet(10, seed=3)
    miss = predictor.predict(table, every_cycle=True)["rul"] - table["rul"].clip(upper=125)
    accuracy = findings(predictor, table).accuracy
    *bands, total = accuracy.bands.values()
    assert total.rmse == approx(np.sqrt((miss**2).mean()), rel=1e-5)
    assert total.rmse < total.rmse_by_age
    assert sum(band.rows for band in bands) == total.rows == len(table)
    assert accuracy.confusion.loc["critical"].sum() == 10 * 31


def test_units_that_trained_count_only_by_the_member_that_left_them_out(predictor, pump_run):
    table = pd.read_csv(pump_run.parent / "pumps.csv")
    accuracy = findings(predictor, table).accuracy
    assert (accuracy.lives, accuracy.trained, accuracy.calibrated) == (60, 0, 60)
    total = accuracy.bands["all"]
    assert total.rmse == approx(read_curves(pump_run)["val/rmse"].min(), rel=0.005)
    miss = predictor.predict(table, every_cycle=True)["rul"] - table["rul"].clip(upper=125)
    assert total.rmse > 1.05 * np.sqrt((miss**2).mean())


def test_units_that_trained_a_single_network_never_count_even_without_their_first_rows():
    table = simulate_fleet(20)
    train(FleetDataModule(table), DualTaskModule(PooledMLP), max_steps=1).save_checkpoint("m.ckpt")
    for rows in (table, table.query("cycle > 9")):
        accuracy = findings(Predictor.load("m.ckpt"), rows).accuracy
        assert (accuracy.lives, accuracy.trained, accuracy.calibrated) == (4, 16, 4)


def test_only_the_sensors_that_the_model_reads_drive_it(pump_run, pumps):
    predictor = Predictor.load(pump_run)
    predictor.network.preprocessor.gain[:, predictor.network.spec.sensors.index("flow")] = 0
    drivers = findings(predictor, pumps).influence
    assert set(drivers.index) == set(SENSORS)
    assert drivers.pop("flow") == 0 < drivers.min()


def test_without_labels_the_report_says_that_it_has_no_errors(predictor, pumps):
    write_report(predictor, "report.html", pumps)
    assert "no errors can be measured" in Path("report.html").read_text()


def test_without_an_input_the_report_is_on_the_test_units_and_says_simulated(tiny_run):
    run(f"report --ckpt_path {tiny_run} --output report.html")
    page = Path("report.html").read_text()
    assert all(
        text in page
        for text in ("7 of 7 units are running", "trained on simulated data", "at least this long")
    )
    assert not re.search(r"""(src|href)=["'](?!data:)""", page)


def test_a_folder_that_ran_to_failure_is_reported_as_failed_and_never_overwritten(refused):
    Path("pumps").mkdir()
    for unit, rows in simulate_fleet(5).groupby("unit"):
        rows.drop(columns=["unit", "rul"]).to_csv(f"pumps/{unit}.csv", index=False)
    run(f"fit --config fleet.yaml --data.table pumps --data.run_to_failure true {SMALL}")
    run("report --ckpt_path runs --output report.html")
    assert all(
        text in Path("report.html").read_text()
        for text in ("0 of 5 units are running", "the one member that left it out")
    )
    assert "overwrite" in refused(
        "predict --ckpt_path runs --input pumps/1.csv --output pumps/2.csv"
    )


@pytest.mark.browser
def test_the_page_opens_offline_with_units_by_urgency_and_names_as_text(
    browser, pump_run, predictor
):
    table = (
        simulate_fleet(5, seed=7)
        .query("rul >= 10 * unit")
        .assign(unit=lambda t: t["unit"].replace({1: SCRIPT}))
    )
    table.to_csv("now.csv", index=False)
    run(f"report --ckpt_path {pump_run} --input now.csv --output report.html")
    browser.get(Path("report.html").absolute().as_uri())

    def each(selector, value):
        return browser.execute_script(
            f"return [...document.querySelectorAll('{selector}')].map(e => e.{value})"
        )

    assert (
        each("#units tbody td:first-child", "textContent")
        == predictor.predict("now.csv").sort_values(["rul_low", "rul"])["unit"].tolist()
    )
    assert SCRIPT in each("figcaption", "textContent")
    assert not each("script", "id")
    assert each("img", "naturalWidth > 0") == [True] * (5 + 3)
    assert len(each("#errors tr", "id")) == 8
    assert len(each("#confusion td", "id")) == 9
    assert not browser.get_log("browser")
