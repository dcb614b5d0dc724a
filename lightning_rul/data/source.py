"""What every source of data shares: its settings, the split, the scaling and the labels."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rul.backbones.ensemble_mlp import MEMBERS
from lightning_rul.common.archive import KEY
from lightning_rul.common.cycles import MAX_RUL, health_thresholds
from lightning_rul.common.loading import SafeLoading
from lightning_rul.data.batch import number_units
from lightning_rul.data.provenance import DataRequest, Provenance
from lightning_rul.data.settings import settings_of
from lightning_rul.data.split import (
    TRAINS_ALL,
    Split,
    deal_folds,
    keep_sides,
    random_split,
    refuse_trained,
)
from lightning_rul.data.summary import summarise
from lightning_rul.errors import require
from lightning_rul.features.augmentation import Augmentation
from lightning_rul.features.history import spans_for
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.scaling import Scaling
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.fingerprints import fingerprint_lives
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.tables.schema import Schema
from lightning_rul.tables.sources import Source

WINDOW = 30
VAL_FRACTION = 0.2  # for a single network


class FleetSource(SafeLoading, pl.LightningDataModule, ABC):
    """The part of `WindowDataModule` that knows the fleet.

    All that depends on a model comes as a `DataRequest`, so one data module serves any number of
    models and none changes it.
    """

    simulated = False
    brings_test_units = True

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
        batch_size: int = 128,
        steps_per_epoch: int | Literal["auto"] | None = "auto",
        val_fraction: float | None = None,
        seed: int | None = None,
        folds: int | None = None,
        test_fold: int = 0,
        scaling: Scaling | None = None,
    ) -> None:
        """Settings of any fleet.

        Args:
            window: Rows in a window. Null: a checkpoint's, else 30.
            stride: Rows between the ends of training windows. Evaluation ignores it.
            max_rul: The cap on the RUL, in the data's unit of time. Null: 125 for C-MAPSS, and
                derived for a table.
            thresholds: The RUL at which a unit is degrading, and critical. Null: 80 and 30 per 125
                of the cap.
            conditions: The number of operating conditions. Null: as many as the settings show.
            history: Whether to add channels that summarise each unit's past. Null: as a checkpoint
                has it, else yes.
            augmentation: Random changes to the training samples. Null: none.
            batch_size: Windows in a batch, over all ranks together.
            steps_per_epoch: Batches between validations. Auto: 25 times the root of the number of
                failed lives, and at least 100. Null: as many as the windows fill.
            val_fraction: Share of the units held out of all training, to validate and calibrate.
                Null: none for an ensemble, which validates out of fold, and else 0.2. With 0, a
                single network is neither validated nor calibrated.
            seed: Fixes the split and the sampling. Null: the seed given to seed_everything, or 0.
            folds: For cross-validation, the number of folds that the units are dealt into.
            test_fold: The fold, from 0, whose units are then set aside as the test units.
            scaling: How each sensor is scaled within each condition; min-max gives -1 to 1. Null:
                as a checkpoint has it, else z-score.
        """
        super().__init__()
        self.prepare_data_per_node = False
        self.window = window
        self.stride = stride
        self.max_rul = max_rul
        self.thresholds = thresholds
        self.conditions = conditions
        self.history = history
        self.augmentation = augmentation
        self.batch_size = batch_size
        self.steps_per_epoch = steps_per_epoch
        self.val_fraction = val_fraction
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.folds = folds
        self.test_fold = test_fold
        self.scaling = scaling
        for name in ("window", "stride", "max_rul", "conditions", "batch_size", "steps_per_epoch"):
            value = getattr(self, name)
            is_valid = value in (None, "auto") or 0 < value < math.inf
            require(is_valid, f"data.{name} must be above 0, not {value}.")
        require(
            val_fraction is None or 0 <= val_fraction < 1,
            f"data.val_fraction must lie between 0 and 1, not {val_fraction}.",
        )
        require(
            folds is None or (folds >= 2 and 0 <= test_fold < folds),
            "data.folds must be 2 or more, and data.test_fold from 0 to one less, "
            f"not {folds} and {test_fold}.",
        )
        require(
            scaling in (None, *get_args(Scaling)),
            f"data.scaling must be z-score or min-max, not {scaling}.",
        )
        require(self.seed >= 0, f"data.seed must be 0 or more, not {seed}.")
        self._fingerprints: dict[tuple[str, ...], Tensor] = {}  # by their columns

    # What a source of data says.

    @property
    @abstractmethod
    def label(self) -> str:
        """What results and run folders call this data."""

    @abstractmethod
    def inputs(self) -> tuple[list[str], list[str]]:
        """The columns that are sensors, and those that are operating settings."""

    @abstractmethod
    def read_fleet(self) -> Fleet:
        """The labelled units to train and validate on."""

    @abstractmethod
    def read_test_fleet(self) -> Fleet:
        """The labelled units to test on."""

    def read_test_fleet_for(self, request: DataRequest) -> Fleet:
        """The test units, for a source whose reading depends on the model."""
        return self.read_test_fleet()

    def fold_of_lives(self, folds: int) -> Tensor:
        """[U] The fold of cross-validation, from 0, of each of `all_lives`."""
        return deal_folds(self.all_lives, folds, self.seed)

    @property
    def schema(self) -> Schema:
        """How a table of new rows is read."""
        return Schema(unit_column="unit", time_column="cycle", time_is_age=True)

    def files(self) -> list[Path]:
        """The files that are read, which no output may replace."""
        return []

    def overhauled_lives(self) -> Tensor:
        """[U] Which of `all_lives` have ended, but not in failure."""
        return torch.zeros_like(self.all_lives.failed)

    def default_cap(self) -> float:
        """The cap if `max_rul` is not given."""
        return MAX_RUL

    def report_table(self) -> Source:
        """The units of a report that is given none: the test units, with their labels."""
        return self.read_test_fleet().to_table()

    # What follows from the data and these settings alone, and so what a new model gets.

    @cached_property
    def all_lives(self) -> Fleet:
        """The labelled units, read once."""
        return self.read_fleet()

    @cached_property
    def in_test_fold(self) -> Tensor:
        """[U] Which of `all_lives` a cross-validation sets aside."""
        assert self.folds is not None
        chosen = self.fold_of_lives(self.folds) == self.test_fold
        require(chosen.any(), f"The data has too few units for {self.folds} folds.")
        return chosen

    @cached_property
    def fleet(self) -> Fleet:
        """The units that train and validate: all but those of a test fold."""
        if self.folds is None:
            return self.all_lives
        return self.all_lives.take((~self.in_test_fold).nonzero()[:, 0])

    @property
    def has_test_units(self) -> bool:
        """Whether there is anything for `test`."""
        return self.brings_test_units or self.folds is not None

    @cached_property
    def median_life(self) -> float:
        """The time from new by which half of the lives have failed, or the longest seen."""
        return Survival.of(self.all_lives).median() - float(self.all_lives.age.min())

    @cached_property
    def has_running_units(self) -> bool:
        """Whether some labels are only lower bounds."""
        return not self.fleet.failed.all()

    @cached_property
    def unit_numbers(self) -> dict[str, int]:
        """By name, the number that stands for each unit in a batch."""
        return number_units(self.all_lives.units)

    def split_of(self, members: int) -> Split:
        """The split that the seed gives a new model with so many `members`."""
        if not self.val_fraction and members > 1:
            return Split(deal_folds(self.fleet, members, self.seed))
        if self.val_fraction == 0:
            return Split(torch.full_like(self.fleet.lengths, TRAINS_ALL))
        return random_split(self.fleet, self.val_fraction or VAL_FRACTION, self.seed)

    @cached_property
    def split(self) -> Split:
        """The split of the default model."""
        return self.split_of(MEMBERS)

    @cached_property
    def spec(self) -> FeatureSpec:
        """The inputs and labels that these settings ask for."""
        cap = float(self.max_rul or self.default_cap())
        thresholds = [float(value) for value in self.thresholds or health_thresholds(cap)]
        require(
            len(thresholds) == 2 and cap > thresholds[0] > thresholds[1] >= 0,
            f"data.thresholds must be two falling values below the cap of {cap:g}, "
            f"such as [80, 30], not {thresholds}.",
        )
        sensors, settings = self.inputs()
        return FeatureSpec(
            sensors=sensors,
            settings=settings,
            window=self.window or WINDOW,
            max_rul=cap,
            thresholds=thresholds,
            history=self.history is not False,
            ages_known=self.schema.ages_known,
            spans=None if self.history is False else spans_for(self.median_life / cap),
            screened=True,
            running_when=self.schema.running_when,
            scaling=self.scaling or "z-score",
        )

    def fit_preprocessor(self, split: Split) -> Preprocessor:
        """A new preprocessor, which has seen the training units and nothing else."""
        return Preprocessor.fit(self.fleet.take(split.training), self.spec, self.conditions)

    @cached_property
    def default_request(self) -> DataRequest:
        """How the data is served where no model says otherwise."""
        preprocessor = self.fit_preprocessor(self.split)
        provenance = self.provenance(self.split, preprocessor.spec)
        return DataRequest(preprocessor, preprocessor.spec.window, MEMBERS, provenance)

    def settings_to_store(self) -> dict[str, Any]:
        """This data module as the plain `class_path` and `init_args` that make it again."""
        return settings_of(self, FleetSource)

    @classmethod
    def stored_arguments(cls, content: dict[str, Any], given: Collection[str]) -> dict[str, Any]:
        """Those of `settings_to_store`, if the checkpoint was trained on this class."""
        stored = content[KEY]["data"]
        if str(stored["class_path"]).rpartition(".")[2] != cls.__name__:
            return {}
        arguments = {name: each for name, each in stored["init_args"].items() if name not in given}
        if arguments.get("augmentation"):
            arguments["augmentation"] = Augmentation(**arguments["augmentation"])
        return arguments

    # What also depends on a model.

    def split_for(self, request: DataRequest) -> Split:
        """The split in which each unit that the model has met keeps its side, whatever the seed."""
        fingerprints = self._fingerprints_in(request.preprocessor.spec)
        drawn = self.split_of(request.members)
        return keep_sides(self.fleet, drawn, fingerprints, request.provenance)

    def test_fleet_for(self, request: DataRequest) -> Fleet:
        """The units of the test fold, or else the source's own test units."""
        if self.folds is None:
            return self.read_test_fleet_for(request)
        fleet = self.all_lives.take(self.in_test_fold.nonzero()[:, 0])
        spec = request.preprocessor.spec
        refuse_trained(
            fingerprint_lives(fleet, spec.columns), self._fingerprints_in(spec), request.provenance
        )
        return fleet

    def provenance(self, split: Split, spec: FeatureSpec) -> Provenance:
        """What a model with this `spec` keeps of its training on `split`."""
        fingerprints = self._fingerprints_in(spec)
        return Provenance(
            name=self.label,
            simulated=self.simulated,
            schema=self.schema,
            training=fingerprints[split.training].flatten().tolist(),
            validation=fingerprints[split.held_out].flatten().tolist(),
            folds=split.fold[split.training].tolist(),
            survival=Survival.of(self.fleet, split.training),
        )

    def refuse_conflicts(self, trained: FeatureSpec) -> None:
        """Refuse a setting that the user gave, and that a `trained` model has otherwise."""
        given = {
            "window": self.window,
            "max_rul": self.max_rul,
            "thresholds": self.thresholds and list(self.thresholds),
            "history": self.history,
            "scaling": self.scaling,
            "running_when": getattr(self, "running_when", None),
        }
        for name, value in given.items():
            stored = getattr(trained, name)
            require(
                value is None or value == stored,
                f"data.{name} is {value}, but the checkpoint was trained with {stored}. "
                "Leave it out, or train anew.",
            )

    def summary(self, request: DataRequest | None = None) -> dict[str, str]:
        """What the data holds and how it is used, in a line each."""
        request = request or self.default_request
        overhauled = self.overhauled_lives()
        if self.folds is not None:
            overhauled = overhauled[~self.in_test_fold]
        split = self.split_for(request)
        return summarise(self.label, self.fleet, int(overhauled.sum()), split, request.preprocessor)

    def _fingerprints_in(self, spec: FeatureSpec) -> Tensor:
        columns = tuple(spec.columns)
        if columns not in self._fingerprints:
            self._fingerprints[columns] = fingerprint_lives(self.fleet, columns)
        return self._fingerprints[columns]
