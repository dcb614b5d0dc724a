"""Measures of how calmly a model trains. They stay on the device of their input."""

import torch
from torch import Tensor

from lightning_rul.errors import require

TINY = 1e-12  # the floor of a denominator


def stability_stats(gradients: Tensor) -> dict[str, float]:
    """`std` (population), `p99` and `p99_over_median` of the sizes of per-sample `gradients`."""
    magnitudes = torch.as_tensor(gradients).detach().flatten().abs()
    require(
        len(magnitudes) and magnitudes.isfinite().all(),
        "stability_stats needs finite gradients, at least one.",
    )
    return {name: value.item() for name, value in tail_statistics(magnitudes.double()).items()}


def tail_statistics(magnitudes: Tensor) -> dict[str, Tensor]:
    """The `stability_stats` of each row of `magnitudes` [..., B]. NaN marks a missing sample."""
    ordered = magnitudes.sort().values
    samples = (~magnitudes.isnan()).sum(-1, keepdim=True)
    last_rank = (samples.clamp(min=1) - 1).to(ordered.dtype)

    def quantile(level: float) -> Tensor:  # torch.nanquantile makes the host wait for the device
        rank = level * last_rank
        below = ordered.gather(-1, rank.floor().long())
        above = ordered.gather(-1, rank.ceil().long())
        return below.lerp(above, rank.frac())[..., 0]

    std = (magnitudes - magnitudes.nanmean(-1, keepdim=True)).square().nanmean(-1).sqrt()
    p99 = quantile(0.99)
    return {"std": std, "p99": p99, "p99_over_median": p99 / quantile(0.5).clamp(min=TINY)}


class OvershootTracker:
    """Follows a loss curve, given in pieces, and measures at each step how far it has overshot.

    `peak_over_final` is (peak - latest) / latest of the raw losses: the book's figure, which is
    large even if the loss only falls. `rebound` is the largest rise of the smoothed loss above its
    own running minimum, relative to that minimum: 0 if the loss only falls.

    Args:
        smoothing: Steps in the trailing mean. Until there are that many, all so far count.
    """

    def __init__(self, smoothing: int = 50) -> None:
        require(smoothing > 0, f"smoothing must be above 0, not {smoothing}.")
        self.smoothing = smoothing
        self.state: dict[str, Tensor] = {}

    def update(self, losses: Tensor) -> dict[str, Tensor]:
        """Both figures after each of the next `losses` [S]."""
        losses = losses.double()
        past = {name: value.to(losses.device) for name, value in self.state.items()}
        curve = torch.cat([past.get("recent", losses[:0]), losses])
        total = torch.cat([curve.new_zeros(1), curve.cumsum(0)])
        stop = torch.arange(len(curve) - len(losses), len(curve), device=losses.device) + 1
        start = (stop - self.smoothing).clamp(min=0)
        smoothed = (total[stop] - total[start]) / (stop - start)

        peak = losses.cummax(0).values.clamp(min=past.get("peak", losses[:1]))
        low = smoothed.cummin(0).values.clamp(max=past.get("low", smoothed[:1]))
        rise = _relative_excess(smoothed, low)
        rebound = rise.cummax(0).values.clamp(min=past.get("rebound", rise[:1]))
        self.state = {
            "recent": curve[-self.smoothing :],
            "peak": peak[-1:],
            "low": low[-1:],
            "rebound": rebound[-1:],
        }
        return {"peak_over_final": _relative_excess(peak, losses), "rebound": rebound}


def _relative_excess(high: Tensor, low: Tensor) -> Tensor:
    return (high - low) / low.abs().clamp(min=TINY)
