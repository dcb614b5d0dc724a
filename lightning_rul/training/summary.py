"""What `fit` says before it starts, and when it ends."""

import shlex
from pathlib import Path

import pytorch_lightning as pl

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.losses import LinearDecay
from lightning_rul.training.module import DualTaskModule


def describe_run(
    trainer: pl.Trainer, model: DualTaskModule, data: WindowDataModule
) -> dict[str, str]:
    """The data, the network, the loss and the hardware, in a line each."""
    parts, parameters = (
        model.describe(),
        sum(parameter.numel() for parameter in model.network.parameters()),
    )
    regime = f": {model.weight_fn.regime}" if isinstance(model.weight_fn, LinearDecay) else ""
    return data.summary() | {
        "network": f"{parts['backbone']}, {parameters:,} parameters",
        "weight": parts["weight_fn"] + regime,
        "loss": f"{parts['error']}, lam_hs {parts['lam_hs']}",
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
