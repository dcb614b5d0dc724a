"""What is asked of any callable that weighs samples."""

import copy
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lightning_rul.errors import UserError, require

# With `Tensor` as the result, jsonargparse would refuse schedule classes.
WeightFn = Callable[[Tensor], Any]

# What a weight can ask for beside the RUL, by having a parameter of that name.
SAMPLE_FACTS = ("unit", "age", "condition")
PROBES = 1001


def with_cap(weight_fn: WeightFn, max_rul: float) -> WeightFn:
    """`weight_fn` with the data's cap as its `max_rul`, unless the user has set that."""
    if hasattr(weight_fn, "max_rul"):
        parameter = _parameters(type(weight_fn)).get("max_rul")
        at_default = parameter is not None and weight_fn.max_rul == parameter.default
        if weight_fn.max_rul is None or at_default:
            weight_fn = copy.copy(weight_fn)
            weight_fn.max_rul = max_rul
    elif _asks_for(weight_fn, "max_rul"):
        return partial(weight_fn, max_rul=max_rul)  # type: ignore[call-arg]
    return weight_fn


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    if isinstance(function, nn.Module) and type(function).__call__ is nn.Module.__call__:
        function = function.forward
    try:
        return inspect.signature(function).parameters
    except ValueError:  # built-ins such as torch.ones_like have no signature
        return {}


def _asks_for(weight_fn: WeightFn, name: str) -> bool:
    """Whether it has a parameter `name`, after that of the RUL, which the user has left open."""
    is_set = name in getattr(weight_fn, "keywords", {})
    return name in list(_parameters(weight_fn))[1:] and not is_set


def weigh(weight_fn: WeightFn, rul: Tensor) -> Tensor:
    """[B] The weights of `rul` [B]. Any other shape would broadcast, and is refused."""
    weight = weight_fn(rul)
    if not isinstance(weight, Tensor):
        got = f"a {type(weight).__name__}"
    elif weight.shape != rul.shape:
        got = f"shape {tuple(weight.shape)}"
    else:
        return weight.to(rul.dtype)
    raise UserError(
        f"weight_fn must return a tensor of shape {tuple(rul.shape)}, one weight a target, "
        f"not {got}."
    )


class SampleWeight:
    """A `weight_fn` with all that it asks to know of the data."""

    def __init__(
        self, weight_fn: WeightFn, max_rul: float, unit_numbers: Mapping[str, int], conditions: int
    ) -> None:
        self.max_rul = max_rul
        self.unit_numbers = unit_numbers
        self.conditions = conditions
        self.facts = [name for name in SAMPLE_FACTS if _asks_for(weight_fn, name)]
        self.known = {"unit_numbers": unit_numbers} if _asks_for(weight_fn, "unit_numbers") else {}
        self.is_trained = isinstance(weight_fn, nn.Module)
        self.weight_fn = with_cap(weight_fn, max_rul)

    def __call__(self, rul: Tensor, facts: Mapping[str, Tensor]) -> Tensor:
        """[B] The weights of samples with this `rul` and these `SAMPLE_FACTS`."""
        asked = {name: facts[name] for name in self.facts}
        weight = weigh(partial(self.weight_fn, **asked, **self.known), rul)
        # A weight that learns could fall below 0, and would then reward errors.
        return weight.clamp(min=0) if weight.requires_grad else weight

    def probe(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """RULs from 0 to the cap and their weights, for a mix of units, ages and conditions."""
        rul = torch.linspace(0, self.max_rul, PROBES, device=device)
        number = torch.arange(PROBES, device=device)
        units = torch.tensor([*self.unit_numbers.values()] or [0]).to(device)
        facts = {
            "unit": units[number * len(units) // PROBES],
            "age": 2 * self.max_rul - rul,
            "condition": number % self.conditions,
        }
        return rul, self(rul, facts)

    def check(self, device: torch.device) -> None:
        """Refuse a weight that cannot train a model."""
        require(
            self.unit_numbers or not self.facts,
            f"weight_fn asks for {', '.join(self.facts)}, which a plain DataLoader does not give.",
        )
        try:
            rul, weight = self.probe(device)
        except UserError:
            raise
        except Exception as error:
            raise UserError(
                f"weight_fn must take a tensor of RUL values, and may ask for "
                f"{', '.join(SAMPLE_FACTS)}. It raised {error!r}."
            ) from error
        require(
            self.is_trained or not weight.requires_grad,
            "weight_fn has parameters that would be neither trained nor saved. Make it an "
            "nn.Module, or detach its result.",
        )
        invalid = ~weight.isfinite() | (weight < 0)
        if invalid.any():
            raise UserError(
                f"weight_fn must be finite and not negative, but gives {weight[invalid][0]:g} "
                f"at a RUL of {rul[invalid][0]:g}."
            )
        require(
            weight.any() or self.facts,
            "weight_fn is 0 everywhere, so nothing would be learnt. Give some samples a weight.",
        )
