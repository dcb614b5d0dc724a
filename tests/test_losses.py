import math
from functools import partial

import pytest
import torch
from pytest import approx

from lightning_rul import amnl_loss, linear_decay_weight, make_amnl
from lightning_rul.errors import UserError
from lightning_rul.losses import (
    Constant,
    CostRatio,
    ExponentialDecay,
    Flipped,
    FocalError,
    LinearDecay,
    NASAError,
    SigmoidDecay,
    Step,
    check_constraints,
)
from lightning_rul.losses.weight_fn import with_cap

Y = torch.tensor([5.0, 30, 60, 90, 125])
REFERENCE = [
    (Constant(), [1, 1, 1, 1, 1], 100, [4, 4], 0),
    (LinearDecay(), [1.96, 1.76, 1.52, 1.28, 1], 150.4, [7.84, 4], 0.008),
    (
        ExponentialDecay(),
        [1.9231, 1.6188, 1.3829, 1.2369, 1.1353],
        145.941,
        [7.6925, 4.5413],
        0.011619,
    ),
    (SigmoidDecay(), [1.9707, 1.7311, 1.1192, 1.0067, 1.0002], 136.557, [7.8828, 4.0008], 0.010501),
    (Step(), [2, 2, 1, 1, 1], 140, [8, 4], 0),
]


@pytest.mark.parametrize(("schedule", "weights", "loss", "gradients", "slope"), REFERENCE)
def test_schedule_matches_the_reference_table(schedule, weights, loss, gradients, slope):
    prediction = (Y + 10).requires_grad_()
    value = make_amnl(schedule)(prediction, Y)
    value.backward()
    assert schedule(Y).tolist() == approx(weights, abs=1e-4)
    assert value.item() == approx(loss, abs=1e-3)
    assert prediction.grad[[0, -1]].tolist() == approx(gradients, abs=1e-4)
    assert -schedule(torch.tensor([19.5, 20.5], dtype=torch.float64)).diff().item() == approx(
        slope, abs=2e-6
    )


@pytest.mark.parametrize("schedule", [row[0] for row in REFERENCE])
def test_schedule_is_the_same_in_hours(schedule):
    assert with_cap(schedule, 125 * 24)(Y * 24).tolist() == approx(schedule(Y).tolist())


def test_a_cap_that_the_user_set_is_kept():
    assert with_cap(LinearDecay(max_rul=100), 500)(torch.tensor(50.0)) == 1.5
    assert with_cap(partial(linear_decay_weight, max_rul=100), 500)(torch.tensor(50.0)) == 1.5
    assert with_cap(linear_decay_weight, 500)(torch.tensor(250.0)) == 1.5


def test_linear_weight_is_clipped():
    assert linear_decay_weight(torch.tensor([-9.0, 0, 300])).tolist() == [2, 2, 1]


def test_flipped_weight_grows_towards_the_limit():
    assert Flipped(limit=20)(torch.tensor([0.0, 10, 20, 25])).tolist() == [1, 1.5, 2, 2]


@pytest.mark.parametrize("pred_shape", [(5,), (5, 1)])
@pytest.mark.parametrize("target_shape", [(5,), (5, 1)])
def test_amnl_loss_never_broadcasts(pred_shape, target_shape):
    assert amnl_loss((Y + 10).view(pred_shape), Y.view(target_shape)).item() == approx(150.4)


def test_amnl_loss_refuses_other_shapes():
    with pytest.raises(UserError, match=r"\(5, 2\)"):
        amnl_loss(torch.zeros(5, 2), Y)


def test_amnl_loss_does_not_overflow_half_precision():
    assert amnl_loss(torch.tensor([300.0]).half(), torch.zeros(1).half()).item() == 180_000


def test_cost_ratio_gives_w_max_and_names_the_regime():
    assert CostRatio(500, 200)(torch.tensor(0.0)) == 2.5
    assert CostRatio(3).regime == "the book's stable regime"
    assert "marginal" in CostRatio(5).regime
    assert all(word in CostRatio(6).regime for word in ("unstable", "NASAError", "FocalError"))


def test_nasa_error_is_the_score_and_has_finite_gradients():
    miss = torch.tensor([-13.0, 0, 10, 1e6, -1e6], requires_grad=True)
    cost = NASAError()(miss)
    cost.sum().backward()
    assert cost[:3].tolist() == approx([math.e - 1, 0, math.e - 1])
    assert miss.grad[3:].tolist() == approx([math.exp(4) / 10, -math.exp(4) / 13])


def test_focal_error_discounts_small_misses():
    miss = torch.tensor([0.0, -10], requires_grad=True)
    assert FocalError()(miss).tolist() == approx([0, 100 * (1 - 1 / math.e) ** 2])
    assert FocalError(gamma=0)(miss).tolist() == [0, 100]
    FocalError(gamma=0.5)(miss).sum().backward()
    assert miss.grad[0] == 0


@pytest.mark.parametrize(
    ("weight_fn", "failures"),
    [
        (LinearDecay(), {}),
        (linear_decay_weight, {}),
        (ExponentialDecay(), {3: "beta"}),
        (SigmoidDecay(), {3: "k, y_mid"}),
        (Step(), {2: "RUL 50", 3: "threshold"}),
        (LinearDecay(3), {1: "spans 1 to 3, outside at RUL 0 to 62.4"}),
        (lambda y: 1 + (y - 100).abs() / 100, {0: "rises at RUL 100 to 125"}),
    ],
)
def test_constraints_say_which_fail_and_where(weight_fn, failures):
    found = {
        index: each.failure
        for index, each in enumerate(check_constraints(weight_fn))
        if not each.holds
    }
    assert found.keys() == failures.keys()
    assert all(text in found[index] for index, text in failures.items())
