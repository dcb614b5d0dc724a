"""Prediction intervals, calibrated on units that did not train."""

import math

import torch
from torch import Tensor, nn

from lightning_rul.errors import require
from lightning_rul.features.timing import RecordKind

LEVEL = 0.9
KNOTS = 11  # predicted RULs, from 0 to the cap, at which the misses are measured
BANDWIDTH = 0.04  # of the cap: how near a knot a prediction must be to count
QUANTILES = 400


class Calibration(nn.Module):
    """Conformal half-widths by kind of record and by predicted RUL, all as shares of the cap.

    The rows of one unit are not independent, so at each knot every unit has the same total weight.
    With n units, the half-width for a level is the weighted quantile of their absolute misses at
    level (n + 1) / n: the next unit takes its place among them.
    """

    misses: Tensor  # [kinds, KNOTS, QUANTILES + 1]; the whole range until fitted
    units: Tensor  # [kinds] n

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("misses", torch.ones(len(RecordKind), KNOTS, QUANTILES + 1))
        self.register_buffer("units", torch.zeros(len(RecordKind), dtype=torch.int64))

    def fit(self, prediction: Tensor, label: Tensor, kind: Tensor, unit: Tensor) -> None:
        """Learn from held-out rows, given as four [M] tensors on the host."""
        misses = torch.ones(self.misses.shape)
        units = torch.zeros(len(RecordKind), dtype=torch.int64)
        for index in kind.unique():
            rows = kind == index
            misses[index] = _miss_quantiles(prediction[rows], label[rows], unit[rows])
            units[index] = len(unit[rows].unique())
        self.misses.copy_(misses)
        self.units.copy_(units)

    def forward(self, prediction: Tensor, kind: Tensor, level: float) -> tuple[Tensor, Tensor]:
        """The lower and upper ends for `prediction` [B], made from records of these kinds [B]."""
        conformal_level = level * (self.units + 1) / self.units.clamp(min=1)
        quantile = (conformal_level * QUANTILES - 1e-3).ceil().long().clamp(max=QUANTILES)
        widths = self.misses.gather(2, quantile[:, None, None].expand(-1, KNOTS, 1)).flatten()
        place = prediction * (KNOTS - 1)
        knot = place.long().clamp(0, KNOTS - 2)
        below = widths[kind * KNOTS + knot]
        above = widths[kind * KNOTS + knot + 1]
        width = below + (place - knot) * (above - below)
        return (prediction - width).clamp(min=0), (prediction + width).clamp(max=1)


def check_level(level: float) -> None:
    """Refuse a `level` that no interval can have."""
    require(0 < level < 1, f"level must lie between 0 and 1, such as 0.9 for 90%, not {level}.")


def units_needed(level: float) -> int:
    """The fewest calibration units with which an interval can promise `level`."""
    check_level(level)
    return math.ceil(level / (1 - level) - 1e-9)


def _miss_quantiles(prediction: Tensor, label: Tensor, unit: Tensor) -> Tensor:
    """[KNOTS, QUANTILES + 1] The quantiles of the absolute misses near each knot."""
    miss, order = (prediction - label).abs().sort()
    units, owner = unit[order].unique(return_inverse=True)
    distance = (prediction[order].double() - torch.linspace(0, 1, KNOTS)[:, None]) / BANDWIDTH
    weight = torch.exp(-distance.square() / 2)
    unit_totals = weight.new_zeros(KNOTS, len(units)).index_add(1, owner, weight)
    weight /= unit_totals[:, owner] * len(units)
    levels = torch.linspace(0, 1, QUANTILES + 1, dtype=torch.float64).repeat(KNOTS, 1)
    # Rows far from a knot have a trace of weight, which must not set its largest miss.
    ranks = torch.searchsorted(weight.cumsum(1), levels.clamp(max=1 - 0.01 / len(units)))
    return miss[ranks.clamp(max=len(miss) - 1)]
