"""Real processes over gloo give what one process gives."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, finish, free_port, start
from on_ranks import FITS
from pytest import approx

from lightning_rul.training.run_folder import read_curves

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]


@pytest.fixture(scope="module")
def results(tiny_run, tmp_path_factory):
    found = {}
    script = Path(__file__).with_name("on_ranks.py")
    for ranks in (1, 2, 3):
        output = tmp_path_factory.mktemp("ranks") / "results.json"
        launcher = (
            [*TORCHRUN, f"--master-port={free_port()}", f"--nproc-per-node={ranks}"]
            if ranks > 1
            else [sys.executable]
        )
        finish(start(f"{script} {tiny_run} {output}", launcher))
        found[ranks] = json.loads(output.read_text())
    return found


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("fit", FITS)
def test_every_logged_curve_is_that_of_one_rank(results, fit, ranks):
    one = results[1][fit]
    many = results[ranks][fit]
    assert many.keys() == one.keys()
    for tag in one:
        if tag.startswith(("train/", "grad_tail/", "overshoot/", "task_grad/")) or tag in (
            "val/rmse",
            "val/loss",
        ):
            assert np.array(many[tag]) == approx(np.array(one[tag]), rel=1e-4, abs=1e-5), tag


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("engines", ["seven", "one", "one by one"])
def test_metrics_are_those_of_one_rank(results, engines, ranks):
    assert results[ranks][engines] == approx(results[1][engines], rel=1e-5)


def test_diagnostics_add_no_collective_call_to_a_step(results):
    during_steps, in_all = results[2]["collectives"]
    assert during_steps == 0 < in_all


def test_two_devices_make_one_folder_and_one_set_of_lines(tiny_run):
    output = finish(start(f"fit {TINY} --trainer.devices 2"))
    assert [output.count(text) for text in ("2 x cpu", "epoch 2, val/rmse", "Next:")] == [1, 1, 1]
    assert "warn" not in output.lower()
    assert [path.name for path in Path("runs").iterdir()] == ["simulated_0"]
    assert read_curves("runs/simulated_0")["train/loss"].tolist() == approx(
        read_curves(tiny_run)["train/loss"].tolist(), rel=1e-4
    )
    assert (
        finish(start("test --ckpt_path runs --trainer.devices 2 --output metrics.json")).count(
            "test/mae"
        )
        == 1
    )
    assert len(read_curves("runs/simulated_0")["test/rmse"]) == 1


def test_two_nodes_under_torchrun_follow_one_rank(tiny_run):
    launcher = [*TORCHRUN, f"--master-port={free_port()}", "--nnodes=2"]
    nodes = [
        start(f"--node-rank {rank} -m lightning_rul fit {TINY} --trainer.num_nodes 2", launcher)
        for rank in range(2)
    ]
    assert ["Next:" in finish(node) for node in nodes] == [True, False]
    assert [path.name for path in Path("runs").iterdir()] == ["simulated_0"]
    assert read_curves("runs/simulated_0")["train/loss"].tolist() == approx(
        read_curves(tiny_run)["train/loss"].tolist(), rel=1e-4
    )


def test_when_one_rank_fails_the_job_ends_with_its_error():
    Path("failing.py").write_text(
        "import pytorch_lightning as pl\n"
        "class Fail(pl.Callback):\n"
        "    def on_train_batch_start(self, trainer, *_):\n"
        "        assert (trainer.global_rank, trainer.global_step) != (1, 13), 'rank 1 broke'\n"
    )
    process = start(f"fit {TINY} --trainer.devices 2 --trainer.callbacks+ failing.Fail")
    assert "rank 1 broke" in process.communicate(timeout=300)[0]
    assert process.returncode
    assert Path("runs/simulated_0/checkpoints/last.ckpt").exists()
