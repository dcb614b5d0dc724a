"""History channels in time, and the changes that training makes to each sample."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ramps, tiny_data
from pytest import approx
from scipy import integrate
from torch import nn

from lightning_rul.features import variation
from lightning_rul.features.augmentation import Augmentation, Augmenter
from lightning_rul.features.history import CLOCKS, SPANS, History
from lightning_rul.features.scaling import ChannelScale
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.features.views import Disturbance, Views

SPEC = FeatureSpec(["left"], [], 30, 125.0, [80, 30], history=True, spans=SPANS)


def history(z, age, position=None):
    position = torch.arange(len(age)) if position is None else position
    z = torch.as_tensor(z, dtype=torch.float32)[:, None]
    return History(z, torch.as_tensor(age), position, SPANS, torch.tensor(0.01), nn.Identity())


def last_channels(z, age):
    past = history(z, age)
    return past.channels(Views.whole(past.position[-1:], past.position))[0].numpy()


def test_channels_are_integrals_of_the_line_through_uneven_rows():
    random = np.random.default_rng(0)
    age = np.sort(random.uniform(0, 1.6, 25))
    z = random.normal(size=25)

    def mean(start, stop):
        area = integrate.quad(np.interp, start, stop, (age, z), points=age, limit=200)[0]
        return area / (stop - start)

    means = [z[-1], *(mean(age[-1] - span, age[-1]) for span in SPANS), mean(age[0], age[-1])]
    baseline = mean(age[0], age[0] + 1 / 8)
    expected = [z[-1], means[2], baseline, means[2] - baseline, *-np.diff(means)]
    assert last_channels(z, age)[:-CLOCKS] == approx(expected, abs=2e-4)


def test_sparse_and_dense_rows_of_one_course_give_the_same_channels():
    sparse, dense = (np.linspace(0, 1.5, rows) for rows in (60, 3000))
    found = [last_channels(age**2, age)[:-CLOCKS] for age in (sparse, dense)]
    assert found[0] == approx(found[1], abs=1e-3)


def test_the_spans_follow_the_cap_unless_that_is_longer_than_a_life():
    median = tiny_data().fleet.end.median().item() - 1
    assert tiny_data(max_rul=100).spec.spans == list(SPANS)
    assert 1000 * tiny_data(max_rul=1000).spec.spans[-1] == approx(median)


def test_a_two_day_precursor_stands_out_in_a_life_of_months():
    hours = np.arange(24 * 200)
    noise = np.random.default_rng(0).normal(size=len(hours))
    past = history(noise + 1.0 * (hours > hours[-1] - 48), hours / 24 / 120)
    channels = past.channels(Views.whole(past.position[1000:], past.position))[:, :-CLOCKS]
    deviations = (channels[-1] - channels[:-48].mean(0)) / channels[:-48].std(0)
    assert deviations.max() > 4


def test_the_last_unit_of_a_large_fleet_gets_the_values_that_it_gets_alone():
    z = 5 + torch.randn(1_000_000)
    position = torch.arange(1_000_000) % 200
    age = position.double() / 125
    age[199] = 1e12  # and a wrong date in the first unit spoils no other
    together = history(z, age, position).channels(
        Views.whole(torch.arange(999_800, 10**6), position)
    )
    alone = history(z[-200:], age[-200:]).channels(Views.whole(position[:200], position[:200]))
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=0)


def test_a_cut_renumbered_and_stretched_view_is_the_record_that_it_poses_as():
    z = np.random.default_rng(0).normal(size=200)
    age = np.arange(200) / 125
    view = Views(*map(torch.tensor, ([180], [40], [True], np.array([1.3]))))
    expected = last_channels(z[40:181], 1.3 * (age[40:181] - age[40]))
    assert history(z, age).channels(view)[0, :-1].numpy() == approx(expected[:-1], abs=1e-4)


def test_the_noise_of_nested_means_is_that_of_noisy_rows():
    count = 20_000
    generator = torch.Generator().manual_seed(0)
    disturbance = Disturbance(
        torch.zeros(count, 1), torch.tensor([2.0]), torch.ones(count), generator
    )
    means = disturbance.of_means(torch.tensor([1.0, 4, 16])[:, None].expand(3, count))[..., 0]
    rows = 2 * np.random.default_rng(0).normal(size=(16, count))
    assert means.cov().numpy() == approx(np.cov([rows[:n].mean(0) for n in (1, 4, 16)]), rel=0.1)


def test_each_channel_gets_a_scale_of_its_own_and_one_that_never_moved_stays_silent():
    values = torch.randn(5000, 1) * torch.tensor([100, 0.01, 0])
    scale = ChannelScale(3)
    scale.fit(values)
    scaled = scale(values + torch.tensor([0, 0, 5]))
    assert scaled[:, 0].numpy() == approx(scaled[:, 1].numpy(), abs=1e-4)
    assert 0.5 < scaled[:, 0].std() <= 1
    assert not scaled[:, 2].any()


def augmenter(fleet, spec=SPEC, **settings):
    return Augmenter(Augmentation(**settings), fleet, spec, torch.device("cpu"))


def test_some_records_are_cut_and_some_of_those_pose_as_new():
    fleet = ramps(*[1000] * 4)
    rows = fleet.last.repeat(2000)
    changes = augmenter(fleet, stretch=0.2, cut=0.35, renumber=0.3)
    views = changes.views(rows, fleet.position, torch.Generator().manual_seed(0))
    rows_lost = views.first - (rows - 999)
    assert (rows_lost >= 0).all()
    # Half as many again lack at most 12% of their rows, and never pose as new.
    assert (rows_lost > 0).float().mean().item() == approx(1.5 * 0.35, abs=0.02)
    is_deep = rows_lost > 120
    assert is_deep.float().mean().item() == approx(0.88 * 0.35, abs=0.02)
    assert views.as_new[is_deep].float().mean().item() == approx(0.3, abs=0.03)
    assert views.as_new.float().mean().item() == approx(0.3 * 0.35, abs=0.01)
    assert views.stretch.log().std().item() == approx(0.2, abs=0.01)


def test_lives_are_stretched_only_as_far_as_their_lengths_are_unexplained():
    assert augmenter(ramps(*[991, 1011] * 10)).stretch == approx(0.01, rel=0.05)
    assert augmenter(ramps(*[200, 400] * 10)).stretch == Augmentation().stretch
    load = np.tile(np.repeat([0.0, 1.0], [200, 400]), 10)
    assert augmenter(ramps(*[200, 400] * 10, load=load)).stretch < 0.01
    assert augmenter(ramps(*[200, 400] * 10), replace(SPEC, spans=None)).stretch == 0


@pytest.mark.parametrize("reach", [1, 8])
def test_noise_and_offsets_follow_each_sensor_and_spare_a_fixed_limit(reach):
    random = np.random.default_rng(0)
    own = np.repeat(random.normal(size=300), 50)
    share_of_life = np.tile(np.linspace(0, 1, 50), 300)
    columns = {
        "noisy": 2 * own + random.normal(0, 0.3, 15_000),
        "limited": own * (1 - share_of_life),
        "fixed": own,
    }
    fleet = ramps(*[50] * 300, **columns)
    assert variation.noise(fleet, reach).tolist() == approx([0, 0.3, 0, 0], abs=0.02)
    assert variation.spread_between_units(fleet).tolist() == approx([0, 2, 0, 0], abs=0.2)


def test_only_a_fleet_with_few_failures_for_its_sensors_is_blurred():
    sensors = replace(SPEC, sensors=list("abcdefghij"))
    assert augmenter(ramps(*[9] * 60), sensors).blur == approx(0)
    assert augmenter(ramps(*[9] * 6), sensors).blur == approx(0.3 * (10 / 6 - 1 / 6))
