"""What is asked of any callable that weighs samples."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lightning_rul.errors import UserError, require

# With `Tensor` as the result, jsonargparse would refuse schedule classes.
WeightFn = Callable[[Tensor], Any]


def with_cap(weight_fn: WeightFn, max_rul: float) -> WeightFn:
    """`weight_fn` with the data's cap as its `max_rul`, if it has one that was left at None or at its default."""
    if hasattr(weight_fn, "max_rul"):
        parameter = _parameter(type(weight_fn))
        if weight_fn.max_rul is None or (parameter and weight_fn.max_rul == parameter.default):
            weight_fn = copy.copy(weight_fn)
            weight_fn.max_rul = max_rul
    elif _parameter(weight_fn) and "max_rul" not in getattr(weight_fn, "keywords", {}):
        return partial(weight_fn, max_rul=max_rul)  # type: ignore[call-arg]
    return weight_fn


def _parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    try:
        return inspect.signature(function).parameters.get("max_rul")
    except ValueError:  # built-ins such as torch.ones_like have no signature
        return None


def weigh(weight_fn: WeightFn, rul: Tensor) -> Tensor:
    """[B] The weights of `rul` [B]. Any other shape would broadcast, and is refused."""
    weight = weight_fn(rul)
    if not isinstance(weight, Tensor) or weight.shape != rul.shape:
        got = (
            f"shape {tuple(weight.shape)}"
            if isinstance(weight, Tensor)
            else f"a {type(weight).__name__}"
        )
        raise UserError(
            f"weight_fn must return a tensor of shape {tuple(rul.shape)}, one weight a target, not {got}."
        )
    return weight.detach().to(rul.dtype)


def check_weights(weight_fn: WeightFn, max_rul: float, device: torch.device) -> None:
    """Refuse a `weight_fn` that cannot train a model on labels from 0 to `max_rul`."""
    rul = torch.linspace(0, max_rul, 1001, device=device)
    try:
        weight = weigh(weight_fn, rul)
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"weight_fn must take a tensor of RUL values, but raised {error!r}."
        ) from error
    if len(bad := (~weight.isfinite() | (weight < 0)).nonzero()):
        at = bad[0, 0]
        raise UserError(
            f"weight_fn must be finite and not negative, but gives {weight[at]:g} at a RUL of {rul[at]:g}."
        )
    require(
        weight.any(),
        "weight_fn is 0 everywhere, so nothing would be learnt. Give some samples a weight.",
    )
