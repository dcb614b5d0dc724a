"""Lightning's own callbacks work beside this package's."""

import sys
from pathlib import Path

import pytest
import pytorch_lightning as pl
from helpers import TINY, assert_identical, finish, run, start, tiny_data, weights
from pytorch_lightning.callbacks import ModelCheckpoint, RichProgressBar, TQDMProgressBar

from lightning_rul import DualTaskModule, fit
from lightning_rul.errors import UserError
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.training.evaluate import evaluate

OPTIONS = {"max_epochs": 2, "accelerator": "cpu"}
# ddp_fork is ddp_spawn without the time for each rank's imports.
SPAWNED = """
from lightning_rul import DualTaskModule, SimulatedDataModule, fit, read_curves

if __name__ == "__main__":
    model, data = DualTaskModule(diagnostics=False), SimulatedDataModule(units=8, steps_per_epoch=5)
    options = {"max_epochs": 2, "accelerator": "cpu", "devices": 2, "strategy": "ddp_fork"}
    result = fit(model, data, options)
    curve = read_curves(result.folder)["val/rmse"]
    assert abs(result.best_scores["val/rmse"] - curve.min()) < 1e-4
    assert result.best_epoch == curve.argmin()
"""


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize(
    ("bar", "shown"), [("TQDMProgressBar", "Epoch 1: 100%"), ("RichProgressBar", "Epoch 1/1")]
)
def test_the_command_takes_a_checkpoint_a_summary_and_a_bar(bar, shown, tiny_run, capsys):
    names = ("ModelCheckpoint", "ModelSummary", bar)
    run(f"fit {TINY} " + " ".join(f"--trainer.callbacks+ {name}" for name in names))
    printed = "".join(capsys.readouterr())
    assert shown in printed
    assert "epoch 2, val/rmse" not in printed  # the line of this package's bar
    folder = Path("runs/simulated_0/checkpoints")
    assert names_in(folder) == ["best.ckpt", "epoch=1-step=20.ckpt", "last.ckpt"]
    for name in ("last.ckpt", "epoch=1-step=20.ckpt"):
        assert_identical(weights(folder / name), weights(tiny_run / "checkpoints/last.ckpt"))

    run(f"fit --ckpt_path {folder}/epoch=1-step=20.ckpt --trust true --trainer.max_epochs 3")
    assert "epoch=2-step=30.ckpt" in names_in(folder)
    assert names_in("runs") == ["simulated_0"]


@pytest.mark.parametrize("dirpath", [None, "runs/mine/checkpoints"])
def test_a_users_best_and_last_leave_the_runs_alone(dirpath, tiny_run):
    worst = ModelCheckpoint(dirpath, "best", monitor="val/rmse", mode="max", save_last=True)
    options = OPTIONS | {"logger": False}
    pl.seed_everything(0)
    result = fit(DualTaskModule(), tiny_data(), options, run_name="mine", callbacks=[worst])
    folder = result.best_checkpoint.parent
    assert names_in(folder) == ["best-own.ckpt", "best.ckpt", "last-own.ckpt", "last.ckpt"]
    for name in ("best.ckpt", "last.ckpt"):
        assert_identical(weights(folder / name), weights(tiny_run / "checkpoints" / name))


@pytest.mark.parametrize("bar", [TQDMProgressBar, RichProgressBar])
def test_the_options_of_a_fit_also_serve_to_evaluate_as_in_a_study(bar):
    model = DualTaskModule(diagnostics=False)
    options = OPTIONS | {"callbacks": [ModelCheckpoint("elsewhere", "best"), bar()]}
    best = Checkpoint.read(fit(model, tiny_data(), options).best_checkpoint)
    evaluate(model, best, tiny_data(), "validate", options)
    evaluate(model, best, tiny_data(), "test", options)
    assert "test/rmse" in model.scores
    assert names_in("elsewhere") == ["best.ckpt"]


def test_a_callback_that_is_also_turned_off_is_refused():
    options = OPTIONS | {"enable_checkpointing": False}
    with pytest.raises(UserError, match="enable_checkpointing"):
        fit(DualTaskModule(), tiny_data(), options, callbacks=[ModelCheckpoint()])


def test_a_fit_on_spawned_ranks_knows_its_best_epoch():
    Path("program.py").write_text(SPAWNED)
    finish(start("program.py", [sys.executable]))
