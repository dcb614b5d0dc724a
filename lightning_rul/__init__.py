"""Remaining useful life and health state of machines, on PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_rul.data.cmapss import CMAPSSDataModule as CMAPSSDataModule
    from lightning_rul.data.fleet import FleetDataModule as FleetDataModule
    from lightning_rul.data.simulated import SimulatedDataModule as SimulatedDataModule
    from lightning_rul.inference.predictor import Predictor as Predictor
    from lightning_rul.losses import amnl_loss as amnl_loss
    from lightning_rul.losses import linear_decay_weight as linear_decay_weight
    from lightning_rul.losses import make_amnl as make_amnl
    from lightning_rul.metrics import stability_stats as stability_stats
    from lightning_rul.training.module import DualTaskModule as DualTaskModule
    from lightning_rul.training.run_folder import read_curves as read_curves

__version__ = "0.1.0"

# Imported on first use: `--help` needs no torch, and prediction no Lightning.
_HOMES = {
    "CMAPSSDataModule": "data.cmapss",
    "DualTaskModule": "training.module",
    "FleetDataModule": "data.fleet",
    "Predictor": "inference.predictor",
    "SimulatedDataModule": "data.simulated",
    "amnl_loss": "losses",
    "linear_decay_weight": "losses",
    "make_amnl": "losses",
    "read_curves": "training.run_folder",
    "stability_stats": "metrics",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
