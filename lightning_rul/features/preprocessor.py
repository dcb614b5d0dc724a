"""From raw readings to the network's channels: causal, fitted on training units, and in torch."""

import torch
from torch import Tensor, nn

from lightning_rul.features.conditions import find_conditions
from lightning_rul.features.gaps import fill_from_past, fill_gaps
from lightning_rul.features.history import LONGEST_STEP, History
from lightning_rul.features.prepared import Judged, PreparedFleet, PreparedRows
from lightning_rul.features.row_history import RowHistory
from lightning_rul.features.scaling import (
    LINEAR_RANGE,
    ChannelScale,
    compress,
    min_max_scale,
    robust_scale,
)
from lightning_rul.features.screen import Screen, stopped_rows
from lightning_rul.features.selection import Selection, restart_after_gaps, select_rows
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.features.timing import (
    MOST_STEPS,
    Extent,
    Spacing,
    Timing,
    mean_gap,
    measure_timing,
)
from lightning_rul.features.views import Past, Views
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.fleet import BLOCK_ROWS

FIT_ROWS = 200_000
RANGE_ROWS = 20_000
SCALE_ROWS = 10_000
LATEST_ROWS = 3


class Preprocessor(nn.Module):
    """Turns raw rows into channels, for training, evaluation, prediction and ONNX alike.

    `prepare` screens and scales the readings, and `past` then gives the channels of any view.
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
        self.screen = Screen(sensors, is_stored=spec.screened)
        if spec.spans:
            self.channel_scale = ChannelScale(spec.channels - spec.clocks)

    @classmethod
    def fit(cls, fleet: Fleet, spec: FeatureSpec, conditions: int | None) -> "Preprocessor":
        """Learn the scales of `fleet`, in that many `conditions` or in as many as it shows."""
        screen = Screen(len(spec.sensors), is_stored=False)
        if spec.screened:
            screen = Screen.of(fleet, spec.sensors, spec.running_when)
        sensors = fleet.column(spec.sensors)
        informs = torch.empty(len(fleet), dtype=torch.bool)
        for span in fleet.spans(BLOCK_ROWS):
            position = fleet.position[span]
            stopped = stopped_rows(fleet.readings[span], fleet.columns, spec.running_when)
            screened = screen(sensors[span], position, stopped)
            sensors[span] = screened.without(sensors[span])
            informs[span] = screen.informs(sensors[span], screened.idle, position)
        rows = torch.randperm(len(fleet), generator=torch.Generator().manual_seed(0))
        rows = rows[informs[rows]][:FIT_ROWS]
        settings = fill_from_past(fleet.column(spec.settings), fleet.position)[rows]
        sensors = sensors[rows]
        setting_mean, setting_gain = robust_scale(settings)
        standardised = ((settings - setting_mean) * setting_gain).nan_to_num()
        centres = torch.from_numpy(find_conditions(standardised.numpy(), conditions))

        self = cls(spec, len(centres))
        self.screen = screen
        self.setting_mean = setting_mean
        self.setting_gain = setting_gain
        self.centres = centres
        self.origin = fleet.age.min()
        self.fit_spacing(fleet)
        distance, condition = self._nearest_condition(settings)
        self.reach = distance.max()
        scale = min_max_scale if spec.scaling == "min-max" else robust_scale
        for index in condition.unique():
            self.mean[index], self.gain[index] = scale(sensors[condition == index])
        z = self._z_scores(sensors, condition).nan_to_num()
        self.lowest, self.highest = z[:RANGE_ROWS].quantile(torch.tensor([1e-3, 1 - 1e-3]), 0)
        if spec.spans:
            self._fit_channel_scale(fleet)
        return self

    def _fit_channel_scale(self, fleet: Fleet) -> None:
        sample = self.prepare_fleet(fleet.sample(FIT_ROWS), window=1).fleet
        rows = torch.randperm(len(sample), generator=torch.Generator().manual_seed(0))[:SCALE_ROWS]
        history = self._history(sample.readings, sample.running_age, sample.position, nn.Identity())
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
        """How rows of these ages are spaced, for a backbone that reads `window` rows."""
        counts_rows = window > 1 or not self.spec.spans
        return measure_timing(age, position, self.row_spacing, counts_rows)

    def failing_at_stops(self, fleet: Fleet) -> Fleet:
        """A raw `fleet` with each failure that is recorded during a stop moved to its start."""
        idle = self.screen.idle_rows(fleet, self.spec.sensors, self.spec.running_when)
        return fleet.failing_at_stops(idle)

    def judge(self, readings: Tensor, position: Tensor) -> Judged:
        """Scale raw `readings` [N, spec.columns], and find those that are none."""
        sensors = readings[:, : len(self.spec.sensors)]
        stopped = stopped_rows(readings, self.spec.columns, self.spec.running_when)
        screened = self.screen(sensors, position, stopped)
        settings = fill_from_past(readings[:, self.setting_columns], position)
        distance, condition = self._nearest_condition(settings)
        z = self._z_scores(sensors, condition)
        excess = torch.maximum(self.lowest - z, z - self.highest)
        excess = excess.masked_fill(screened.placeholder | screened.idle[:, None], 0)
        span = self.highest - self.lowest
        far_outside = excess > span.clamp(min=LINEAR_RANGE)
        # A sensor that mostly rests, such as a count of errors, leaps by nature.
        left_out = far_outside & self.screen.lively
        # A value that stands still while the condition changes is far off, but tells of no damage.
        stands = left_out & screened.repeated
        return Judged(
            z=compress(screened.without(z).masked_fill(left_out, torch.nan)),
            screened=screened,
            condition=condition,
            unseen_condition=(distance > 4 * self.reach + 0.01) & ~screened.idle,
            outside=excess / span.clamp(min=1e-12),
            far_outside=far_outside & ~stands,
            wild=left_out & ~stands,
        )

    def unfamiliar_share(self, fleet: Fleet) -> float:
        """The share of a raw `fleet`'s rows with conditions or readings far from training's."""
        sample = fleet.sample(RANGE_ROWS).to(self.origin.device)
        judged = self.judge(sample.column(self.spec.columns), sample.position)
        return float((judged.unseen_condition | judged.far_outside.any(1)).float().mean())

    def prepare(self, readings: Tensor, age: Tensor, position: Tensor, window: int) -> PreparedRows:
        """The records in raw rows, for a backbone that reads `window` rows."""
        judged, kept = self._select(readings, age, position)
        age = (age - self.origin)[kept.rows]
        first = torch.arange(age.shape[0], device=age.device) - kept.position
        if self.spec.screened and not self.spec.ages_known:
            age = age - age[first]
        running_age = age - kept.paused
        timing = self.timing(running_age, kept.position, window)
        z = judged.z.index_select(0, kept.rows)
        filled = fill_gaps(z, running_age, kept.position, timing.steps)

        sparseness = self._sparseness(running_age, kept.position, timing)
        extent = Extent(
            age=age[kept.latest],
            first_age=age[first][kept.latest],
            position=kept.position[kept.latest],
            sparseness=sparseness[kept.latest],
            unread=kept.unread,
            maybe_run=kept.stopped * (self.spec.running_when is None),
            is_wild=judged.has_wild_value(position),
        )
        given = filled.given[kept.latest]
        return PreparedRows(filled.z, filled.age, filled.position, given, extent, judged)

    def _sparseness(self, age: Tensor, position: Tensor, timing: Timing) -> Tensor:
        if not self.spec.screened:
            return timing.sparseness
        # Just after a long gap, the few rows since then carry all of its span.
        latest = mean_gap(age, position, LATEST_ROWS) / self.row_spacing.widest
        return torch.maximum(timing.sparseness, latest)

    def _select(self, readings: Tensor, age: Tensor, position: Tensor) -> tuple[Judged, Selection]:
        if self.spec.screened:  # such a gap comes from a wrong date, or ends what went before
            cap = self.spec.max_rul
            longest = (MOST_STEPS * self.row_spacing.widest).clamp(2 * cap, LONGEST_STEP * cap)
            position = restart_after_gaps(age, position, longest)
        judged = self.judge(readings, position)
        sensors = readings[:, : len(self.spec.sensors)].masked_fill(judged.z.isnan(), torch.nan)
        idle = judged.screened.idle
        informs = self.screen.informs(sensors, idle, position) | (not self.spec.screened)
        return judged, select_rows(informs, idle, age, position)

    def past(self, z: Tensor, age: Tensor, position: Tensor) -> Past:
        """What gives the network's channels, from prepared rows."""
        if not self.spec.history:
            return Past(z, age / self.spec.max_rul, position)
        if not self.spec.spans:
            return RowHistory(z, age / self.spec.max_rul, position, self.spec.window)
        return self._history(z, age, position, self.channel_scale)

    def past_of(self, fleet: Fleet) -> Past:
        """`past` of a prepared `fleet`."""
        return self.past(fleet.readings, fleet.running_age, fleet.position)

    def _history(self, z: Tensor, age: Tensor, position: Tensor, scale: nn.Module) -> History:
        cap = self.spec.max_rul
        spans = self.spec.spans or ()
        return History(z, age / cap, position, spans, self.row_spacing.usual / cap, scale)

    def prepare_fleet(self, fleet: Fleet, window: int) -> PreparedFleet:
        """`prepare` a whole raw fleet on the host, for a backbone that reads `window` rows."""
        blocks = (fleet.take(lives).to(self.origin.device) for lives in fleet.blocks(BLOCK_ROWS))
        prepared = (
            self.prepare(block.column(self.spec.columns), block.age, block.position, window)
            for block in blocks
        )
        return PreparedFleet.of(fleet, prepared, list(self.spec.sensors))

    def _nearest_condition(self, settings: Tensor) -> tuple[Tensor, Tensor]:
        """The squared distance of raw `settings` [N, S] to the nearest condition, and its index."""
        if not self.spec.settings:  # ONNX cannot sum over nothing
            distance = settings.new_zeros(settings.shape[0])
            return distance, distance.long()
        points = ((settings - self.setting_mean) * self.setting_gain).nan_to_num()
        distance, index = (points[:, None] - self.centres).square().sum(2).min(1)
        return distance, index

    def _z_scores(self, sensors: Tensor, condition: Tensor) -> Tensor:
        mean = self.mean.index_select(0, condition)
        return (sensors - mean) * self.gain.index_select(0, condition)
