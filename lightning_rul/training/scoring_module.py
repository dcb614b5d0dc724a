"""Validating, testing and predicting in Lightning's loops."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from pytorch_lightning.utilities import rank_zero_warn
from torch import Tensor

from lightning_rul.callbacks import LossLog
from lightning_rul.data.batch import Batch
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.evaluation_batches import EvaluationBatch, EvaluationBatches
from lightning_rul.data.plain_windows import labelled_batch, labels_of, windows_of
from lightning_rul.errors import DoubtfulScores, require
from lightning_rul.metrics import MaintenanceRule, Outcomes
from lightning_rul.model.assessment import Question, check_horizon, health_columns, read_as_it_is
from lightning_rul.model.network import Outputs
from lightning_rul.training import scoring
from lightning_rul.training.checkpoint_module import CheckpointModule
from lightning_rul.training.hooks import essential

Callback = TypeVar("Callback")


class ScoringModule(CheckpointModule):
    """The part of `DualTaskModule` that scores the network."""

    outcomes: Outcomes  # of the latest validation or test

    def __init__(self, rule: MaintenanceRule, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rule = rule
        self.scores: dict[str, float] = {}  # of the latest validation or test, by tag
        self.doubt = ""  # why those may mislead
        self._fold: Tensor | None = None  # of the batch that is being validated
        self._held_out_outputs: list[scoring.ViewOutputs] = []

    @property
    def is_being_tuned(self) -> bool:
        """Whether Lightning's `Tuner` is trying a setting. It takes all callbacks away for that."""
        return not self._callbacks_of(LossLog)

    def _callbacks_of(self, kind: type[Callback]) -> list[Callback]:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return [callback for callback in callbacks if isinstance(callback, kind)]

    def forward(self, windows: Tensor) -> Outputs:
        """The heads' outputs for `windows` [B, T, C], as means over the members.

        For a batch that is being validated, they are those of the member that left each unit out.
        """
        is_batch = self._fold is not None and len(self._fold) == len(windows)
        return self.network(windows).pooled(self._fold if is_batch else None)

    def held_out_losses(self, batch: Batch, outputs: Outputs) -> dict[str, float]:
        """By name, the losses of held-out samples with these `outputs`."""
        return {}

    @essential
    def setup(self, stage: str) -> None:
        """Also refuse a horizon that the network cannot see."""
        super().setup(stage)
        self._held_out_outputs = []
        if stage == "fit":
            check_horizon(self.rule.horizon, self.network.spec.max_rul)
        else:
            Question(horizon=self.rule.horizon).check(self.network)

    @essential
    def on_validation_batch_start(self, batch: Any, *_: Any, **__: Any) -> None:
        """Tell `forward` the batch's folds."""
        self._fold = getattr(batch, "fold", None)

    @essential
    def on_validation_batch_end(self, *_: Any, **__: Any) -> None:
        """Let `forward` speak for all members again."""
        self._fold = None

    @essential
    def validation_step(self, batch: Any, batch_idx: int = 0) -> None:
        """Keep the outputs for the epoch's end."""
        self._keep_outputs(batch)

    @essential
    def test_step(self, batch: Any, batch_idx: int = 0) -> None:
        """Keep the outputs for the epoch's end."""
        self._keep_outputs(batch)

    def predict_step(self, batch: Any, batch_idx: int = 0) -> dict[str, Any]:
        """The numbers of `Predictor.predict` for each window. A plain loader's have no interval."""
        self.refuse_lost_weights()
        batches = self.trainer.predict_dataloaders
        with _in_fp32(self.device):
            if not isinstance(batches, EvaluationBatches):
                values = read_as_it_is(self.network, self.network(windows_of(batch)).pooled())
                return values | health_columns(values.pop("health"))
            views = self._view_outputs(batch).to("cpu")
            held_out = batches.held_out
            question = Question(horizon=self.rule.horizon)
            assessment = scoring.assess_views(self.network, held_out, views, question)
        units = [held_out.raw.units[life] for life in held_out.life[views.numbers].tolist()]
        age = held_out.raw.age[held_out.rows[views.numbers]]
        return {"unit": units, "age": age} | assessment.columns()

    def _keep_outputs(self, batch: Any) -> None:
        self.refuse_lost_weights()
        if not isinstance(batch, EvaluationBatch):
            batch = EvaluationBatch.of_windows(
                windows_of(batch), labels_of(batch), self.network.spec
            )
        with _in_fp32(self.device):
            if not self._held_out_outputs:
                self._refuse_another_forward(batch)
            self._held_out_outputs.append(self._view_outputs(batch))

    def _view_outputs(self, batch: EvaluationBatch) -> scoring.ViewOutputs:
        # Pooling also copies the outputs, which a CUDA graph would overwrite.
        outputs = self.network(batch.windows).pooled(batch.fold)
        suspected = self.network.suspect(batch.windows, batch.unread, batch.fold)
        return scoring.ViewOutputs(batch.numbers, batch.rul, suspected, outputs)

    def _refuse_another_forward(self, batch: EvaluationBatch) -> None:
        """Scores, `Predictor` and ONNX go by the network, so `forward` must not say otherwise."""
        if type(self).forward is ScoringModule.forward:
            return
        own = self(batch.windows)
        rul = getattr(own, "rul", own)
        scored = ScoringModule.forward(self, batch.windows).rul
        if isinstance(rul, Tensor) and rul.numel() == scored.numel():
            require(
                torch.allclose(rul.view_as(scored), scored, equal_nan=True),
                f"{type(self).__name__}.forward changes the RUL, but scores and predictions come "
                "from the network alone. Put the change in a backbone or in model.rul_head.",
            )

    @essential
    def on_validation_epoch_end(self) -> None:
        """Calibrate while training, and score the windows."""
        if self.trainer.sanity_checking or self.is_being_tuned:
            self._held_out_outputs = []
            return
        gathered = self._gather()
        batches = self.trainer.val_dataloaders
        if isinstance(batches, EvaluationBatches):
            assert isinstance(self.data, WindowDataModule)
            if self.trainer.state.fn == "fit":
                survival = self.provenance.survival
                calibration = scoring.calibrate(self.network, batches.held_out, gathered, survival)
                self.network.calibration = calibration.to(self.device)
            self._compare(batches, gathered)
            scores = scoring.validation_scores(self.network, self.outcomes, self.rule)
            gathered = gathered.select(batches.held_out.is_whole[gathered.numbers])
            cap = self.network.spec.max_rul
            samples = batches.held_out.labels(gathered.numbers, self.data.unit_numbers, cap)
        else:
            scores = self._plain_scores("val/", gathered)
            samples = labelled_batch(torch.empty(0), gathered.label, self.network.spec.max_rul)
        samples = Batch(*(values.to(self.device) for values in samples))
        losses = self.held_out_losses(samples, gathered.to(self.device).outputs)
        self._log_scores(scores, scoring.tagged("val/", losses))
        self.validated = scores

    @essential
    def on_test_epoch_end(self) -> None:
        """Score by the benchmark protocol."""
        gathered = self._gather()
        batches = self.trainer.test_dataloaders
        if isinstance(batches, EvaluationBatches):
            self._compare(batches, gathered)
            self._log_scores(scoring.benchmark_scores(self.outcomes), {})
        else:
            self._log_scores(self._plain_scores("test/", gathered), {})

    def _compare(self, batches: EvaluationBatches, gathered: scoring.ViewOutputs) -> None:
        self.outcomes = scoring.compare(self.network, batches.held_out, gathered, self.rule)
        is_training = self.trainer.state.fn == "fit"
        self.doubt = "" if is_training else self.scaling_misfit(batches.held_out.raw)
        if self.doubt:
            rank_zero_warn(self.doubt, category=DoubtfulScores)

    def _plain_scores(self, prefix: str, gathered: scoring.ViewOutputs) -> dict[str, float]:
        self.outcomes = scoring.compare_with_labels(self.network, gathered)
        return scoring.tagged(prefix, self.outcomes.window_scores())

    def _gather(self) -> scoring.ViewOutputs:
        gathered = scoring.gather(self._held_out_outputs)
        self._held_out_outputs = []
        require(
            all(values.isfinite().all() for values in gathered.outputs),
            f"The predictions are not finite after step {self.global_step - 1}. "
            "Lower --model.optimizer.lr. Earlier checkpoints are unchanged.",
        )
        return gathered

    def _log_scores(self, scores: dict[str, float], losses: dict[str, float]) -> None:
        """The `losses` are no scores: they depend on how the module is set up for training."""
        self.scores = scores
        # Every rank has the same values, so the reduction changes none.
        self.log_dict(scores | losses, batch_size=1, sync_dist=True, reduce_fx="max")


@contextmanager
def _in_fp32(device: torch.device) -> Iterator[None]:
    """Compute as `Predictor` does, so that scores and intervals hold for it."""
    cudnn: Any = torch.backends.cudnn
    layers = cudnn.conv, cudnn.rnn
    before = [each.fp32_precision for each in layers]
    for each in layers:
        each.fp32_precision = "ieee"  # cuDNN's default is TF32
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for each, precision in zip(layers, before, strict=True):
            each.fp32_precision = precision
