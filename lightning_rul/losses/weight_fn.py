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
    """`weight_fn` with the data's cap as its `max_rul`, unless the user has set that."""
    if hasattr(weight_fn, "max_rul"):
        parameter = _cap_parameter(type(weight_fn))
        at_default = parameter is not None and weight_fn.max_rul == parameter.default
        if weight_fn.max_rul is None or at_default:
            weight_fn = copy.copy(weight_fn)
            weight_fn.max_rul = max_rul
    elif _cap_parameter(weight_fn) and "max_rul" not in getattr(weight_fn, "keywords", {}):
        return partial(weight_fn, max_rul=max_rul)  # type: ignore[call-arg]
    return weight_fn


def _cap_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    try:
        return inspect.signature(function).parameters.get("max_rul")
    except ValueError:  # built-ins such as torch.ones_like have no signature
        return None


def weigh(weight_fn: WeightFn, rul: Tensor) -> Tensor:
    """[B] The weights of `rul` [B]. Any other shape would broadcast, and is refused."""
    weight = weight_fn(rul)
    if not isinstance(weight, Tensor):
        got = f"a {type(weight).__name__}"
    elif weight.shape != rul.shape:
        got = f"shape {tuple(weight.shape)}"
    else:
        return weight.detach().to(rul.dtype)
    raise UserError(
        f"weight_fn must return a tensor of shape {tuple(rul.shape)}, one weight a target, "
        f"not {got}."
    )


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
    invalid = ~weight.isfinite() | (weight < 0)
    if invalid.any():
        raise UserError(
            f"weight_fn must be finite and not negative, but gives {weight[invalid][0]:g} "
            f"at a RUL of {rul[invalid][0]:g}."
        )
    require(
        weight.any(),
        "weight_fn is 0 everywhere, so nothing would be learnt. Give some samples a weight.",
    )
