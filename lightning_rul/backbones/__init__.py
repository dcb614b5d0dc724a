"""Networks from windows [B, T, C] to features [B, D]."""

from lightning_rul.backbones.base import Backbone, Channels
from lightning_rul.backbones.book import BookNetwork
from lightning_rul.backbones.ensemble_mlp import EnsembleMLP
from lightning_rul.backbones.lstm import PlainLSTM
from lightning_rul.backbones.pooled_mlp import PooledMLP
from lightning_rul.backbones.tcn import TCN
from lightning_rul.backbones.transformer import PlainTransformer

__all__ = [
    "TCN",
    "Backbone",
    "BookNetwork",
    "Channels",
    "EnsembleMLP",
    "PlainLSTM",
    "PlainTransformer",
    "PooledMLP",
]
