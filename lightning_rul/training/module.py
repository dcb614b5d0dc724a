"""The Lightning module: predict, weigh the samples, weigh the tasks."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lightning_rul.backbones import PooledMLP
from lightning_rul.callbacks import (
    Figures,
    GradientTail,
    KeepMemory,
    LossLog,
    OneThread,
    Overshoot,
    WeightAverage,
)
from lightning_rul.common.cycles import time_scale
from lightning_rul.data.windows import Batch
from lightning_rul.errors import require
from lightning_rul.losses import Balancer, LinearDecay, RULError, Schedule, SquaredError
from lightning_rul.losses.balancers import Fixed, Tasks
from lightning_rul.losses.weight_fn import WeightFn, check_weights, weigh, with_cap
from lightning_rul.metrics import MaintenanceRule
from lightning_rul.model.checkpoint import KEY
from lightning_rul.model.network import BackboneFactory
from lightning_rul.optim import FusedAdamW, OneCycle
from lightning_rul.training.network_module import NetworkModule

# Of a sample from a unit still running. At full weight the model's own guesses make it drift late.
RUNNING_WEIGHT = 0.3
# The book's. Unclipped, the first steps' huge gradients stay in Adam's scale and slow the rest of a short run.
CLIP_NORM = 1.0


class DualTaskModule(NetworkModule):
    """Learns RUL and health state: loss = (1 - lam_hs) mean(weight_fn(y) error(pred - y)) + lam_hs cross-entropy.

    Args:
        backbone: Takes the number of channels C and gives a module from windows [B, T, C] to features [B, D].
        weight_fn: The weight of each sample, from its true, capped RUL.
        error: The cost of a miss.
        lam_hs: The weight of the health task: a number from 0 to 1, or a balancer.
        optimizer: Takes the parameters and gives an optimiser.
        scheduler: Takes the optimiser and gives a schedule. It steps with every optimiser step or, if it watches for a
            plateau, with every validated epoch.
        weight_average: The decay of the moving average of the weights that is validated and saved. Null: none.
        rule: The maintenance rule whose lead time, missed failures and cost are reported.
        diagnostics: Whether to log the gradient tail, overshoot and figures.
        pretrained: A checkpoint whose network and preprocessing to start from, in place of a new backbone.
        rescale: Whether to fit the scaling of a pretrained network anew, for data with other conditions.
        trust: Whether a checkpoint may run code of its own choice, as one with a user's backbone must.
    """

    tasks: Tasks  # of the current training step

    def __init__(
        self,
        backbone: BackboneFactory = PooledMLP,
        weight_fn: Schedule | WeightFn = LinearDecay(),
        error: RULError = SquaredError(),
        lam_hs: float | Balancer = 0.5,
        optimizer: Callable[[Iterable[Any]], Optimizer] = FusedAdamW,
        scheduler: Callable[[Optimizer], LRScheduler] | None = OneCycle,
        weight_average: float | None = 0.999,
        rule: MaintenanceRule = MaintenanceRule(),
        diagnostics: bool = True,
        pretrained: str | Path | None = None,
        rescale: bool = False,
        trust: bool = False,
    ) -> None:
        super().__init__(backbone, rule, pretrained, rescale, trust)
        self.weight_fn, self.error, self.diagnostics = weight_fn, error, diagnostics
        self.balancer = lam_hs if isinstance(lam_hs, Balancer) else Fixed(lam_hs)
        self.make_optimizer, self.make_scheduler, self.weight_average = (
            optimizer,
            scheduler,
            weight_average,
        )

    def describe(self) -> dict[str, str]:
        """What each slot holds, in words."""
        return {
            "backbone": type(self.network.backbone).__name__,
            "weight_fn": getattr(self.weight_fn, "__name__", repr(self.weight_fn)),
            "error": repr(self.error),
            "lam_hs": str(getattr(self.balancer, "lam_hs", type(self.balancer).__name__)),
        }

    def on_fit_start(self) -> None:
        """Give `weight_fn` the data's cap, and refuse it if it cannot train."""
        self.sample_weight = with_cap(self.weight_fn, self.network.layout.max_rul)
        check_weights(self.sample_weight, self.network.layout.max_rul, self.device)
        self._shared = list(self.network.backbone.parameters())
        self._mean_share = self.data.batch_size / self.trainer.world_size

    def training_step(self, batch: Batch) -> dict[str, Any]:
        """The loss, and what callbacks need to describe the step."""
        target = self.target(batch)
        rul, logits = self(batch.windows)
        with torch.autocast(self.device.type, enabled=False):
            miss = (rul - target) / time_scale(self.network.layout.max_rul)
            weight = weigh(self.sample_weight, target)
            if batch.running is not None:
                weight = weight * torch.where(batch.running, RUNNING_WEIGHT, 1.0)
            health_weight = batch.exact | (
                batch.health == 0
            )  # a running unit shows only that it was still healthy
            rul_loss = (weight * self.error(miss)).sum()
            health_loss = (
                health_weight * nn.functional.cross_entropy(logits, batch.health, reduction="none")
            ).sum()
            # Not a plain mean: DDP averages over ranks, whose parts of the batch can differ in size.
            losses = torch.stack([rul_loss, health_loss]) / self._mean_share
            self.tasks = Tasks(losses, self._shared, self.global_step, self.trainer.strategy.reduce)
            loss, task_weights = self.balancer(self.tasks)
        step = {"total": loss, "task_losses": losses, "task_weights": task_weights}
        step |= {"target": target, "miss": miss, "weight": weight}
        return {"loss": loss} | {name: value.detach() for name, value in step.items()}

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """[B] The capped RUL. For a unit still running: the time that it went on to run, plus the RUL predicted then.

        That is the imputation of Buckley and James (1979). It carries what a life's last rows show back to its earlier
        ones, and never puts a failure before the end of the record.
        """
        if batch.last_windows is None:
            return batch.rul
        left = self.network.eval()(batch.last_windows)[0].clamp(min=0)
        self.network.train()
        return torch.where(
            batch.exact, batch.rul, (batch.rul + left).clamp(max=self.network.layout.max_rul)
        )

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Seed dropout by step and rank, so that a resumed epoch repeats the unbroken one and ranks differ."""
        if batch_idx == 0:
            seeds = np.random.SeedSequence([self.data.seed, self.global_step, self.global_rank, 1])
            torch.manual_seed(int(seeds.generate_state(1)[0]))

    def on_train_batch_end(self, *_: Any) -> None:
        """Let go of the step's graph, which would keep the module from being copied."""
        del self.tasks

    def on_train_epoch_end(self) -> None:
        """Move on what counts epochs. Lightning would step a plateau schedule only after the checkpoint is saved."""
        self.balancer.end_epoch()
        scheduler = self.lr_schedulers()
        if isinstance(scheduler, ReduceLROnPlateau) and self.scores_step == self.global_step:
            scheduler.step(self.scores["val/rmse"])

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Step any schedule but a plateau's, which `on_train_epoch_end` does."""
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def configure_optimizers(self) -> Any:
        """The optimiser and its schedule. A balancer's parameters get no weight decay."""
        optimizer = self.make_optimizer(self.network.parameters())
        if learnt := list(self.balancer.parameters()):
            optimizer.add_param_group(
                optimizer.param_groups[0] | {"params": learnt, "weight_decay": 0.0}
            )
        if self.make_scheduler is None:
            return optimizer
        scheduler = self.make_scheduler(optimizer)
        if isinstance(scheduler, OneCycle):
            scheduler.total_steps = self.trainer.estimated_stepping_batches
            require(
                0 <= scheduler.total_steps < math.inf,
                "OneCycle needs an end: set max_epochs or max_steps.",
            )
        plateau = {"interval": "epoch", "monitor": "val/rmse", "strict": False}
        timing = plateau if isinstance(scheduler, ReduceLROnPlateau) else {"interval": "step"}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **timing}}

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Clip as the trainer says, or else the norm at `CLIP_NORM`. A `gradient_clip_val` of 0 turns it off."""
        limit = CLIP_NORM if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def configure_callbacks(self) -> list[pl.Callback]:
        """The callbacks that training needs, and the diagnostics, each unless the trainer has its own."""
        callbacks: list[pl.Callback] = [LossLog(), OneThread(), KeepMemory()]
        if self.diagnostics:
            callbacks += [GradientTail(), Overshoot(), Figures()]
        if self.weight_average is not None:
            callbacks.append(WeightAverage(self.weight_average))
        present = self.trainer.callbacks  # type: ignore[attr-defined]
        return [
            new
            for new in callbacks
            if not any(isinstance(callback, type(new)) for callback in present)
        ]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Also record a head that a weight of 0 left untrained, so that predictions can say so."""
        super().on_save_checkpoint(checkpoint)
        lam_hs = self.balancer.lam_hs if isinstance(self.balancer, Fixed) else 0.5
        checkpoint[KEY]["untrained"] = {0.0: "health", 1.0: "RUL"}.get(lam_hs)
