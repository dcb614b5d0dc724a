"""The textbook stack: rul-datasets' loaders, and the book's network and recipe in plain fp32.

It has no weight average, which would only add to its time in a run this short.
"""

import os
from itertools import pairwise
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch import nn

from lightning_rul import CMAPSSDataModule


def loaders(ours: CMAPSSDataModule, folder: Path):
    """rul-datasets' FD001, with the columns, batch size and validation engines of `ours`."""
    (folder / "CMAPSS").mkdir(exist_ok=True)
    # It validates on the last fifth of the engines, so they are put in that order.
    split = ours.split_of(members=1)
    table = (
        ours.fleet.take(torch.cat([split.training, split.validation]))
        .to_table()
        .drop(columns="rul")
    )
    table.assign(unit=table["unit"].factorize()[0] + 1).to_csv(
        folder / "CMAPSS/train_FD001.txt", sep=" ", header=False, index=False
    )
    os.environ["RUL_DATASETS_DATA_ROOT"] = str(folder)  # read on import
    import rul_datasets

    reader = rul_datasets.CmapssReader(
        1, feature_select=[ours.fleet.columns.index(name) for name in ours.inputs()[0]]
    )
    reader.prepare_data()
    return (
        torch.utils.data.DataLoader(
            rul_datasets.core.RulDataset(*reader.load_split(split)),
            ours.batch_size,
            shuffle=split == "dev",
        )
        for split in ("dev", "val")
    )


def dense(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.ReLU()])
        if dropout:
            layers.append(nn.Dropout(dropout))
    return layers


class Textbook(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for inputs, outputs in pairwise((17, 64, 128, 64)):
            convolution = nn.Conv1d(inputs, outputs, 3, padding=1)
            self.convolutions.extend(
                [convolution, nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(0.15)]
            )
        self.lstm = nn.LSTM(64, 256, 2, batch_first=True, bidirectional=True, dropout=0.3)
        self.attention = nn.MultiheadAttention(512, 8, batch_first=True)
        self.norm = nn.LayerNorm(512)
        self.dense = dense(512, 256, 64, 32, dropout=0.3)[:-1]  # none before the heads
        self.rul = dense(32, 64, 32, 16, 1)
        self.health = dense(32, 32, 16, 3)[:-1]
        nn.init.constant_(self.rul[-2].bias, 62.5)  # against a dead last ReLU

    def forward(self, windows):
        states = self.lstm(self.convolutions(windows).mT)[0]
        states = self.norm(states + self.attention(states, states, states, need_weights=False)[0])
        features = self.dense(states[:, -1])
        return self.rul(features)[:, 0], self.health(features)

    def training_step(self, batch):
        rul, logits = self(batch[0])
        target = batch[1].float()
        health = nn.functional.cross_entropy(logits, (target <= 80).long() + (target <= 30))
        loss = 0.5 * ((2 - target / 125) * (rul - target) ** 2).mean() + 0.5 * health
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("val/mse", (self(batch[0])[0].clamp(max=125) - batch[1]).square().mean())

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=1e-3, weight_decay=1e-4)
        return [optimizer], [
            torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.1, total_iters=10)
        ]
