import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx
from sklearn.metrics import brier_score_loss, f1_score, roc_auc_score

from lightning_rul import amnl_loss, stability_stats
from lightning_rul.losses import LinearDecay
from lightning_rul.metrics import (
    AlphaLambda,
    LateShare,
    LeadTime,
    MaintenanceCost,
    MissedFailures,
    NASAScore,
    NearFailureRMSE,
    Outcomes,
    OvershootTracker,
    PrognosticHorizon,
)
from lightning_rul.training.scoring import benchmark_scores

REFERENCE = {
    1: ([0.0490, 0.1979, 3.757], [70.067, 43.447, 0.6127]),
    2: ([0.0705, 0.3216, 4.469], [101.085, 63.298, 0.5970]),
    3: ([0.0955, 0.4349, 4.727], [132.102, 83.150, 0.5887]),
    5: ([0.1490, 0.6541, 4.818], [194.138, 122.852, 0.5803]),
    10: ([0.2876, 1.3024, 5.860], [349.227, 222.109, 0.5723]),
}


@pytest.mark.parametrize("w_max", REFERENCE)
def test_stability_stats_match_the_reference_table(w_max):
    rng = np.random.RandomState(42)
    u, a, b = rng.rand(3, 200)
    y = torch.tensor(np.where(u < 0.7, 60 + 65 * a, 60 * b))
    gradients = 2 / 200 * LinearDecay(w_max)(y) * 8 * torch.tensor(rng.randn(200))
    assert list(stability_stats(gradients).values()) == approx(REFERENCE[w_max][0], rel=1.1e-3)


@pytest.mark.parametrize("w_max", REFERENCE)
def test_overshoot_matches_the_reference_table(w_max):
    torch.manual_seed(0)
    u, a, b = (torch.rand(200) for _ in range(3))
    y = torch.where(u < 0.7, 60 + 65 * a, 60 * b)
    prediction = (y + 8 * torch.randn(200)).requires_grad_()
    optimizer = torch.optim.Adam([prediction], 0.05)
    losses = []
    for _ in range(50):
        optimizer.zero_grad()
        losses.append(amnl_loss(prediction, y, w_max))
        losses[-1].backward()
        optimizer.step()
    losses = torch.stack(losses).detach()
    figures = OvershootTracker().update(losses)
    assert [losses.max(), losses[-1], figures["peak_over_final"][-1]] == approx(
        REFERENCE[w_max][1], rel=2e-4
    )
    assert figures["rebound"][-1] == 0


def test_rebound_is_the_rise_of_the_smoothed_loss_however_the_curve_is_cut():
    losses = torch.tensor([8.0, 4, 2, 2, 6, 4, 1, 1])  # smoothed over 2: 8 6 3 2 4 5 2.5 1
    tracker = OvershootTracker(smoothing=2)
    pieces = [tracker.update(piece)["rebound"] for piece in losses.split(3)]
    assert torch.cat(pieces).tolist() == [0, 0, 0, 0, 1, 1.5, 1.5, 1.5]


def test_a_median_of_zero_is_floored():
    assert stability_stats(torch.tensor([0.0, 0, 1]))["p99_over_median"] == approx(0.98e12)


def test_window_metrics_match_arithmetic():
    preds = torch.tensor([20.0, 87, 33])
    target = torch.tensor([10.0, 100, 30])
    assert NASAScore()(preds, target).item() == approx(2 * (math.e - 1) + math.exp(0.3) - 1)
    assert NASAScore(time_scale=24)(24 * preds, 24 * target).item() == approx(
        NASAScore()(preds, target).item()
    )
    assert NASAScore()(torch.tensor([1000.0]), torch.zeros(1)).item() == approx(math.exp(100))
    assert NearFailureRMSE()(preds, target).item() == approx(math.sqrt(109 / 2))
    assert LateShare()(preds, target).item() == approx(2 / 3)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (AlphaLambda(max_rul=100), 2 / 3),  # at a RUL of 50, the misses are 5, 9 and 30
        (PrognosticHorizon(max_rul=100), (100 + 50 + 0) / 3),
        (LeadTime(20), (25 + 10 + 0) / 3),
        (MissedFailures(20), 1 / 3),
        (MaintenanceCost(20, cost_ratio=3), (5 + 3 * 10 + 3 * 20) / 3),
    ],
)
def test_life_metrics_match_arithmetic(metric, expected):
    for preds in ([100, 100, 45, 19, 8, 0], [100, 80, 59, 30, 15, 5], [100, 100, 80, 60, 40, 25]):
        metric.update(torch.tensor(preds).float(), torch.tensor([150.0, 100, 50, 25, 10, 0]))
    assert metric.compute().item() == approx(expected)


