"""What a network has to beat: a guess from age alone, and gradient-boosted trees."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.held_out import sample_rows
from lightning_rul.data.split import deal_folds
from lightning_rul.data.windows import BLOCK_ROWS
from lightning_rul.errors import require
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.views import Views
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.lifetimes import Survival
from lightning_rul.metrics import Outcomes
from lightning_rul.metrics.censoring import censoring_weights

# From the raw lives that train and the raw lives to predict, the RUL at each row of the latter.
Rival = Callable[[Fleet, Fleet, Preprocessor, int], Tensor]

# Small randomised trees on a few of the features each. Ordinary ones learn single lives by heart.
TREES = {
    "objective": "l2",
    "learning_rate": 0.08,
    "num_leaves": 15,
    "feature_fraction": 0.3,
    "extra_trees": True,
    "max_bin": 63,
    "verbose": -1,
}
FEWEST_TREES = 10
MOST_TREES = 500
PATIENCE = 30
# The rows of one life are much alike, so a sample of them does.
LEAST_ROWS = 30_000
ROWS_PER_LIFE = 30


def by_age(training: Fleet, tested: Fleet, preprocessor: Preprocessor, seed: int) -> Tensor:
    """The mean capped RUL of the training lives that reached each age."""
    expected = Survival.of(training).expected_rul(tested.age.numpy(), preprocessor.spec.max_rul)
    return torch.from_numpy(expected).float()


def by_boosting(training: Fleet, tested: Fleet, preprocessor: Preprocessor, seed: int) -> Tensor:
    """LightGBM on the default model's channels. A fifth of the units choose the number of trees."""
    import lightgbm

    cap = preprocessor.spec.max_rul
    rows, weight = _labelled_sample(training, cap, seed)
    samples = lightgbm.Dataset(
        _channels(training, preprocessor)[rows.numpy()],
        label=training.rul[rows].clamp(max=cap).numpy(),
        weight=weight.numpy(),
        free_raw_data=False,
    )
    is_held_out = (deal_folds(training, 5, seed) == 0)[training.life[rows]].numpy()
    split = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    leaf_size = int(np.clip(len(split[0]) // 50, 2, 100))
    settings = TREES | {"min_data_in_leaf": leaf_size, "seed": seed}
    settings["num_threads"] = torch.get_num_threads()

    with_patience = settings | {"early_stopping_round": PATIENCE}
    curves: dict[str, Any] = lightgbm.cv(with_patience, samples, MOST_TREES, folds=[split])
    trees = max(FEWEST_TREES, len(curves["valid l2-mean"]))  # it ends at the best
    rul = lightgbm.train(settings, samples, trees).predict(_channels(tested, preprocessor))
    return torch.from_numpy(rul).float().clamp(0, cap)


def _labelled_sample(fleet: Fleet, cap: float, seed: int) -> tuple[Tensor, Tensor]:
    """Some of the rows whose label is known, and the weights by which they stand for all."""
    weight = censoring_weights(
        fleet.rul, fleet.failed[fleet.life], cap, fleet.on_schedule().double()
    )
    wanted = max(LEAST_ROWS, ROWS_PER_LIFE * len(fleet.units))
    draws = torch.rand(len(fleet), generator=torch.Generator().manual_seed(seed))
    rows = ((draws < wanted / len(fleet)) & (weight > 0)).nonzero()[:, 0]
    return rows, weight[rows]


RIVALS: dict[str, Rival] = {"age": by_age, "lightgbm": by_boosting}


def check_rival(name: object) -> None:
    """Refuse a rival that there is not, or that cannot run here."""
    require(
        isinstance(name, str) and name in RIVALS,
        f"A variant's model must be {' or '.join(RIVALS)}, not {name}.",
    )
    require(
        name != "lightgbm" or find_spec("lightgbm"),
        "This needs the lightgbm extra: pip install '.[lightgbm]', or pip install lightgbm.",
    )


def tested_outcomes(rival: Rival, data: WindowDataModule) -> Outcomes:
    """The `rival`'s predictions for the test units, having learnt from all the others."""
    preprocessor = data.default_request.preprocessor
    tested = data.test_fleet_for(data.default_request)
    rul = rival(data.fleet, tested, preprocessor, data.seed)
    rows = tested.on_schedule().nonzero()[:, 0]
    return _outcomes(tested, rows, torch.ones(len(rows)), rul, preprocessor)


def validated_outcomes(rival: Rival, data: WindowDataModule) -> Outcomes:
    """The `rival`'s predictions for the rows that validate the default model, fold by fold."""
    preprocessor = data.default_request.preprocessor
    split = data.split
    fleet = data.fleet.take(split.validation)
    fold = split.fold[split.validation]
    rul = torch.zeros(len(fleet))
    for number in fold.unique().tolist():
        training = data.fleet.take(split.training_beside(number))
        tested = fleet.take((fold == number).nonzero()[:, 0])
        rul[(fold == number)[fleet.life]] = rival(training, tested, preprocessor, data.seed)
    return _outcomes(fleet, *sample_rows(fleet, preprocessor.spec.max_rul), rul, preprocessor)


def _outcomes(
    fleet: Fleet, rows: Tensor, stands_for: Tensor, rul: Tensor, preprocessor: Preprocessor
) -> Outcomes:
    """A rival predicts a point, so its interval is that point."""
    spec = preprocessor.spec
    life = fleet.life[rows]
    truth = fleet.rul[rows]
    prediction = rul[rows]
    return Outcomes(
        max_rul=spec.max_rul,
        critical=spec.critical_rul,
        life=life,
        rul=truth,
        failed=fleet.failed[life],
        health=spec.health(truth),
        prediction=prediction,
        low=prediction,
        high=prediction,
        predicted_health=spec.health(prediction),
        stands_for=stands_for,
    )


def _channels(fleet: Fleet, preprocessor: Preprocessor) -> np.ndarray:
    """[N, C] The channels at each row of the raw `fleet`."""
    parts = []
    for lives in fleet.blocks(BLOCK_ROWS):
        block, given, _ = preprocessor.prepare_fleet(fleet.take(lives), window=1)
        past = preprocessor.past_of(block)
        parts.append(past.channels(Views.whole(given, block.position)))
    return torch.cat(parts).numpy()
