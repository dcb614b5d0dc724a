"""The default model beside LightGBM, each with the same training and validation units.

    python benchmarks/boosting.py [FLEET ...]
    python benchmarks/boosting.py --test

The first cross-validates in 5 folds of units, and scores every window. The second scores LightGBM
on C-MAPSS's test engines, as accuracy.py scores the default model.

The real tables are under LIGHTNING_RUL_TABLES.
"""

import logging
import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytorch_lightning as pl
import torch

from lightning_rul import CMAPSSDataModule, DualTaskModule, FleetDataModule, SimulatedDataModule
from lightning_rul.callbacks.best_and_last import BestAndLast
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.windows import gather_windows
from lightning_rul.features.preprocessor import PreparedFleet
from lightning_rul.metrics import NASAScore
from lightning_rul.training.trainer import TRAINER_DEFAULTS

FOLDS = 5
SUBSETS = ["FD001", "FD002", "FD003", "FD004"]
TABLES = Path(os.environ.get("LIGHTNING_RUL_TABLES", "."))
BOOSTING = {
    "learning_rate": 0.05,
    "feature_fraction": 0.3,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
}


def cracks(units: int = 60) -> pd.DataFrame:
    """Simulated cracks that grow by Paris' law under random loads, seen by three noisy gauges."""
    rng = np.random.default_rng(0)
    lives = []
    for unit in range(units):
        growth = rng.lognormal(-5.6, 0.3) * rng.lognormal(0, 0.5, 2000)
        length = np.maximum(1 - growth.cumsum(), 1e-3) ** -2.0
        length = length[length < 20, None]
        noise = rng.normal(1, 0.1, (len(length), 3))
        gain = rng.normal(1, 0.05, 3)
        gauges = length ** [1, 0.5, -0.5] * noise * gain
        life = pd.DataFrame(gauges, columns=["length", "strain", "frequency"])
        lives.append(life.assign(unit=unit))
    return pd.concat(lives).rename_axis("cycle")


FLEETS = {
    **{subset: lambda subset=subset: CMAPSSDataModule(subset) for subset in SUBSETS},
    "pumps": SimulatedDataModule,
    "cracks": lambda: FleetDataModule(cracks(), run_to_failure=True),
    "cells": lambda: FleetDataModule(TABLES / "battery_hnei/Battery_RUL.csv"),
    "cutters": lambda: FleetDataModule(
        TABLES / "milling_nasa/mill.csv",
        unit_column="case",
        time_column="run",
        failed_when="VB >= 0.4",
    ),
}


class Fold(WindowDataModule):
    """The lives of `whole` that failed, with every fifth set aside as the test units."""

    label = "fold"

    def __init__(self, whole: WindowDataModule, number: int) -> None:
        super().__init__(max_rul=whole.spec.max_rul, seed=number)
        self.whole = whole
        self.lives = whole.fleet.failed.nonzero()[:, 0]
        self.aside = torch.arange(len(self.lives)) % FOLDS == number

    @property
    def schema(self):
        return self.whole.schema

    def inputs(self):
        return self.whole.inputs()

    def read_fleet(self):
        return self.whole.fleet.take(self.lives[~self.aside])

    def read_test_fleet(self):
        return self.whole.fleet.take(self.lives[self.aside])


def network(data: WindowDataModule) -> torch.Tensor:
    """The default model's prediction at every row of the test units."""
    torch.manual_seed(data.seed)
    with tempfile.TemporaryDirectory() as folder:
        model = DualTaskModule()
        saver = BestAndLast(Path(folder))
        trainer = pl.Trainer(
            **TRAINER_DEFAULTS, logger=False, enable_progress_bar=False, callbacks=saver
        )
        trainer.fit(model, data)
        trainer.test(model, data, ckpt_path=saver.best_model_path, verbose=False)
    return model.outcomes.prediction


