"""What users stored with a release opens whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import altered, recipe, run, tiny_data, train
from pytest import approx

from lightning_rul import DualTaskModule, Predictor, read_curves
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.study import Results
from lightning_rul.study.output import write_results
from lightning_rul.study.results import read_result

SAMPLES = Path(__file__).parent / "formats"
MODELS = {
    "run": "machines.csv",
    "table": "pumps_today.csv",
    "lstm": "machines.csv",
    "layers.ckpt": "machines.csv",
}
RUN_FOLDERS = ["run", "table", "lstm"]


@pytest.fixture(autouse=True)
def _copy_of_the_samples(tmp_path):
    shutil.copytree(SAMPLES / "5943ee5", tmp_path, dirs_exist_ok=True)


def content(checkpoint):
    return torch.load(checkpoint, weights_only=True)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_predicts_as_it_did(model):
    run(f"predict --ckpt_path {model} --input {MODELS[model]} --output now.csv --every_cycle true")
    expected = pd.read_csv(f"predicted/{Path(model).stem}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "texts"),
    [
        ("run", ["7 of 7 units are running", "Gradient tail"]),
        ("table", ["2 of 10 units are running", "RUL is in days", "6 that did are left out"]),
        ("lstm", ["7 of 7 units are running", "Loss"]),
        ("layers.ckpt", ["7 of 7 units are running"]),
    ],
)
def test_a_model_reports_on_its_own_data(model, texts):
    run(f"report --ckpt_path {model} --output report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert [text for text in texts if text not in page] == []


@pytest.mark.parametrize("folder", RUN_FOLDERS)
def test_a_run_validates_to_the_score_that_it_logged(folder):
    run(f"validate --ckpt_path {folder} --output scores.json")
    scores = json.loads(Path("scores.json").read_text())
    assert scores["val/rmse"] == approx(read_curves(folder)["val/rmse"].min(), rel=1e-4)


@pytest.mark.parametrize("folder", RUN_FOLDERS)
def test_a_run_carries_on_in_its_folder_without_trust(folder):
    curve_before = read_curves(folder)["train/loss"]
    before = content(f"{folder}/checkpoints/last.ckpt")
    run(f"fit --ckpt_path {folder} --trainer.max_epochs 3")
    curve = read_curves(folder)["train/loss"]
    after = content(f"{folder}/checkpoints/last.ckpt")
    assert list(curve.index) == list(range(30))
    assert curve[:20].equals(curve_before)
    assert after["optimizer_states"][0]["state"][0]["step"] == 30
    source_before, source = (each["lightning_rul"]["source"] for each in (before, after))
    assert np.array(source["survival"]) == approx(np.array(source_before.pop("survival")))
    assert (source_before["schema"].pop("new_margin"), source["schema"]["new_margins"]) == (
        None,
        {},
    )
    assert source_before.pop("schema").items() <= source["schema"].items()
    assert source_before.items() <= source.items()
    table = Predictor.load(f"{folder}/checkpoints/last.ckpt").predict(MODELS[folder], horizon=10)
    assert table["p_failure"].between(0, 1).all()


@pytest.mark.parametrize(
    "command",
    ["predict --input machines.csv --output rul.csv", "export --output m.onnx", "test"],
)
def test_format_1_asked_for_a_horizon_says_to_train_again(command, refused):
    assert "Train again" in refused(f"{command} --ckpt_path run --horizon 30")


def test_a_limit_of_format_1_keeps_its_margin():
    stored = content("table/checkpoints/best.ckpt")
    limit = {"failed_when": "R (SOC=50%)>=1.50", "new_margin": 0.4}
    stored["lightning_rul"]["source"]["schema"] |= limit
    assert Checkpoint(stored).provenance.schema.new_margins == {"`R (SOC=50%)` >= 1.5": 0.4}


def test_format_1_exports_what_it_predicted():
    run("export --ckpt_path run --output model.onnx")
    table = pd.read_csv("machines.csv")
    inputs = {
        "unit": table["unit"].to_numpy(),
        "time": table["cycle"].to_numpy(float),
        "readings": table[Predictor.load("run").network.spec.columns].to_numpy("f4"),
    }
    ruls = onnxruntime.InferenceSession("model.onnx").run(["rul", "rul_low", "rul_high"], inputs)
    expected = pd.read_csv("predicted/run.csv")[["rul", "rul_low", "rul_high"]]
    assert np.column_stack(ruls) == approx(expected.to_numpy(), abs=1e-3)


def test_a_task_that_format_1_left_untrained_is_noted():
    checkpoint = altered(Path("run"), lambda own: own.update(untrained="health"))
    note = Predictor.load(checkpoint).predict("machines.csv")["note"][0]
    assert "the health task had no weight" in note


@pytest.mark.parametrize("folder", RUN_FOLDERS)
def test_a_runs_config_trains_its_backbone_on_its_split_again(folder):
    run(f"fit --config {folder}/config.yaml --run_name again")
    assert read_curves("again")["train/loss"].index.equals(read_curves(folder)["train/loss"].index)
    before, again = (
        content(f"{run}/checkpoints/last.ckpt")["lightning_rul"] for run in (folder, "again")
    )
    assert again["backbone"] == before["backbone"]
    assert again["source"]["validation"] == before["source"]["validation"]


def test_a_model_from_python_carries_on_there():
    data = tiny_data(window=4)
    done = train(data, DualTaskModule(), ckpt_path="layers.ckpt", max_epochs=3)
    assert [step for step, _ in done.logger.points["train/loss"]] == list(range(20, 30))


def test_a_studys_results_give_its_tables_again():
    runs = {}
    for w_max in (1, 2):
        for seed in (0, 1):
            (folder,) = Path("study/runs").glob(f"simulated_w_max={w_max}@*_seed{seed}")
            runs["simulated", f"w_max={w_max}", seed] = read_result(folder)
    write_results(Results(runs, "w_max=1", []), Path("now"))
    for name in ("results.csv", "differences.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"now/{name}"), pd.read_csv(f"study/{name}"))


@pytest.mark.parametrize(("number", "horizon"), [(1, None), (2, 30)])
def test_each_formats_first_sample_predicts_as_it_did_and_resumes(number, horizon):
    stored = SAMPLES / str(number)
    assert content(stored / "model.ckpt")["lightning_rul"]["format"] == number
    result = Predictor.load(stored / "model.ckpt").predict(SAMPLES / "1/rows.csv", horizon=horizon)
    expected = pd.read_csv(stored / "expected.csv", dtype={"unit": str})
    pd.testing.assert_frame_equal(result, expected, check_dtype=False, atol=1e-3)
    run(f"fit --ckpt_path {stored}/model.ckpt --trainer.max_epochs 3")
    assert list(read_curves("runs/simulated_0")["train/loss"].index) == list(range(20, 30))
    assert content("runs/simulated_0/checkpoints/last.ckpt")["global_step"] == 30


def test_a_released_run_that_named_a_removed_callback_resumes():
    removed = [{"class_path": "lightning_rul.callbacks.KeepMemory"}]
    checkpoint = altered(
        Path("run"), lambda own: own["config"]["trainer"].update(callbacks=removed)
    )
    run(f"fit --ckpt_path {checkpoint} --trainer.max_epochs 3")
    assert read_curves("runs/simulated_0")["train/loss"].index[-1] == 29


def test_a_released_checkpoint_loads_with_its_settings():
    model = DualTaskModule.load_from_checkpoint("run/checkpoints/last.ckpt")
    assert model.balancer.warmup_steps == 5
    assert model.balancer.average.equal(
        content("run/checkpoints/last.ckpt")["state_dict"]["balancer.average"]
    )


def test_a_released_runs_schedule_goes_on_counting_steps():
    step_lr = {"class_path": "torch.optim.lr_scheduler.StepLR", "init_args": {"step_size": 5}}
    checkpoint = altered(Path("run"), lambda own: own["config"]["model"].update(scheduler=step_lr))
    assert recipe(f"--ckpt_path {checkpoint}").build().model.scheduler_interval == "step"
