"""The trainer of a command: Lightning's own, set up for the hardware at hand."""

from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_rul.common.hardware import cpu_has_bf16
from lightning_rul.errors import UserError, require
from lightning_rul.training.arguments import RunCLI


def make_trainer(cli: RunCLI, **overrides: Any) -> pl.Trainer:
    """The trainer that `cli` describes, with what it leaves open chosen for this machine."""
    settings = cli.config_init.trainer
    accelerator = settings.accelerator
    if (
        accelerator == "auto"
    ):  # not Apple's MPS, which lacks the float64 that ages and running totals need
        accelerator = "cuda" if torch.cuda.is_available() else "cpu"
    on_gpu = accelerator in ("cuda", "gpu")
    require(
        torch.cuda.is_available() or not on_gpu,
        "There is no CUDA GPU here. Give --trainer.accelerator cpu.",
    )
    plugins = _listed(settings.plugins)
    if SLURMEnvironment.detect() and not TorchElasticEnvironment.detect() and not plugins:
        # Lightning's own requeue saves in mid-step to a file that any later run in the same root would resume from.
        alone = (
            settings.devices in (1, "1") and settings.num_nodes == 1
        )  # however many tasks the allocation has
        try:
            plugins.append(
                LightningEnvironment() if alone else SLURMEnvironment(auto_requeue=False)
            )
        except RuntimeError as error:
            raise UserError(str(error)) from error
    precision = settings.precision
    if precision is None and not any(
        isinstance(plugin, pl.plugins.Precision) for plugin in plugins
    ):
        precision = default_precision(on_gpu, cli.config.cpu_bf16)
    try:
        return cli.instantiate_trainer(
            accelerator=accelerator, precision=precision, plugins=plugins, **overrides
        )
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"In the trainer's settings: {error}") from error


def default_precision(on_gpu: bool, cpu_bf16: bool) -> str:
    """Mixed precision on a GPU, in bf16 if it can. On a CPU, casting costs a small network more than it saves."""
    if on_gpu:
        return (
            "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
        )
    return "bf16-mixed" if cpu_bf16 and cpu_has_bf16() else "32-true"


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list) else [value] if value else []
