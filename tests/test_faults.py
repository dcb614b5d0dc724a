"""Nothing is lost when a job dies."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import PAUSE, TINY, assert_identical, finish, run, start, wait_for, weights
from pytest import approx

from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.training.run_folder import new_folder, read_curves

LONG = f"{TINY} --data.steps_per_epoch 70 --trainer.max_epochs 4"
LAST = "checkpoints/last.ckpt"
TWO_CPUS = "--config multi_gpu.yaml --trainer.accelerator cpu --trainer.devices 2"
# The sleep stands for NCCL, which does not notice that a peer has gone.
BLOCK = """
import atexit, os, pathlib, signal, time, pytorch_lightning as pl

def fail():
    raise RuntimeError("rank 0 broke")

class Block(pl.Callback):
    def on_train_batch_start(self, trainer, *_):
        if not trainer.is_global_zero:
            pathlib.Path("blocked").touch()
            time.sleep(600)
        while not pathlib.Path("blocked").exists():
            time.sleep(0.01)
        atexit.register(trainer.strategy.launcher.procs[0].wait)  # as closing NCCL can
        ENDING

    on_test_batch_start = on_train_batch_start
"""


def paused(arguments):
    Path("pause.py").write_text(PAUSE)
    process = start(f"fit {arguments} --trainer.callbacks+ pause.Pause")
    wait_for(lambda: Path("paused").exists() or process.poll() is not None)
    return process


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    root = tmp_path_factory.mktemp("unbroken")
    run(f"fit {LONG} --model.backbone.dropout 0.1 --trainer.default_root_dir {root}")
    return root / "simulated_0"


@pytest.mark.parametrize(
    ("number", "status", "logged"),
    [(signal.SIGKILL, -9, 100), (signal.SIGTERM, 143, 126), (signal.SIGINT, 1, 125)],
)
def test_a_stopped_run_resumes_to_the_same_weights_and_one_whole_curve(
    unbroken, number, status, logged
):
    process = paused(f"{LONG} --model.backbone.dropout 0.1")
    folder = Path("runs/simulated_0")
    process.send_signal(number)
    assert "Traceback" not in finish(process, status)
    assert list(read_curves(folder)["train/loss"].index) == list(range(logged))
    assert Checkpoint.read(folder / LAST).step == 70
    run(f"fit --ckpt_path {folder / LAST} --trust true")
    for name in (LAST, "checkpoints/best.ckpt"):
        assert_identical(weights(folder / name), weights(unbroken / name))
    resumed = read_curves(folder)
    expected = read_curves(unbroken)
    assert all(resumed[tag].equals(expected[tag]) for tag in expected)


def test_sigterm_ends_every_rank():
    process = paused(f"{LONG} --trainer.devices 2")
    process.terminate()
    finish(process, -signal.SIGTERM)  # returns once no rank holds the pipe
    assert Checkpoint.read("runs", "last.ckpt").step == 70


@pytest.mark.parametrize(
    ("command", "ending", "status"),
    [
        ("fit", "os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("fit", "fail()", 1),
        ("test", "os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
    ],
    ids=["SIGKILL", "error", "SIGTERM"],
)
def test_a_blocked_rank_ends_with_the_first(command, ending, status, tiny_run):
    Path("block.py").write_text(BLOCK.replace("ENDING", ending))
    source = TINY if command == "fit" else f"--ckpt_path {tiny_run}"
    process = start(f"{command} {source} {TWO_CPUS} --trainer.callbacks+ block.Block")
    wait_for(lambda: Path("blocked").exists() or process.poll() is not None)
    try:
        output = process.communicate(timeout=30)[0]  # returns once no rank holds the pipe
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert Path("blocked").exists(), output
    # Lightning's watch over its ranks may find them killed before the first has left.
    assert process.returncode in (status, -signal.SIGKILL), output
    assert ("rank 0 broke" in output) == (ending == "fail()")


def test_a_full_disk_ends_the_run_and_leaves_what_was_written(tiny_run):
    shutil.copytree(tiny_run, "run")
    limit = (
        "import resource; from lightning_rul.cli import main; resource.setrlimit(1, "
        "(100_000,) * 2); main()"
    )
    output = finish(
        start(f"fit --ckpt_path run/{LAST} --trainer.max_epochs 3", [sys.executable, "-Bc", limit]),
        1,
    )
    assert "File too large" in output
    assert "Traceback" not in output
    assert sorted(os.listdir("run/checkpoints")) == ["best.ckpt", "last.ckpt"]
    assert Path("run", LAST).read_bytes() == (tiny_run / LAST).read_bytes()
    assert len(read_curves("run")["train/loss"]) == 30


def test_runs_that_start_together_get_a_folder_each():
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(new_folder, [Path("runs")] * 64, ["FD001"] * 64))) == 64


@pytest.mark.slurm
def test_the_sbatch_script_survives_a_requeue_on_two_nodes(tmp_path):
    def slurm(*command):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        return subprocess.run(
            command, env=os.environ | {"PATH": path}, capture_output=True, text=True, check=True
        ).stdout.strip()

    Path("pause.py").write_text(PAUSE)
    script = Path(__file__).parents[1] / "scripts/fit.sbatch"
    job = slurm(
        "sbatch", "--parsable", script, *LONG.split(), "--trainer.callbacks+", "pause.Pause"
    )

    def ended():
        return not slurm("squeue", "--noheader", "--jobs", job)

    wait_for(lambda: Path("paused").exists() or ended())
    slurm("scancel", "--batch", "--signal=USR1", job)  # what SLURM sends before the time limit
    wait_for(ended)
    log = Path(f"slurm-{job}.out").read_text()
    folder = Path(f"runs/slurm_{job}")
    assert all(
        text in slurm("scontrol", "show", "job", job)
        for text in ("JobState=COMPLETED", "Restarts=1")
    ), log
    assert [log.count(text) for text in ("2 x cpu", "epoch 1,", "epoch 4,", "Next:")] == [
        2,
        1,
        1,
        1,
    ]
    assert list(Path("runs").iterdir()) == [folder]
    run(f"fit {LONG} --trainer.default_root_dir one")
    curve = read_curves(folder)["train/loss"]
    assert list(curve.index) == list(range(280))
    assert curve.tolist() == approx(read_curves("one/simulated_0")["train/loss"].tolist(), rel=1e-3)
    job = slurm(
        "sbatch",
        "--parsable",
        script,
        "--ckpt_path",
        folder,
        "--trust=true",
        "--trainer.max_epochs=5",
    )
    wait_for(ended)
    assert list(Path("runs").iterdir()) == [folder]
    assert list(read_curves(folder)["train/loss"].index) == list(range(350))
