"""A source of data as Lightning's loops ask for it: in batches of windows."""

import math
from typing import Any

from lightning_rul.data.evaluation_batches import EvaluationBatches
from lightning_rul.data.held_out import HeldOut
from lightning_rul.data.provenance import DataRequest
from lightning_rul.data.source import FleetSource
from lightning_rul.data.split import (
    validation_sides,
)
from lightning_rul.data.training_batches import TrainingBatches
from lightning_rul.data.windows import Placement
from lightning_rul.errors import require
from lightning_rul.features.augmentation import Augmenter
from lightning_rul.fleet import Fleet

# More failures hold more to learn. An epoch has this many steps, times the root of their number.
STEPS_FACTOR = 25
FEWEST_STEPS = 100


class WindowDataModule(FleetSource):
    """Windowed, capped sequences with health labels. A subclass says where its fleet comes from."""

    _training_batches: TrainingBatches | None = None
    _first_step = 0

    def setup(self, stage: str) -> None:
        """Start a fit from its first batch, unless a checkpoint then says otherwise."""
        if stage == "fit":
            self.load_state_dict({"step": 0})

    def state_dict(self) -> dict[str, Any]:
        """The number of batches drawn, which is all that sampling and augmentation depend on."""
        batches = self._training_batches
        return {"step": self._first_step if batches is None else batches.step}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from the stored batch."""
        self._first_step = state_dict["step"]
        self._training_batches = None

    def train_dataloader(self) -> TrainingBatches:
        """Batches of augmented training windows."""
        request = self._request()
        placement = self._placement()
        require(
            self.batch_size >= placement.world_size,
            f"data.batch_size is the global batch: give at least {placement.world_size}, "
            "one a rank.",
        )
        preprocessor = request.preprocessor
        split = self.split_for(request)
        lives = self.fleet.take(split.training)
        prepared = preprocessor.prepare_fleet(lives, request.window)
        fleet = prepared.fleet.take(prepared.fleet.life[prepared.given[lives.last]])  # last records
        augmenter = None
        if self.augmentation:
            augmenter = Augmenter(self.augmentation, fleet, preprocessor.spec, placement.device)
        self._training_batches = TrainingBatches(
            fleet,
            split.fold[split.training],
            preprocessor,
            augmenter,
            placement,
            window=request.window,
            batch_size=self.batch_size,
            stride=self.stride,
            steps_per_epoch=self._steps_per_epoch(fleet),
            seed=self.seed,
            unit_numbers=self.unit_numbers,
            step=self.state_dict()["step"],
            repeats=bool(getattr(self.trainer, "overfit_batches", 0)),
        )
        return self._training_batches

    def val_dataloader(self) -> EvaluationBatches | list[EvaluationBatches]:
        """The windows of the validation units, and partial records of them."""
        request = self._request()
        fingerprints = self._fingerprints_in(request.preprocessor.spec)
        split, survivals = validation_sides(
            self.fleet, self.split_for(request), fingerprints, request.provenance
        )
        if len(split.validation) == 0:
            return []
        held_out = HeldOut.for_validation(
            self.fleet, split, survivals, request.preprocessor, request.window
        )
        return EvaluationBatches(held_out, request.preprocessor, self._placement(), request.window)

    def test_dataloader(self) -> EvaluationBatches:
        """Every window of the test units."""
        request = self._request()
        return self._every_window(self.test_fleet_for(request), request)

    def predict_dataloader(self) -> EvaluationBatches:
        """Every window of the test units or, if there are none, of all units."""
        request = self._request()
        fleet = self.test_fleet_for(request) if self.has_test_units else self.all_lives
        return self._every_window(fleet, request)

    def _every_window(self, fleet: Fleet, request: DataRequest) -> EvaluationBatches:
        held_out = HeldOut.for_test(fleet, request.preprocessor, request.window)
        return EvaluationBatches(held_out, request.preprocessor, self._placement(), request.window)

    def _steps_per_epoch(self, training: Fleet) -> int:
        if self.steps_per_epoch == "auto":
            return max(round(STEPS_FACTOR * math.sqrt(training.failed.sum())), FEWEST_STEPS)
        return self.steps_per_epoch or math.ceil(len(training) / self.stride / self.batch_size)

    def _request(self) -> DataRequest:
        """The request of the model in training. Lightning gives its loader hooks no arguments."""
        model = self.trainer.lightning_module if self.trainer else None
        return getattr(model, "data_request", None) or self.default_request

    def _placement(self) -> Placement:
        if self.trainer is None:
            return Placement()
        trainer = self.trainer
        return Placement(trainer.strategy.root_device, trainer.global_rank, trainer.world_size)
