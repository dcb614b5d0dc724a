"""Scales that wild readings cannot upset."""

import torch
from torch import Tensor

LINEAR_RANGE = 6.0  # standard deviations; larger values are compressed
QUANTILE_ROWS = 10_000


def robust_scale(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the gain of each column of `values` [N, C], less wild and missing values.

    The gain is 1 / standard deviation, or 0 for a constant.
    """
    if not values.numel():
        return values.new_zeros(values.shape[1]), values.new_zeros(values.shape[1])
    values = values.double()
    low, high = values[:QUANTILE_ROWS].nanquantile(values.new_tensor([0.05, 0.95]), dim=0)
    margin = torch.where(high > low, 3 * (high - low), torch.inf)
    values = values.where((values >= low - margin) & (values <= high + margin), torch.nan)
    mean = values.nanmean(0)
    deviation = (values - mean).square().nanmean(0).sqrt()
    varies = deviation > 1e-7 * mean.abs()  # anything less is float32 rounding
    return mean.nan_to_num().float(), torch.where(varies, 1 / deviation, 0).float()


def compress(values: Tensor) -> Tensor:
    """Leave usual values alone and shrink wild ones logarithmically, keeping their order."""
    inside = values.clamp(-LINEAR_RANGE, LINEAR_RANGE)
    return inside + values.sign() * (values - inside).abs().log1p()
