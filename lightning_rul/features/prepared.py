"""What the preprocessor makes of raw rows."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from lightning_rul.features.gaps import fill_from_past
from lightning_rul.features.screen import Screened
from lightning_rul.features.timing import Extent
from lightning_rul.fleet import Fleet


class Judged(NamedTuple):
    """N raw rows of S sensors, set against training."""

    z: Tensor  # [N, S] NaN where there is no reading
    screened: Screened
    condition: Tensor  # [N] the nearest
    unseen_condition: Tensor  # [N]
    outside: Tensor  # [N, S] how far readings lie outside the range of training, as a share of it
    far_outside: Tensor  # [N, S]
    wild: Tensor  # [N, S] those of them that are left out

    def has_wild_value(self, position: Tensor) -> Tensor:
        """[N] Whether a sensor's latest value is wild. One that has frozen is only a bad value."""
        tells_nothing = self.z.isnan() & ~self.wild & ~self.screened.frozen
        is_wild = self.wild.float().masked_fill(tells_nothing, torch.nan)
        return (fill_from_past(is_wild, position) > 0).any(1)


class PreparedRows(NamedTuple):
    """The M rows that the channels of N raw rows are made from."""

    z: Tensor  # [M, S] NaN where there is no reading
    age: Tensor  # [M] since new, without the stops in its record
    position: Tensor  # [M] in its record
    given: Tensor  # [N] for each raw row, the latest of the M
    extent: Extent  # [N]
    judged: Judged


class PreparedFleet(NamedTuple):
    """A fleet of z-scores, with ages since new. Its lives are the records of the raw lives."""

    fleet: Fleet
    given: Tensor  # [N] for each raw row, the latest row of this fleet
    extent: Extent  # [N]

    @classmethod
    def of(
        cls, fleet: Fleet, blocks: Iterable[PreparedRows], sensors: list[str]
    ) -> "PreparedFleet":
        """From the prepared `blocks` of the raw `fleet`, one after the other. It is on the host."""
        parts = []
        rows_before = 0
        for rows in blocks:
            given = rows_before + rows.given
            values = (rows.z, rows.age, rows.position, given, rows.judged.condition, *rows.extent)
            parts.append([each.cpu() for each in values])
            rows_before += len(rows.z)
        z, age, position, given, condition, *extents = map(torch.cat, zip(*parts, strict=True))

        extent = Extent(*extents)
        # Rows that fill a gap are as far from the calendar as the given row after them.
        raw_row = torch.searchsorted(given, torch.arange(len(age)))
        paused = (extent.age - age[given])[raw_row]
        first = (position == 0).nonzero()[:, 0]
        first_raw = raw_row[first]
        life = fleet.life[first_raw]
        prepared = Fleet(
            units=[fleet.units[index] for index in life.tolist()],
            lengths=first.diff(append=torch.tensor([len(age)])),
            end=fleet.end[life] - (fleet.age[first_raw] - age[first]),
            failed=fleet.failed[life],
            age=age + paused,
            readings=z,
            columns=sensors,
            paused=paused,
            condition=condition[raw_row],
        )
        return cls(prepared, given, extent)
