"""From raw readings to the network's channels: causal, fitted on training units, and in torch."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lightning_rul.features.conditions import find_conditions
from lightning_rul.features.gaps import FilledRows, fill_from_past, fill_gaps
from lightning_rul.features.history import History
from lightning_rul.features.row_history import RowHistory
from lightning_rul.features.scaling import LINEAR_RANGE, ChannelScale, compress, robust_scale
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.features.timing import Spacing, Timing, measure_timing
from lightning_rul.features.views import Past, Views
from lightning_rul.fleet import Fleet

FIT_ROWS = 200_000
RANGE_ROWS = 20_000
SCALE_ROWS = 10_000
BLOCK_ROWS = 200_000


class Unfamiliar(NamedTuple):
    """What training did not see, in N rows."""

    condition: Tensor  # [N]
    outside: Tensor  # [N, sensors] readings outside the range of training
    far_outside: Tensor  # [N, sensors]


class PreparedFleet(NamedTuple):
    """A fleet of z-scores, with ages since new."""

    fleet: Fleet
    given: Tensor  # [N] where the raw fleet's rows are in it


class Preprocessor(nn.Module):
    """Turns raw rows into channels, for training, evaluation, prediction and ONNX alike.

    `prepare` scales the readings, and `past` then gives the channels of any view of those rows.
    """

    setting_mean: Tensor  # [S]
    setting_gain: Tensor  # [S] 1 / standard deviation, or 0 for a constant
    centres: Tensor  # [K, S] of the operating conditions
    mean: Tensor  # [K, C]
    gain: Tensor  # [K, C]
    reach: Tensor  # the largest squared distance of a training row from its condition
    lowest: Tensor  # [C] of the training rows' z-scores, but for the wildest few
    highest: Tensor  # [C]
    origin: Tensor  # the age of a new unit: 1 for C-MAPSS
    spacing: Tensor  # the fields of `row_spacing`

    def __init__(self, spec: FeatureSpec, conditions: int) -> None:
        super().__init__()
        self.spec = spec
        self.setting_columns = [spec.columns.index(name) for name in spec.settings]
        settings = len(spec.settings)
        sensors = len(spec.sensors)
        self.register_buffer("setting_mean", torch.zeros(settings))
        self.register_buffer("setting_gain", torch.zeros(settings))
        self.register_buffer("centres", torch.zeros(conditions, settings))
        self.register_buffer("mean", torch.zeros(conditions, sensors))
        self.register_buffer("gain", torch.zeros(conditions, sensors))
        self.register_buffer("reach", torch.zeros(()))
        self.register_buffer("lowest", torch.zeros(sensors))
        self.register_buffer("highest", torch.zeros(sensors))
        self.register_buffer("origin", torch.zeros((), dtype=torch.float64))
        self.register_buffer("spacing", torch.ones(len(Spacing._fields), dtype=torch.float64))
        if spec.spans:
            self.channel_scale = ChannelScale(spec.channels - spec.clocks)

    @classmethod
    def fit(cls, fleet: Fleet, spec: FeatureSpec, conditions: int | None) -> "Preprocessor":
        """Learn the scales of `fleet`, in that many `conditions` or in as many as it shows."""
        rows = torch.randperm(len(fleet), generator=torch.Generator().manual_seed(0))[:FIT_ROWS]
        settings = fill_from_past(fleet.column(spec.settings), fleet.position)[rows]
        sensors = fleet.column(spec.sensors)[rows]
        setting_mean, setting_gain = robust_scale(settings)
        standardised = ((settings - setting_mean) * setting_gain).nan_to_num()
        centres = torch.from_numpy(find_conditions(standardised.numpy(), conditions))

        self = cls(spec, len(centres))
        self.setting_mean = setting_mean
        self.setting_gain = setting_gain
        self.centres = centres
        self.origin = fleet.age.min()
        self.fit_spacing(fleet)
        distance, condition = self._nearest_condition(settings)
        self.reach = distance.max()
        for index in condition.unique():
            self.mean[index], self.gain[index] = robust_scale(sensors[condition == index])
        z = self._z_scores(sensors, condition).nan_to_num()
        self.lowest, self.highest = z[:RANGE_ROWS].quantile(torch.tensor([1e-3, 1 - 1e-3]), 0)
        if spec.spans:
            self._fit_channel_scale(fleet)
        return self

    def _fit_channel_scale(self, fleet: Fleet) -> None:
        generator = torch.Generator().manual_seed(0)
        lives = torch.randperm(len(fleet.units), generator=generator)
        lives = lives[: 1 + FIT_ROWS * len(lives) // len(fleet)]
        sample = self.prepare_fleet(fleet.take(lives), window=1).fleet
        rows = torch.randperm(len(sample), generator=generator)[:SCALE_ROWS]
        history = self._history(sample.readings, sample.age, sample.position, nn.Identity())
        channels = history.channels(Views.whole(rows, sample.position))
        self.channel_scale.fit(channels[:, : -self.spec.clocks])

    def fit_spacing(self, fleet: Fleet) -> None:
        """Take the time between the rows of `fleet` as the usual one."""
        self.spacing = torch.stack(Spacing.of(fleet))

    @property
    def row_spacing(self) -> Spacing:
        """The time between the rows of training."""
        return Spacing(*self.spacing.unbind())

    def timing(self, age: Tensor, position: Tensor, window: int) -> Timing:
        """When raw rows of these ages were taken, for a backbone that reads `window` rows."""
        counts_rows = window > 1 or not self.spec.spans
        return measure_timing(age - self.origin, position, self.row_spacing, counts_rows)

    def prepare(self, readings: Tensor, timing: Timing) -> FilledRows:
        """Z-scores from raw `readings` [N, spec.columns], with the gaps that `timing` divides."""
        z = self.scale(readings, timing.position)
        return fill_gaps(z, timing.age, timing.position, timing.steps)

    def past(self, z: Tensor, age: Tensor, position: Tensor) -> Past:
        """What gives the network's channels, from prepared rows."""
        if not self.spec.history:
            return Past(z, age / self.spec.max_rul, position)
        if not self.spec.spans:
            return RowHistory(z, age / self.spec.max_rul, position, self.spec.window)
        return self._history(z, age, position, self.channel_scale)

    def _history(self, z: Tensor, age: Tensor, position: Tensor, scale: nn.Module) -> History:
        cap = self.spec.max_rul
        spans = self.spec.spans or ()
        return History(z, age / cap, position, spans, self.row_spacing.usual / cap, scale)

    def prepare_fleet(self, fleet: Fleet, window: int) -> PreparedFleet:
        """`prepare` a whole raw fleet on the host, for a backbone that reads `window` rows."""
        z = []
        age = []
        steps = []
        for lives in fleet.blocks(BLOCK_ROWS):
            block = fleet.take(lives).to(self.origin.device)
            timing = self.timing(block.age, block.position, window)
            rows = self.prepare(block.column(self.spec.columns), timing)
            z.append(rows.z.cpu())
            age.append(rows.age.cpu())
            steps.append(timing.steps.cpu())
        given = torch.cat(steps).cumsum(0) - 1
        prepared = replace(
            fleet,
            lengths=given[fleet.last] - given[fleet.first] + 1,
            end=fleet.end - self.origin.cpu(),
            age=torch.cat(age),
            readings=torch.cat(z),
            columns=list(self.spec.sensors),
        )
        return PreparedFleet(prepared, given)

    def scale(self, readings: Tensor, position: Tensor) -> Tensor:
        """[N, sensors] Z-scores of raw `readings`. A missing one repeats the one before."""
        _, condition = self._condition_of(readings, position)
        z = self._z_scores(readings, condition)
        return compress(fill_from_past(z, position).nan_to_num())

    def unfamiliar(self, readings: Tensor, position: Tensor) -> Unfamiliar:
        """What training did not see in raw `readings`."""
        distance, condition = self._condition_of(readings, position)
        z = self._z_scores(readings, condition)
        excess = torch.maximum(self.lowest - z, z - self.highest)
        span = self.highest - self.lowest
        return Unfamiliar(
            condition=distance > 4 * self.reach + 0.01,
            outside=excess > 0.02 * span,
            far_outside=excess > span.clamp(min=LINEAR_RANGE),
        )

    def _condition_of(self, readings: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        return self._nearest_condition(fill_from_past(readings[:, self.setting_columns], position))

    def _nearest_condition(self, settings: Tensor) -> tuple[Tensor, Tensor]:
        """The squared distance of raw `settings` [N, S] to the nearest condition, and its index."""
        if not self.spec.settings:  # ONNX cannot sum over nothing
            distance = settings.new_zeros(settings.shape[0])
            return distance, distance.long()
        points = ((settings - self.setting_mean) * self.setting_gain).nan_to_num()
        distance, index = (points[:, None] - self.centres).square().sum(2).min(1)
        return distance, index

    def _z_scores(self, readings: Tensor, condition: Tensor) -> Tensor:
        sensors = readings[:, : len(self.spec.sensors)]
        mean = self.mean.index_select(0, condition)
        return (sensors - mean) * self.gain.index_select(0, condition)
