"""A network's life in Lightning: it is built once the data is known, evaluated, saved and loaded."""

from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from lightning_rul import __version__
from lightning_rul.backbones import PooledMLP
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.errors import UserError, require
from lightning_rul.features.spacing import spacing_of
from lightning_rul.metrics import MaintenanceRule, Outcomes
from lightning_rul.model.checkpoint import FORMAT, KEY, NETWORK, Checkpoint, describe_backbone
from lightning_rul.model.network import BackboneFactory, RULNetwork
from lightning_rul.training import evaluation
from lightning_rul.training.checkpoint_io import AtomicCheckpointIO

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
UNFAMILIAR = 0.05  # the share of rows above which a scaling does not suit a fleet


class NetworkModule(pl.LightningModule):
    """All of `DualTaskModule` but the training itself."""

    network: RULNetwork
    outcomes: Outcomes  # of the latest validation or test

    def __init__(
        self,
        backbone: BackboneFactory,
        rule: MaintenanceRule,
        pretrained: str | Path | None,
        rescale: bool,
        trust: bool,
    ) -> None:
        super().__init__()
        require(
            not isinstance(backbone, torch.nn.Module),
            "backbone must be a factory that takes the number of channels: a class, or `lambda channels: ...`.",
        )
        self.make_backbone, self.rule, self.pretrained, self.trust = (
            backbone,
            rule,
            pretrained,
            trust,
        )
        self.rescale = rescale
        self.config: dict[str, Any] | None = (
            None  # the command line's, which a checkpoint keeps for a resume
        )
        self.scores: dict[str, float] = {}  # of the latest validation or test, by tag
        self.scores_step = -1
        self._stage: str | None = None  # until a trainer sets this module up
        self._outputs: list[evaluation.Outputs] = []

    @property
    def data(self) -> WindowDataModule:
        """The trainer's data module."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, WindowDataModule):
            raise UserError(
                "Give the trainer a lightning-rul data module: trainer.fit(model, datamodule=...)."
            )
        return data

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The RUL [B] and the health logits [B, 3] of `windows` [B, T, C]."""
        return self.network(windows)

    def build(self, data: WindowDataModule, training: bool = True) -> None:
        """Make the network, unless there is one, and have `data` prepare its rows as that network expects."""
        if hasattr(self, "network"):
            data.adopt(self.network.preprocessor, self.network.window)
        elif self.pretrained:
            self.restore(Checkpoint.read(self.pretrained), data)
            if training:
                self._prepare_fine_tuning(data)
        else:
            self.network = RULNetwork(data.new_preprocessor(), self.make_backbone)
            self.build(data)

    def restore(self, checkpoint: Checkpoint, data: WindowDataModule | None) -> None:
        """Take the network from `checkpoint`. A backbone that the user gave builds it, and needs no trust."""
        given = None if self.pretrained or self.make_backbone is PooledMLP else self.make_backbone
        self.network = checkpoint.network(self.trust, given)
        if data is not None:
            data.keep_split(self.network.layout.columns, checkpoint["source"])
            self.build(data)

    def _prepare_fine_tuning(self, data: WindowDataModule) -> None:
        if self.rescale:
            self.network.preprocessor = data.fit_preprocessor(self.network.layout)
            self.build(data)
            return
        fleet = data.fleet.take(data.split[0])
        self.network.preprocessor.spacing = spacing_of(
            fleet
        )  # the network is about to learn this one
        unseen, _, far = self.network.preprocessor.unfamiliar(
            fleet.column(self.network.layout.columns), fleet.position
        )
        share = (unseen | far.any(1)).float().mean()
        require(
            share < UNFAMILIAR,
            f"{share:.0%} of the rows of {data.label} have conditions or readings that the checkpoint's scaling does "
            "not cover. Add --model.rescale true to fit the scaling anew and keep the weights.",
        )

    def setup(self, stage: str) -> None:
        """Build the network. Lightning does not yet say whether a checkpoint is about to replace it."""
        precision, strategy = self.trainer.precision, self.trainer.strategy
        require(
            precision in PRECISIONS,
            f"trainer.precision must be one of {', '.join(PRECISIONS)}, not {precision}.",
        )
        if type(strategy.checkpoint_io) is TorchCheckpointIO:
            strategy.checkpoint_io = AtomicCheckpointIO()
        self._stage = stage
        self.build(self.data, training=stage == "fit")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add what it takes to predict from raw rows, and to find the data again."""
        checkpoint[KEY] = {
            "format": FORMAT,
            "version": __version__,
            "preprocessor": self.network.preprocessor.describe(),
            "backbone": describe_backbone(self.network.backbone),
            "data": self.data.config(),
            "source": self.data.describe(),
            "config": self.config,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take the network from `checkpoint`."""
        self.restore(Checkpoint(checkpoint), self.data if self._stage else None)
        if self._stage != "fit":  # the state of training is of no use
            own = {
                key: value
                for key, value in self.state_dict().items()
                if not key.startswith(NETWORK)
            }
            checkpoint["state_dict"] = own | self.network.state_dict(prefix=NETWORK)

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        """Predict in fp32, as `Predictor` does, so that scores and intervals hold for it."""
        windows, rows = batch
        with torch.autocast(self.device.type, enabled=False):
            rul, logits = self(windows)
        self._outputs.append(
            (rows, rul.clone(), logits.clone())
        )  # a CUDA graph would overwrite its outputs

    def test_step(self, batch: tuple[Tensor, Tensor]) -> None:
        """Predict, as in validation."""
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        """Calibrate the intervals while training, and score every window."""
        held_out, outputs = self.trainer.val_dataloaders.held_out, self._gather()  # type: ignore[union-attr]
        if self.trainer.sanity_checking:
            return
        if self.trainer.state.fn == "fit":
            evaluation.calibrate(self.network, held_out, outputs)
        self.outcomes = evaluation.compare(self.network, held_out, outputs)
        self._report(evaluation.validation_scores(self.outcomes, self.rule))

    def on_test_epoch_end(self) -> None:
        """Score by the benchmark protocol."""
        held_out = self.trainer.test_dataloaders.held_out  # type: ignore[union-attr]
        self.outcomes = evaluation.compare(self.network, held_out, self._gather())
        self._report(evaluation.benchmark_scores(self.outcomes))

    def _gather(self) -> evaluation.Outputs:
        outputs, self._outputs = evaluation.gather(self._outputs), []
        require(
            outputs[1].isfinite().all(),
            f"The predictions are not finite after step {self.global_step - 1}. Lower --model.optimizer.lr. "
            "Earlier checkpoints are unchanged.",
        )
        return outputs

    def _report(self, scores: dict[str, float]) -> None:
        self.scores, self.scores_step = scores, self.global_step
        self.log_dict(
            scores, batch_size=1, sync_dist=True, reduce_fx="max"
        )  # the same on every rank
