"""How heavy the tail of the per-sample gradients is."""

import math
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rul.callbacks.blocks import BlockLogger, Steps, tensorboards
from lightning_rul.metrics.stability import tail_statistics


class GradientTail(BlockLogger):
    """Logs `grad_tail/std`, `p99` and `p99_over_median` of |d RUL loss / d prediction| over each step's samples.

    The gradient is per cycle, and free of lam_hs and of loss scaling. Rows at the cap can shrink the median, so the
    ratio is also logged for the rows below it. Each epoch adds a histogram of its last block.
    """

    gradients: Tensor | None = (
        None  # [S, samples] of the last block, signed; NaN where a step has fewer samples
    )

    def measure(self, trainer: pl.Trainer, steps: Steps) -> dict[str, Tensor]:
        module: Any = trainer.lightning_module
        batch_size, accumulated = module.data.batch_size, trainer.accumulate_grad_batches
        width = math.ceil(batch_size / trainer.world_size) * accumulated
        miss, weight, rul = (_table(steps, name, width) for name in ("miss", "weight", "target"))
        slope = torch.func.grad(lambda misses: module.error(misses).sum())(miss.flatten()).view_as(
            miss
        )
        ranks = trainer.strategy.all_gather(
            torch.stack([weight * slope / (batch_size * accumulated), rul])
        )
        self.gradients, rul = torch.cat(ranks.view(-1, 2, *miss.shape).unbind(), 2)
        magnitudes = self.gradients.abs()
        below_cap = tail_statistics(
            magnitudes.where(rul < module.network.layout.max_rul, torch.nan)
        )
        values = tail_statistics(magnitudes) | {
            "p99_over_median_below_cap": below_cap["p99_over_median"]
        }
        return {f"grad_tail/{name}": series for name, series in values.items()}

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        super().on_train_epoch_end(trainer, pl_module)
        if self.gradients is not None and len(finite := self.gradients[self.gradients.isfinite()]):
            for writer in tensorboards(trainer):
                writer.add_histogram(
                    "grad_tail/per_sample", finite, trainer.global_step - 1, bins=60
                )


def _table(steps: Steps, name: str, width: int) -> Tensor:
    """[S, width] Each step's samples of the output `name`, padded so that all ranks have one shape."""
    rows = [torch.cat([batch[name] for batch in batches]) for batches in steps]
    table = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=torch.nan)
    return torch.nn.functional.pad(table, (0, width - table.shape[1]), value=torch.nan)
