"""Checksums by which a life is known again in a table that has grown, shrunk or been renamed."""

import zlib
from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor

from lightning_rul.fleet.fleet import Fleet

ROWS = 3  # at each end of a life


class Checksum(IntEnum):
    """The parts of a life's fingerprint."""

    FIRST_ROWS = 0
    LAST_ROWS = 1
    NAME_AND_FIRST_ROWS = 2


def fingerprint_lives(fleet: Fleet, columns: Sequence[str]) -> Tensor:
    """[U, len(Checksum)] Each life's fingerprint, from its readings in `columns`."""
    lives = torch.arange(len(fleet.units))
    first = _checksums(fleet.take(lives, keep=torch.tensor(ROWS)), columns)
    last = _checksums(fleet.take(lives, skip=(fleet.lengths - ROWS).clamp(min=0)), columns)
    named = [
        zlib.crc32(unit.encode(), checksum)
        for unit, checksum in zip(fleet.units, first, strict=True)
    ]
    return torch.tensor([first, last, named]).T


def locate(fingerprints: Tensor, stored: Sequence[int]) -> Tensor:
    """[U] Which life in `stored` has each of `fingerprints`; -1 if none."""
    known = torch.tensor(stored, dtype=torch.int64).view(-1, len(Checksum))
    found = torch.full((len(fingerprints),), -1)
    if len(known) == 0:
        return found
    for part in Checksum:  # the last is the surest
        own = fingerprints[:, part].contiguous()
        values, order = known[:, part].sort(stable=True)
        place = torch.searchsorted(values, own).clamp(max=len(values) - 1)
        matches = values[place] == own
        if part is not Checksum.NAME_AND_FIRST_ROWS:  # readings that lives share tell nothing
            matches &= torch.isin(own, _unshared(values)) & torch.isin(own, _unshared(own))
        found = torch.where(matches, order[place], found)
    return found


def _checksums(fleet: Fleet, columns: Sequence[str]) -> list[int]:
    lives = fleet.column(columns).nan_to_num().split(fleet.lengths.tolist())
    return [zlib.crc32(rows.contiguous().numpy().tobytes()) for rows in lives]


def _unshared(values: Tensor) -> Tensor:
    distinct, counts = values.unique(return_counts=True)
    return distinct[counts == 1]