def outcomes(life, rul, prediction, failed):
    life, rul, prediction, failed = map(torch.tensor, (life, rul, prediction, failed))
    health = torch.zeros_like(life)
    interval = prediction - 4, prediction + 4
    once = torch.ones_like(rul)
    return Outcomes(125.0, 30.0, life, rul, failed, health, prediction, *interval, health, once)


def test_the_benchmark_counts_last_windows_against_capped_labels():
    scores = benchmark_scores(outcomes([0, 0, 1], [21.0, 20, 145], [99.0, 23, 120], [True] * 3))
    assert scores["test/rmse"] == approx(math.sqrt((3**2 + 5**2) / 2))
    assert scores["test/rmse_uncapped"] == approx(math.sqrt((3**2 + 25**2) / 2))
    assert scores["test/all_windows/rmse"] == approx(math.sqrt((78**2 + 3**2 + 5**2) / 3))
    assert scores["test/coverage"] == 0.5


def test_reported_scores_follow_the_datas_cap_and_threshold():
    found = outcomes([0, 0, 1], [100.0, 60, 61], [74.0, 80, 61], [True] * 3)
    scores = replace(found, max_rul=250.0, critical=60.0).window_scores()
    assert scores["rmse_near_failure"] == approx(20)
    # Under twice the cap, misses of -26 and 20 count as -13 and 10 cycles.
    assert scores["nasa_score"] == approx(2 * (math.e - 1))


def test_the_rows_that_outlasted_a_running_units_record_stand_in_for_it():
    # The unit seen for 40 more cycles is like the two that lasted longer, so each counts 1.5 times.
    found = outcomes([0, 1, 2, 3], [10.0, 40, 60, 200], [12.0, 0, 66, 115], [True, False] * 2)
    assert found.weight.tolist() == approx([1, 0, 1.5, 1.5])
    assert found.window_scores()["rmse"] == approx(math.sqrt((4 + 1.5 * 36 + 1.5 * 100) / 4))
    assert found.interval_scores() == approx(
        {
            "coverage": 1 / 4,
            "interval_width": 8,
            "interval_score": (8 + 20 * (1.5 * 2 + 1.5 * 6) / 4) / 125,
        }
    )


def test_scores_of_a_censored_fleet_are_those_that_its_whole_lives_would_give():
    random = np.random.default_rng(0)
    rul = random.exponential(100, 100_000)
    seen_for = random.uniform(0, 250, len(rul))
    prediction = np.clip(0.5 * rul + random.normal(20, 10, len(rul)), 0, 125)
    risk = torch.tensor(np.exp(-prediction / 30))

    def scores(rul, failed):
        found = outcomes(np.arange(len(rul)), rul, prediction, failed)
        found = replace(found, horizon=50.0, p_failure=risk)
        return found.window_scores() | found.interval_scores() | found.chance_scores()

    whole = scores(rul, rul >= 0)
    assert scores(np.minimum(rul, seen_for), rul <= seen_for) == approx(whole, rel=0.015)
    assert whole["auc"] == approx(roc_auc_score(rul <= 50, risk))
    assert whole["brier"] == approx(brier_score_loss(rul <= 50, risk))
    assert whole["failure_ratio"] == approx(risk.mean().item() / (rul <= 50).mean())


def test_health_scores_are_those_of_scikit_learn():
    true, predicted = np.random.default_rng(0).integers(3, size=(2, 50))
    found = outcomes(np.arange(50), np.ones(50), np.ones(50), np.ones(50, bool))
    found = replace(found, health=torch.tensor(true), predicted_health=torch.tensor(predicted))
    assert found.window_scores()["health_f1"] == approx(f1_score(true, predicted, average="macro"))
    assert found.window_scores()["health_accuracy"] == approx((true == predicted).mean())
