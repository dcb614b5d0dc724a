"""What only a GPU can show."""

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from helpers import finish, run, start, tiny_data, train, trainer
from pumps import plant
from pytest import approx

from lightning_rul import DualTaskModule, FleetDataModule, Predictor
from lightning_rul.backbones import BookNetwork, EnsembleMLP
from lightning_rul.data import training_batches
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.losses import GABA

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("backbone", [EnsembleMLP, BookNetwork])
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
def test_each_backbone_learns_in_each_precision(backbone, precision):
    data = tiny_data(batch_size=128, steps_per_epoch=100)
    model = DualTaskModule(backbone)
    logged = train(
        data, model, accelerator="cuda", precision=precision, gradient_clip_val=1.0
    ).logger
    loss = logged.values("train/loss")
    assert np.mean(loss[-20:]) < np.mean(loss[:5]) / 2
    assert all(
        np.isfinite(logged.values(tag)).all()
        for tag in ("grad_tail/p99", "overshoot/rebound", "val/rmse")
    )


def test_a_table_with_holes_and_stops_scores_on_a_gpu_as_without_one():
    table = plant(40, days=600, most_idle=4).drop(columns="rul")
    table.loc[::7, "flow"] = -999
    data = FleetDataModule(table, failed_column="failed", test_table=table, steps_per_epoch=100)
    done = train(data, accelerator="cuda", precision="bf16-mixed")
    assert done.lightning_module.network.fault_model.is_trained
    on_gpu = done.test(datamodule=data, model=done.lightning_module, verbose=False)
    on_cpu = trainer().test(datamodule=data, model=done.lightning_module, verbose=False)
    assert on_gpu[0] == approx(on_cpu[0], rel=0.01, nan_ok=True)


def test_loss_scaling_leaves_the_diagnostics_unchanged():
    plain, scaled = (
        train(accelerator="cuda", precision=name, max_steps=1).logger
        for name in ("32-true", "16-mixed")
    )
    assert scaled.values("grad_tail/p99") == approx(plain.values("grad_tail/p99"), rel=0.01)


class NoWaiting(pl.Callback):
    """Makes any wait for the device an error, in the steps between two blocks of records."""

    def on_train_batch_start(self, trainer, *_):
        torch.cuda.set_sync_debug_mode("error" if 2 <= trainer.global_step < 20 else "default")


@pytest.mark.parametrize("pool", [10**7, 5000])
@pytest.mark.parametrize("lam_hs", [0.5, GABA(warmup_steps=0)])
def test_a_training_step_never_waits_for_the_host(pool, lam_hs, monkeypatch):
    monkeypatch.setattr(training_batches, "POOL_READINGS", pool)
    monkeypatch.setattr(training_batches, "STEPS_PER_POOL", 10)
    monkeypatch.setattr(training_batches, "STEPS_PER_DRAW", 5)
    settings = {
        "accelerator": "cuda",
        "precision": "bf16-mixed",
        "max_epochs": 1,
        "log_every_n_steps": 30,
    }
    try:
        done = train(
            tiny_data(steps_per_epoch=30),
            DualTaskModule(lam_hs=lam_hs),
            callbacks=[NoWaiting()],
            **settings,
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert next(iter(done.train_dataloader)).windows.is_cuda


def test_a_shipped_config_is_mixed_on_a_gpu_and_its_checkpoint_works_without_one(capsys):
    run("fit --config demo.yaml --trainer.max_epochs 1")
    assert "16-mixed" in capsys.readouterr().out
    simulate_fleet(3).to_csv("now.csv", index=False)
    finish(
        start("predict --ckpt_path runs --input now.csv --output rul.csv", CUDA_VISIBLE_DEVICES="")
    )
    assert np.loadtxt("rul.csv", delimiter=",", skiprows=1, usecols=2) == approx(
        Predictor.load("runs").predict("now.csv")["rul"], abs=1e-3
    )
    assert "1 x cpu" in finish(
        start("fit --ckpt_path runs --trainer.max_epochs 2", CUDA_VISIBLE_DEVICES="")
    )
