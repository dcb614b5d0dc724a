"""A new head is one class: the step, the metrics, `Predictor` and ONNX take it as it is."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from helpers import TINY, run, tiny_data, train
from pytest import approx
from torch import nn

from lightning_rul import DualTaskModule, Predictor, read_curves
from lightning_rul.backbones import BookNetwork, PooledMLP
from lightning_rul.errors import UserError
from lightning_rul.heads import Head, HealthHead, PointHead

QUANTILE = """
import torch
from lightning_rul.heads import Head

class Quantile(Head):
    def __init__(self, level: float = 0.1):
        self.level = level

    def layers(self, width):
        return torch.nn.Linear(width, 2)

    def outputs(self, raw, max_rul):
        return (0.6 + 0.4 * raw) * max_rul

    def loss(self, outputs, targets):
        miss = targets.rul[:, None] - outputs
        levels = outputs.new_tensor([0.5, self.level])
        return torch.maximum(levels * miss, (levels - 1) * miss).sum(1)

    def read(self, outputs):
        return {"rul": outputs[:, 0], "rul_quantile": outputs[:, 1]}
"""


@dataclass
class Absolute(PointHead):
    """The default head with another loss, and so with the gradients that any head gets."""

    factor: float = 3.0
    gradients = Head.gradients

    def loss(self, outputs, targets):
        return self.factor * (outputs - targets.rul).abs()


def test_a_heads_own_loss_is_weighted_logged_and_differentiated():
    expected = []

    def note_expected(trainer, module, batch, index):
        weight = 2 - batch.rul / 125
        loss = (weight * 3 * (module(batch.windows).rul - batch.rul).abs()).mean().item()
        expected.append((loss, np.percentile(3 * weight / 32, 99)))

    watch = pl.callbacks.LambdaCallback(on_train_batch_start=note_expected)
    logged = train(model=DualTaskModule(PooledMLP, rul_head=Absolute()), callbacks=[watch]).logger
    found = np.array([logged.values(tag) for tag in ("train/rul_loss", "grad_tail/p99")]).T
    assert found == approx(np.array(expected), rel=1e-5)


def test_a_quantile_head_trains_resumes_predicts_and_exports(refused):
    Path("mine.py").write_text(QUANTILE)
    head = "--model.rul_head mine.Quantile --model.rul_head.level 0.2"
    run(f"fit {TINY} {head} --data.units 40 --data.steps_per_epoch 150 --trainer.max_epochs 1")
    run("fit --ckpt_path runs --trust true --trainer.max_epochs 2")
    assert len(read_curves("runs/simulated_0")["grad_tail/p99"]) == 300
    table = tiny_data(test_units=40).report_table().astype({"unit": int})
    table.to_csv("now.csv", index=False)
    predict = "predict --ckpt_path runs --input now.csv --output rul.csv --every_cycle true"
    assert "mine.Quantile" in refused(predict)
    run(f"{predict} --trust true")
    result = pd.read_csv("rul.csv")
    assert list(result.columns[-3:]) == ["p_critical", "rul_quantile", "note"]
    # Rows are chosen by their prediction. Choosing them by their label would bias the share.
    worn = result["rul"] < 100
    below = table["rul"].clip(upper=125) < result["rul_quantile"]
    assert 0.1 < below[worn].mean() < 0.35

    run("export --ckpt_path runs --output model.onnx --trust true")
    session = onnxruntime.InferenceSession("model.onnx")
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    inputs = {
        "unit": table["unit"].to_numpy(),
        "time": table["cycle"].to_numpy(float),
        "readings": table[columns].to_numpy("f4"),
    }
    for name in ("rul", "rul_quantile"):
        assert session.run([name], inputs)[0] == approx(result[name].to_numpy(), abs=1e-3)


def test_a_health_head_decides_the_probabilities(pumps):
    class Sharp(HealthHead):
        def read(self, outputs):
            return {"health": nn.functional.one_hot(outputs.argmax(1), 3).float()}

    train(model=DualTaskModule(health_head=Sharp()), max_steps=2).save_checkpoint("m.ckpt")
    result = Predictor.load("m.ckpt", trust=True).predict(pumps)
    assert set(result.filter(like="p_").to_numpy().flat) == {0, 1}
    # The head's code, given again, needs no trust.
    loaded = DualTaskModule.load_from_checkpoint("m.ckpt", health_head=Sharp())
    assert isinstance(loaded.network.heads["health"], Sharp)


def test_a_shipped_head_replaces_a_backbones_own_layers_and_needs_no_trust():
    model = DualTaskModule(BookNetwork, rul_head=PointHead())
    train(tiny_data(window=2), model, max_steps=1, limit_val_batches=0).save_checkpoint("m.ckpt")
    network = Predictor.load("m.ckpt").network
    assert network.rul_head.weight.shape == (1, 32)
    assert isinstance(network.health_head, nn.Sequential)


@pytest.mark.parametrize(
    ("method", "function", "message"),
    [
        ("read", lambda _, outputs: {"mean": outputs}, r"rul of shape \[2\]. It gave none"),
        ("read", lambda _, outputs: {"rul": outputs[:, None]}, r"It gave \[2, 1\]"),
        ("read", lambda _, outputs: {"rul": outputs, "note": outputs}, "note, which is taken"),
        ("read", lambda _, rul: {"rul": rul, "health": rul}, r"health of shape \[2, 3\]"),
        ("loss", lambda _, outputs, targets: outputs.mean(), "one value for each of its 160"),
    ],
)
def test_a_head_that_answers_in_the_wrong_form_is_refused(method, function, message):
    head = type("Wrong", (PointHead,), {method: function})()
    with pytest.raises(UserError, match=message):
        train(model=DualTaskModule(rul_head=head), max_steps=1)


def test_two_heads_that_give_the_same_value_are_refused():
    head = type("Wrong", (PointHead,), {"read": lambda _, rul: {"rul": rul, "health": rul}})()
    with pytest.raises(UserError, match="Two heads give health"):
        train(model=DualTaskModule(rul_head=head, health_head=HealthHead()), max_steps=1)


def test_an_error_that_would_cancel_the_weights_is_refused():
    with pytest.raises(UserError, match=r"model\.error"):
        train(model=DualTaskModule(error=lambda miss: torch.mean(miss**2)), max_steps=1)
