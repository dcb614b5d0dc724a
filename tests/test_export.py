import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import run, train
from pytest import approx

from lightning_rul import DualTaskModule, FleetDataModule, Predictor
from lightning_rul.backbones import BookNetwork
from lightning_rul.data.simulator import simulate_fleet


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


@pytest.mark.parametrize("model", ["pump_run", "book"])
def test_onnxruntime_matches_the_predictor_for_any_number_of_units_and_cycles(
    model, request, pumps
):
    checkpoint = request.getfixturevalue(model)
    run(f"export --ckpt_path {checkpoint} --output model.onnx --level 0.8 --horizon 12")
    session = onnxruntime.InferenceSession("model.onnx")
    predictor = Predictor.load(checkpoint)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    pumps.iloc[:, 2:] = pumps.iloc[:, 2:].mask(
        np.random.default_rng(0).random((len(pumps), 10)) < 0.05
    )
    pumps.iloc[20, 5] = np.inf
    units = pumps.groupby("unit")
    for table in (pumps, pumps.head(1), units.tail(12), units.tail(40), pumps.iloc[::3]):
        inputs = {
            "unit": table["unit"].to_numpy(),
            "time": table["cycle"].to_numpy(float),
            "readings": table[columns].to_numpy("f4"),
        }
        *ruls, health, p_failure = session.run(None, inputs)
        expected = predictor.predict(table, every_cycle=True, level=0.8, horizon=12)
        assert np.column_stack(ruls) == approx(
            expected[["rul", "rul_low", "rul_high"]].to_numpy(), abs=1e-3
        )
        assert np.column_stack([health, p_failure]) == approx(
            expected.filter(like="p_").to_numpy(), abs=1e-4
        )
    assert b"site-packages" not in Path("model.onnx").read_bytes()