def window_statistics(data: WindowDataModule, fleet) -> torch.Tensor:
    windows = gather_windows(
        fleet.readings, fleet.position, torch.arange(len(fleet)), data.spec.window
    )
    time = torch.linspace(-1, 1, data.spec.window)
    slope = time @ windows
    recent = windows[:, -5:].mean(1)
    return torch.cat(
        [windows[:, -1], recent, windows.mean(1), windows.std(1), *windows.aminmax(dim=1), slope], 1
    )


def history_channels(data: WindowDataModule, fleet) -> torch.Tensor:
    return data.default_request.preprocessor.channels(fleet.readings, fleet.age, fleet.position)


def boosted(data: WindowDataModule, features) -> torch.Tensor:
    """LightGBM's prediction at every row of the test units.

    The validation units choose the shape of its trees, and when it stops.
    """
    cap = data.spec.max_rul
    preprocessor = data.default_request.preprocessor
    raw = [*map(data.fleet.take, data.split), data.read_test_fleet()]
    *known, test = map(preprocessor.prepare_fleet, raw)

    def inputs(part: PreparedFleet) -> np.ndarray:
        return features(data, part.fleet)[part.given].numpy()

    training, validation = (
        lightgbm.Dataset(inputs(part), part.fleet.rul[part.given].clamp(max=cap).numpy())
        for part in known
    )
    settings = BOOSTING | {
        "min_data_in_leaf": min(50, len(known[0].given) // 20),
        "max_bin": 63,
        "seed": data.seed,
    }
    models = [
        lightgbm.train(
            settings
            | {"num_leaves": leaves, "extra_trees": randomised, "num_threads": 1, "verbose": -1},
            training,
            num_boost_round=3000,
            valid_sets=[validation],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        for leaves, randomised in ((8, False), (31, False), (31, True))
    ]
    best = min(models, key=lambda model: model.best_score["valid_0"]["l2"])
    return torch.from_numpy(best.predict(inputs(test), num_threads=1)).clamp(0, cap)


def cross_validated(name: str, number: int) -> list[dict]:
    data = Fold(FLEETS[name](), number)
    test = data.read_test_fleet()
    cap = data.spec.max_rul
    predictions = baselines(data) | {"lightning-rul": network(data)}
    misses = {
        model: (values - test.rul.clamp(max=cap)).double() for model, values in predictions.items()
    }
    return [
        {"fleet": f"{name}, cap {cap:g}", "model": model, "rmse": rmse(miss)}
        for model, miss in misses.items()
    ]


def tested(subset: str, seed: int) -> list[dict]:
    data = CMAPSSDataModule(subset, seed=seed)
    test = data.read_test_fleet()
    cap = data.spec.max_rul
    misses = {
        model: (values - test.rul.clamp(max=cap))[test.last]
        for model, values in baselines(data).items()
    }
    return [
        {
            "fleet": subset,
            "model": model,
            "rmse": rmse(miss),
            "nasa_score": NASAScore().terms(miss).sum().item(),
        }
        for model, miss in misses.items()
    ]


def baselines(data: WindowDataModule) -> dict[str, torch.Tensor]:
    return {
        f"LightGBM, {each.__name__}": boosted(data, each)
        for each in (window_statistics, history_channels)
    }


def rmse(miss: torch.Tensor) -> float:
    return miss.square().mean().sqrt().item()


def quiet_on_one_core() -> None:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)


def main(*names: str) -> None:
    on_test_engines = names == ("--test",)
    score = tested if on_test_engines else cross_validated
    fleets = SUBSETS if on_test_engines else names or FLEETS
    with ProcessPoolExecutor(initializer=quiet_on_one_core) as pool:
        jobs = [pool.submit(score, name, number) for name in fleets for number in range(FOLDS)]
    scores = pd.DataFrame(row for job in jobs for row in job.result())
    print(scores.groupby(["fleet", "model"], sort=False).agg(["mean", "std"]).round(2).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
