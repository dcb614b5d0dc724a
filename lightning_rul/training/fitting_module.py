"""The course of a fit: the optimiser, its schedule, and the callbacks."""

from typing import Any, get_args

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import BaseFinetuning, WeightAveraging
from pytorch_lightning.utilities import rank_zero_warn
from torch import nn
from torch.nn.parameter import is_lazy
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from lightning_rul.callbacks import (
    Figures,
    GradientTail,
    Hyperparameters,
    LossLog,
    Overshoot,
    UntilFlat,
    WeightAverage,
)
from lightning_rul.callbacks.loss_log import NonFiniteError
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.training_batches import TrainingBatches
from lightning_rul.errors import require
from lightning_rul.optim import OneCycle
from lightning_rul.training.fault_training import train_fault_model
from lightning_rul.training.hooks import essential
from lightning_rul.training.network_module import LOSS_PARTS
from lightning_rul.training.optimising import (
    Interval,
    OptimizerFactory,
    SchedulerFactory,
    build_optimizer,
    frozen_parts,
    monitor_of,
    schedule_config,
)
from lightning_rul.training.scoring_module import ScoringModule

# The book's. Unclipped, the first steps' huge gradients stay in Adam's scale and slow a short run.
CLIP_NORM = 1.0


class FittingModule(ScoringModule):
    """The part of `DualTaskModule` that trains on whatever loss it is given."""

    def __init__(
        self,
        optimizer: OptimizerFactory,
        lr: float | None,
        scheduler: SchedulerFactory | None,
        scheduler_interval: Interval | None,
        weight_average: float | None,
        diagnostics: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(
            scheduler_interval in (None, *get_args(Interval)),
            f"scheduler_interval must be step or epoch, not {scheduler_interval}.",
        )
        require(lr is None or lr > 0, f"lr must be above 0, not {lr}.")
        self.make_optimizer = optimizer
        self.lr = lr
        self.make_scheduler = scheduler
        self.scheduler_interval = scheduler_interval
        self.weight_average = weight_average
        self.diagnostics = diagnostics
        self._held_in_eval: list[nn.Module] = []
        self._is_optimising = False
        self._lr_at_setup = lr
        self._plateau: ReduceLROnPlateau | None = None  # if `make_scheduler` gave one
        self._validates = True
        self._validated_in_epoch = False

    @essential
    def setup(self, stage: str) -> None:
        """Also start afresh."""
        self._is_optimising = False
        self._lr_at_setup = self.lr
        self._log_hyperparams = False  # the callback `Hyperparameters` logs them with the rest
        super().setup(stage)

    @essential
    def on_fit_start(self) -> None:
        """From here on, the model is one that this data has trained."""
        self.refuse_lost_weights()
        if self.trainer.checkpoint_callbacks:
            self.refuse_unloadable()
        self._validates = self.trainer.enable_validation
        if isinstance(self.data, WindowDataModule):
            split = self.data.split_for(self.data_request)
            self.provenance = self.data.provenance(split, self.network.spec)
            self._validates &= len(split.validation) > 0
        if not self._validates:
            self._refuse_to_wait_for_scores()

    @essential
    def on_train_start(self) -> None:
        """Train the fault model, unless a checkpoint has brought it."""
        self._is_optimising = True
        if self.is_being_tuned:
            return
        self._start_schedules()
        fault_model = self.network.fault_model
        batches = self.trainer.train_dataloader
        if fault_model and not fault_model.is_trained and isinstance(batches, TrainingBatches):
            train_fault_model(fault_model, batches)

    def _start_schedules(self) -> None:
        trainer = self.trainer
        if self.lr != self._lr_at_setup:  # a finder within this fit has set it
            trainer.strategy.setup_optimizers(trainer)
        rates = [optimizer.defaults.get("lr") for optimizer in trainer.optimizers]
        if self.lr is not None and self.lr not in rates:
            rank_zero_warn(f"model.lr is {self.lr}, but configure_optimizers has not used it.")
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, OneCycle) and self._has_set_length:
                config.scheduler.total_steps = trainer.estimated_stepping_batches

    def _refuse_to_wait_for_scores(self) -> None:
        require(
            self._has_set_length,
            "Without validation, training cannot tell when to stop. Set max_epochs or max_steps.",
        )
        for stopper in self.trainer.early_stopping_callbacks:
            require(
                not (stopper.strict and stopper.monitor.startswith("val/")),
                f"Without validation, there is no {stopper.monitor} for EarlyStopping.",
            )

    @essential
    def on_train_epoch_start(self) -> None:
        """Keep frozen parts in evaluation mode, where batch statistics stay as they are."""
        for part in self._held_in_eval:  # they may have been thawed since
            part.train()
        self._held_in_eval = frozen_parts(self)
        for part in self._held_in_eval:
            part.eval()

    @essential
    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        """Seed dropout by step and rank, so that a resumed epoch repeats the unbroken one."""
        self.validated = {}
        if batch_idx == 0 and isinstance(self.data, WindowDataModule):
            seeds = np.random.SeedSequence([self.data.seed, self.global_step, self.global_rank, 1])
            torch.manual_seed(int(seeds.generate_state(1)[0]))

    @essential
    def on_validation_end(self) -> None:
        """Note that a plateau's schedule has something to go by."""
        self._validated_in_epoch = not self.trainer.sanity_checking

    @essential
    def on_train_epoch_end(self) -> None:
        """Step a plateau's schedule, which Lightning would do only after the checkpoint."""
        if self._plateau and self._validated_in_epoch:
            tag = monitor_of(self._plateau)
            require(tag in self.trainer.callback_metrics, f"The schedule finds no {tag} to watch.")
            self._plateau.step(self.trainer.callback_metrics[tag])
        elif self._plateau and not self._validates:
            self._plateau.step(-self.current_epoch)  # a warm-up must go on, without any plateau
        self._validated_in_epoch = False

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Step any schedule but the one that `on_train_epoch_end` does."""
        if scheduler is not self._plateau:
            super().lr_scheduler_step(scheduler, metric)

    @essential
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Save the weights that are scored, and only if they are finite."""
        finite = [each.isfinite().all() for each in self.parameters() if not is_lazy(each)]
        if not torch.stack(finite).all():  # the last step can spoil them after a finite loss
            raise NonFiniteError("The weights are", self.global_step - 1)
        for average in self._callbacks_of(WeightAverage):
            checkpoint["state_dict"].update(average.averages())
        if self.lr is not None:  # it may have been tuned
            self.init_arguments["lr"] = self.lr
        super().on_save_checkpoint(checkpoint)

    @essential
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """`Tuner` goes back to its own checkpoint while the optimiser holds this network."""
        if not self._is_optimising:
            super().on_load_checkpoint(checkpoint)

    @property
    def _has_set_length(self) -> bool:
        return self.trainer.max_epochs != -1 or self.trainer.max_steps != -1

    def predicting_parameters(self) -> dict[str, nn.Parameter]:
        """By name, all but those of the loss, and of the fault model, which trains by itself."""
        apart = (*LOSS_PARTS, "network.fault_model.")
        named = {name: each for name, each in self.named_parameters() if not name.startswith(apart)}
        # The network's come first, in whichever order the parts were made.
        return dict(sorted(named.items(), key=lambda item: not item[0].startswith("network.")))

    def configure_optimizers(self) -> Any:
        """The optimiser of every parameter, a subclass's included, and its schedule."""
        of_the_loss = [
            each for name, each in self.named_parameters() if name.startswith(LOSS_PARTS)
        ]
        predicting = list(self.predicting_parameters().values())
        if self._callbacks_of(BaseFinetuning):  # it adds what it thaws, at a rate of its own
            predicting = [each for each in predicting if each.requires_grad]
        optimizer = build_optimizer(self.make_optimizer, predicting, of_the_loss, self.lr)
        if self.make_scheduler is None:
            return optimizer
        scheduler = self.make_scheduler(optimizer)
        self._plateau = scheduler if isinstance(scheduler, ReduceLROnPlateau) else None
        config = schedule_config(scheduler, self.scheduler_interval)
        return {"optimizer": optimizer, "lr_scheduler": config}

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """Clip as the trainer says, or else at `CLIP_NORM`. A limit of 0 turns it off."""
        limit = CLIP_NORM if gradient_clip_val is None else gradient_clip_val
        self.clip_gradients(optimizer, limit, gradient_clip_algorithm)

    @essential
    def configure_callbacks(self) -> list[pl.Callback]:
        """The callbacks of training and the diagnostics, each unless the trainer has its own."""
        wanted: list[pl.Callback] = [LossLog(), Hyperparameters()]
        if self.diagnostics:
            wanted += [GradientTail(), Overshoot(), Figures()]
        if self.weight_average is not None:
            wanted.append(WeightAverage(self.weight_average))
        require(
            not self._callbacks_of(WeightAveraging),
            "Lightning's WeightAveraging would also average the scaling and the calibration. "
            "Use the module's weight_average.",
        )
        if not self._has_set_length and not self.trainer.early_stopping_callbacks:
            wanted.append(UntilFlat())
        return [new for new in wanted if not self._callbacks_of(type(new))]
