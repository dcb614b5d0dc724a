"""The four properties that the book asks of a weight schedule, checked numerically."""

import inspect
from dataclasses import dataclass

import torch
from torch import Tensor

from lightning_rul.common.cycles import MAX_RUL
from lightning_rul.losses.weight_fn import WeightFn, weigh, with_cap

POINTS = 5001
TOLERANCE = 1e-6
STEEPEST = 100  # per cap: the whole range from 2 to 1 within 1% of it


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
        return f"{self.name}: {'holds' if self.holds else f'fails, {self.failure}'}"


def check_constraints(weight_fn: WeightFn, max_rul: float = MAX_RUL) -> list[Constraint]:
    """Check `weight_fn` on RULs from 0 to `max_rul`.

    The fourth property, no parameters beyond the cap, is read from the signature, so constants written into a
    function's body go unseen. A parameter that only sets a level (`w_max`, `w0`) is left to the second property.
    """
    rul = torch.linspace(0, max_rul, POINTS, dtype=torch.float64).float()
    weight = weigh(with_cap(weight_fn, max_rul), rul).double()
    rise, outside = weight.diff(), ~((weight - 1.5).abs() <= 0.5 + TOLERANCE)
    steep = ~(rise.abs() * (POINTS - 1) <= STEEPEST)
    extra = _shape_parameters(weight_fn)
    return [
        Constraint("non-increasing", _where("it rises", rise > TOLERANCE, rul[1:])),
        Constraint(
            "within [1, 2]",
            _where(f"it spans {weight.min():.4g} to {weight.max():.4g}, outside", outside, rul),
        ),
        Constraint("continuous with bounded slope", _where("it jumps", steep, rul[1:])),
        Constraint("no parameters beyond the cap", f"it has {', '.join(extra)}" if extra else None),
    ]


def _where(what: str, fails: Tensor, rul: Tensor) -> str | None:
    if not fails.any():
        return None
    first, last = rul[fails][[0, -1]].tolist()
    return f"{what} at RUL {first:.4g}" + (f" to {last:.4g}" if last > first else "")


def _shape_parameters(weight_fn: WeightFn) -> list[str]:
    if inspect.isbuiltin(weight_fn):
        return []
    is_function = inspect.isroutine(weight_fn) or hasattr(weight_fn, "keywords")
    names = (
        list(inspect.signature(weight_fn).parameters)[1:]
        if is_function
        else getattr(weight_fn, "__dict__", ())
    )
    return [
        name
        for name in names
        if name not in ("max_rul", "w_max", "w0") and not name.startswith("_")
    ]
