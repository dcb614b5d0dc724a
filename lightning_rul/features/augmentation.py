"""New lives made from real ones."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lightning_rul.errors import require
from lightning_rul.features.history import mean_of_rows, running_total
from lightning_rul.fleet.fleet import Fleet, number_rows

LIVES_FOR_SPREAD = 8  # fewer say too little about how lifetimes vary
SMOOTHING_SPANS_PER_LIFE = 20
UPPER_LIMITS = {"stretch": 1, "smoothing": 1000, "noise": 10, "offset": 10, "cut": 1, "renumber": 1}


@dataclass(frozen=True)
class Augmentation:
    """Random changes to each training life, made on its z-scores before the history channels.

    Args:
        stretch: A life is resampled to exp(N(0, stretch)) times its length. At most twice the
            spread of the fleet's own lifetimes is used, so that nearly equal lives stay so.
        smoothing: Rows on each side that define a life's trend. The scatter about it is drawn anew
            from those rows, so the network cannot recognise a unit by its noise. At most a
            twentieth of the median life is used, because a line through more would flatten its
            bend. 0 keeps the readings as they are.
        noise: Standard deviation of the noise added to each reading.
        offset: Standard deviation of the constant added to each sensor of a life.
        cut: Share of lives whose record starts at a random row. Without them, a model takes the
            first rows of a worn unit for those of a new one, and predicts far too late.
        renumber: Share of the cut lives whose age starts again from new.
    """

    stretch: float = 0.2
    smoothing: int = 8
    noise: float = 0.15
    offset: float = 0.2
    cut: float = 0.35
    renumber: float = 0.3

    def __post_init__(self) -> None:
        for name, limit in UPPER_LIMITS.items():
            value = getattr(self, name)
            require(
                0 <= value <= limit,
                f"augmentation.{name} must lie between 0 and {limit}, not {value}.",
            )

    def suited_to(self, fleet: Fleet, ages_known: bool) -> "Augmentation":
        """These changes, limited to what suits the prepared `fleet`."""
        lifetimes = fleet.end[fleet.failed & (fleet.end > 0)]
        stretch = self.stretch
        if len(lifetimes) >= LIVES_FOR_SPREAD:
            stretch = min(stretch, 2 * float(lifetimes.log().std()))
        median_rows = int(fleet.lengths[fleet.failed].median())
        smoothing = min(self.smoothing, max(1, median_rows // SMOOTHING_SPANS_PER_LIFE))
        # Where ages are not known, no record ever shows that it started late.
        renumber = self.renumber if ages_known else 1.0
        return replace(self, stretch=stretch, smoothing=smoothing, renumber=renumber)

    def __call__(self, fleet: Fleet, host: torch.Generator, device: torch.Generator) -> Fleet:
        """Change the prepared `fleet`. `host` draws shapes and `device` values, so none waits."""
        lives = len(fleet.units)
        factor = (self.stretch * torch.randn(lives, generator=host)).exp()
        lengths = ((fleet.lengths - 1) * factor).round().long() + 1
        cut_draw, start_share, renumber_draw = torch.rand(3, lives, generator=host)
        is_cut = cut_draw < self.cut
        skip = (start_share * lengths).long() * is_cut
        offset = self.offset * torch.randn(lives, len(fleet.columns), generator=host)

        fleet = self._resample(fleet, lengths, skip, device)
        fleet = fleet.restart_ages(is_cut & (renumber_draw < self.renumber))
        noise = torch.empty_like(fleet.readings).normal_(std=self.noise, generator=device)
        row_offset = fleet.send(offset).index_select(0, fleet.life)
        return replace(fleet, readings=fleet.readings + noise + row_offset)

    def _resample(
        self, fleet: Fleet, lengths: Tensor, skip: Tensor, generator: torch.Generator
    ) -> Fleet:
        """Each life spread over `lengths` rows at its own rate, less the first `skip` of them."""
        life, position = number_rows(lengths - skip, fleet.age.device)
        factor = fleet.send((lengths - 1).clamp(min=1).double() / (fleet.lengths - 1).clamp(min=1))
        # Where each new row lies among the old ones: mostly between two.
        source = fleet.first[life] + (position + fleet.send(skip)[life]) / factor[life]
        last = fleet.last[life]
        before = source.long().clamp(max=last)
        after = (before + 1).clamp(max=last)
        age = fleet.age[before].lerp(fleet.age[after], source - before)
        nearest = source.round().long()
        if self.smoothing:
            readings = self._redraw(fleet, nearest, generator)
        else:
            readings = fleet.readings.index_select(0, nearest)
        return replace(
            fleet,
            lengths=lengths - skip,
            age=age * factor[life],
            end=fleet.end * factor,
            readings=readings,
        )

    def _redraw(self, fleet: Fleet, rows: Tensor, generator: torch.Generator) -> Tensor:
        """The trend at `rows`, plus or minus the scatter of a row nearby.

        That keeps the scatter's size, and its correlations between sensors.
        """
        trend = local_trend(fleet, self.smoothing)
        start, stop = (bound[rows] for bound in _neighbours(fleet, self.smoothing))
        row_draw, sign_draw = torch.rand(2, len(rows), generator=generator, device=rows.device)
        nearby = start + (row_draw * (stop - start)).long()
        scatter = (fleet.readings - trend).index_select(0, nearby)
        return trend.index_select(0, rows) + scatter * (sign_draw - 0.5).sign()[:, None]


def local_trend(fleet: Fleet, reach: int) -> Tensor:
    """[N, C] At each row, the least-squares line through the rows within `reach`.

    A mean of those rows would flatten a life's end.
    """
    start, stop = _neighbours(fleet, reach)
    row = torch.arange(len(fleet), device=start.device, dtype=torch.float64)
    centre = (start + stop - 1).double() / 2
    variance = ((stop - start).square() - 1).clamp(min=1) / 12
    mean = mean_of_rows(running_total(fleet.readings), start, stop)
    mean_product = mean_of_rows(running_total(fleet.readings * row[:, None]), start, stop)
    covariance = mean_product - mean * centre[:, None]
    return (mean + covariance * ((row - centre) / variance)[:, None]).float()


def _neighbours(fleet: Fleet, reach: int) -> tuple[Tensor, Tensor]:
    """For each row, the start and the stop of the rows of its life within `reach`."""
    row = torch.arange(len(fleet), device=fleet.age.device)
    start = row - fleet.position.clamp(max=reach)
    stop = torch.minimum(row + reach, fleet.last[fleet.life]) + 1
    return start, stop
