"""The optimiser and its schedule, as Lightning wants them."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CyclicLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from lightning_rul.optim import OneCycle

OptimizerFactory = Callable[[Iterable[Any]], Optimizer]
SchedulerFactory = Callable[[Optimizer], LRScheduler]
Interval = Literal["step", "epoch"]

COUNT_STEPS = (OneCycle, OneCycleLR, CyclicLR)  # by their definition


def build_optimizer(
    factory: OptimizerFactory,
    decaying: Iterable[nn.Parameter],
    of_the_loss: list[nn.Parameter],
    lr: float | None,
) -> Optimizer:
    """The parameters `of_the_loss` get no weight decay. An `lr` replaces the factory's."""
    optimizer = factory(list(decaying))
    if of_the_loss:
        group = optimizer.param_groups[0] | {"params": of_the_loss, "weight_decay": 0.0}
        optimizer.add_param_group(group)
    if lr is not None:
        optimizer.defaults["lr"] = lr
        for group in optimizer.param_groups:
            group["lr"] = lr
    return optimizer


def schedule_config(scheduler: LRScheduler, interval: Interval | None) -> dict[str, Any]:
    """When Lightning steps `scheduler`. Without an `interval`, that is after each epoch."""
    if isinstance(scheduler, ReduceLROnPlateau):
        return {"scheduler": scheduler, "monitor": monitor_of(scheduler), "strict": False}
    usual = "step" if isinstance(scheduler, COUNT_STEPS) else "epoch"
    return {"scheduler": scheduler, "interval": interval or usual}


def monitor_of(plateau: ReduceLROnPlateau) -> str:
    """The tag that `plateau` watches. Lightning's subclass for its command line names one."""
    return getattr(plateau, "monitor", "val/rmse")


def frozen_parts(module: nn.Module) -> list[nn.Module]:
    """The parts of `module` in training mode that have parameters, none of which learn."""
    return [
        part
        for part in module.modules()
        if part.training and {each.requires_grad for each in part.parameters()} == {False}
    ]
