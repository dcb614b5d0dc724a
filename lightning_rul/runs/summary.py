"""What `fit` says before it starts, and when it ends."""

import shlex
from pathlib import Path

import pytorch_lightning as pl

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.losses import LinearDecay
from lightning_rul.module import DualTaskModule


def describe_run(trainer: pl.Trainer, model: DualTaskModule, data: WindowDataModule) -> dict[str, str]:
    """The data, the network, the loss and the hardware, in a line each."""
    network, weight_fn = model.network, model.weight_fn
    parameters = sum(parameter.numel() for parameter in network.parameters())
    weight = getattr(weight_fn, "__name__", repr(weight_fn))
    lam_hs = getattr(model.balancer, "lam_hs", type(model.balancer).__name__)
    return data.summary() | {
        "network": f"{type(network.backbone).__name__}, {parameters:,} parameters",
        "weight": f"{weight}: {weight_fn.regime}" if isinstance(weight_fn, LinearDecay) else weight,
        "loss": f"{model.error!r}, lam_hs {lam_hs}",
        "hardware": f"{trainer.world_size} x {trainer.strategy.root_device.type}, {trainer.precision}",
    }


def next_commands(best: Path, data: WindowDataModule) -> list[str]:
    """What a user can do with the checkpoint `best`."""
    checkpoint = f"--ckpt_path {shlex.quote(str(best))}"
    return [
        *([f"lightning-rul test {checkpoint}"] if data.has_test_units else []),
        f"lightning-rul predict {checkpoint} --input FILE --output rul.csv",
        f"lightning-rul report {checkpoint} --output report.html",
        f"tensorboard --logdir {shlex.quote(str(best.parents[2]))}",
    ]
