"""The figures in a report."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_rul.common.cycles import HEALTH_STATES
from lightning_rul.common.formulas import rmse
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.fingerprints import fingerprint_lives, recognise
from lightning_rul.inference.predictions import Predictions
from lightning_rul.inference.predictor import Predictor
from lightning_rul.model.assessment import Question
from lightning_rul.tables.read import Records

RUL_BANDS = (0, 0.12, 0.24, 0.48, 0.72, 1)  # of the cap: 15, 30, 60 and 90 cycles of 125
# The sample on which the sensors' influence is measured.
INFLUENCE_LIVES = 100
INFLUENCE_FLEET_ROWS = 50_000
INFLUENCE_PREDICTIONS = 1000


class Errors(NamedTuple):
    """How good the predictions in one band of the true RUL are."""

    rows: int
    rmse: float
    rmse_by_age: float
    bias: float
    coverage: float
    width: float


class Accuracy(NamedTuple):
    """How good the predictions are, on the lives with a known failure that did not train."""

    lives: int
    trained: int  # the lives left out, because they trained the model
    calibrated: int  # the lives that chose the checkpoint and calibrated it
    bands: dict[str, Errors]
    confusion: pd.DataFrame


@dataclass(frozen=True)
class Findings:
    """A model's predictions for every row of a table, and what follows from them."""

    predictor: Predictor
    records: Records
    level: float

    @cached_property
    def fleet(self) -> Fleet:
        """The table's rows, as the model reads them."""
        return self.predictor.fleet(self.records)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The predictions, with each row's life, age and, where it is known, capped label."""
        fleet = self.fleet
        cap = self.predictor.network.spec.max_rul
        label = fleet.rul.clamp(max=cap).where(fleet.observed(cap) & (fleet.rul >= 0), torch.nan)
        return self._predictions.table.assign(
            life=fleet.life.numpy(), age=fleet.age.numpy(), label=label.numpy()
        )

    @cached_property
    def units(self) -> pd.DataFrame:
        """Each unit's latest row, by urgency. Failed units that trained the model come last."""
        units = self._predictions.by_urgency()
        units["life"] = self.fleet.life.numpy()[units.index]
        tells_least = units["failed"].to_numpy() & self._trained[units["life"]]
        return units.iloc[np.argsort(tells_least, kind="stable")]

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """None if every life with a known failure has trained the model."""
        spec = self.predictor.network.spec
        provenance = self.predictor.checkpoint.provenance
        failed = self.fleet.failed.numpy()
        counts = (failed & ~self._trained)[self.rows["life"]] & self.rows["label"].notna()
        rows = self.rows[counts]
        if rows.empty:
            return None
        by_age = provenance.survival.expected_rul(rows["age"].to_numpy(), spec.max_rul)
        rows = rows.assign(by_age=by_age)
        bands = _bands(rows["label"], spec.max_rul)
        true_state = spec.health(torch.tensor(rows["label"].to_numpy())).numpy()
        confusion = pd.crosstab(np.array(HEALTH_STATES)[true_state], rows["health"].to_numpy())
        validated = recognise(self._fingerprints, provenance.validation).numpy()
        return Accuracy(
            lives=rows["life"].nunique(),
            trained=int((failed & self._trained).sum()),
            calibrated=int((failed & validated).sum()),
            bands={name: _errors(rows[inside]) for name, inside in bands.items() if inside.any()},
            confusion=confusion.reindex(index=HEALTH_STATES, columns=HEALTH_STATES, fill_value=0),
        )

    @cached_property
    def influence(self) -> pd.Series:
        """By sensor, how far the RUL moves on average when it is held at its training mean."""
        network = self.predictor.network
        lives = len(self.fleet.units)
        sampled_lives = min(INFLUENCE_LIVES, INFLUENCE_FLEET_ROWS * lives // len(self.fleet) + 1)
        fleet = self.fleet.take(_evenly_spread(lives, sampled_lives))
        rows = _evenly_spread(len(fleet), INFLUENCE_PREDICTIONS)
        timing = self.predictor.timing(fleet)
        rul = self.predictor.assess(fleet, timing, rows).rul
        moves = {}
        for index, name in enumerate(network.spec.sensors):
            if name in network.spec.settings:  # without it, all others get the wrong scale
                continue
            readings = fleet.readings.index_fill(1, torch.tensor(index), torch.nan)
            without = self.predictor.assess(replace(fleet, readings=readings), timing, rows).rul
            moves[name] = float((without - rul).abs().mean())
        return pd.Series(moves, dtype=float).sort_values(ascending=False)

    @cached_property
    def _predictions(self) -> Predictions:
        return self.predictor.predictions(self.records, self.fleet, True, Question(self.level))

    @cached_property
    def _fingerprints(self) -> Tensor:
        return fingerprint_lives(self.fleet, self.fleet.columns)

    @cached_property
    def _trained(self) -> np.ndarray:
        """[U] Which lives trained the model."""
        return recognise(self._fingerprints, self.predictor.checkpoint.provenance.training).numpy()


def _evenly_spread(size: int, count: int) -> Tensor:
    return torch.linspace(0, size - 1, min(size, count)).round().long()


def _bands(label: pd.Series, cap: float) -> dict[str, pd.Series]:
    """By name, which rows lie in each band of the true RUL."""
    edges = [np.float32(share * cap) for share in RUL_BANDS]
    bands = {
        f"{low:.4g} to {high:.4g}": label.between(low, high, inclusive="left")
        for low, high in pairwise(edges)
    }
    return bands | {"at the cap": label >= edges[-1], "all": label.notna()}


def _errors(rows: pd.DataFrame) -> Errors:
    miss = rows["rul"] - rows["label"]
    miss_by_age = rows["by_age"] - rows["label"]
    return Errors(
        rows=len(rows),
        rmse=rmse((miss**2).sum(), len(rows)),
        rmse_by_age=rmse((miss_by_age**2).sum(), len(rows)),
        bias=miss.mean(),
        coverage=rows["label"].between(rows["rul_low"], rows["rul_high"]).mean(),
        width=(rows["rul_high"] - rows["rul_low"]).mean(),
    )
