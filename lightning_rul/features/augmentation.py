"""New lives made from real ones."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lightning_rul.errors import require
from lightning_rul.features.history import mean_of_rows, running_total
from lightning_rul.fleet.fleet import Fleet, number_rows

LIVES_FOR_SPREAD = 8
REACHES_PER_LIFE = 20


@dataclass(frozen=True)
class Augmentation:
    """Random changes to each training life, made on its z-scores before the history channels.

    Args:
        stretch: A life is resampled to exp(N(0, stretch)) times its length. At most twice the spread of the fleet's
            own lifetimes is used: where those are nearly equal, that is knowledge worth keeping.
        smoothing: Rows on each side that define a life's trend. The scatter about it is drawn anew from those rows,
            so the network cannot recognise a unit by its noise. At most a twentieth of the median life is used: a line
            through more would flatten its bend. 0 keeps the readings as they are.
        noise: Standard deviation of the noise added to each reading.
        offset: Standard deviation of the constant added to each sensor of a life.
        cut: Share of lives whose record starts at a random row. Without them, a model takes the first rows of a
            worn unit for those of a new one, and predicts far too late.
        renumber: Share of the cut lives whose age starts again from new.
    """

    stretch: float = 0.2
    smoothing: int = 8
    noise: float = 0.15
    offset: float = 0.2
    cut: float = 0.35
    renumber: float = 0.3

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            most = {"smoothing": 1000, "noise": 10, "offset": 10}.get(name, 1)
            require(
                0 <= value <= most,
                f"augmentation.{name} must lie between 0 and {most}, not {value}.",
            )

    def suited_to(self, fleet: Fleet, ages_known: bool) -> "Augmentation":
        """These changes for the scaled `fleet`. Where ages are not known, no record ever shows a late start."""
        lifetimes = fleet.end[fleet.failed & (fleet.end > 0)]
        spread = (
            float(lifetimes.log().std()) if len(lifetimes) >= LIVES_FOR_SPREAD else self.stretch
        )
        reach = max(1, int(fleet.lengths[fleet.failed].median()) // REACHES_PER_LIFE)
        return replace(
            self,
            stretch=min(self.stretch, 2 * spread),
            smoothing=min(self.smoothing, reach),
            renumber=self.renumber if ages_known else 1.0,
        )

    def __call__(self, fleet: Fleet, host: torch.Generator, device: torch.Generator) -> Fleet:
        """Change the scaled `fleet`. Shapes are drawn by `host` and values by `device`, so neither waits."""
        lives, sensors = len(fleet.units), fleet.readings.shape[1]
        factor = (self.stretch * torch.randn(lives, generator=host)).exp()
        lengths = ((fleet.lengths - 1) * factor).round().long() + 1
        cut, start, renumber = torch.rand(3, lives, generator=host)
        skip = (start * lengths).long() * (cut < self.cut)
        offset = self.offset * torch.randn(lives, sensors, generator=host)
        fleet = self._resample(fleet, lengths, skip, device).renumbered(
            (cut < self.cut) & (renumber < self.renumber)
        )
        noise = torch.empty_like(fleet.readings).normal_(std=self.noise, generator=device)
        return replace(
            fleet, readings=fleet.readings + noise + fleet.send(offset).index_select(0, fleet.life)
        )

    def _resample(
        self, fleet: Fleet, lengths: Tensor, skip: Tensor, generator: torch.Generator
    ) -> Fleet:
        """Each life spread over `lengths` rows at its own sampling rate, less the first `skip` of them."""
        life, position = number_rows(lengths - skip, fleet.age.device)
        factor = fleet.send((lengths - 1).clamp(min=1).double() / (fleet.lengths - 1).clamp(min=1))
        first, last = fleet.first[life], fleet.last[life]
        source = first + (position + fleet.send(skip)[life]) / factor[life]
        before = source.long().clamp(max=last)
        age = fleet.age[before].lerp(fleet.age[(before + 1).clamp(max=last)], source - before)
        rows = source.round().long()
        readings = (
            self._redraw(fleet, rows, generator)
            if self.smoothing
            else fleet.readings.index_select(0, rows)
        )
        return replace(
            fleet,
            lengths=lengths - skip,
            age=age * factor[life],
            end=fleet.end * factor,
            readings=readings,
        )

    def _redraw(self, fleet: Fleet, rows: Tensor, generator: torch.Generator) -> Tensor:
        """The trend at `rows`, plus or minus the scatter of a row nearby: its size and correlations are kept."""
        trend = local_trend(fleet, self.smoothing)
        start, stop = (bound[rows] for bound in _neighbours(fleet, self.smoothing))
        where, sign = torch.rand(2, len(rows), generator=generator, device=rows.device)
        scatter = (fleet.readings - trend).index_select(0, start + (where * (stop - start)).long())
        return trend.index_select(0, rows) + scatter * (sign - 0.5).sign()[:, None]


def local_trend(fleet: Fleet, reach: int) -> Tensor:
    """[N, C] Per row, the least-squares line through the rows within `reach`. A mean would flatten a life's end."""
    start, stop = _neighbours(fleet, reach)
    row = torch.arange(len(fleet), device=start.device, dtype=torch.float64)
    centre, variance = (
        (start + stop - 1).double() / 2,
        ((stop - start).square() - 1).clamp(min=1) / 12,
    )
    mean = mean_of_rows(running_total(fleet.readings), start, stop)
    covariance = (
        mean_of_rows(running_total(fleet.readings * row[:, None]), start, stop)
        - mean * centre[:, None]
    )
    return (mean + covariance * ((row - centre) / variance)[:, None]).float()


def _neighbours(fleet: Fleet, reach: int) -> tuple[Tensor, Tensor]:
    row = torch.arange(len(fleet), device=fleet.age.device)
    return row - fleet.position.clamp(max=reach), torch.minimum(
        row + reach, fleet.last[fleet.life]
    ) + 1
