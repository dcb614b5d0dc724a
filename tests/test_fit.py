"""The typed `fit`, its run folder, and what a model and a data module leave of each other."""

import shutil
import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
from helpers import (
    PAUSE,
    TINY,
    assert_identical,
    finish,
    run,
    start,
    tiny_data,
    train,
    trainer,
    wait_for,
    weights,
)

from lightning_rul import DualTaskModule, fit, read_curves
from lightning_rul.model.checkpoint import Checkpoint

OPTIONS = {"max_epochs": 2, "accelerator": "cpu"}
# In a process of its own, which no test has set up.
SETTINGS_OF_THE_PROCESS = """
import gc, logging, os, pytorch_lightning as pl, torch
del os.environ["OMP_NUM_THREADS"]
torch.set_num_threads(2)
from lightning_rul import DualTaskModule, Predictor, SimulatedDataModule, fit

def settings():
    level = logging.getLogger("pytorch_lightning").level
    return torch.get_num_threads(), gc.isenabled(), gc.get_freeze_count(), level

before = settings()
seen = set()
watch = pl.callbacks.LambdaCallback(on_train_batch_start=lambda *_: seen.add(settings()))
data = SimulatedDataModule(units=5, steps_per_epoch=2)
result = fit(DualTaskModule(), data, {"max_epochs": 1, "accelerator": "cpu"}, callbacks=[watch])
Predictor.load(result.folder).predict(data.report_table())
assert seen == {before} == {settings()}, seen
"""


def test_fit_from_python_gives_the_commands_model_and_resumes(tiny_run):
    pl.seed_everything(0)
    result = fit(DualTaskModule(), tiny_data(), OPTIONS)
    assert result.folder.resolve() == Path("runs/simulated_0").resolve()
    assert_identical(weights(result.best_checkpoint), weights(tiny_run / "checkpoints/best.ckpt"))
    curve = read_curves(result.folder)["val/rmse"]
    assert result.best_scores["val/rmse"] == pytest.approx(curve.min())

    fit(DualTaskModule(), tiny_data(), OPTIONS | {"max_epochs": 3}, resume="runs")
    assert list(read_curves(result.folder)["train/loss"].index) == list(range(30))


def test_a_program_that_imports_the_package_keeps_its_settings():
    Path("program.py").write_text(SETTINGS_OF_THE_PROCESS)
    finish(start("program.py", [sys.executable]))


@pytest.mark.parametrize("kept", ["best.ckpt", "last.ckpt"])
def test_a_named_run_is_not_overwritten(kept, tiny_run, refused):
    checkpoints = Path(shutil.copytree(tiny_run, "runs/mine"), "checkpoints")
    (other,) = set(checkpoints.iterdir()) - {checkpoints / kept}
    other.unlink()
    assert "holds a run" in refused(f"fit {TINY} --run_name mine")
    assert "holds a run" in refused(f"fit --ckpt_path {tiny_run} --run_name mine")
    assert Path("runs/mine/config.yaml").read_text() == (tiny_run / "config.yaml").read_text()


def test_a_run_that_died_between_its_first_two_saves_resumes():
    run(f"fit {TINY} --run_name mine --trainer.max_epochs 1")
    Path("runs/mine/checkpoints/last.ckpt").unlink()
    run("fit --ckpt_path runs/mine --trainer.max_epochs 2")
    assert list(read_curves("runs/mine")["train/loss"].index) == list(range(20))


@pytest.mark.parametrize(
    ("step", "second"),
    [(5, f"{TINY} --run_name mine --seed_everything 1"), (15, "--ckpt_path runs --trust true")],
    ids=["by name, before any checkpoint", "by a resume"],
)
def test_a_second_fit_stays_out_of_a_live_runs_folder_until_that_dies(step, second, refused):
    Path("pause.py").write_text(PAUSE)
    pause = f"--trainer.callbacks+ pause.Pause --trainer.callbacks.step {step}"
    first = start(f"fit {TINY} --run_name mine {pause}")
    try:
        wait_for(lambda: Path("paused").exists() or first.poll() is not None)
        files = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*.yaml")}
        assert "Another fit is writing to" in refused(f"fit {second}")
        assert {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*.yaml")} == files
    finally:
        first.kill()
        first.communicate()
    run(f"fit {second}")
    assert list(read_curves("runs/mine")["train/loss"].index) == list(range(20))


def test_a_model_under_another_seed_stores_the_lifetimes_of_its_own_training_units():
    train(tiny_data(val_fraction=0.2)).save_checkpoint("first.ckpt")
    data = tiny_data(val_fraction=0.2, seed=1)
    data.summary()  # whatever it has worked out for itself must not reach the model
    train(data, DualTaskModule(), ckpt_path="first.ckpt", max_epochs=3).save_checkpoint("m.ckpt")
    trained = tiny_data(val_fraction=0.2, seed=0).split.training
    assert trained.tolist() != data.split.training.tolist()
    survival = Checkpoint.read("m.ckpt").provenance.survival
    assert survival.ages == sorted(set(data.fleet.end[trained].tolist()))


def test_a_model_leaves_a_data_module_as_it_found_it(tiny_run):
    used = tiny_data(seed=1)
    trainer().validate(DualTaskModule(pretrained=tiny_run), used, verbose=False)
    after_use, fresh = (train(data).logger.points for data in (used, tiny_data(seed=1)))
    assert after_use == fresh


def test_a_model_in_memory_is_never_validated_on_units_that_trained_it():
    done = train(tiny_data(seed=0))
    again = trainer().validate(done.lightning_module, tiny_data(seed=1), verbose=False)
    assert again[0]["val/rmse"] == done.logger.values("val/rmse")[-1]
