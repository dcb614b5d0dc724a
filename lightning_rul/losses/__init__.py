"""The three independent parts of the loss: sample weights, RUL errors and task balancers."""

from lightning_rul.losses.amnl import amnl_loss, linear_decay_weight, make_amnl
from lightning_rul.losses.balancers import DWA, GABA, Balancer, GradNorm, UncertaintyWeighting
from lightning_rul.losses.constraints import check_constraints
from lightning_rul.losses.rul_errors import FocalError, NASAError, RULError, SquaredError
from lightning_rul.losses.schedules import (
    Constant,
    CostRatio,
    ExponentialDecay,
    Flipped,
    LinearDecay,
    Schedule,
    SigmoidDecay,
    Step,
)

__all__ = [
    "DWA",
    "GABA",
    "Balancer",
    "Constant",
    "CostRatio",
    "ExponentialDecay",
    "Flipped",
    "FocalError",
    "GradNorm",
    "LinearDecay",
    "NASAError",
    "RULError",
    "Schedule",
    "SigmoidDecay",
    "SquaredError",
    "Step",
    "UncertaintyWeighting",
    "amnl_loss",
    "check_constraints",
    "linear_decay_weight",
    "make_amnl",
]
