"""Which lives train and which validate. All lives of a unit fall on one side."""

import torch
from torch import Tensor

from lightning_rul.errors import require
from lightning_rul.fleet.fleet import Fleet


def hold_out(fleet: Fleet, fraction: float, seed: int) -> Tensor:
    """[U] Which lives validate: those of `fraction` of the units that have failed, and of those that have not."""
    failed = list(
        dict.fromkeys(
            unit for unit, fails in zip(fleet.units, fleet.failed.tolist(), strict=True) if fails
        )
    )
    running = sorted(set(fleet.units) - set(failed))
    require(
        len(failed) >= 2,
        f"Training needs at least 2 units that failed, one to learn from and one to check on; there are {len(failed)}.",
    )
    generator, held_out = torch.Generator().manual_seed(seed), set()
    for units, least in ((failed, 1), (running, 0)):
        count = max(least, min(round(fraction * len(units)), len(units) - 1))
        held_out |= {
            units[index]
            for index in torch.randperm(len(units), generator=generator)[:count].tolist()
        }
    return torch.tensor([unit in held_out for unit in fleet.units])


def keep_sides(
    fleet: Fleet, validates: Tensor, columns: list[str], training: list[int], validation: list[int]
) -> Tensor:
    """`validates`, changed so that no unit which trained an earlier model validates, and the other way round."""
    if fleet.marks(columns)[validates].flatten().tolist() == validation:  # nothing has changed
        return validates
    trained, validated = (
        {
            unit
            for unit, seen in zip(fleet.units, fleet.among(columns, side).tolist(), strict=True)
            if seen
        }
        for side in (training, validation)
    )
    chosen = validated | {
        unit for unit, held_out in zip(fleet.units, validates.tolist(), strict=True) if held_out
    }
    validates = torch.tensor([unit in chosen and unit not in trained for unit in fleet.units])
    require(
        fleet.failed[validates].any(),
        "Every unit here that failed has trained the checkpoint, so none can validate it.",
    )
    return validates
