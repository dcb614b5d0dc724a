"""Callbacks. They read the record that `DualTaskModule.training_step` keeps of its step."""

from lightning_rul.callbacks.figures import Figures
from lightning_rul.callbacks.gradient_tail import GradientTail
from lightning_rul.callbacks.hyperparameters import Hyperparameters
from lightning_rul.callbacks.loss_log import LossLog
from lightning_rul.callbacks.one_thread import OneThread
from lightning_rul.callbacks.overshoot import Overshoot
from lightning_rul.callbacks.task_gradients import TaskGradients
from lightning_rul.callbacks.until_flat import UntilFlat
from lightning_rul.callbacks.weight_average import WeightAverage

__all__ = [
    "Figures",
    "GradientTail",
    "Hyperparameters",
    "LossLog",
    "OneThread",
    "Overshoot",
    "TaskGradients",
    "UntilFlat",
    "WeightAverage",
]
