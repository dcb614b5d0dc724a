"""Lightning's own trainer, set up for the hardware at hand."""

import logging
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.plugins import Precision
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from pytorch_lightning.trainer import Trainer
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_rul.common.hardware import cpu_has_bf16, start_cuda
from lightning_rul.errors import UserError, require
from lightning_rul.training.ranks import DieOnSigterm

TrainerOptions = Mapping[str, Any]  # the arguments of `Trainer`

TRAINER_DEFAULTS: dict[str, Any] = {
    "accelerator": "auto",
    "default_root_dir": "runs",
    "devices": 1,  # more do not help the default network, so they are for the user to ask for
    "max_epochs": -1,  # until validation stops improving
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
}
# Lightning warns of these on any login node, on any short epoch, of its own use of torch, and
# when no unit validates or a checkpoint is scored without the callback that saved it.
NEEDLESS_WARNINGS = (
    "The `srun` command is available",
    "The number of training batches",
    "`isinstance.treespec",
    "Total length of `list` across ranks is zero",
    "Be aware that when using `ckpt_path`",
)
CALLBACK_OF_SWITCH = {"enable_checkpointing": Checkpoint, "enable_progress_bar": ProgressBar}
GPU_NAMES = ("cuda", "gpu")
FORKING_STRATEGIES = ("ddp_fork", "ddp_notebook")

log = logging.getLogger(__name__)


def make_trainer(options: TrainerOptions, cpu_bf16: bool) -> Trainer:
    """A trainer suited to this machine, with no logger, checkpoints or progress bar of its own.

    Args:
        options: What the user has settled.
        cpu_bf16: Whether to use bf16 also on a CPU that has it, unless a precision is given.
    """
    options = TRAINER_DEFAULTS | dict(options)
    options["accelerator"] = _accelerator(options)
    on_gpu = options["accelerator"] in GPU_NAMES
    if options["accelerator"] == "cpu":
        options["sync_batchnorm"] = False  # torch has it for GPUs only
    plugins = as_list(options.get("plugins"))
    if SLURMEnvironment.detect() and not TorchElasticEnvironment.detect() and not plugins:
        plugins.append(_slurm_environment(options))
    has_precision_plugin = any(isinstance(plugin, Precision) for plugin in plugins)
    if options.get("precision") is None and not has_precision_plugin:
        options["precision"] = _default_precision(on_gpu, cpu_bf16)
    callbacks = as_list(options.get("callbacks"))
    # Where one of these is on and the user has no such callback, Lightning adds one.
    for switch, kind in CALLBACK_OF_SWITCH.items():
        is_given = any(isinstance(callback, kind) for callback in callbacks)
        options[switch] = is_given and options.get(switch) is not False
    options |= {"plugins": plugins, "callbacks": [DieOnSigterm(), *callbacks], "logger": False}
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


def _accelerator(options: TrainerOptions) -> Any:
    """The one asked for, if it works. "auto" never gives Apple's MPS, which lacks float64."""
    asked = options["accelerator"]
    forks = str(options.get("strategy")).startswith(FORKING_STRATEGIES)
    failure = None if forks else start_cuda()
    if asked in GPU_NAMES:
        cause = failure or "There is no CUDA GPU here."
        require(torch.cuda.is_available(), f"{cause}\nGive --trainer.accelerator cpu.")
    if asked != "auto":
        return asked
    if failure:
        log.warning("%s\nUsing the CPU.", failure)
    return "cuda" if torch.cuda.is_available() else "cpu"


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
