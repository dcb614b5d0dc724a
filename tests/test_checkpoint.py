import os
import pickle
import shutil
import signal
import sys
from pathlib import Path

import fsspec
import pandas as pd
import pytest
import torch
from helpers import finish, start, tiny_data, train, trainer
from torch import nn

from lightning_rul import DualTaskModule, Predictor
from lightning_rul.errors import UserError
from lightning_rul.model.checkpoint import FORMAT, KEY, Checkpoint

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


def altered(tiny_run, change):
    content = torch.load(tiny_run / "checkpoints/last.ckpt", weights_only=True)
    change(content[KEY])
    torch.save(content, "altered.ckpt")
    return "altered.ckpt"


class Marker:
    """Makes a folder when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_checkpoint_runs_no_code(tiny_run, refused):
    assert "unsafe" in refused(
        f"test --ckpt_path {altered(tiny_run, lambda own: own.update(extra=Marker()))}"
    )
    torch.save(Marker(), "inner.pt")
    backbone = {"name": "theirs.Net", "pickle": Path("inner.pt").read_bytes()}
    assert "--trust true" in refused(
        f"test --ckpt_path {altered(tiny_run, lambda own: own.update(backbone=backbone))}"
    )
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda own: own["data"].update(class_path="marker.Data"),
        lambda own: own["config"]["model"].update(weight_fn="marker.weight"),
        lambda own: own["config"]["model"].update(weight_fn="lightning_rul.common.files.os.getcwd"),
        lambda own: own["config"]["model"].update(weight_fn="{class_path: marker.Weight}"),
        lambda own: own["config"]["trainer"].update(callbacks=[{"class_path": "marker.Callback"}]),
    ],
)
def test_a_stored_config_imports_nothing_of_its_choice(tiny_run, refused, change):
    Path("marker.py").write_text("open('ran', 'w').close()")
    assert "--trust true" in refused(f"fit --ckpt_path {altered(tiny_run, change)}")
    assert not Path("ran").exists()


def test_a_later_format_a_cut_file_and_a_strangers_file_are_named(tiny_run, refused):
    assert "Upgrade" in refused(
        f"test --ckpt_path {altered(tiny_run, lambda own: own.update(format=FORMAT + 1))}"
    )
    Path("cut.ckpt").write_bytes(Path("altered.ckpt").read_bytes()[:9999])
    assert "cut short" in refused("test --ckpt_path cut.ckpt")
    torch.save({"state_dict": {}}, "other.ckpt")
    assert "not from lightning-rul" in refused("test --ckpt_path other.ckpt")


def test_a_checkpoint_predicts_without_its_folder_or_its_data(pump_run, predictor, pumps):
    alone = Predictor.load(shutil.copy(pump_run / "checkpoints/best.ckpt", "alone.ckpt"))
    pd.testing.assert_frame_equal(alone.predict(pumps), predictor.predict(pumps))


def test_a_backbone_of_torch_layers_needs_no_trust_and_one_with_code_does(pumps):
    class Last(nn.Linear):
        def forward(self, windows):
            return super().forward(windows[:, -1])

    def layers(channels):
        encoder = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        return nn.Sequential(
            nn.Linear(channels, 8), encoder, nn.Flatten(), nn.LazyLinear(4), nn.GELU()
        )

    for name, backbone in (("layers", layers), ("code", lambda channels: Last(channels, 4))):
        train(model=DualTaskModule(backbone), max_steps=2).save_checkpoint(f"{name}.ckpt")
    assert len(Predictor.load("layers.ckpt").predict(pumps)) == 5
    assert len(Predictor.load("code.ckpt", trust=True).predict(pumps)) == 5
    with pytest.raises(UserError, match="trust=True"):
        Predictor.load("code.ckpt")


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
    assert Checkpoint.read("model.ckpt").content["global_step"] == 1
    assert os.listdir() == ["model.ckpt"]


def test_a_checkpoint_from_a_url_runs_no_code():
    with fsspec.open("memory://theirs.ckpt", "wb") as file:
        torch.save({"extra": Marker()}, file)
    with pytest.raises(pickle.UnpicklingError):
        trainer().test(DualTaskModule(), tiny_data(), ckpt_path="memory://theirs.ckpt")
    assert not Path("ran").exists()


def test_a_kill_in_the_middle_of_a_save_leaves_the_earlier_checkpoint(tiny_run):
    before = Path(shutil.copy(tiny_run / "checkpoints/last.ckpt", "model.ckpt")).read_bytes()
    Path("die.py").write_text(DIE_WHILE_SAVING)
    finish(start("die.py", [sys.executable]), -signal.SIGKILL)
    assert Path("model.ckpt").read_bytes() == before
