"""Ways to weigh the RUL task against the health task."""

from lightning_rul.losses.balancers.base import Balancer, Fixed, Tasks
from lightning_rul.losses.balancers.dwa import DWA
from lightning_rul.losses.balancers.gaba import GABA
from lightning_rul.losses.balancers.gradnorm import GradNorm
from lightning_rul.losses.balancers.uncertainty import UncertaintyWeighting

__all__ = ["DWA", "GABA", "Balancer", "Fixed", "GradNorm", "Tasks", "UncertaintyWeighting"]
