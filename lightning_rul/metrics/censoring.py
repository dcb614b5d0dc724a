"""Scoring where some labels are only lower bounds, because their units still ran.

The known rows also stand for the hidden ones: each weighs the inverse of its chance of being known
(Robins and Rotnitzky, 1992; Graf et al., 1999). So a running unit counts while it was seen.
"""

import torch
from torch import Tensor

LEAST_CHANCE = 0.02  # of being known, so that no row weighs more than 50


def censoring_weights(rul: Tensor, failed: Tensor, horizon: float, stands_for: Tensor) -> Tensor:
    """[M] Each row's weight in a score of min(`rul`, `horizon`); 0 where that is not known."""
    known = failed | (rul >= horizon)
    weight = stands_for.double()
    if known.all():
        return weight
    times, index = rul.clamp(max=horizon).unique(return_inverse=True)
    in_view = index.bincount(weight).flip(0).cumsum(0).flip(0)
    stays_in_view = (1 - index.bincount(weight * ~known, len(times)) / in_view).cumprod(0)
    chance = torch.cat([stays_in_view.new_ones(1), stays_in_view])[index]
    return known * weight / chance.clamp(min=LEAST_CHANCE)


def weighted_mean(values: Tensor, weight: Tensor) -> float:
    """The mean of `values`, or NaN if nothing has weight."""
    return float((values.double() * weight).sum() / weight.sum())


def interval_score(low: Tensor, high: Tensor, label: Tensor, level: float) -> Tensor:
    """[M] Winkler's score: an interval's width, plus 2 / (1 - level) times what it misses by."""
    missed = (low - label).clamp(min=0) + (label - high).clamp(min=0)
    return high - low + 2 / (1 - level) * missed


def auc(risk: Tensor, fails: Tensor, weight: Tensor) -> float:
    """How often a row that `fails` has a higher `risk` than one that does not. Ties count half."""
    _, rank = risk.unique(return_inverse=True)
    failing = rank.bincount(weight * fails)
    sound = rank.bincount(weight * ~fails)
    return float((failing * (sound.cumsum(0) - sound / 2)).sum() / (failing.sum() * sound.sum()))
