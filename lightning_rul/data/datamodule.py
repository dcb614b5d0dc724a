"""What every source of data shares: the split, scaling, labels and windows."""

import math
import os
from abc import ABC, abstractmethod
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rul.common.cycles import CRITICAL_RUL, DEGRADING_RUL, MAX_RUL, time_scale
from lightning_rul.data.held_out import HeldOut
from lightning_rul.data.plain import config_of
from lightning_rul.data.split import hold_out, keep_sides
from lightning_rul.data.windows import EvaluationWindows, Placement, TrainingWindows
from lightning_rul.errors import require
from lightning_rul.features.augmentation import Augmentation
from lightning_rul.features.preprocessor import Layout, Preprocessor
from lightning_rul.features.spacing import with_gaps_filled
from lightning_rul.fleet.fleet import Fleet
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import Source

WINDOW = 30


class WindowDataModule(pl.LightningDataModule, ABC):
    """Windowed, capped sequences with health labels. A subclass only says where its fleet comes from."""

    simulated = False
    has_test_units = True

    def __init__(
        self,
        *,
        window: int | None = None,
        stride: int = 1,
        max_rul: float | None = None,
        thresholds: list[float] | None = None,
        conditions: int | None = None,
        history: bool | None = None,
        augmentation: Augmentation | None = Augmentation(),
        batch_size: int = 512,
        steps_per_epoch: int | None = 300,
        val_fraction: float = 0.2,
        seed: int | None = None,
    ) -> None:
        """Settings of any fleet.

        Args:
            window: Rows in a window. Null: a checkpoint's, else 30.
            stride: Rows between the ends of training windows. Evaluation uses every window.
            max_rul: The cap on the RUL, in the data's unit of time. Null: 125 for C-MAPSS, derived for a table.
            thresholds: The RUL at which a unit is degrading, and critical. Null: 80 and 30 per 125 of the cap.
            conditions: The number of operating conditions. Null: as many as the settings show.
            history: Whether to add channels that summarise each unit's past. Null: as a checkpoint has it, else yes.
            augmentation: Random changes to the training lives. Null: none.
            batch_size: Windows in a batch, over all ranks together.
            steps_per_epoch: Batches between validations. Null: as many as the training windows fill.
            val_fraction: Share of the units held out, for validation and for calibrating intervals.
            seed: Fixes the split and the sampling. Null: the seed given to seed_everything, or 0.
        """
        super().__init__()
        self.prepare_data_per_node = False
        self.window, self.stride, self.max_rul, self.thresholds = (
            window,
            stride,
            max_rul,
            thresholds,
        )
        self.conditions, self.history, self.augmentation = conditions, history, augmentation
        self.batch_size, self.steps_per_epoch, self.val_fraction = (
            batch_size,
            steps_per_epoch,
            val_fraction,
        )
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        for name in ("window", "stride", "max_rul", "conditions", "batch_size", "steps_per_epoch"):
            value = getattr(self, name)
            require(
                value is None or 0 < value < math.inf, f"data.{name} must be above 0, not {value}."
            )
        require(
            0 < val_fraction < 1, f"data.val_fraction must lie between 0 and 1, not {val_fraction}."
        )
        require(self.seed >= 0, f"data.seed must be 0 or more, not {seed}.")
        self._adopted: Preprocessor | None = None
        self._rows_read = window or WINDOW
        self._training: TrainingWindows | None = None
        self._earlier: tuple[list[str], list[int], list[int]] | None = None
        self._step = 0

    @property
    @abstractmethod
    def label(self) -> str:
        """What results and run folders call this data."""

    @abstractmethod
    def read_fleet(self) -> Fleet:
        """The labelled units to train and validate on."""

    @abstractmethod
    def read_test_fleet(self) -> Fleet:
        """The labelled units to test on."""

    @abstractmethod
    def inputs(self) -> tuple[list[str], list[str]]:
        """The columns that are sensors, and those that are operating settings."""

    @cached_property
    def schema(self) -> Schema:
        """How a table of new rows is read."""
        return Schema(unit_column="unit", time_column="cycle", time_is_age=True)

    def files(self) -> list[Path]:
        """The files that are read, which no output may replace."""
        return []

    def default_cap(self) -> float:
        """The cap if `max_rul` is not given."""
        return MAX_RUL

    @cached_property
    def fleet(self) -> Fleet:
        """The labelled units, read once."""
        return self.read_fleet()

    @cached_property
    def split(self) -> tuple[Tensor, Tensor]:
        """The training lives and the validation lives. All lives of a unit fall on one side."""
        validates = hold_out(self.fleet, self.val_fraction, self.seed)
        if self._earlier:
            validates = keep_sides(self.fleet, validates, *self._earlier)
        return (~validates).nonzero()[:, 0], validates.nonzero()[:, 0]

    def keep_split(self, columns: list[str], source: dict[str, Any]) -> None:
        """Leave the lives that a checkpoint knows on their sides, even if the table or the seed has changed."""
        self._earlier = columns, source["training"], source["validation"]
        vars(self).pop("split", None)

    @cached_property
    def survival(self) -> Survival:
        """The training units' lifetimes."""
        return Survival.of(self.fleet.take(self.split[0], keep=torch.tensor(1)))

    @cached_property
    def layout(self) -> Layout:
        """The inputs and labels that these settings ask for."""
        cap = float(self.max_rul or self.default_cap())
        thresholds = [
            float(value)
            for value in self.thresholds
            or (t * time_scale(cap) for t in (DEGRADING_RUL, CRITICAL_RUL))
        ]
        require(
            len(thresholds) == 2 and cap > thresholds[0] > thresholds[1] >= 0,
            f"data.thresholds must be two falling values below the cap of {cap:g}, such as [80, 30], not {thresholds}.",
        )
        window, history = self.window or WINDOW, self.history is not False
        return Layout(
            *self.inputs(), window, cap, thresholds, history, bool(self.schema.time_is_age)
        )

    def fit_preprocessor(self, layout: Layout) -> Preprocessor:
        """A preprocessor that has seen the training units and nothing else."""
        return Preprocessor.fit(self.fleet.take(self.split[0]), layout, self.conditions)

    def new_preprocessor(self) -> Preprocessor:
        """The preprocessor for a new network, whose inputs are still open."""
        return self.fit_preprocessor(self.layout)

    @property
    def preprocessor(self) -> Preprocessor:
        """The model's preprocessor if there is a model, else one fitted here."""
        if self._adopted is None:
            self._adopted = self.new_preprocessor()
        return self._adopted

    def adopt(self, preprocessor: Preprocessor, rows_read: int) -> None:
        """Serve a model with its own preprocessing, and the last `rows_read` of each window."""
        for name in ("window", "max_rul", "thresholds", "history"):
            given, stored = getattr(self, name), getattr(preprocessor.layout, name)
            require(
                (list(given) if isinstance(given, tuple) else given) in (stored, None),
                f"data.{name} is {given}, but the checkpoint was trained with {stored}. Leave it out, or train anew.",
            )
        self._adopted, self._rows_read = preprocessor, rows_read

    def config(self) -> dict[str, Any]:
        """This data module as the plain `class_path` and `init_args` that make it again."""
        return config_of(self, WindowDataModule)

    def summary(self) -> dict[str, str]:
        """What the data holds and how it is used, in a line each."""
        fleet, layout, (training, validation) = self.fleet, self.preprocessor.layout, self.split
        failed, units = int(fleet.failed.sum()), len(set(fleet.units))
        lives = f" with {len(fleet.units):,} lives" if len(fleet.units) > units else ""
        shortest, median, longest = np.quantile(fleet.end[fleet.failed], [0, 0.5, 1])
        return {
            "data": f"{self.label}: {len(fleet):,} rows of {units:,} units{lives}",
            "lives": f"{failed:,} failed, {len(fleet.units) - failed:,} still running; "
            f"{len(training):,} train, {len(validation):,} validate",
            "lifetimes": f"{shortest:g} to {longest:g}, median {median:g}; max_rul {layout.max_rul:g}",
            "features": ", ".join(layout.sensors),
            "conditions": f"{len(self.preprocessor.centres)}, from {', '.join(layout.settings) or 'no settings'}",
        }

    def describe(self) -> dict[str, Any]:
        """What a checkpoint keeps: to read new rows as these were read, to label results, and to judge them fairly."""
        marks = self.fleet.marks(self.preprocessor.layout.columns)
        return {
            "name": self.label,
            "simulated": self.simulated,
            "schema": asdict(self.schema),
            "training": marks[self.split[0]].flatten().tolist(),
            "validation": marks[self.split[1]].flatten().tolist(),
            "survival": list(self.survival),
        }

    def report_table(self) -> Source:
        """The units that a report is about, if it is given none: the test units, with their labels."""
        return self.read_test_fleet().to_table()

    def setup(self, stage: str) -> None:
        """Start a fit from its first batch, unless a checkpoint then says otherwise."""
        if stage == "fit":
            self._step, self._training = 0, None

    def state_dict(self) -> dict[str, Any]:
        """The number of batches drawn, which is all that sampling and augmentation depend on."""
        return {"step": self._training.step if self._training else self._step}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from the stored batch."""
        self._step, self._training = state_dict["step"], None

    def train_dataloader(self) -> TrainingWindows:
        """Batches of augmented training windows."""
        fleet, placement = (
            self.preprocessor.scaled(self.fleet.take(self.split[0])),
            self._placement(),
        )
        fleet, _ = with_gaps_filled(fleet, self.preprocessor.spacing)
        ranks = placement.world_size
        require(
            self.batch_size >= ranks,
            f"data.batch_size is the global batch: give at least {ranks}, one a rank.",
        )
        self._training = TrainingWindows(
            fleet,
            self.preprocessor,
            self.augmentation
            and self.augmentation.suited_to(fleet, self.preprocessor.layout.ages_known),
            placement,
            window=self._rows_read,
            batch_size=self.batch_size,
            stride=self.stride,
            steps_per_epoch=self.steps_per_epoch
            or math.ceil(len(fleet) / self.stride / self.batch_size),
            seed=self.seed,
            step=self.state_dict()["step"],
        )
        return self._training

    def val_dataloader(self) -> EvaluationWindows:
        """Every window of the validation units."""
        return self._evaluation(self.fleet.take(self.split[1]), partial_records=True)

    def test_dataloader(self) -> EvaluationWindows:
        """Every window of the test units."""
        return self._evaluation(self.read_test_fleet(), partial_records=False)

    def _evaluation(self, fleet: Fleet, partial_records: bool) -> EvaluationWindows:
        held_out = HeldOut.of(fleet, self.preprocessor, partial_records)
        return EvaluationWindows(held_out, self.preprocessor, self._placement(), self._rows_read)

    def _placement(self) -> Placement:
        if self.trainer is None:
            return Placement()
        return Placement(
            self.trainer.strategy.root_device, self.trainer.global_rank, self.trainer.world_size
        )
