"""From the network's outputs on held-out windows to a calibration and to scores."""

import numpy as np
import torch
from torch import Tensor

from lightning_rul.data.held_out import HeldOut
from lightning_rul.metrics import MaintenanceRule, Outcomes
from lightning_rul.model.network import RULNetwork

Outputs = tuple[Tensor, Tensor, Tensor]  # rows [B], RUL [B] and health logits [B, 3]


def gather(outputs: list[Outputs]) -> Outputs:
    """The outputs of all ranks on the host, each row once and in order, however the rows were shared out."""
    own = [torch.cat(parts).cpu() for parts in zip(*outputs, strict=True)]
    ranks = [own]
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        ranks *= torch.distributed.get_world_size()
        torch.distributed.all_gather_object(ranks, own)
    rows, rul, logits = (torch.cat(parts) for parts in zip(*ranks, strict=True))
    rows, order = rows.sort(stable=True)
    first = rows.diff(prepend=rows[:1] - 1) > 0
    return rows[first], rul[order[first]], logits[order[first]]


def calibrate(network: RULNetwork, held_out: HeldOut, outputs: Outputs) -> None:
    """Fit the intervals to the held-out units that failed. The misses of the others are not known."""
    (rows, rul, _), fleet, cap = outputs, held_out.fleet, network.layout.max_rul
    failed = fleet.failed[fleet.life[rows]]
    rows, rul = rows[failed], rul[failed]
    unit = torch.from_numpy(np.unique(fleet.units, return_inverse=True)[1])[fleet.life[rows]]
    kind = held_out.kind_at(rows)
    network.calibration.fit(
        (rul / cap).clamp(0, 1), (fleet.rul[rows] / cap).clamp(max=1), kind, unit
    )


def compare(network: RULNetwork, held_out: HeldOut, outputs: Outputs) -> Outcomes:
    """The predictions for the whole lives beside their labels."""
    whole = held_out.is_whole(outputs[0])
    (rows, rul, logits), fleet, layout = (
        (part[whole] for part in outputs),
        held_out.fleet,
        network.layout,
    )
    kind = held_out.kind_at(rows)
    device = network.calibration.units.device
    assessment = network.assess(rul.to(device), logits.to(device), kind.to(device))
    prediction, low, high, health = (part.cpu() for part in assessment)
    life, truth = fleet.life[rows], fleet.rul[rows]
    return Outcomes(
        max_rul=layout.max_rul,
        critical=layout.thresholds[1],
        life=life,
        rul=truth,
        failed=fleet.failed[life],
        health=layout.health(truth),
        prediction=prediction,
        low=low,
        high=high,
        predicted_health=health.argmax(1),
    )


def validation_scores(outcomes: Outcomes, rule: MaintenanceRule) -> dict[str, float]:
    """The `val/` tags: every window. Coverage is left out, because these units calibrated the intervals."""
    return _tagged("val/", outcomes.window_scores() | outcomes.life_scores(rule))


def benchmark_scores(outcomes: Outcomes) -> dict[str, float]:
    """The `test/` tags: each unit's last window. Every window counts under `test/all_windows/`."""
    last = outcomes.last_windows()
    scores = _tagged(
        "test/", last.window_scores() | last.uncapped_scores() | last.interval_scores()
    )
    return scores | _tagged(
        "test/all_windows/", outcomes.window_scores() | outcomes.interval_scores()
    )


def _tagged(prefix: str, scores: dict[str, float]) -> dict[str, float]:
    return {prefix + name: value for name, value in scores.items()}
