"""Scales that wild readings cannot upset."""

from typing import Literal

import torch
from torch import Tensor, nn

Scaling = Literal["z-score", "min-max"]

LINEAR_RANGE = 6.0  # standard deviations; larger values are compressed
QUANTILE_ROWS = 10_000
ROUNDING = 1e-4  # a channel that moves less, in z-scores, stands still


def robust_scale(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the gain of each column of `values` [N, C], less wild and missing values.

    The gain is 1 / standard deviation, or 0 for a constant. A column that nearly always rests on
    one value, such as a count of errors, is measured from there, by how far it usually moves.
    """
    if not values.numel():
        return values.new_zeros(values.shape[1]), values.new_zeros(values.shape[1])
    values = values.double()
    low, high = values[:QUANTILE_ROWS].nanquantile(values.new_tensor([0.05, 0.95]), dim=0)
    margin = 3 * (high - low)
    tame = values.where((values >= low - margin) & (values <= high + margin), torch.nan)
    mean = tame.nanmean(0)
    deviation = (tame - mean).square().nanmean(0).sqrt()
    rests = high == low
    moves = (values[:, rests] - low[rests]).abs()
    deviation[rests] = moves.where(moves > 0, torch.nan).nanmedian(0).values
    varies = deviation > 1e-7 * mean.abs()  # anything less is float32 rounding
    return mean.nan_to_num().float(), torch.where(varies, 1 / deviation, 0).float()


def min_max_scale(values: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and the gain that take each column of `values` [N, C] to the range -1 to 1."""
    low = values.nan_to_num(torch.inf).amin(0)
    high = values.nan_to_num(-torch.inf).amax(0)
    return ((low + high) / 2).nan_to_num(), torch.where(high > low, 2 / (high - low), 0)


def compress(values: Tensor) -> Tensor:
    """Leave usual values alone and shrink wild ones logarithmically, keeping their order."""
    inside = values.clamp(-LINEAR_RANGE, LINEAR_RANGE)
    return inside + values.sign() * (values - inside).abs().log1p()


class ChannelScale(nn.Module):
    """Gives each channel a scale of its own, and then shrinks its tails with asinh.

    Slopes are tiny beside the levels that they come from, and can grow a hundredfold near failure.
    """

    centre: Tensor  # [C]
    steepness: Tensor  # [C] before asinh; 0 for a channel that never moved
    gain: Tensor  # [C] after it

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("steepness", torch.ones(channels))
        self.register_buffer("gain", torch.ones(channels))

    def fit(self, values: Tensor) -> None:
        """Learn the scales of a sample of channels [N, C]."""
        self.centre = values.median(0).values
        distance = (values - self.centre).abs().T.contiguous()
        usual_reach = distance.kthvalue(max(1, round(0.95 * len(values))), 1).values
        # A channel that mostly stands still is measured by its smaller moves.
        moves = distance.where(distance > ROUNDING, torch.nan)
        small_move = moves.where(moves <= moves.nanmedian(1, True).values, torch.nan).nanmedian(1)
        self.steepness = (1 / torch.maximum(usual_reach, small_move.values)).nan_to_num()
        shrunk = ((values - self.centre) * self.steepness).asinh()
        self.gain = 1 / shrunk.std(0, correction=0).clamp(min=0.7)

    def forward(self, values: Tensor) -> Tensor:
        scaled = (values - self.centre) * self.steepness
        size = scaled.abs()
        # This is asinh, of which torch's own is several times slower on a CPU.
        return scaled.sign() * (size + (size * size + 1).sqrt()).log() * self.gain
