"""From raw readings to the network's channels: causal, fitted on training units, and all in torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lightning_rul.features.conditions import find_conditions
from lightning_rul.features.history import CLOCKS, PER_SENSOR, history_channels, record_kind
from lightning_rul.features.spacing import fill_gaps, is_sparse, recent_spacing, spacing_of
from lightning_rul.fleet.fleet import Fleet

LINEAR_RANGE = 6.0  # standard deviations; larger values are compressed
FIT_ROWS = 200_000


@dataclass(frozen=True)
class Layout:
    """The choices that fix a model's inputs and labels. A checkpoint stores them as plain data."""

    sensors: Sequence[str]
    settings: Sequence[str]
    window: int
    max_rul: float
    thresholds: Sequence[float]  # RUL at or below which a unit is degrading, and critical
    history: bool
    ages_known: bool = True  # False under a calendar, where a record that starts in mid-life looks like a new unit's

    @property
    def columns(self) -> list[str]:
        """The raw columns that the model reads, in order."""
        return list(dict.fromkeys([*self.sensors, *self.settings]))

    @property
    def channels(self) -> int:
        """C of the windows [B, T, C]."""
        return PER_SENSOR * len(self.sensors) + CLOCKS if self.history else len(self.sensors)

    def health(self, rul: Tensor) -> Tensor:
        """The health state at `rul`: 0 healthy, 1 degrading, 2 critical."""
        return (rul <= self.thresholds[0]).long() + (rul <= self.thresholds[1])


class Prepared(NamedTuple):
    """N raw rows as the network reads them: among M, if gaps were filled."""

    channels: Tensor  # [M, layout.channels]
    position: Tensor  # [M]
    given: Tensor  # [N] where the raw rows are
    kind: Tensor  # [N] see `record_kind`


