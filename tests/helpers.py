"""Small runs that the tests share."""

import os
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch
from pytorch_lightning.loggers import Logger

from lightning_rul import DualTaskModule, Fleet, SimulatedDataModule
from lightning_rul.cli import main
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.recipes.options import read_options
from lightning_rul.recipes.recipe import Recipe

PROGRAM = [sys.executable, "-m", "lightning_rul"]
SMALL = (
    "--data.batch_size 32 --data.steps_per_epoch 10 --trainer.max_epochs 2 "
    "--trainer.accelerator cpu"
)
TINY = f"--config demo.yaml --data.units 12 --data.test_units 7 {SMALL}"
# Makes a run wait at one step, once, so that a signal finds it there on a machine of any speed.
PAUSE = """
import pathlib, signal, time, pytorch_lightning as pl

class Pause(pl.Callback):
    def __init__(self, step: int = 125):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        due = trainer.global_step == self.step and trainer.is_global_zero
        if due and not pathlib.Path("paused").exists():
            # A background job inherits this signal as ignored.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            trainer.logger.save()
            pathlib.Path("paused").touch()
            while not trainer.received_sigterm:
                time.sleep(0.01)
"""


def run(command):
    main(shlex.split(command))


def recipe(options):
    return Recipe.read(read_options(shlex.split(options)))


def tiny_data(**settings):
    return SimulatedDataModule(
        **{"units": 12, "test_units": 7, "batch_size": 32, "steps_per_epoch": 10, "seed": 0}
        | settings
    )


def ramps(*lengths, **columns):
    """Lives whose reading `left` is their RUL."""
    table = pd.concat(
        pd.DataFrame({"unit": u, "age": range(n), "left": range(n)[::-1]})
        for u, n in enumerate(lengths)
    )
    return Fleet.from_rows(
        table["unit"], table["age"], table[["left"]].assign(**columns)
    ).failing_after()


class Recorder(Logger):
    """Keeps each logged (step, value) by tag."""

    name = "recorder"
    version = 0

    def __init__(self):
        super().__init__()
        self.points = {}

    def log_hyperparams(self, *_, **__):
        pass

    def log_metrics(self, metrics, step=None):
        for tag, value in metrics.items():
            self.points.setdefault(tag, []).append((step, value))

    def values(self, tag):
        return [value for _, value in self.points[tag]]


def trainer(**settings):
    quiet = {
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_checkpointing": False,
    }
    defaults = {
        "max_epochs": 2,
        "accelerator": "cpu",
        "devices": 1,
        "logger": Recorder(),
        "log_every_n_steps": 1,
    }
    return pl.Trainer(**quiet | defaults | {"num_sanity_val_steps": 0} | settings)


def train(data=None, model=None, ckpt_path=None, **settings):
    """A plain trainer after its fit; the model is its `lightning_module`."""
    torch.manual_seed(0)
    result = trainer(**settings)
    result.fit(model or DualTaskModule(), datamodule=data or tiny_data(), ckpt_path=ckpt_path)
    return result


class SaveEachEpoch(pl.callbacks.Checkpoint):
    def __init__(self, folder):
        self.folder = Path(folder)

    def on_train_epoch_end(self, trainer, _):
        trainer.save_checkpoint(self.folder / f"{trainer.current_epoch}.ckpt", weights_only=False)


def weights(checkpoint):
    return torch.load(checkpoint, weights_only=True)["state_dict"]


def altered(run_folder, change):
    """The name of a copy of a run's last checkpoint, with a `change` to this package's entry."""
    content = torch.load(run_folder / "checkpoints/last.ckpt", weights_only=True)
    change(content["lightning_rul"])
    torch.save(content, "altered.ckpt")
    return "altered.ckpt"


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)


def assert_safe(scores):
    """A table of benchmarks/faults.py is seldom late, and not by giving up."""
    # Where most sensors are wrong at once, the limits are missed, as docs/results.md says.
    scores = scores.query("case not in ('all always 20% low', '10 sensors stuck for 60 rows')")
    assert scores.query("late > 0.15").empty, scores.query("late > 0.15")
    assert scores.query("`healthy low` < 25").empty, scores.query("`healthy low` < 25")
    covered = scores.reset_index().set_index("case")["coverage"]
    covered = covered.filter(regex="first 5 rows|renumbered|denser|gap|1970")
    assert covered.min() >= 0.85, covered


def write_nasa_files(folder, subset="FD001", units=8):
    """Simulated machines in NASA's layout. The first test engine has 5 cycles."""
    folder.mkdir(exist_ok=True)
    for part, seed in (("train", 0), ("test", 1)):
        table = simulate_fleet(units, seed)
        if part == "test":
            table = table[table["cycle"] <= np.where(table["unit"] == 1, 5, 60 + table["unit"])]
            np.savetxt(folder / f"RUL_{subset}.txt", table.groupby("unit")["rul"].last(), "%d")
        sensors = np.tile(table.iloc[:, 5:], 3)[:, :21]
        rows = np.column_stack(
            [table[["unit", "cycle", "load", "speed"]], np.full(len(table), 100), sensors]
        )
        np.savetxt(
            folder / f"{part}_{subset}.txt", rows, ["%d", "%d", *["%.4f"] * 24], newline="  \n"
        )
    return folder


def write_bearing(folder, snapshots, seed=0, samples=256):
    """A bearing in FEMTO's layout, whose vibration grows. The result is [snapshots, samples, 2]."""
    folder = Path(folder)
    folder.mkdir(parents=True)
    random = np.random.default_rng(seed)
    level = np.linspace(0.5, 1.5, snapshots) ** 2 * random.uniform(0.8, 1.2, snapshots)
    signals = (level[:, None, None] * random.normal(size=(snapshots, samples, 2))).round(3)
    for index, signal in enumerate(signals):
        # Each passes a whole second, and the first a whole hour.
        seconds = 9 * 3600 - 0.005 + 10 * index + np.arange(samples) / 25600
        clock = [seconds // 3600, seconds // 60 % 60, seconds // 1 % 60, seconds % 1 * 1e6]
        rows = np.column_stack([*clock, signal])
        np.savetxt(folder / f"acc_{index + 1:05}.csv", rows, "%.5g", ",")
    (folder / "temp_00001.csv").write_text("08;41;21;6;207.924\n" * 600)
    return signals


def start(arguments, program=PROGRAM, **environment):
    """The program in a process group of its own, with all its output in one pipe."""
    return subprocess.Popen(
        [*program, *shlex.split(arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, status=0):
    output = process.communicate(timeout=400)[0]
    assert process.returncode == status, output
    return output


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the awaited event never came"
        time.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def assert_same_lives(data, expected, what=""):
    """Two data modules have the same fleet."""
    found, wanted = data.fleet, expected.fleet
    assert (found.units, found.columns) == (wanted.units, wanted.columns), what
    for field in ("lengths", "end", "failed", "age", "readings"):
        torch.testing.assert_close(
            getattr(found, field), getattr(wanted, field), equal_nan=True, msg=f"{field} {what}"
        )
