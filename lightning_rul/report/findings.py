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
from lightning_rul.data.split import HELD_OUT, TRAINS_ALL, stored_folds
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.fingerprints import fingerprint_lives
from lightning_rul.inference.predictions import Predictions
from lightning_rul.inference.predictor import Predictor
from lightning_rul.metrics.censoring import censoring_weights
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
    """How good the predictions are, on the lives that did not train what predicts them."""

    lives: int  # that failed
    running: int
    trained: int  # the failed lives left out, because they trained the whole model
    calibrated: int  # the failed lives that chose the checkpoint and calibrated it
    out_of_fold: bool  # whether some are predicted by the one member that left them out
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
        units["name"] = units[self._predictions.subject].astype(str).agg(", ".join, axis=1)
        tells_least = units["failed"].to_numpy() & (self._fold != HELD_OUT).numpy()[units["life"]]
        return units.iloc[np.argsort(tells_least, kind="stable")]

    @cached_property
    def accuracy(self) -> Accuracy | None:
        """None if every life with a known failure has trained the whole model."""
        fleet = self.fleet
        spec = self.predictor.network.spec
        counts = self._fold != TRAINS_ALL
        if not (counts & fleet.failed).any():
            return None
        rows = self._unseen_rows(counts[fleet.life] & (fleet.rul >= 0) & fleet.on_schedule())
        bands = _bands(rows["label"], spec.max_rul)
        true_state = spec.health(torch.tensor(rows["label"].to_numpy())).numpy()
        confusion = pd.crosstab(np.array(HEALTH_STATES)[true_state], rows["health"].to_numpy())
        is_known, _ = self._stored_folds
        return Accuracy(
            lives=int((counts & fleet.failed).sum()),
            running=int((counts & ~fleet.failed).sum()),
            trained=int((~counts & fleet.failed).sum()),
            calibrated=int((counts & fleet.failed & is_known).sum()),
            out_of_fold=bool((self._fold >= 0).any()),
            bands={name: _errors(rows[inside]) for name, inside in bands.items() if inside.any()},
            confusion=confusion.reindex(index=HEALTH_STATES, columns=HEALTH_STATES, fill_value=0),
        )

    def _unseen_rows(self, chosen: Tensor) -> pd.DataFrame:
        """The `chosen` rows that have a label, each predicted by what did not learn from it."""
        fleet = self.fleet
        cap = self.predictor.network.spec.max_rul
        failed = fleet.failed[fleet.life]
        weight = censoring_weights(fleet.rul[chosen], failed[chosen], cap, chosen[chosen].double())
        index = chosen.nonzero()[:, 0][weight > 0]
        rows = self.rows.iloc[index.numpy()]
        fold = self._fold[fleet.life[index]]
        if (fold >= 0).any():
            unseen = self.predictor.assess(fleet, index, Question(self.level), fold).assessment
            rows = rows.assign(
                rul=unseen.rul.numpy(),
                rul_low=unseen.low.numpy(),
                rul_high=unseen.high.numpy(),
                health=np.array(HEALTH_STATES)[unseen.health.argmax(1).numpy()],
            )
        survival = self.predictor.checkpoint.provenance.survival
        by_age = survival.expected_rul(rows["age"].to_numpy(), cap)
        return rows.assign(by_age=by_age, weight=weight[weight > 0].numpy())

    @cached_property
    def influence(self) -> pd.Series:
        """By sensor, how far the main network's RUL moves on average without its readings."""
        network = self.predictor.network
        lives = len(self.fleet.units)
        sampled_lives = min(INFLUENCE_LIVES, INFLUENCE_FLEET_ROWS * lives // len(self.fleet) + 1)
        fleet = self.fleet.take(_evenly_spread(lives, sampled_lives))
        rows = _evenly_spread(len(fleet), INFLUENCE_PREDICTIONS)
        rul = self.predictor.assess(fleet, rows).assessment.rul_if_sound
        moves = {}
        for index, name in enumerate(network.spec.sensors):
            if name in network.spec.settings:  # without it, all others get the wrong scale
                continue
            readings = fleet.readings.index_fill(1, torch.tensor(index), torch.nan)
            without = self.predictor.assess(
                replace(fleet, readings=readings), rows
            ).assessment.rul_if_sound
            moves[name] = float((without - rul).abs().mean())
        return pd.Series(moves, dtype=float).sort_values(ascending=False)

    @cached_property
    def _predictions(self) -> Predictions:
        return self.predictor.predictions(self.records, self.fleet, True, Question(self.level))

    @cached_property
    def _stored_folds(self) -> tuple[Tensor, Tensor]:
        fingerprints = fingerprint_lives(self.fleet, self.fleet.columns)
        return stored_folds(fingerprints, self.predictor.checkpoint.provenance)

    @cached_property
    def _fold(self) -> Tensor:
        """[U] Each life's fold in training. One that the model has not met is held out."""
        is_known, fold = self._stored_folds
        return torch.where(is_known, fold, HELD_OUT)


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
    def mean(values: pd.Series) -> float:
        return float(np.average(values, weights=rows["weight"]))

    miss = rows["rul"] - rows["label"]
    return Errors(
        rows=len(rows),
        rmse=mean(miss**2) ** 0.5,
        rmse_by_age=mean((rows["by_age"] - rows["label"]) ** 2) ** 0.5,
        bias=mean(miss),
        coverage=mean(rows["label"].between(rows["rul_low"], rows["rul_high"])),
        width=mean(rows["rul_high"] - rows["rul_low"]),
    )
