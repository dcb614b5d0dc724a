"""How much a prepared fleet varies: from row to row, from unit to unit, and in its lifetimes."""

import math

import torch
from torch import Tensor

from lightning_rul.fleet import Fleet

SAMPLE_ROWS = 20_000
LIVES_FOR_SPREAD = 8  # fewer say too little about how lifetimes vary
DEVIATIONS_PER_MEDIAN = 1.4826  # of the absolute value of normal noise


def noise(fleet: Fleet, reach: int) -> Tensor:
    """[S] Each sensor's standard deviation about the mean of `reach` rows on each side."""
    has_neighbours = (fleet.position >= reach) & (
        fleet.position + reach < fleet.lengths[fleet.life]
    )
    rows = has_neighbours.nonzero()[:, 0]
    if reach == 0 or len(rows) == 0:
        return torch.zeros(len(fleet.columns))
    rows = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    z = fleet.readings
    neighbours = torch.zeros_like(z[rows])
    for distance in range(1, reach + 1):
        neighbours += z[rows - distance] + z[rows + distance]
    scatter = (z[rows] - neighbours / (2 * reach)).abs().median(0).values
    return DEVIATIONS_PER_MEDIAN * scatter / math.sqrt(1 + 1 / (2 * reach))


def spread_between_units(fleet: Fleet) -> Tensor:
    """[S] Each sensor's spread over the first rows or the failing ones, whichever is less.

    It is 0 for a fixed property of the units, which is not measured with an error.
    """
    at_start = _spread(fleet.readings[fleet.first])
    at_failure = _spread(fleet.readings[fleet.last[fleet.failed]])
    return torch.minimum(at_start, at_failure) * ~_is_fixed(fleet)


def unexplained_spread(fleet: Fleet) -> float:
    """The standard deviation of log lifetime that the units' fixed properties do not explain."""
    lives = fleet.failed & (fleet.end > 0)
    if lives.sum() < LIVES_FOR_SPREAD:
        return math.inf
    lifetime = fleet.end[lives].log()
    lifetime = lifetime - lifetime.mean()
    properties = fleet.readings[fleet.first[lives]][:, _is_fixed(fleet)].double()
    properties = torch.cat([properties, properties.square()], 1)
    properties = properties - properties.mean(0)
    # A quadratic ridge regression, and its errors with each life left out in turn.
    gram = properties.T @ properties + 0.1 * torch.eye(properties.shape[1])
    solved = torch.linalg.solve(gram, properties.T)
    leverage = (properties * solved.T).sum(1) + 1 / len(lifetime)
    errors = (lifetime - properties @ (solved @ lifetime)) / (1 - leverage)
    return float(torch.minimum(errors.std(), lifetime.std()))


def _is_fixed(fleet: Fleet) -> Tensor:
    """[S] Which sensors end every life as they began it."""
    return (fleet.readings[fleet.first] == fleet.readings[fleet.last]).all(0)


def _spread(values: Tensor) -> Tensor:
    low, high = values[:SAMPLE_ROWS].quantile(torch.tensor([0.16, 0.84]), 0)
    return (high - low) / 2
