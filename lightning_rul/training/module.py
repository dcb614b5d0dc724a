"""The Lightning module: predict, weigh the samples, weigh the tasks."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lightning_rul.data.batch import Batch
from lightning_rul.data.evaluation_batches import EvaluationBatch
from lightning_rul.data.plain_windows import labelled_batch, labels_of, windows_of
from lightning_rul.errors import UserError, require
from lightning_rul.heads import Head, Targets
from lightning_rul.heads.base import heads_by_task
from lightning_rul.losses import Balancer, LinearDecay, RULError, Schedule, SquaredError
from lightning_rul.losses.balancers import Fixed, Tasks
from lightning_rul.losses.rul_errors import ErrorFn, check_error
from lightning_rul.losses.weight_fn import SampleWeight, WeightFn
from lightning_rul.metrics import MaintenanceRule
from lightning_rul.model.arguments import Withheld
from lightning_rul.model.network import TASKS, BackboneFactory, Outputs, RULNetwork
from lightning_rul.optim import FusedAdamW, OneCycle
from lightning_rul.training.fitting_module import FittingModule
from lightning_rul.training.hooks import essential
from lightning_rul.training.optimising import (
    Interval,
    OptimizerFactory,
    SchedulerFactory,
)


class DualTaskModule(FittingModule):
    """Learns the RUL and the health state.

    loss = (1 - lam_hs) mean(weight_fn(y) error(pred - y)) + lam_hs health loss

    Args:
        backbone: Takes the number of channels C, and gives a module from windows [B, T, C] to
            features [B, D]. Null: a checkpoint's, else EnsembleMLP.
        weight_fn: The weight of each sample, from its true, capped RUL. It may also take
            `unit`, `age` and `condition`.
        error: The cost of a miss.
        lam_hs: The weight of the health task: a number from 0 to 1, or a balancer.
        optimizer: Takes the parameters and gives an optimiser.
        scheduler: Takes the optimiser and gives a schedule of its rate.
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
        extra_heads: A head for each further task.
        scheduler_interval: What the schedule counts. Null: epochs, as in Lightning, but steps for
            OneCycle, OneCycleLR and CyclicLR.
        lr: The learning rate, in place of the optimiser's. `Tuner.lr_find` sets it.
    """

    tasks: Tasks | None = None  # during a training step

    def __init__(
        self,
        backbone: BackboneFactory | None = None,
        weight_fn: Schedule | WeightFn = LinearDecay(),
        error: RULError | ErrorFn = SquaredError(),
        lam_hs: Balancer | float = 0.5,
        optimizer: OptimizerFactory = FusedAdamW,
        scheduler: SchedulerFactory | None = OneCycle,
        weight_average: float | None = 0.999,
        rule: MaintenanceRule = MaintenanceRule(),
        diagnostics: bool = True,
        pretrained: str | Path | None = None,
        rescale: bool = False,
        trust: bool = False,
        rul_head: Head | None = None,
        health_head: Head | None = None,
        extra_heads: list[Head] | None = None,
        scheduler_interval: Interval | None = None,
        lr: float | None = None,
    ) -> None:
        heads = heads_by_task(rul_head, health_head, extra_heads or [])
        super().__init__(
            optimizer=optimizer,
            lr=lr,
            scheduler=scheduler,
            scheduler_interval=scheduler_interval,
            weight_average=weight_average,
            diagnostics=diagnostics,
            rule=rule,
            backbone=backbone,
            heads=heads,
            pretrained=pretrained,
            rescale=rescale,
            trust=trust,
        )
        self.weight_fn = weight_fn
        self.error = error
        self.balancer = lam_hs if isinstance(lam_hs, Balancer) else Fixed(lam_hs)
        self.step_record: dict[str, Any] = {}  # what callbacks need to describe the step
        self._task_count = len(TASKS)
        self._followers: list[str] = []  # the tasks without weight, whose heads alone still learn

    def describe(self) -> dict[str, str]:
        """What each slot holds, in words."""
        heads = {f"{task}_head": type(head).__name__ for task, head in self.network.heads.items()}
        is_fixed = isinstance(self.balancer, Fixed)
        return heads | {
            "backbone": type(self.network.backbone).__name__,
            "weight_fn": _in_words(self.weight_fn),
            "error": _in_words(self.error),
            "lam_hs": str(self.balancer.lam_hs) if is_fixed else type(self.balancer).__name__,
        }

    def hyperparameters(self) -> dict[str, Any]:
        """The settings as numbers and words, a subclass's included."""
        given = {
            name: value
            for name, value in (self.kept_arguments | dict(self.hparams)).items()
            if isinstance(value, int | float | str) and name not in ("pretrained", "trust")
        }
        w_max = getattr(self.weight_fn, "w_max", None)
        numbers = {
            "w_max": w_max if isinstance(w_max, int | float) else None,
            "lam_hs": self.balancer.lam_hs if isinstance(self.balancer, Fixed) else None,
        }
        return given | self.describe() | numbers | {"balancer": type(self.balancer).__name__}

    def training_step(self, batch: Any, batch_idx: int = 0) -> dict[str, Any]:
        """The loss under "loss", beside the `step_record`."""
        batch = self._labelled(batch)
        outputs = self.network(batch.windows, self._followers).in_one_batch()
        with torch.autocast(self.device.type, enabled=False):
            targets = self._targets(batch, outputs)
            weight = self.sample_weight(targets.rul, vars(targets))
            # Not a plain mean: DDP averages over ranks, whose parts of a batch can differ in size.
            losses = self._sample_losses(outputs, targets, weight) @ self._shares(batch)
            shared = list(self.network.backbone.parameters())
            self.tasks = Tasks(losses, shared, self.global_step, self.trainer.strategy.reduce)
            loss, task_weights = self.balancer(self.tasks)
            if self._followers:  # their gradients, without their values
                loss = loss + ((losses - losses.detach()) * (task_weights == 0)).sum()
        shown = self._one_member_each(batch)
        self.step_record = {
            "task_losses": losses.detach(),
            "task_weights": task_weights.detach(),
            "rul_outputs": outputs.rul.detach()[shown],
            "targets": targets.select(shown),
            "weight": weight.detach()[shown] * batch.weight,
        }
        return {"loss": loss} | self.step_record

    @torch.no_grad()
    def _targets(self, batch: Batch, outputs: Outputs) -> Targets:
        """The truth for the members' `outputs`, one member after the other.

        For the RUL task, a unit that still runs gets the mean of its predicted distribution beyond
        the time that it ran on. That is the expectation step of its likelihood.
        """
        spec = self.network.spec
        members = len(outputs.rul) // len(batch.rul)
        of_samples = (batch.rul, batch.observed, batch.unit, batch.age, batch.condition)
        known, observed, *facts = (torch.cat([values] * members) for values in of_samples)
        rul = known
        if self.data.has_running_units:
            expected = self.network.distribution(outputs).mean_beyond(known / spec.max_rul)
            rul = torch.where(observed, known, expected * spec.max_rul)
        unit, age, condition = facts
        health = spec.health(known)
        return Targets(rul, known, observed, health, unit, age, condition, spec.max_rul, self.error)

    @torch.no_grad()
    def held_out_losses(self, batch: Batch, outputs: Outputs) -> dict[str, float]:
        """Under a balancer the tasks count equally, so that epochs can be compared."""
        if self._withheld:
            return {}
        targets = self._targets(batch, outputs)
        weight = self.sample_weight(targets.rul, vars(targets))
        losses = self._sample_losses(outputs, targets, weight) @ (batch.weight / batch.weight.sum())
        total = (
            losses @ self.balancer.weights if isinstance(self.balancer, Fixed) else losses.mean()
        )
        names = [f"{task}_loss" for task in self.network.heads]
        return dict(zip(["loss", *names], [float(total), *losses.tolist()], strict=True))

    @cached_property
    def sample_weight(self) -> SampleWeight:
        """`weight_fn` for the present data."""
        network = self.network
        conditions = len(network.preprocessor.centres)
        return SampleWeight(
            self.weight_fn, network.spec.max_rul, self.data.unit_numbers, conditions
        )

    def _labelled(self, batch: Any) -> Batch:
        if isinstance(batch, Batch):
            return batch
        require(
            not isinstance(batch, EvaluationBatch),
            "training_step takes only training batches. Validation logs its val/loss by itself.",
        )
        rul = labels_of(batch)
        weight = self._samples_per_rank / len(rul)  # so that a short batch has its plain mean too
        return labelled_batch(windows_of(batch), rul, self.network.spec.max_rul, weight)

    def _sample_losses(self, outputs: Outputs, targets: Targets, weight: Tensor) -> Tensor:
        """[N, samples] Each task's losses. The RUL task's carry the samples' `weight`."""
        losses = []
        for (task, head), own in zip(self.network.heads.items(), outputs, strict=True):
            loss = head.loss(own, targets)
            if loss.shape != targets.rul.shape:  # it would broadcast, or cancel the weights
                raise UserError(
                    f"The {task} task's loss must have one value for each of its {len(own)} "
                    f"samples, not the shape {list(loss.shape)}. Check its head."
                )
            losses.append(weight * loss if task == "rul" else loss)
        return torch.stack(losses)

    @property
    def _samples_per_rank(self) -> float:
        return self.data.batch_size / self.trainer.world_size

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
    def _withheld(self) -> list[Withheld]:
        return [part for part in self.children() if isinstance(part, Withheld)]

    def _take(self, network: RULNetwork) -> None:
        """Also fit the parts of the loss to this network's tasks."""
        super()._take(network)
        vars(self).pop("sample_weight", None)
        if len(network.heads) != self._task_count:
            self._task_count = len(network.heads)
            self.balancer.set_tasks(self._task_count)
        if isinstance(self.balancer, Fixed):
            self.balancer.add_weights([head.weight for head in network.heads.values()][2:])
            weights = zip(network.heads, self.balancer.weights.tolist(), strict=True)
            self._followers = [task for task, weight in weights if weight == 0]

    @essential
    def setup(self, stage: str) -> None:
        """Also refuse to train with code that was not loaded."""
        if stage == "fit" and self._withheld:
            raise UserError(self._withheld[0].reason)
        vars(self).pop("sample_weight", None)
        super().setup(stage)

    @essential
    def on_fit_start(self) -> None:
        """Also refuse a weight or an error that cannot train."""
        self.sample_weight.check(self.device)
        check_error(self.error, self.device)
        super().on_fit_start()

    @essential
    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        """Let go of the step's graph, which would keep the module from being copied."""
        self.tasks = None
        self.step_record = {}

    @essential
    def on_train_epoch_end(self) -> None:
        """Also move the balancer on."""
        self.balancer.end_epoch()
        super().on_train_epoch_end()


def _in_words(part: object) -> str:
    """A function's name, or an object's account of itself if it has one that fits a line."""
    if hasattr(part, "__name__"):
        return part.__name__
    text = repr(part)
    return type(part).__name__ if "\n" in text or text.startswith("<") else text
