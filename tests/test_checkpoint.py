import io
import os
import shutil
import signal
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import (
    SMALL,
    TINY,
    altered,
    assert_identical,
    finish,
    run,
    start,
    tiny_data,
    train,
    trainer,
    weights,
)
from pytorch_lightning.plugins import AsyncCheckpointIO
from torch.utils.serialization import config as serialization

from lightning_rul import DualTaskModule, Predictor, SimulatedDataModule
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.model.checkpoint import FORMAT, Checkpoint

DIE_WHILE_SAVING = """
import os, pathlib, signal
from lightning_rul.training.checkpoint_io import AtomicCheckpointIO

def write_half(path, content):
    with path.open("wb") as file:
        file.write(content[:100])
    os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.write_bytes = write_half
AtomicCheckpointIO().save_checkpoint({"step": 2}, "model.ckpt")
"""


def test_a_later_format_a_cut_file_and_a_strangers_file_are_named(tiny_run, refused):
    assert "Upgrade" in refused(
        f"test --ckpt_path {altered(tiny_run, lambda own: own.update(format=FORMAT + 1))}"
    )
    Path("cut.ckpt").write_bytes(Path("altered.ckpt").read_bytes()[:9999])
    assert "cut short" in refused("test --ckpt_path cut.ckpt")
    torch.save({"state_dict": {}}, "other.ckpt")
    assert "not from lightning-rul" in refused("test --ckpt_path other.ckpt")


def test_a_checkpoint_predicts_without_its_folder_or_its_data(pumps):
    simulate_fleet(6).to_csv("pumps.csv", index=False)
    run(f"fit --config fleet.yaml --data.table pumps.csv {SMALL}")
    expected = Predictor.load("runs").predict(pumps)
    shutil.copy("runs/pumps_0/checkpoints/best.ckpt", "alone.ckpt")
    shutil.rmtree("runs")
    Path("pumps.csv").unlink()
    pd.testing.assert_frame_equal(Predictor.load("alone.ckpt").predict(pumps), expected)


def test_a_checkpoint_with_any_stretch_zeroed_is_refused_or_unchanged(tiny_run):
    whole = (tiny_run / "checkpoints/best.ckpt").read_bytes()
    expected = Checkpoint.read(tiny_run).content["state_dict"]
    starts = range(0, len(whole), 4096)
    refusals = 0
    for start_byte in starts:
        stop = min(start_byte + 4096, len(whole))
        Path("m.ckpt").write_bytes(whole[:start_byte] + bytes(stop - start_byte) + whole[stop:])
        try:
            assert_identical(Checkpoint.read("m.ckpt").content["state_dict"], expected)
        except UserError:
            refusals += 1
    assert refusals > 0.9 * len(starts)


@pytest.fixture
def damaged(tiny_run):
    """A checkpoint with one bit of one weight flipped."""
    path = tiny_run / "checkpoints/last.ckpt"
    content = bytearray(path.read_bytes())
    weight = weights(path)["network.backbone.sensor_weight"].numpy().tobytes()
    content[content.index(weight)] ^= 1
    Path("damaged.ckpt").write_bytes(content)
    return "damaged.ckpt"


@pytest.mark.parametrize(
    "command",
    [
        "predict --input rows.csv --output rul.csv --ckpt_path",
        "report --output report.html --ckpt_path",
        "export --output model.onnx --ckpt_path",
        "test --ckpt_path",
        "fit --trust true --ckpt_path",
        f"fit {TINY} --model.pretrained",
    ],
)
def test_every_command_refuses_a_damaged_checkpoint(command, damaged, refused):
    assert "damaged.ckpt is damaged" in refused(f"{command} {damaged}")


@pytest.mark.parametrize(
    "load",
    [
        Predictor.load,
        DualTaskModule.load_from_checkpoint,
        lambda path: DualTaskModule.load_from_checkpoint(io.BytesIO(Path(path).read_bytes())),
        SimulatedDataModule.load_from_checkpoint,
        lambda path: train(ckpt_path=path),
        lambda path: train(ckpt_path=path, plugins=[AsyncCheckpointIO()]),
        lambda path: trainer().test(DualTaskModule(), tiny_data(), ckpt_path=path),
    ],
)
def test_python_refuses_a_damaged_checkpoint(load, damaged):
    with pytest.raises(UserError, match="checksum"):
        load(damaged)


def test_a_program_that_turned_checksums_off_still_writes_them():
    with serialization.patch("save.compute_crc32", False):
        train(max_steps=1).save_checkpoint("model.ckpt")
    assert Checkpoint.read("model.ckpt").step == 1


@pytest.mark.parametrize("error", [PermissionError(13, "denied"), OSError(28, "no space")])
def test_a_failed_save_raises_and_leaves_the_earlier_file(error, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise error

    done = train(max_steps=1)
    done.save_checkpoint("model.ckpt")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(type(error)):
        done.save_checkpoint("model.ckpt")
    assert Checkpoint.read("model.ckpt").step == 1
    assert os.listdir() == ["model.ckpt"]


def test_a_kill_in_the_middle_of_a_save_leaves_the_earlier_checkpoint(tiny_run):
    before = Path(shutil.copy(tiny_run / "checkpoints/last.ckpt", "model.ckpt")).read_bytes()
    Path("die.py").write_text(DIE_WHILE_SAVING)
    finish(start("die.py", [sys.executable]), -signal.SIGKILL)
    assert Path("model.ckpt").read_bytes() == before
