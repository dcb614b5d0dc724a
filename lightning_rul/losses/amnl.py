"""AMNL, the failure-biased squared error, as plain functions."""

from collections.abc import Callable

import torch
from torch import Tensor

from lightning_rul.common.cycles import MAX_RUL
from lightning_rul.errors import require
from lightning_rul.losses.rul_errors import SquaredError
from lightning_rul.losses.schedules import LinearDecay
from lightning_rul.losses.weight_fn import WeightFn, weigh


def linear_decay_weight(target: Tensor, max_rul: float = MAX_RUL) -> Tensor:
    """The weight that falls linearly from 2 at failure to 1 at `max_rul`."""
    return LinearDecay(max_rul=max_rul)(target)


def make_amnl(weight_fn: WeightFn) -> Callable[[Tensor, Tensor], Tensor]:
    """The loss mean(w(target) (pred - target)^2). `pred` and `target` are each (B,) or (B, 1)."""

    def loss(pred: Tensor, target: Tensor) -> Tensor:
        allowed_shapes = {(target.numel(),), (target.numel(), 1)}
        require(
            {tuple(pred.shape), tuple(target.shape)} <= allowed_shapes,
            "pred and target must be (B,) or (B, 1) with one B, "
            f"not {tuple(pred.shape)} and {tuple(target.shape)}.",
        )
        # Squared cycles overflow half precision.
        dtype = torch.promote_types(pred.dtype, torch.float32)
        pred = pred.flatten().to(dtype)
        target = target.flatten().to(dtype)
        return (weigh(weight_fn, target) * SquaredError()(pred - target)).mean()

    return loss


def amnl_loss(pred: Tensor, target: Tensor, w_max: float = 2.0, max_rul: float = MAX_RUL) -> Tensor:
    """The squared error under the linear weight, as a plain mean: not divided by the weights."""
    return make_amnl(LinearDecay(w_max, max_rul))(pred, target)
