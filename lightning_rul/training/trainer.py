"""Lightning's own trainer, set up for the hardware at hand."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning.plugins import Precision
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.trainer import Trainer
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_rul.common.hardware import cpu_has_bf16
from lightning_rul.errors import UserError, require

TrainerOptions = Mapping[str, Any]  # the arguments of `Trainer`

TRAINER_DEFAULTS: dict[str, Any] = {
    "accelerator": "auto",
    "default_root_dir": "runs",
    "devices": 1,  # more do not help the default network, so they are for the user to ask for
    "max_epochs": -1,  # until validation stops improving
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
# Lightning warns of these on any login node, on any short epoch, and of its own use of torch.
NEEDLESS_WARNINGS = (
    "The `srun` command is available",
    "The number of training batches",
    "`isinstance.treespec",
)


def make_trainer(options: TrainerOptions, cpu_bf16: bool) -> Trainer:
    """A trainer without logger, checkpoints or progress bar, suited to this machine.

    Args:
        options: What the user has settled.
        cpu_bf16: Whether to use bf16 also on a CPU that has it, unless a precision is given.
    """
    options = TRAINER_DEFAULTS | dict(options)
    # Not Apple's MPS, which lacks the float64 that ages and running totals need.
    if options["accelerator"] == "auto":
        options["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    on_gpu = options["accelerator"] in ("cuda", "gpu")
    require(
        torch.cuda.is_available() or not on_gpu,
        "There is no CUDA GPU here. Give --trainer.accelerator cpu.",
    )
    plugins = as_list(options.get("plugins"))
    if SLURMEnvironment.detect() and not TorchElasticEnvironment.detect() and not plugins:
        plugins.append(_slurm_environment(options))
    has_precision_plugin = any(isinstance(plugin, Precision) for plugin in plugins)
    if options.get("precision") is None and not has_precision_plugin:
        options["precision"] = _default_precision(on_gpu, cpu_bf16)
    options |= {
        "plugins": plugins,
        "callbacks": as_list(options.get("callbacks")),
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
    }
    try:
        return Trainer(**options)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"In the trainer's settings: {error}") from error


def as_list(value: Any) -> list[Any]:
    """A trainer's option that takes none, one or a list, as a new list."""
    if isinstance(value, list):
        return list(value)
    return [] if value is None or isinstance(value, bool) else [value]


def quiet_lightning() -> None:
    """Hide Lightning's notices and advertisements. Only this package's own processes call this."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for message in NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)


def _slurm_environment(options: TrainerOptions) -> ClusterEnvironment:
    if options["devices"] in (1, "1") and options.get("num_nodes", 1) == 1:
        return LightningEnvironment()  # alone, however many tasks the allocation has
    try:
        # Lightning's requeue saves in mid-step, to a file that any later run there resumes from.
        return SLURMEnvironment(auto_requeue=False)
    except RuntimeError as error:
        raise UserError(str(error)) from error


def _default_precision(on_gpu: bool, cpu_bf16: bool) -> str:
    """Mixed on a GPU. On a CPU, casting costs a small network more than it saves."""
    if on_gpu:
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return "bf16-mixed" if has_bf16 else "16-mixed"
    return "bf16-mixed" if cpu_bf16 and cpu_has_bf16() else "32-true"
