"""Further tasks, and sample weights that know more than the RUL."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from helpers import TINY, assert_identical, run, tiny_data, train
from pytest import approx
from torch import nn

from lightning_rul import DualTaskModule, FleetDataModule, read_curves
from lightning_rul.backbones import PooledMLP
from lightning_rul.callbacks import TaskGradients
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.heads import Head
from lightning_rul.losses import DWA, GABA, GradNorm, UncertaintyWeighting
from lightning_rul.losses.balancers import Tasks

MINE = """
import torch
from lightning_rul.heads import Head

class Age(Head):
    def __init__(self, weight: float = 1.0):
        self.weight = weight

    def layers(self, width):
        return torch.nn.Linear(width, 1)

    def outputs(self, raw, max_rul):
        return raw[:, 0] * max_rul

    def loss(self, outputs, targets):
        return (outputs - targets.age) ** 2

    def read(self, outputs):
        return {"age": outputs}

def absolute(miss):
    return miss.abs()
"""
own = {"__name__": "__main__"}
exec(MINE, own)
Age = own["Age"]


def batches_of(model, data=None, **settings):
    seen = []
    note = pl.callbacks.LambdaCallback(
        on_train_batch_start=lambda _, __, batch, *___: seen.append((batch, model(batch.windows)))
    )
    return seen, train(data, model, callbacks=[note], **settings).logger


def test_a_third_task_adds_its_loss_with_its_weight():
    seen, logged = batches_of(DualTaskModule(PooledMLP, lam_hs=0.2, extra_heads=[Age(0.1)]))
    expected = [((outputs[2] - batch.age) ** 2).mean().item() for batch, outputs in seen]
    assert logged.values("train/age_loss") == approx(expected, rel=1e-5)
    losses = np.array([logged.values(f"train/{task}_loss") for task in ("rul", "health", "age")])
    assert logged.values("train/loss") == approx([0.8, 0.2, 0.1] @ losses, rel=1e-5)
    assert logged.values("train/lam_hs") == approx([0.2] * 20)
    assert len(logged.values("val/age_loss")) == 2


def test_a_third_task_trains_resumes_predicts_and_exports():
    Path("mine.py").write_text(MINE)
    head = "--model.extra_heads+ mine.Age --model.extra_heads.weight 0.5 --model.lam_hs DWA"
    options = f"{TINY} {head} --data.steps_per_epoch 60 --data.augmentation.faults 0"
    run(f"fit {options} --trainer.max_epochs 1")
    run(f"fit {options} --ckpt_path runs --trust true")
    assert len(read_curves("runs/simulated_0")["train/age_loss"]) == 120
    table = tiny_data().report_table().astype({"unit": int})
    table.to_csv("now.csv", index=False)
    run("predict --ckpt_path runs --input now.csv --output rul.csv --every_cycle true --trust true")
    result = pd.read_csv("rul.csv")
    assert result["age"].corr(result["time"]) > 0.7
    run("export --ckpt_path runs --output model.onnx --trust true")
    session = onnxruntime.InferenceSession("model.onnx")
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    inputs = {
        "unit": table["unit"].to_numpy(),
        "time": table["cycle"].to_numpy(float),
        "readings": table[columns].to_numpy("f4"),
    }
    assert session.run(["age"], inputs)[0] == approx(result["age"].to_numpy(), abs=1e-2)


def test_a_task_can_be_added_to_a_pretrained_network(tiny_run):
    model = DualTaskModule(pretrained=tiny_run, extra_heads=[Age()])
    assert len(train(model=model, max_steps=2).logger.values("train/age_loss")) == 2


@pytest.mark.parametrize("balancer", [GABA(0), DWA(), GradNorm(), UncertaintyWeighting()], ids=str)
def test_each_balancer_weighs_three_tasks_and_loads_them(balancer):
    model = DualTaskModule(lam_hs=balancer, extra_heads=[Age()])
    weights = []
    note = pl.callbacks.LambdaCallback(
        on_train_batch_end=lambda _, __, step, *___: weights.append(step["task_weights"])
    )
    done = train(model=model, callbacks=[note, TaskGradients()], max_epochs=3)
    assert weights[-1].shape == (3,)
    assert weights[-1][2] != weights[0][2]
    assert done.logger.values("task_grad/age_norm")[0] > 0
    done.save_checkpoint("m.ckpt")
    loaded = DualTaskModule.load_from_checkpoint("m.ckpt", extra_heads=[Age()])
    assert_identical(loaded.balancer.state_dict(), balancer.state_dict())


def test_gaba_gives_each_of_three_tasks_the_others_share():
    gaba = GABA(warmup_steps=0, beta=0, floor=0)
    gaba.set_tasks(3)
    shared = torch.zeros(3, requires_grad=True)
    weights = gaba(Tasks(torch.tensor([5.0, 3, 2]) * shared, [shared], step=0))[1]
    assert weights.tolist() == approx([5 / 20, 7 / 20, 8 / 20])


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ([Age(), Age()], "Two heads have the task age"),
        ([Age], "must be an instance"),
        ([type("Learnt", (nn.Module, Age), {})()], r"layers\(\)"),
    ],
)
def test_heads_that_cannot_work_are_refused(heads, message):
    assert issubclass(Age, Head)
    with pytest.raises(UserError, match=message):
        DualTaskModule(extra_heads=heads)


@pytest.mark.parametrize(("widths", "message"), [((1, 3, 1), "but gave 3"), ((2, 3), "2 values")])
def test_outputs_of_a_backbones_heads_that_nothing_reads_are_refused(widths, message):
    class Own(PooledMLP):
        def heads(self):
            return tuple(nn.Linear(8, width) for width in widths)

    with pytest.raises(UserError, match=message):
        train(model=DualTaskModule(lambda channels: Own(channels, width=8)))


def test_a_sample_knows_its_unit_its_age_and_its_condition():
    data = tiny_data(augmentation=None)

    def weight(rul, condition, unit, age):
        return 1 + (unit == 7) + age / 100 + condition

    seen, logged = batches_of(DualTaskModule(PooledMLP, weight), data, max_steps=5)
    table = data.fleet.to_table().astype({"unit": int}).set_index(["unit", "cycle"])
    for (batch, outputs), loss in zip(seen, logged.values("train/rul_loss"), strict=True):
        rows = table.loc[list(zip(batch.unit.tolist(), (batch.age + 1).tolist(), strict=True))]
        assert batch.rul.tolist() == rows["rul"].clip(upper=125).tolist()
        loads = rows.groupby(batch.condition.numpy())["load"]
        assert (loads.max().to_numpy()[:-1] < loads.min().to_numpy()[1:]).all()
        weights = weight(batch.rul, batch.condition, batch.unit, batch.age)
        assert loss == approx((weights * (outputs.rul - batch.rul) ** 2).mean().item(), rel=1e-5)
    assert len(loads) == 3


def test_a_weight_finds_a_unit_by_its_name():
    table = simulate_fleet(6).assign(unit=lambda rows: "pump " + rows["unit"].astype(str))
    data = FleetDataModule(table, augmentation=None, max_rul=1000, steps_per_epoch=2)
    chosen = []

    def weight(rul, unit, age, unit_numbers):
        chosen.append((rul + age)[unit == unit_numbers["pump 4"]])
        return torch.ones_like(rul)

    train(data, DualTaskModule(weight_fn=weight), max_epochs=1)
    assert set(chosen[1].tolist()) == {(table["unit"] == "pump 4").sum() - 1}


class Learnt(nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(3))

    def forward(self, rul, condition, max_rul):
        assert max_rul == 100
        return 3 * self.logits.softmax(0)[condition]


def test_a_weight_with_parameters_learns_and_is_saved():
    model = DualTaskModule(weight_fn=Learnt())
    train(tiny_data(max_rul=100), model).save_checkpoint("m.ckpt")
    assert model.weight_fn.logits.abs().max() > 0.005
    loaded = DualTaskModule.load_from_checkpoint("m.ckpt", weight_fn=Learnt())
    assert_identical(loaded.weight_fn.logits, model.weight_fn.logits)


def test_parameters_that_would_not_be_trained_are_refused():
    scale = nn.Parameter(torch.ones(()))
    with pytest.raises(UserError, match=r"Make it an nn\.Module"):
        train(model=DualTaskModule(weight_fn=lambda rul: scale + 0 * rul))


@pytest.mark.parametrize(
    "error",
    [
        lambda miss: miss.square().mean(),
        lambda miss: miss.square().mean().expand_as(miss),
        lambda miss: 1.0,
        nn.MSELoss(),
    ],
)
def test_an_error_that_is_not_each_samples_own_is_refused(error):
    with pytest.raises(UserError, match=r"model\.error must"):
        train(model=DualTaskModule(error=error))


def test_the_command_takes_a_function_as_the_error():
    Path("mine.py").write_text(MINE)
    run(f"fit {TINY} --model.error mine.absolute")
    pl.seed_everything(0)
    expected = train(model=DualTaskModule(error=torch.abs)).logger.values("train/rul_loss")
    assert read_curves("runs/simulated_0")["train/rul_loss"].tolist() == approx(expected)
