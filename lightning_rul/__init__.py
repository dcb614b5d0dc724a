"""Remaining useful life and health state of machines, on PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_rul.data.cmapss import CMAPSSDataModule as CMAPSSDataModule
    from lightning_rul.data.datamodule import WindowDataModule as WindowDataModule
    from lightning_rul.data.fleet import FleetDataModule as FleetDataModule
    from lightning_rul.data.simulated import SimulatedDataModule as SimulatedDataModule
    from lightning_rul.fleet import Fleet as Fleet
    from lightning_rul.inference.predictor import Predictor as Predictor
    from lightning_rul.losses import amnl_loss as amnl_loss
    from lightning_rul.losses import linear_decay_weight as linear_decay_weight
    from lightning_rul.losses import make_amnl as make_amnl
    from lightning_rul.metrics import stability_stats as stability_stats
    from lightning_rul.tables.file_format import FileFormat as FileFormat
    from lightning_rul.training.fit import fit as fit
    from lightning_rul.training.module import DualTaskModule as DualTaskModule
    from lightning_rul.training.run_folder import read_curves as read_curves
    from lightning_rul.vibration.table import vibration_features as vibration_features

__version__ = "0.1.0"

# By name, the module of each. They are imported on first use, so that `--help` needs no torch, and
# prediction no Lightning.
DATA_MODULES = {
    "CMAPSSDataModule": "data.cmapss",
    "FleetDataModule": "data.fleet",
    "SimulatedDataModule": "data.simulated",
}
_PUBLIC = DATA_MODULES | {
    "DualTaskModule": "training.module",
    "FileFormat": "tables.file_format",
    "Fleet": "fleet",
    "Predictor": "inference.predictor",
    "WindowDataModule": "data.datamodule",
    "amnl_loss": "losses",
    "fit": "training.fit",
    "linear_decay_weight": "losses",
    "make_amnl": "losses",
    "read_curves": "training.run_folder",
    "stability_stats": "metrics",
    "vibration_features": "vibration.table",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PUBLIC[name]}"), name)
