"""How heavy the tail of the per-sample gradients is."""

import math
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_rul.callbacks.blocks import BlockLogger, Steps, tensorboards
from lightning_rul.callbacks.watched import watched
from lightning_rul.heads import Targets
from lightning_rul.metrics.stability import tail_statistics


class GradientTail(BlockLogger):
    """Logs `grad_tail/std`, `p99` and `p99_over_median` of each step's per-sample RUL gradients.

    The gradient is that of the weighted RUL loss on the head's outputs, free of lam_hs and of loss
    scaling. Rows at the cap can shrink the median, so the ratio is also logged for the rows below
    it. Each epoch adds a histogram of its last block.
    """

    needs = "rul_outputs"
    gradients: Tensor | None = None  # [S, samples] of the last block; NaN where a step has fewer

    def measure(self, trainer: pl.Trainer, steps: Steps) -> dict[str, Tensor]:
        module = watched(trainer)
        batches = [batch for step in steps for batch in step]
        targets = Targets.concatenate([batch["targets"] for batch in batches])
        outputs = torch.cat([batch["rul_outputs"] for batch in batches])
        weight = torch.cat([batch["weight"] for batch in batches])
        slope = module.network.heads["rul"].gradients(outputs, targets)
        accumulated = trainer.accumulate_grad_batches
        gradients = weight * slope / (module.data.batch_size * accumulated)

        sizes = [sum(len(batch["weight"]) for batch in step) for step in steps]
        width = math.ceil(module.data.batch_size / trainer.world_size) * accumulated
        own = torch.stack([_by_step(values, sizes, width) for values in (gradients, targets.rul)])
        by_rank = trainer.strategy.all_gather(own).view(-1, *own.shape)
        self.gradients, rul = torch.cat(by_rank.unbind(), 2)

        magnitudes = self.gradients.abs()
        values = tail_statistics(magnitudes)
        below_cap = tail_statistics(magnitudes.where(rul < targets.max_rul, torch.nan))
        values["p99_over_median_below_cap"] = below_cap["p99_over_median"]
        return {f"grad_tail/{name}": series for name, series in values.items()}

    def on_train_epoch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        super().on_train_epoch_end(trainer)
        if self.gradients is None:
            return
        finite = self.gradients[self.gradients.isfinite()]
        if len(finite):
            step = trainer.global_step - 1
            for writer in tensorboards(trainer):
                writer.add_histogram("grad_tail/per_sample", finite, step, bins=60)


def _by_step(samples: Tensor, sizes: list[int], width: int) -> Tensor:
    """[S, width] Each step's samples, padded with NaN so that all ranks have one shape."""
    rows = list(samples.split(sizes))
    table = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=torch.nan)
    return torch.nn.functional.pad(table, (0, width - table.shape[1]), value=torch.nan)
