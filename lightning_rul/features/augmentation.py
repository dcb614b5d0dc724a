"""New records made from real ones. Each training sample gets changes of its own."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lightning_rul.errors import require
from lightning_rul.features import variation
from lightning_rul.features.gaps import fill_between
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.features.views import Disturbance, Past, Views
from lightning_rul.fleet import Fleet
from lightning_rul.fleet.fleet import BLOCK_ROWS

UPPER_LIMITS = {
    "stretch": 1,
    "smoothing": 1000,
    "noise": 10,
    "offset": 10,
    "cut": 1,
    "renumber": 1,
    "thin": 1,
    "blur": 10,
    "faults": 100,
}
MOST_TRIMMED = 0.12  # of a record's rows
MOST_THINNING = 12
MOST_BLUR = 1.5
LIVES_PER_SENSOR = 6  # from which no blur is needed


@dataclass(frozen=True)
class Augmentation:
    """Random changes to each training sample, in proportion to what the fleet itself shows.

    Args:
        stretch: A record's time runs exp(N(0, stretch)) times as long. At most the spread of the
            lifetimes that the units' fixed properties leave unexplained is used.
        smoothing: Rows on each side that define a sensor's trend. The scatter about it is the
            sensor's own noise.
        noise: The noise added to each reading, in multiples of the sensor's own.
        offset: The constant added to a sensor, in multiples of its spread between new units or,
            if that is less, between failing ones. So a fixed limit of failure stays fixed.
        cut: Share of records that start at a random row. Without them, a model takes the first
            rows of a worn unit for those of a new one, and predicts far too late.
            Half as many again lack only their first few rows.
        renumber: Share of the cut records whose age starts again from new.
        thin: Share of records that get the noise of a sparser one.
        blur: The noise added to every channel, for each sensor per failed life beyond one in six.
            A few lives cannot show which of many sensors matter, and noise makes a network average
            over them.
        faults: Epochs for which the fault model learns from records with faults, before the main
            network starts. With 0 there is none, and a faulty record can be predicted late.
    """

    stretch: float = 0.12
    smoothing: int = 1
    noise: float = 1.0
    offset: float = 0.5
    cut: float = 0.25
    renumber: float = 0.5
    thin: float = 0.1
    blur: float = 0.3
    faults: float = 3.0

    def __post_init__(self) -> None:
        for name, limit in UPPER_LIMITS.items():
            value = getattr(self, name)
            require(
                0 <= value <= limit,
                f"augmentation.{name} must lie between 0 and {limit}, not {value}.",
            )


class Augmenter:
    """Makes the changes of `settings`, measured against the prepared training `fleet`."""

    def __init__(
        self, settings: Augmentation, fleet: Fleet, spec: FeatureSpec, device: torch.device
    ) -> None:
        self.settings = settings
        readings = torch.empty_like(fleet.readings)
        for rows in fleet.spans(BLOCK_ROWS):
            readings[rows] = fill_between(
                fleet.readings[rows], fleet.age[rows], fleet.position[rows]
            )
        fleet = replace(fleet, readings=readings)
        spread = variation.unexplained_spread(fleet) if spec.spans else 0.0
        self.stretch = min(settings.stretch, spread)
        self.noise = settings.noise * variation.noise(fleet, settings.smoothing).to(device)
        self.offset = settings.offset * variation.spread_between_units(fleet).to(device)
        # Where ages are not known, no record ever shows that it started late.
        self.renumber = settings.renumber if spec.ages_known else 1.0
        excess = len(spec.sensors) / int(fleet.failed.sum()) - 1 / LIVES_PER_SENSOR
        self.blur = min(settings.blur * max(excess, 0), MOST_BLUR)

    def views(self, rows: Tensor, position: Tensor, generator: torch.Generator) -> Views:
        """Records that end at `rows`: some cut, some posing as new, and all stretched."""
        cut, kept, renumber = torch.rand(3, len(rows), generator=generator, device=rows.device)
        is_cut = cut < self.settings.cut
        rows_before = position[rows]
        is_trimmed = cut < 1.5 * self.settings.cut
        kept = torch.where(is_cut, kept, 1 - is_trimmed * kept * MOST_TRIMMED)
        rows_kept = (kept * (rows_before + 1)).long().minimum(rows_before)
        stretch = self.stretch * _normal((len(rows),), generator)
        as_new = is_cut & (renumber < self.renumber)
        return Views(rows, rows - rows_kept, as_new, stretch.double().exp())

    def disturbance(self, samples: int, generator: torch.Generator) -> Disturbance:
        """The offsets and the noise of so many `samples`."""
        thin, strength = torch.rand(2, samples, generator=generator, device=generator.device)
        thinning = MOST_THINNING ** (strength * (thin < self.settings.thin))
        offset = self.offset * _normal((samples, len(self.offset)), generator)
        return Disturbance(offset, self.noise, thinning, generator)

    def windows(self, past: Past, views: Views, window: int, generator: torch.Generator) -> Tensor:
        """[B, window, C] The windows of `views`, with disturbed readings."""
        disturbance = self.disturbance(len(views.row), generator)
        return self.blurred(past.windows(views, window, disturbance), generator)

    def blurred(self, windows: Tensor, generator: torch.Generator) -> Tensor:
        """`windows`, changed in place."""
        if self.blur:
            windows.add_(_normal(windows.shape, generator), alpha=self.blur)
        return windows


def _normal(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device)