class Preprocessor(nn.Module):
    """Z-scores each sensor within its operating condition, then adds the history channels."""

    setting_mean: Tensor  # [S]
    setting_gain: Tensor  # [S] 1 / standard deviation, or 0 for a constant
    centres: Tensor  # [K, S]
    mean: Tensor  # [K, C]
    gain: Tensor  # [K, C]
    reach: Tensor  # the largest squared distance of a training row from its condition
    lowest: Tensor  # [C] of the training rows' z-scores, but for the wildest few
    highest: Tensor  # [C]
    origin: Tensor  # the age of a new unit: 1 for C-MAPSS
    spacing: Tensor  # [4] of the rows in training: see `spacing_of`

    def __init__(self, layout: Layout, conditions: int) -> None:
        super().__init__()
        self.layout = layout
        self.setting_columns = [layout.columns.index(name) for name in layout.settings]
        settings, sensors = len(layout.settings), len(layout.sensors)
        self.register_buffer("setting_mean", torch.zeros(settings))
        self.register_buffer("setting_gain", torch.zeros(settings))
        self.register_buffer("centres", torch.zeros(conditions, settings))
        self.register_buffer("mean", torch.zeros(conditions, sensors))
        self.register_buffer("gain", torch.zeros(conditions, sensors))
        self.register_buffer("reach", torch.zeros(()))
        self.register_buffer("lowest", torch.zeros(sensors))
        self.register_buffer("highest", torch.zeros(sensors))
        self.register_buffer("origin", torch.zeros((), dtype=torch.float64))
        self.register_buffer("spacing", torch.ones(4, dtype=torch.float64))

    @classmethod
    def fit(cls, fleet: Fleet, layout: Layout, conditions: int | None) -> "Preprocessor":
        """Learn the conditions (`conditions` of them, or as many as there are) and scales of `fleet`."""
        rows = torch.randperm(len(fleet), generator=torch.Generator().manual_seed(0))[:FIT_ROWS]
        settings = fill_from_past(fleet.column(layout.settings), fleet.position)[rows]
        setting_mean, setting_gain = _robust_scale(settings)
        centres = find_conditions(
            ((settings - setting_mean) * setting_gain).nan_to_num(), conditions
        )
        self = cls(layout, len(centres))
        self.setting_mean, self.setting_gain, self.centres = setting_mean, setting_gain, centres
        self.origin, self.spacing = fleet.age.min(), spacing_of(fleet)
        (distance, condition), sensors = (
            self.condition(settings),
            fleet.column(layout.sensors)[rows],
        )
        for k in condition.unique():
            self.mean[k], self.gain[k] = _robust_scale(sensors[condition == k])
        z = ((sensors - self.mean[condition]) * self.gain[condition]).nan_to_num()
        self.reach, (self.lowest, self.highest) = (
            distance.max(),
            z[:20_000].quantile(torch.tensor([1e-3, 1 - 1e-3]), 0),
        )
        return self

    def describe(self) -> dict[str, Any]:
        """The plain data from which `rebuild` makes a preprocessor of this shape."""
        return {"layout": asdict(self.layout), "conditions": len(self.centres)}

    @classmethod
    def rebuild(cls, description: dict[str, Any]) -> "Preprocessor":
        """The inverse of `describe`. The fitted values come with the state dict."""
        return cls(Layout(**description["layout"]), description["conditions"])

    def condition(self, settings: Tensor) -> tuple[Tensor, Tensor]:
        """For raw `settings` [N, S]: the squared distance to the nearest condition, and its index."""
        if not self.layout.settings:  # ONNX cannot sum over nothing
            return settings.new_zeros(settings.shape[0]), settings.new_zeros(
                settings.shape[0], dtype=torch.int64
            )
        points = ((settings - self.setting_mean) * self.setting_gain).nan_to_num()
        distance, index = (points[:, None] - self.centres).square().sum(2).min(1)
        return distance, index

    def scale(self, readings: Tensor, position: Tensor) -> Tensor:
        """[N, sensors] Z-scores of `readings` [N, layout.columns]; a missing one repeats the last one."""
        return compress(fill_from_past(self._z(readings, position)[0], position).nan_to_num())

    def unfamiliar(self, readings: Tensor, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Which rows [N] have an unseen condition, and which readings [N, sensors] are out of range, and far out."""
        z, distance = self._z(readings, position)
        beyond, span = torch.maximum(self.lowest - z, z - self.highest), self.highest - self.lowest
        return (
            distance > 4 * self.reach + 0.01,
            beyond > 0.02 * span,
            beyond > span.clamp(min=LINEAR_RANGE),
        )

    def _z(self, readings: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        distance, condition = self.condition(
            fill_from_past(readings[:, self.setting_columns], position)
        )
        sensors = readings[:, : len(self.layout.sensors)]
        return (sensors - self.mean.index_select(0, condition)) * self.gain.index_select(
            0, condition
        ), distance

    def kind(self, age: Tensor, position: Tensor) -> Tensor:
        """[N] How much of its unit's past each row on the host has, from its time since `origin`: see `record_kind`."""
        sparse = is_sparse(recent_spacing(age, position), self.spacing.cpu())
        return record_kind(age / self.layout.max_rul, position, sparse, self.layout.ages_known)

    def channels(self, z: Tensor, age: Tensor, position: Tensor) -> Tensor:
        """[N, layout.channels] The network's input rows, from z-scores and time since `origin`."""
        if not self.layout.history:
            return z
        age = compress((age / self.layout.max_rul).float().clamp(min=0))
        return history_channels(z, age, position, self.layout.window)

    def scaled(self, fleet: Fleet) -> Fleet:
        """`fleet` with z-scores for readings, and ages counted from `origin`."""
        device, origin = self.mean.device, self.origin.to(fleet.age.device)
        z = []
        for lives in fleet.blocks(FIT_ROWS):
            block = fleet.take(lives).to(device)
            z.append(
                self.scale(block.column(self.layout.columns), block.position).to(fleet.age.device)
            )
        sensors = list(self.layout.sensors)
        return replace(
            fleet,
            readings=torch.cat(z),
            columns=sensors,
            age=fleet.age - origin,
            end=fleet.end - origin,
        )

    def forward(self, readings: Tensor, age: Tensor, position: Tensor) -> Prepared:
        """The network's input rows, from raw ones on the host."""
        age = age - self.origin
        filled = fill_gaps(self.scale(readings, position), age, position, self.spacing)
        channels = self.channels(filled.z, filled.age, filled.position)
        return Prepared(channels, filled.position, filled.given, self.kind(age, position))


def compress(values: Tensor) -> Tensor:
    """Leave usual values alone and shrink wild ones logarithmically, keeping their order."""
    inside = values.clamp(-LINEAR_RANGE, LINEAR_RANGE)
    return inside + values.sign() * (values - inside).abs().log1p()


def fill_from_past(values: Tensor, position: Tensor) -> Tensor:
    """Replace each NaN in `values` [N, C] by its unit's latest earlier value, where it has one."""
    known = ~values.isnan()
    if not torch.compiler.is_exporting() and known.all():
        return values
    return values.gather(0, latest_row(known | (position == 0)[:, None]))


def latest_row(marked: Tensor) -> Tensor:
    """[N, C] In each column, the latest row so far that is `marked`, as the first row must be."""
    # ONNX has no running maximum: number the stretches that follow a mark, and find where each starts.
    stretch = marked.long().cumsum(0) - 1
    row = torch.arange(marked.shape[0], device=marked.device)[:, None]
    return torch.zeros_like(stretch).scatter_add(0, stretch, row * marked).gather(0, stretch)


def _robust_scale(values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and 1 / standard deviation of each column, leaving out wild and missing values."""
    if not values.numel():
        return values.new_zeros(values.shape[1]), values.new_zeros(values.shape[1])
    values = values.double()
    sample = values[:10_000]
    low, high = sample.nanquantile(values.new_tensor([0.05, 0.95]), dim=0)
    reach = torch.where(high > low, 3 * (high - low), torch.inf)
    values = values.where((values >= low - reach) & (values <= high + reach), torch.nan)
    mean = values.nanmean(0)
    deviation = (values - mean).square().nanmean(0).sqrt()
    varies = deviation > 1e-7 * mean.abs()  # anything less is float32 rounding
    return mean.nan_to_num().float(), torch.where(varies, 1 / deviation, 0).float()
