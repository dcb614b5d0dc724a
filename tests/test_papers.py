"""What a paper on C-MAPSS needs."""

import json
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import SMALL, TINY, recipe, run, tiny_data, train, write_nasa_files
from pytest import approx

from lightning_rul import CMAPSSDataModule, DualTaskModule, Predictor, read_curves
from lightning_rul.backbones import BookNetwork, PooledMLP
from lightning_rul.errors import UserError
from lightning_rul.fleet.fingerprints import Checksum
from lightning_rul.model.checkpoint import Checkpoint


@pytest.fixture
def files(tmp_path):
    """Two subsets, of which the second has other machines."""
    folder = write_nasa_files(write_nasa_files(tmp_path / "files"), "FD003", units=10)
    for part in ("train", "test"):
        path = folder / f"{part}_FD003.txt"
        rows = pd.read_csv(path, sep=r"\s+", header=None)
        rows.iloc[:, 5:] *= 1.001
        rows.to_csv(path, sep=" ", header=False, index=False)
    return folder


def scores_of(command):
    run(f"{command} --output scores.json")
    return json.loads(Path("scores.json").read_text())


def test_without_validation_every_unit_trains_a_single_network(refused, capsys):
    run(f"fit {TINY} --data.val_fraction 0 --model.backbone PooledMLP")
    assert "12 train, 0 validate" in capsys.readouterr().out
    best = Checkpoint.read("runs")
    assert (best.step, len(best.provenance.training)) == (20, 12 * len(Checksum))
    assert "val/rmse" not in read_curves("runs/simulated_0")
    assert "none can validate" in refused("validate --ckpt_path runs")
    assert scores_of("test --ckpt_path runs")["test/rmse"] < 60
    notes = Predictor.load("runs").predict(tiny_data().report_table())["note"]
    assert notes.str.contains("calibration lives, and there were 0").all()
    run("report --ckpt_path runs --output report.html")
    run("fit --ckpt_path runs --trainer.max_epochs 3")


def test_an_ensemble_that_holds_no_unit_out_still_validates_out_of_fold():
    assert train(tiny_data(val_fraction=0)).logger.points == train().logger.points


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("--trainer.max_epochs -1", "Set max_epochs"),
        ("--trainer.callbacks+ EarlyStopping --trainer.callbacks.monitor val/loss", "no val/loss"),
    ],
)
def test_nothing_waits_for_a_validation_that_never_comes(settings, message, refused):
    assert message in refused(f"fit {TINY} --data.val_fraction 0 --model.backbone TCN {settings}")


def test_the_books_recipe_warms_up_without_validation(files):
    options = f"--config book.yaml --data.root files --data.val_fraction 0 {SMALL}"
    run(f"fit {options} --model.backbone PooledMLP --model.scheduler.warmup_epochs 2")
    (group,) = Checkpoint.read("runs").content["optimizer_states"][0]["param_groups"]
    assert group["lr"] == approx(1e-3)


def test_several_subsets_train_as_one_fleet_and_are_tested_apart_or_together(files):
    run(f"fit --config amnl.yaml --data.root files --data.subset '[FD001, FD003]' {SMALL}")
    assert len(Checkpoint.read("runs/FD001_FD003_0").provenance.training) == 18 * len(Checksum)
    both, first, second = (
        scores_of(f"test --ckpt_path runs --data.subset {subset}")["test/mae"]
        for subset in ("FD001+FD003", "FD001", "FD003")
    )
    assert both == approx((8 * first + 10 * second) / 18, rel=1e-5)


def test_one_of_several_subsets_validates_only_on_units_that_were_held_out(files):
    both = CMAPSSDataModule("FD001+FD003", files, val_fraction=0.5, steps_per_epoch=1)
    model = train(both, DualTaskModule(PooledMLP), max_epochs=1).lightning_module
    held_out = {both.fleet.units[life] for life in both.split.validation}
    one = CMAPSSDataModule("FD003", files, val_fraction=0.5)
    validating = one.split_for(model.data_request).validation
    assert {f"FD003/{one.fleet.units[life]}" for life in validating} <= held_out


@pytest.mark.parametrize("subset", [[], ["FD001", "FD001"], "FD001+"])
def test_a_wrong_list_of_subsets_is_refused(subset):
    with pytest.raises(UserError, match="each once"):
        CMAPSSDataModule(subset)


def test_the_usual_protocol_is_a_window_of_14_sensors_from_minus_1_to_1(files):
    options = "--config book.yaml --config usual_protocol.yaml --data.root files"
    data = recipe(f"{options} --data.conditions 1").build().data
    preprocessor = data.default_request.preprocessor
    raw = data.fleet.column(data.spec.sensors)
    expected = 2 * (raw - raw.amin(0)) / (raw.amax(0) - raw.amin(0)) - 1
    torch.testing.assert_close(
        preprocessor.prepare_fleet(data.fleet, 30).fleet.readings, expected, atol=1e-3, rtol=0
    )
    assert next(iter(data.train_dataloader())).windows.shape == (256, 30, 14)


def test_a_transfer_matrix_holds_what_test_gives(files, capsys):
    plan = {"subsets": ["FD001"], "test_on": ["FD001", "FD003"], "seeds": [0]}
    Path("own.yaml").write_text(json.dumps(plan))
    options = "--data.root files --data.val_fraction 0 --model.backbone PooledMLP"
    run(f"study --config own.yaml --output out {options} {SMALL}")
    assert "on FD003" in capsys.readouterr().out
    found = pd.read_csv("out/results.csv").set_index("metric")["value"]
    assert found["test/on/FD001/rmse"] == found["test/rmse"]
    for tag, rescale in (("on", "false"), ("rescaled_on", "true")):
        command = f"test --ckpt_path out/runs --data.subset FD003 --model.rescale {rescale}"
        rmse = scores_of(command)["test/rmse"]
        assert found[f"test/{tag}/FD003/rmse"] == approx(rmse)
        assert f"{rmse:.2f}" in Path("out/summary.md").read_text(encoding="utf-8")
    assert found["test/on/FD003/rmse"] != found["test/rescaled_on/FD003/rmse"]


def test_the_books_heads_get_features_without_dropout():
    network = BookNetwork(3, dropout=0.9)
    inputs = []
    network.dense[6].register_forward_hook(lambda _, __, output: inputs.append(output.relu()))
    assert network(torch.randn(8, 4, 3)).equal(inputs[0])
