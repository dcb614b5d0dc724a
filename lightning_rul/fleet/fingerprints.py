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


def recognise(fingerprints: Tensor, stored: Sequence[int]) -> Tensor:
    """[U] Which of `fingerprints` are those of a life in `stored`, the same flattened."""
    known = torch.tensor(stored).view(-1, len(Checksum))
    named = Checksum.NAME_AND_FIRST_ROWS
    found = torch.isin(fingerprints[:, named], known[:, named])
    # Without the name, readings that several lives share tell nothing.
    for part in (Checksum.FIRST_ROWS, Checksum.LAST_ROWS):
        own = fingerprints[:, part]
        found |= torch.isin(own, _unshared(known[:, part])) & torch.isin(own, _unshared(own))
    return found


def _checksums(fleet: Fleet, columns: Sequence[str]) -> list[int]:
    lives = fleet.column(columns).nan_to_num().split(fleet.lengths.tolist())
    return [zlib.crc32(rows.contiguous().numpy().tobytes()) for rows in lives]


def _unshared(values: Tensor) -> Tensor:
    distinct, counts = values.unique(return_counts=True)
    return distinct[counts == 1]
