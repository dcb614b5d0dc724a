"""The Lightning module: predict, weigh the samples, weigh the tasks."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from lightning_rul.callbacks import (
    Figures,
    GradientTail,
    LossLog,
    Overshoot,
    UntilFlat,
    WeightAverage,
)
from lightning_rul.data.training_batches import Batch
from lightning_rul.errors import UserError, require
from lightning_rul.heads import Head, Targets
from lightning_rul.losses import Balancer, LinearDecay, RULError, Schedule, SquaredError
from lightning_rul.losses.balancers import Fixed, Tasks
from lightning_rul.losses.weight_fn import WeightFn, check_weights, weigh, with_cap
from lightning_rul.metrics import MaintenanceRule
from lightning_rul.model.network import BackboneFactory, Outputs
from lightning_rul.optim import FusedAdamW, OneCycle
from lightning_rul.training.network_module import NetworkModule

# The book's. Unclipped, the first steps' huge gradients stay in Adam's scale and slow a short run.
CLIP_NORM = 1.0


class DualTaskModule(NetworkModule):
    """Learns the RUL and the health state.

    loss = (1 - lam_hs) mean(weight_fn(y) error(pred - y)) + lam_hs health loss

    Args:
        backbone: Takes the number of channels C, and gives a module from windows [B, T, C] to
            features [B, D]. Null: a checkpoint's, else EnsembleMLP.
        weight_fn: The weight of each sample, from its true, capped RUL.
        error: The cost of a miss.
        lam_hs: The weight of the health task: a number from 0 to 1, or a balancer.
        optimizer: Takes the parameters and gives an optimiser.
        scheduler: Takes the optimiser and gives a schedule. It steps with every optimiser step or,
            if it watches for a plateau, with every validated epoch.
        weight_average: The decay of the moving average of the weights that is validated and saved.
            Null: none.
        rule: The maintenance rule whose lead time, missed failures and cost are reported.
        diagnostics: Whether to log the gradient tail, overshoot and figures.
        pretrained: A checkpoint whose network and preprocessing to start from, in place of a new
            backbone.
        rescale: Whether to fit the scaling of a pretrained network anew, for other conditions.
        trust: Whether a checkpoint may run code of its own choice, such as a user's backbone.
        rul_head: The RUL task's outputs and loss. Null: a checkpoint's, else PointHead.
        health_head: The same for the health task. Null: a checkpoint's, else FailureTimeHead.
    """

    sample_weight: WeightFn  # `weight_fn` with the data's cap
    tasks: Tasks  # of the current training step

    def __init__(
        self,
        backbone: BackboneFactory | None = None,
        weight_fn: Schedule | WeightFn = LinearDecay(),
        error: RULError = SquaredError(),
        lam_hs: Balancer | float = 0.5,
        optimizer: Callable[[Iterable[Any]], Optimizer] = FusedAdamW,
        scheduler: Callable[[Optimizer], LRScheduler] | None = OneCycle,
        weight_average: float | None = 0.999,
        rule: MaintenanceRule = MaintenanceRule(),
        diagnostics: bool = True,
        pretrained: str | Path | None = None,
        rescale: bool = False,
        trust: bool = False,
        rul_head: Head | None = None,
        health_head: Head | None = None,
    ) -> None:
        heads = {"rul": rul_head, "health": health_head}
        super().__init__(backbone, heads, rule, pretrained, rescale, trust)
        self.weight_fn = weight_fn
        self.error = error
        self.balancer = lam_hs if isinstance(lam_hs, Balancer) else Fixed(lam_hs)
        self.make_optimizer = optimizer
        self.make_scheduler = scheduler
        self.weight_average = weight_average
        self.diagnostics = diagnostics

    def describe(self) -> dict[str, str]:
        """What each slot holds, in words."""
        is_fixed = isinstance(self.balancer, Fixed)
        return {
            "backbone": type(self.network.backbone).__name__,
            "rul_head": type(self.network.heads["rul"]).__name__,
            "health_head": type(self.network.heads["health"]).__name__,
            "weight_fn": getattr(self.weight_fn, "__name__", repr(self.weight_fn)),
            "error": repr(self.error),
            "lam_hs": str(self.balancer.lam_hs) if is_fixed else type(self.balancer).__name__,
        }

    @property
    def follower(self) -> str | None:
        """The task that a `lam_hs` of 0 or 1 gives no weight. Its head alone still learns."""
        if isinstance(self.balancer, Fixed):
            return {0.0: "health", 1.0: "rul"}.get(self.balancer.lam_hs)
        return None

    def on_fit_start(self) -> None:
        """Give `weight_fn` the data's cap, and refuse it if it cannot train."""
        super().on_fit_start()
        self.sample_weight = with_cap(self.weight_fn, self.network.spec.max_rul)
        check_weights(self.sample_weight, self.network.spec.max_rul, self.device)
        self._shared = list(self.network.backbone.parameters())
        self._samples_per_rank = self.data.batch_size / self.trainer.world_size
        require(
            self._has_set_length or self.trainer.limit_val_batches,
            "Without validation, training cannot tell when to stop. Set max_epochs or max_steps.",
        )

    def training_step(self, batch: Batch) -> dict[str, Any]:
        """The loss, and what callbacks need to describe the step."""
        outputs = self.network(batch.windows, self.follower).in_one_batch()
        with torch.autocast(self.device.type, enabled=False):
            targets = self.targets(batch, outputs)
            weight = weigh(self.sample_weight, targets.rul)
            rul_losses = weight * self._sample_losses("rul", outputs.rul, targets)
            health_losses = self._sample_losses("health", outputs.health, targets)
            # Not a plain mean: DDP averages over ranks, whose parts of a batch can differ in size.
            losses = torch.stack([rul_losses, health_losses]) @ self._shares(batch)
            self.tasks = Tasks(losses, self._shared, self.global_step, self.trainer.strategy.reduce)
            loss, task_weights = self.balancer(self.tasks)
            if self.follower:  # its gradient, without its value
                loss = loss + ((losses - losses.detach()) * (task_weights == 0)).sum()
        shown = self._one_member_each(batch)
        return {
            "loss": loss,
            "total": loss.detach(),  # Lightning divides "loss" among accumulated batches
            "task_losses": losses.detach(),
            "task_weights": task_weights.detach(),
            "rul_outputs": outputs.rul.detach()[shown],
            "targets": targets.select(shown),
            "weight": weight.detach()[shown] * batch.weight,
        }

    @torch.no_grad()
    def targets(self, batch: Batch, outputs: Outputs) -> Targets:
        """The truth for the members' `outputs`, one member after the other.

        For the RUL task, a unit that still runs gets the mean of its predicted distribution beyond
        the time that it ran on. That is the expectation step of its likelihood.
        """
        spec = self.network.spec
        members = self.network.members
        known = batch.rul.repeat(members)
        observed = batch.observed.repeat(members)
        rul = known
        if self.data.has_running_units:
            expected = self.network.distribution(outputs).mean_beyond(known / spec.max_rul)
            rul = torch.where(observed, known, expected * spec.max_rul)
        return Targets(rul, known, observed, spec.health(known), spec.max_rul, self.error)

    def _shares(self, batch: Batch) -> Tensor:
        """[K * B] Each member's and sample's share in the loss. No member learns its own fold."""
        learns = batch.fold != torch.arange(self.network.members, device=self.device)[:, None]
        return (learns * (batch.weight / learns.sum(0) / self._samples_per_rank)).flatten()

    def _one_member_each(self, batch: Batch) -> Tensor:
        """[B] Where each sample is for one member that learns from it, for the diagnostics."""
        samples = len(batch.fold)
        member = (batch.fold + 1) % self.network.members
        return member * samples + torch.arange(samples, device=self.device)

    @property
    def _has_set_length(self) -> bool:
        return self.trainer.max_epochs != -1 or self.trainer.max_steps != -1

    def _sample_losses(self, task: str, outputs: Tensor, targets: Targets) -> Tensor:
        losses = self.network.heads[task].loss(outputs, targets)
        if losses.shape != targets.rul.shape:  # it would broadcast, or cancel the weights
            raise UserError(
                f"The {task} task's loss must have one value for each of its {len(outputs)} "
                f"samples, not the shape {list(losses.shape)}. Check its head and model.error."
            )
        return losses

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        """Seed dropout by step and rank, so that a resumed epoch repeats the unbroken one."""
        if batch_idx == 0:
            seeds = np.random.SeedSequence([self.data.seed, self.global_step, self.global_rank, 1])
            torch.manual_seed(int(seeds.generate_state(1)[0]))

    def on_train_batch_end(self, *_: Any) -> None:
        """Let go of the step's graph, which would keep the module from being copied."""
        del self.tasks

    def on_train_epoch_end(self) -> None:
        """Move on what counts epochs. Lightning would step a plateau only after the checkpoint."""
        self.balancer.end_epoch()
        scheduler = self.lr_schedulers()
        if isinstance(scheduler, ReduceLROnPlateau) and self.current_scores:
            scheduler.step(self.current_scores["val/rmse"])

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Step any schedule but a plateau's, which `on_train_epoch_end` does."""
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def configure_optimizers(self) -> Any:
        """The optimiser and its schedule. A balancer's parameters get no weight decay."""
        optimizer = self.make_optimizer(list(self.network.main_parameters().values()))
        if learnt := list(self.balancer.parameters()):
            group = optimizer.param_groups[0] | {"params": learnt, "weight_decay": 0.0}
            optimizer.add_param_group(group)
        if self.make_scheduler is None:
            return optimizer
        scheduler = self.make_scheduler(optimizer)
        if isinstance(scheduler, OneCycle) and self._has_set_length:
            scheduler.total_steps = self.trainer.estimated_stepping_batches
        timing: dict[str, Any] = {"interval": "step"}
        if isinstance(scheduler, ReduceLROnPlateau):
            timing = {"interval": "epoch", "monitor": "val/rmse", "strict": False}
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, **timing}}

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Clip as the trainer says, or else at `CLIP_NORM`. A limit of 0 turns it off."""
        limit = CLIP_NORM if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    def configure_callbacks(self) -> list[pl.Callback]:
        """The callbacks of training and the diagnostics, each unless the trainer has its own."""
        wanted: list[pl.Callback] = [LossLog()]
        if self.diagnostics:
            wanted += [GradientTail(), Overshoot(), Figures()]
        if self.weight_average is not None:
            wanted.append(WeightAverage(self.weight_average))
        present = self.trainer.callbacks  # type: ignore[attr-defined]
        if not self._has_set_length and not self.trainer.early_stopping_callbacks:
            wanted.append(UntilFlat())
        return [new for new in wanted if not any(isinstance(old, type(new)) for old in present)]
