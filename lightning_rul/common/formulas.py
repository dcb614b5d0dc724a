"""Formulas that losses, metrics, reports and studies share. A miss is prediction - truth."""

from typing import TypeVar

import torch
from torch import Tensor

from lightning_rul.common.cycles import NASA_EARLY, NASA_LATE

Number = TypeVar("Number", float, Tensor)


def rmse(sum_of_squares: Number, count: Number) -> Number:
    """The root mean square of `count` misses whose squares add up to `sum_of_squares`."""
    return (sum_of_squares / count) ** 0.5


def nasa_exponent(miss: Tensor, early: float = NASA_EARLY, late: float = NASA_LATE) -> Tensor:
    """The x in the NASA score exp(x) - 1 of each `miss`, which is in cycles."""
    return torch.where(miss < 0, -miss / early, miss / late)
