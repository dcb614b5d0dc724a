"""The figures in a report."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch

from lightning_rul.common.cycles import HEALTH_STATES
from lightning_rul.fleet.fleet import Fleet
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.inference.predictor import Predictor
from lightning_rul.inference.warnings import has_failed
from lightning_rul.tables.lives import Lives

RUL_BANDS = (0, 0.12, 0.24, 0.48, 0.72, 1)  # of the cap: 15, 30, 60 and 90 cycles of 125
DRIVER_LIVES, DRIVER_ROWS = 100, 1000


@dataclass(frozen=True)
class Findings:
    """A model's predictions for every row of a table, and what follows from them."""

    predictor: Predictor
    lives: Lives
    fleet: Fleet
    level: float

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The predictions, with each row's life and age, and its capped label where that is known."""
        fleet, cap = self.fleet, self.predictor.network.layout.max_rul
        table = self.predictor.predict_rows(self.lives, fleet, np.arange(len(fleet)), self.level)
        label = fleet.rul.clamp(max=cap).where(fleet.exact(cap) & (fleet.rul >= 0), torch.nan)
        return table.assign(life=fleet.life.numpy(), age=fleet.age.numpy(), label=label.numpy())

    @cached_property
    def units(self) -> pd.DataFrame:
        """Each unit at its latest time: those that run, the most urgent first, and then those that have failed."""
        latest = self.rows.drop_duplicates("unit", keep="last").assign(down=has_failed)
        trained = latest["life"].map(self._seen("training").__getitem__)
        return latest.assign(late=latest["down"] & trained).sort_values(
            ["down", "late", "rul_low", "rul"], kind="stable"
        )

    def _seen(self, side: str) -> np.ndarray:
        """[U] Which lives the model has had on this `side` of its split."""
        return self.fleet.among(
            self.fleet.columns, self.predictor.checkpoint["source"][side]
        ).numpy()

    @cached_property
    def accuracy(self) -> dict[str, Any] | None:
        """Errors, health and coverage on the lives with a known failure that did not train, if there are any."""
        layout, life = self.predictor.network.layout, self.rows["life"]
        failed, trained = self.fleet.failed.numpy(), self._seen("training")
        rows = self.rows[(failed & ~trained)[life] & self.rows["label"].notna()]
        if rows.empty:
            return None
        survival = Survival(*self.predictor.checkpoint["source"]["survival"])
        rows = rows.assign(by_age=survival.expected_rul(rows["age"].to_numpy(), layout.max_rul))
        edges = [np.float32(share * layout.max_rul) for share in RUL_BANDS]
        bands = {
            f"{a:.4g} to {b:.4g}": rows["label"].between(a, b, "left") for a, b in pairwise(edges)
        }
        bands |= {
            "at the cap": rows["label"] >= np.float32(layout.max_rul),
            "all": rows["label"].notna(),
        }
        true_health = np.array(HEALTH_STATES)[
            layout.health(torch.tensor(rows["label"].to_numpy())).numpy()
        ]
        confusion = pd.crosstab(true_health, rows["health"].to_numpy())
        return {
            "lives": rows["life"].nunique(),
            "trained": int((failed & trained).sum()),
            "calibrated": int((failed & self._seen("validation")).sum()),
            "bands": {
                name: _errors(rows[inside]) for name, inside in bands.items() if inside.any()
            },
            "confusion": confusion.reindex(
                index=HEALTH_STATES, columns=HEALTH_STATES, fill_value=0
            ),
        }

    @cached_property
    def drivers(self) -> pd.Series:
        """By sensor, how far the RUL moves on average when that sensor is held at its training mean."""
        fleet = self.fleet.take(
            _spread(
                len(self.fleet.units),
                min(DRIVER_LIVES, 50_000 * len(self.fleet.units) // len(self.fleet) + 1),
            )
        )
        rows, moves = _spread(len(fleet), DRIVER_ROWS), {}
        rul = self.predictor.assess(fleet, rows)[0].rul
        layout = self.predictor.network.layout
        for index, name in enumerate(layout.sensors):
            if (
                name in layout.settings
            ):  # hiding it would scale every other sensor by the wrong condition
                continue
            hidden = replace(
                fleet, readings=fleet.readings.index_fill(1, torch.tensor(index), torch.nan)
            )
            moves[name] = float((self.predictor.assess(hidden, rows)[0].rul - rul).abs().mean())
        return pd.Series(moves, dtype=float).sort_values(ascending=False)


def _spread(size: int, count: int) -> torch.Tensor:
    return torch.linspace(0, size - 1, min(size, count)).round().long()


def _errors(rows: pd.DataFrame) -> dict[str, float]:
    miss = rows["rul"] - rows["label"]
    return {
        "rows": len(rows),
        "rmse": np.sqrt((miss**2).mean()),
        "by_age": np.sqrt(((rows["by_age"] - rows["label"]) ** 2).mean()),
        "bias": miss.mean(),
        "coverage": rows["label"].between(rows["rul_low"], rows["rul_high"]).mean(),
        "width": (rows["rul_high"] - rows["rul_low"]).mean(),
    }
