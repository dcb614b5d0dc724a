"""What TensorBoard shows of a run that several writers have logged to."""

import sys
import time
from pathlib import Path

import pytest
from helpers import finish, start, tiny_data

from lightning_rul import DualTaskModule, fit, read_curves
from lightning_rul.training.logger import RunLogger

NOW = 1_800_000_000
FIT_AND_TEST_ON_SPAWNED_RANKS = """
from lightning_rul import DualTaskModule, SimulatedDataModule, fit

if __name__ == "__main__":
    model, data = DualTaskModule(), SimulatedDataModule(units=8, steps_per_epoch=5)
    options = {"max_epochs": 1, "accelerator": "cpu", "devices": 2, "strategy": "ddp_spawn"}
    fit(model, data, options, run_name="mine").trainer.test(model, datamodule=data)
"""


def log(value, steps, first_step):
    logger = RunLogger(Path("run"), first_step)
    for step in steps:
        logger.log_metrics({"loss": value}, step)
    logger.finalize("success")


@pytest.mark.parametrize(
    "clocks",
    [[0, 0, 0], [0, -3600, -7200], [0, 1, 1], [3600, 0, 1], [0, 1, 2]],
    ids=["one second", "slow clocks", "a tie later", "a fast clock first", "in order"],
)
def test_the_latest_writer_wins_whatever_its_clock_and_host(clocks, monkeypatch):
    for number, (clock, host) in enumerate(zip(clocks, ["node9", "node2", "node10"], strict=True)):
        monkeypatch.setattr(time, "time", lambda clock=clock: NOW + clock)
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        log(number, range(2 * number, 2 * number + 3), first_step=2 * number)
    assert read_curves("run")["loss"].to_dict() == dict(enumerate([0, 0, 1, 1, 2, 2, 2]))


def test_event_files_that_are_in_order_keep_their_names(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    log(0, [0], first_step=0)
    (first,) = Path("run").iterdir()
    monkeypatch.setattr(time, "time", lambda: NOW + 1)
    log(1, [1], first_step=1)
    assert first.exists()


def test_the_trainer_of_a_finished_fit_adds_test_scores_to_its_curves():
    model, data = DualTaskModule(), tiny_data()
    result = fit(model, data, {"max_epochs": 1, "accelerator": "cpu"})
    (scores,) = result.trainer.test(model, datamodule=data, verbose=False)
    curves = read_curves(result.folder)
    assert list(curves["train/loss"].index) == list(range(10))
    assert curves["test/rmse"].tolist() == pytest.approx([scores["test/rmse"]])


def test_a_test_on_spawned_ranks_does_not_hide_the_training_curves():
    Path("program.py").write_text(FIT_AND_TEST_ON_SPAWNED_RANKS)
    finish(start("program.py", [sys.executable]))
    curves = read_curves("runs/mine")
    assert [len(curves[tag]) for tag in ("train/loss", "test/rmse")] == [5, 1]
