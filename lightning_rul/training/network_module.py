"""A network's life in Lightning: it is built once the data is known, scored, saved and loaded."""

import zipfile
from pathlib import Path
from typing import IO, Any, Self

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import TorchCheckpointIO
from torch import Tensor

from lightning_rul.backbones import EnsembleMLP
from lightning_rul.common.loading import SafeLoading, open_verified
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.evaluation_batches import EvaluationBatch, EvaluationBatches
from lightning_rul.data.provenance import DataRequest, Provenance
from lightning_rul.data.training_batches import TrainingBatches
from lightning_rul.errors import UserError, require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.heads import Head
from lightning_rul.metrics import MaintenanceRule, Outcomes
from lightning_rul.model.assessment import Question, check_horizon
from lightning_rul.model.checkpoint import KEY, NETWORK, Checkpoint, own_entry
from lightning_rul.model.network import (
    BackboneFactory,
    Outputs,
    RULNetwork,
    build_backbone,
    members_of,
)
from lightning_rul.training import scoring
from lightning_rul.training.checkpoint_io import AtomicCheckpointIO
from lightning_rul.training.fault_training import train_fault_model

PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
UNFAMILIAR_SHARE = 0.05  # of a fleet's rows, above which a scaling does not suit it


class NetworkModule(SafeLoading, pl.LightningModule):
    """All of `DualTaskModule` but the training itself."""

    network: RULNetwork
    provenance: Provenance
    outcomes: Outcomes  # of the latest validation or test

    def __init__(
        self,
        backbone: BackboneFactory | None,
        heads: dict[str, Head | None],
        rule: MaintenanceRule,
        pretrained: str | Path | None,
        rescale: bool,
        trust: bool,
    ) -> None:
        super().__init__()
        require(
            not isinstance(backbone, torch.nn.Module),
            "backbone must be a factory that takes the number of channels: "
            "a class, or `lambda channels: ...`.",
        )
        for task, head in heads.items():
            require(
                isinstance(head, Head | None),
                f"{task}_head must be an instance of lightning_rul.heads.Head, not {head!r}.",
            )
        self.make_backbone = backbone
        self.chosen_heads = {task: head for task, head in heads.items() if head is not None}
        self.rule = rule
        self.pretrained = pretrained
        self.rescale = rescale
        self.trust = trust
        self.config: dict[str, Any] | None = None  # the recipe that checkpoints keep for a resume
        self.scores: dict[str, float] = {}  # of the latest validation or test, by tag
        self._scored_step = -1
        self._stage: str | None = None  # until a trainer sets this module up
        self._held_out_outputs: list[scoring.ViewOutputs] = []

    @property
    def data(self) -> WindowDataModule:
        """The trainer's data module."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(data, WindowDataModule):
            raise UserError(
                "Give the trainer a lightning-rul data module: trainer.fit(model, datamodule=...)."
            )
        return data

    @property
    def data_request(self) -> DataRequest:
        """How a data module is to serve this model."""
        network = self.network
        return DataRequest(network.preprocessor, network.window, network.members, self.provenance)

    @property
    def current_scores(self) -> dict[str, float]:
        """The `scores` if they are those of the present weights, and else none."""
        return self.scores if self._scored_step == self.global_step else {}

    def forward(self, windows: Tensor) -> Outputs:
        """The heads' outputs for `windows` [B, T, C], as means over the members."""
        return self.network(windows).pooled()

    def build(self, data: WindowDataModule, training: bool = True) -> None:
        """Make the network for `data` or load the pretrained one, unless there is one already."""
        if hasattr(self, "network"):
            data.refuse_conflicts(self.network.spec)
        elif self.pretrained:
            self.restore(Checkpoint.read(self.pretrained))
            data.refuse_conflicts(self.network.spec)
            if training:
                self._prepare_fine_tuning(data)
        else:
            backbone = self.make_backbone or EnsembleMLP
            # The split depends on the backbone, whose channels depend on the training units.
            with torch.random.fork_rng(devices=[]):
                split = data.split_of(members_of(build_backbone(backbone, data.spec)))
            self.network = RULNetwork(data.fit_preprocessor(split), backbone, self.chosen_heads)
            self.provenance = data.provenance(split, self.network.spec)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Take the network from `checkpoint`. A backbone or head that was given needs no trust."""
        backbone = None if self.pretrained else self.make_backbone
        self.network = checkpoint.network(self.trust, backbone, self.chosen_heads)
        self.provenance = checkpoint.provenance

    def _prepare_fine_tuning(self, data: WindowDataModule) -> None:
        spec = self.network.spec
        require(
            data.schema.running_when == spec.running_when,
            f"The checkpoint needs to know when a machine runs. Give --data.running_when "
            f"'{spec.running_when}'.",
        )
        fleet = data.fleet.take(data.split_for(self.data_request).training)
        if self.network.fault_model is not None:
            self.network.fault_model.is_trained.fill_(False)
        if self.rescale:
            self.network.preprocessor = Preprocessor.fit(fleet, spec, data.conditions)
            return
        preprocessor = self.network.preprocessor
        preprocessor.fit_spacing(fleet)  # the network is about to learn this one
        judged = preprocessor.judge(fleet.column(spec.columns), fleet.position)
        share = (judged.unseen_condition | judged.far_outside.any(1)).float().mean()
        require(
            share < UNFAMILIAR_SHARE,
            f"{share:.0%} of the rows of {data.label} have conditions or readings that the "
            "checkpoint's scaling does not cover. Add --model.rescale true to fit the scaling anew "
            "and keep the weights.",
        )

    def setup(self, stage: str) -> None:
        """Build the network. Lightning does not yet say whether a checkpoint will replace it."""
        require(
            self.trainer.precision in PRECISIONS,
            f"trainer.precision must be one of {', '.join(PRECISIONS)}, "
            f"not {self.trainer.precision}.",
        )
        if type(self.trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            self.trainer.strategy.checkpoint_io = AtomicCheckpointIO()
        self._stage = stage
        self.build(self.data, training=stage == "fit")
        if stage != "fit":
            Question(horizon=self.rule.horizon).check(self.network)

    def on_fit_start(self) -> None:
        """From here on, the model is one that this data has trained."""
        split = self.data.split_for(self.data_request)
        self.provenance = self.data.provenance(split, self.network.spec)
        check_horizon(self.rule.horizon, self.network.spec.max_rul)

    def on_train_start(self) -> None:
        """Train the fault model, unless a checkpoint has brought it."""
        fault_model = self.network.fault_model
        batches = self.trainer.train_dataloader
        if fault_model is not None and not fault_model.is_trained:
            assert isinstance(batches, TrainingBatches)
            train_fault_model(fault_model, batches)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add what it takes to predict from raw rows, and to find the data again."""
        data_settings = self.data.settings_to_store()
        checkpoint[KEY] = own_entry(self.network, self.provenance, data_settings, self.config)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Take the network from `checkpoint`."""
        if self._stage is not None:
            self._verify_for_other_plugin()
        self.restore(Checkpoint(checkpoint))
        if self._stage is not None:
            self.data.refuse_conflicts(self.network.spec)
        if self._stage != "fit":  # the stored balancer is of no use, and may be another one
            state = self.state_dict()
            outside_network = {key: state[key] for key in state if not key.startswith(NETWORK)}
            checkpoint["state_dict"] = outside_network | self.network.state_dict(prefix=NETWORK)

    def _verify_for_other_plugin(self) -> None:
        """Check the checksums of a file that a checkpoint plugin of the user's has loaded."""
        path = self.trainer.ckpt_path
        is_checked = isinstance(self.trainer.strategy.checkpoint_io, AtomicCheckpointIO)
        if path and not is_checked and zipfile.is_zipfile(path):
            open_verified(path)

    @classmethod
    def load_from_checkpoint(
        cls, checkpoint_path: str | Path | IO[bytes], *args: Any, **kwargs: Any
    ) -> Self:
        """Load safely. Only the caller gives `trust`, and never the stored arguments."""
        kwargs.setdefault("trust", False)
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)

    def validation_step(self, batch: EvaluationBatch) -> None:
        """Predict in fp32, as `Predictor` does, so that scores and intervals hold for it."""
        with torch.autocast(self.device.type, enabled=False):
            # Pooling also copies the outputs, which a CUDA graph would overwrite.
            rul, health = self.network(batch.windows).pooled(batch.fold)
            suspected = self.network.suspect(batch.windows, batch.unread, batch.fold)
        self._held_out_outputs.append(scoring.ViewOutputs(batch.numbers, rul, health, suspected))

    def test_step(self, batch: EvaluationBatch) -> None:
        """Predict, as in validation."""
        self.validation_step(batch)

    def on_validation_epoch_end(self) -> None:
        """Calibrate while training, and score the windows."""
        gathered = self._gather()
        if self.trainer.sanity_checking:
            return
        batches = self.trainer.val_dataloaders
        assert isinstance(batches, EvaluationBatches)
        if self.trainer.state.fn == "fit":
            survival = self.provenance.survival
            calibration = scoring.calibrate(self.network, batches.held_out, gathered, survival)
            self.network.calibration = calibration.to(self.device)
        self.outcomes = scoring.compare(self.network, batches.held_out, gathered, self.rule)
        self._log_scores(scoring.validation_scores(self.network, self.outcomes, self.rule))

    def on_test_epoch_end(self) -> None:
        """Score by the benchmark protocol."""
        batches = self.trainer.test_dataloaders
        assert isinstance(batches, EvaluationBatches)
        self.outcomes = scoring.compare(self.network, batches.held_out, self._gather(), self.rule)
        self._log_scores(scoring.benchmark_scores(self.outcomes))

    def _gather(self) -> scoring.ViewOutputs:
        gathered = scoring.gather(self._held_out_outputs)
        self._held_out_outputs = []
        require(
            gathered.rul.isfinite().all() and gathered.health.isfinite().all(),
            f"The predictions are not finite after step {self.global_step - 1}. "
            "Lower --model.optimizer.lr. Earlier checkpoints are unchanged.",
        )
        return gathered

    def _log_scores(self, scores: dict[str, float]) -> None:
        self.scores = scores
        self._scored_step = self.global_step
        # Every rank has the same scores, so the reduction changes none.
        self.log_dict(scores, batch_size=1, sync_dist=True, reduce_fx="max")
