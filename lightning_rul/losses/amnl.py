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
    """The loss mean(w(target) (pred - target)^2), for `pred` and `target` each of shape (B,) or (B, 1)."""

    def loss(pred: Tensor, target: Tensor) -> Tensor:
        require(
            {tuple(pred.shape), tuple(target.shape)} <= {(target.numel(),), (target.numel(), 1)},
            f"pred and target must be (B,) or (B, 1) with one B, not {tuple(pred.shape)} and {tuple(target.shape)}.",
        )
        precise = torch.promote_types(
            pred.dtype, torch.float32
        )  # squared cycles overflow half precision
        pred, target = pred.flatten().to(precise), target.flatten().to(precise)
        return (weigh(weight_fn, target) * SquaredError()(pred - target)).mean()

    return loss


def amnl_loss(pred: Tensor, target: Tensor, w_max: float = 2.0, max_rul: float = MAX_RUL) -> Tensor:
    """The mean squared error under the linear weight. The mean is over samples, not over their weights."""
    return make_amnl(LinearDecay(w_max, max_rul))(pred, target)
