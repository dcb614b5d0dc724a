import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import record_faults as change
from helpers import run, train
from pytest import approx

from lightning_rul import DualTaskModule, FleetDataModule, Predictor
from lightning_rul.backbones import BookNetwork
from lightning_rul.data.simulator import SENSORS, simulate_fleet
from lightning_rul.inference.warnings import Code
from lightning_rul.model.assessment import Question


@pytest.fixture
def book():
    """The book's network on a calendar's time, with no settings."""
    table = simulate_fleet(3).query("rul < 40").drop(columns=["load", "speed"])
    data = FleetDataModule(
        table,
        settings=[],
        time_is_age=False,
        window=5,
        history=False,
        batch_size=8,
        steps_per_epoch=3,
    )
    train(data, DualTaskModule(BookNetwork), max_epochs=1).save_checkpoint("book.ckpt")
    return "book.ckpt"


def faulty(table):
    """Each unit with a fault of its own."""
    unit, cycle = table["unit"], table["cycle"]
    table = change.frozen(table, ["flow"], 30).where(unit == 1, table)
    table = change.overwritten(table, (unit == 2) & (cycle < 6), SENSORS, -999)
    table = change.overwritten(table, (unit == 3) & (cycle > 60), SENSORS)
    return table.assign(cycle=cycle + 1000 * (unit == 4))


def counter_reset(table):
    return table.assign(cycle=(table["cycle"] - 1) % 50 + 1)


@pytest.mark.parametrize("model", ["pump_run", "book"])
def test_onnxruntime_matches_the_predictor_for_any_number_of_units_and_cycles(
    model, request, pumps
):
    checkpoint = request.getfixturevalue(model)
    options = "--level 0.8 --horizon 12 --warnings true"
    run(f"export --ckpt_path {checkpoint} --output model.onnx {options}")
    session = onnxruntime.InferenceSession("model.onnx")
    predictor = Predictor.load(checkpoint)
    metadata = session.get_modelmeta().custom_metadata_map
    columns, bits = json.loads(metadata["columns"]), json.loads(metadata["warnings"])
    pumps.iloc[:, 2:] = pumps.iloc[:, 2:].mask(
        np.random.default_rng(0).random((len(pumps), 10)) < 0.05
    )
    pumps.iloc[20, 5] = np.inf
    units = pumps.groupby("unit")
    whole = [pumps, pumps.head(1), units.tail(12), units.tail(40), pumps.iloc[::3]]
    codes_seen = set()
    resets = [counter_reset(pumps)] * predictor.schema.time_is_age
    for table in (*whole, faulty(pumps), *resets):
        inputs = {
            "unit": table["unit"].to_numpy(),
            "time": table["cycle"].to_numpy(float),
            "readings": table[columns].to_numpy("f4"),
        }
        *ruls, health, p_failure, warnings = session.run(None, inputs)
        records = predictor.read(table)
        predictions = predictor.predictions(
            records, predictor.fleet(records), True, Question(0.8, 12)
        )
        expected = predictions.table
        for name, bit in bits.items():
            is_given = warnings & bit > 0
            assert is_given.tolist() == predictions.rows_with(Code[name]).tolist(), name
            codes_seen |= {name} if is_given.any() else set()
        assert np.column_stack(ruls) == approx(
            expected[["rul", "rul_low", "rul_high"]].to_numpy(), abs=1e-3
        )
        assert np.column_stack([health, p_failure]) == approx(
            expected.filter(like="p_").to_numpy(), abs=1e-4
        )
    assert {"FROZEN", "PLACEHOLDER", "NO_RECENT_VALUE"} <= codes_seen
    assert ("TIME_RESTARTED" in codes_seen) == bool(resets)
    assert b"site-packages" not in Path("model.onnx").read_bytes()
