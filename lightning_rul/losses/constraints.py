"""The four properties that the book asks of a weight schedule, checked numerically."""

import inspect
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from lightning_rul.common.cycles import MAX_RUL
from lightning_rul.losses.weight_fn import WeightFn, weigh, with_cap

POINTS = 5001
TOLERANCE = 1e-6
STEEPEST = 100  # per cap: the whole range from 2 to 1 within 1% of it
CAP_AND_LEVELS = ("max_rul", "w_max", "w0")


@dataclass(frozen=True)
class Constraint:
    """One property of a schedule and, if it fails, where."""

    name: str
    failure: str | None

    @property
    def holds(self) -> bool:
        """Whether no failure was found."""
        return self.failure is None

    def __str__(self) -> str:
        verdict = "holds" if self.holds else f"fails, {self.failure}"
        return f"{self.name}: {verdict}"


def check_constraints(weight_fn: WeightFn, max_rul: float = MAX_RUL) -> list[Constraint]:
    """Check `weight_fn` on RULs from 0 to `max_rul`.

    The fourth property, no parameters beyond the cap, is read from the signature, so constants
    written into a function's body go unseen. A parameter that only sets a level (`w_max`, `w0`) is
    left to the second property.
    """
    rul = torch.linspace(0, max_rul, POINTS, dtype=torch.float64).float()
    weight = weigh(with_cap(weight_fn, max_rul), rul).double()
    # The comparisons are negated so that NaN fails them.
    outside = ~((weight - 1.5).abs() <= 0.5 + TOLERANCE)
    steep = ~(weight.diff().abs() * (POINTS - 1) <= STEEPEST)
    rising = weight.diff() > TOLERANCE
    span = f"it spans {weight.min():.4g} to {weight.max():.4g}, outside"
    extra = ", ".join(_shape_parameters(weight_fn))
    return [
        Constraint("non-increasing", _failure("it rises", rul[1:][rising])),
        Constraint("within [1, 2]", _failure(span, rul[outside])),
        Constraint("continuous with bounded slope", _failure("it jumps", rul[1:][steep])),
        Constraint("no parameters beyond the cap", f"it has {extra}" if extra else None),
    ]


def _failure(what: str, failing_ruls: Tensor) -> str | None:
    if len(failing_ruls) == 0:
        return None
    first, last = failing_ruls[[0, -1]].tolist()
    if first == last:
        return f"{what} at RUL {first:.4g}"
    return f"{what} at RUL {first:.4g} to {last:.4g}"


def _shape_parameters(weight_fn: WeightFn) -> list[str]:
    if inspect.isbuiltin(weight_fn):
        return []
    if inspect.isroutine(weight_fn) or isinstance(weight_fn, partial):
        names = list(inspect.signature(weight_fn).parameters)[1:]
    else:
        names = list(getattr(weight_fn, "__dict__", ()))
    return [name for name in names if name not in CAP_AND_LEVELS and not name.startswith("_")]
