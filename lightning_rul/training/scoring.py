"""From the network's outputs on held-out windows to a calibration and to scores."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lightning_rul.data.held_out import HeldOut
from lightning_rul.metrics import MaintenanceRule, Outcomes
from lightning_rul.model.network import Outputs, RULNetwork


class RowOutputs(NamedTuple):
    """The heads' outputs at B of the held-out rows."""

    rows: Tensor
    rul: Tensor
    health: Tensor

    def select(self, index: Tensor) -> "RowOutputs":
        """Those at `index`."""
        return RowOutputs(*(values[index] for values in self))

    def outputs(self, device: torch.device | str) -> Outputs:
        """The outputs alone, on `device`."""
        return Outputs(self.rul.to(device), self.health.to(device))


def gather(batches: list[RowOutputs]) -> RowOutputs:
    """All ranks' outputs on the host, each row once and in order."""
    own = RowOutputs(*(values.cpu() for values in _concatenate(batches)))
    by_rank = [own]
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        by_rank *= torch.distributed.get_world_size()
        torch.distributed.all_gather_object(by_rank, own)
    gathered = _concatenate(by_rank)
    rows, order = gathered.rows.sort(stable=True)
    is_new_row = rows.diff(prepend=rows[:1] - 1) > 0
    return gathered.select(order[is_new_row])


def calibrate(network: RULNetwork, held_out: HeldOut, gathered: RowOutputs) -> None:
    """Fit the intervals to the held-out units that failed. The others' misses are not known."""
    fleet = held_out.fleet
    cap = network.spec.max_rul
    failed = gathered.select(fleet.failed[fleet.life[gathered.rows]])
    rul = network.read(failed.outputs("cpu"))["rul"]
    _, unit_of_life = np.unique(fleet.units, return_inverse=True)
    network.calibration.fit(
        prediction=(rul / cap).clamp(0, 1),
        label=(fleet.rul[failed.rows] / cap).clamp(max=1),
        kind=held_out.kind_at(failed.rows),
        unit=torch.from_numpy(unit_of_life)[fleet.life[failed.rows]],
    )


def compare(network: RULNetwork, held_out: HeldOut, gathered: RowOutputs) -> Outcomes:
    """The predictions for the whole lives, beside their labels."""
    whole = gathered.select(held_out.is_whole(gathered.rows))
    device = network.calibration.units.device
    assessment = network.assess(whole.outputs(device), held_out.kind_at(whole.rows).to(device))
    life = held_out.fleet.life[whole.rows]
    truth = held_out.fleet.rul[whole.rows]
    return Outcomes(
        max_rul=network.spec.max_rul,
        critical=network.spec.critical_rul,
        life=life,
        rul=truth,
        failed=held_out.fleet.failed[life],
        health=network.spec.health(truth),
        prediction=assessment.rul.cpu(),
        low=assessment.low.cpu(),
        high=assessment.high.cpu(),
        predicted_health=assessment.health.argmax(1).cpu(),
    )


def validation_scores(outcomes: Outcomes, rule: MaintenanceRule) -> dict[str, float]:
    """The `val/` tags, of every window. These units calibrated, so coverage is left out."""
    return _tagged("val/", outcomes.window_scores() | outcomes.life_scores(rule))


def benchmark_scores(outcomes: Outcomes) -> dict[str, float]:
    """The `test/` tags, of each unit's last window, and `test/all_windows/` of every window."""
    last = outcomes.last_windows()
    of_last = last.window_scores() | last.uncapped_scores() | last.interval_scores()
    of_all = outcomes.window_scores() | outcomes.interval_scores()
    return _tagged("test/", of_last) | _tagged("test/all_windows/", of_all)


def _concatenate(parts: list[RowOutputs]) -> RowOutputs:
    return RowOutputs(*map(torch.cat, zip(*parts, strict=True)))


def _tagged(prefix: str, scores: dict[str, float]) -> dict[str, float]:
    return {prefix + name: value for name, value in scores.items()}
