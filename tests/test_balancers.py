import math

import pytest
import torch
from pytest import approx
from torchjd import scalarization

from lightning_rul.losses import DWA, GABA, GradNorm, UncertaintyWeighting
from lightning_rul.losses.balancers import Fixed, Tasks


def tasks(losses=(8.0, 2.0), norms=(3.0, 1.0), step=0):
    """Two losses with these values, and gradients of these norms."""
    shared = torch.zeros(2, requires_grad=True)
    return Tasks(torch.tensor(losses) + torch.tensor(norms) * shared, [shared], step)


def test_a_number_weighs_the_health_task():
    assert Fixed(0.25)(tasks())[0].item() == 0.75 * 8 + 0.25 * 2


def test_gaba_waits_then_averages_the_other_tasks_share():
    gaba = GABA()
    assert gaba(tasks(step=99))[1].tolist() == [0.5, 0.5]
    loss, weights = gaba(tasks(step=100))
    assert weights.tolist() == approx([0.99 * 0.5 + 0.01 * 0.25, 0.99 * 0.5 + 0.01 * 0.75])
    assert loss.item() == approx(0.4975 * 8 + 0.5025 * 2)


def test_gabas_floor_binds_when_one_gradient_is_500_times_the_other():
    weights = GABA(warmup_steps=0, beta=0)(tasks(norms=(499.0, 1.0)))[1]
    assert weights.tolist() == approx([0.05 / 1.048, 0.998 / 1.048])


@pytest.mark.parametrize("norms", [(0.0, 0.0), (math.inf, 1.0)])
def test_gaba_ignores_norms_that_say_nothing(norms):
    assert GABA(warmup_steps=0)(tasks(norms=norms))[1].tolist() == [0.5, 0.5]


def test_uncertainty_weighting_matches_arithmetic_and_torchjd():
    ours = UncertaintyWeighting()
    theirs = scalarization.UW(2)
    ours.log_variance.data = theirs.log_var.data = torch.tensor([math.log(4), 0.0])
    assert ours(tasks())[0].item() == approx(8 / 8 + math.log(2) + 2 / 2)
    assert ours(tasks())[0].item() == approx(theirs(tasks().losses).item())


def test_dwa_matches_arithmetic_and_torchjd():
    ours = DWA()
    theirs = scalarization.DWA()
    for epoch in ([(9.0, 2.0), (7.0, 2.0)], [(5.0, 3.0), (3.0, 1.0)], [(2.0, 1.0)]):
        for losses in epoch:
            loss, weights = ours(tasks(losses))
            assert 2 * loss.item() == approx(
                theirs(torch.tensor(losses)).item()
            )  # its weights sum to 2
        ours.end_epoch()
        theirs.step()
    assert weights[1].item() == approx(math.exp(1 / 2) / (math.exp(0.5 / 2) + math.exp(1 / 2)))


@pytest.mark.parametrize(("losses", "pull"), [((8.0, 2.0), 1.0), ((8.0, 0.1), -1.0)])
def test_gradnorm_moves_weight_to_the_task_below_its_target(losses, pull):
    # Weighted norms are 1.5 and 0.5. At equal progress both targets are 1. With the health task
    # 20 times ahead they are 2.63 and 0.03. The slope in the first logit is ±(3 + 1) w (1 - w).
    balancer = GradNorm()
    balancer(tasks())
    step = tasks(losses)
    loss, _ = balancer(step)
    loss.backward()
    assert loss.item() == approx(sum(losses) / 2)
    assert balancer.logits.grad.tolist() == approx([pull, -pull])
    assert step.shared[0].grad.tolist() == approx([1.5, 0.5])
