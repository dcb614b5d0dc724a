"""From a fleet to batches: scaling, history, augmentation, the split and the windows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_identical, tiny_data
from pytest import approx

from lightning_rul.data.training_batches import TrainingBatches
from lightning_rul.data.windows import Placement, gather_windows
from lightning_rul.errors import UserError
from lightning_rul.features.augmentation import Augmentation, local_trend
from lightning_rul.features.history import history_channels
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.fleet.fleet import Fleet


def ramps(*lengths, **columns):
    """Lives whose reading `left` is their RUL."""
    table = pd.concat(
        pd.DataFrame({"unit": u, "age": range(n), "left": range(n)[::-1]})
        for u, n in enumerate(lengths)
    )
    return Fleet.from_rows(
        table["unit"], table["age"], table[["left"]].assign(**columns)
    ).failing_after()


def batches(fleet, placement=Placement(), stride=1, step=0, steps=100, augmentation=None):
    preprocessor = Preprocessor(FeatureSpec(["left"], [], 4, 125.0, [80, 30], history=False), 1)
    settings = {
        "window": 4,
        "batch_size": 7,
        "stride": stride,
        "steps_per_epoch": steps,
        "seed": 0,
        "step": step,
    }
    return list(TrainingBatches(fleet, preprocessor, augmentation, placement, **settings))


def test_windows_stay_within_their_unit_and_pad_with_its_first_row():
    fleet = ramps(5, 2)
    windows = gather_windows(fleet.readings, fleet.position, torch.tensor([4, 5, 6]), 3)
    assert windows[:, :, 0].tolist() == [[2, 1, 0], [1, 1, 1], [1, 1, 0]]


def test_labels_end_at_0_are_capped_and_give_the_health_state():
    windows, rul, observed, health = map(
        torch.cat, zip(*(batch[:4] for batch in batches(ramps(200, 3))), strict=True)
    )
    left = windows[:, -1, 0]
    assert set(left.tolist()) == set(range(200))
    assert rul.tolist() == [min(value, 125) for value in left.tolist()]
    assert health.tolist() == [
        0 if value > 80 else 1 if value > 30 else 2 for value in left.tolist()
    ]
    assert observed.all()


def test_a_running_unit_is_exact_only_where_it_ran_on_for_a_whole_cap():
    running = replace(ramps(200), failed=torch.tensor([False]))
    windows, _, observed, _, censored, last = map(torch.cat, zip(*batches(running), strict=True))
    assert observed.tolist() == (windows[:, -1, 0] >= 125).tolist()
    assert censored.all()
    assert last[:, :, 0].unique(dim=0).tolist() == [[3, 2, 1, 0]]


def test_a_stride_keeps_the_window_at_failure():
    assert set(torch.cat([batch.rul for batch in batches(ramps(12), stride=5)]).tolist()) == {
        0,
        5,
        10,
    }


def test_ranks_share_out_the_batch_of_a_single_rank():
    fleet = ramps(50, 60)
    parts = [
        batches(fleet, Placement(rank=rank, world_size=3), steps=1)[0].windows for rank in range(3)
    ]
    assert [len(part) for part in parts] == [3, 2, 2]
    assert_identical(torch.cat(parts), batches(fleet, steps=1)[0].windows)


def test_a_batch_depends_on_its_number_alone():
    unbroken = batches(ramps(50, 60), steps=105, augmentation=Augmentation())
    assert_identical(
        batches(ramps(50, 60), step=97, steps=8, augmentation=Augmentation()), unbroken[97:]
    )


def test_exact_copies_collapse_and_conflicts_name_unit_and_time():
    unit = pd.Series(["a", "a", "a"])
    age = pd.Series([1, 2, 2])
    assert len(Fleet.from_rows(unit, age, pd.DataFrame({"x": [5, 6, 6]}))) == 2
    with pytest.raises(UserError, match="two different rows for unit a at time 2"):
        Fleet.from_rows(unit, age, pd.DataFrame({"x": [5, 6, 7]}))


def test_history_channels_match_pandas():
    fleet = ramps(100, 20)
    z = torch.randn(120, 1)
    units = pd.Series(z[:, 0].numpy()).groupby(fleet.life.numpy())
    baseline = units.transform(lambda x: x.where(np.arange(len(x)) < 30).expanding().mean())
    now, so_far, long, short = (
        units.transform(lambda x, span=span: x.rolling(span, min_periods=1).mean())
        for span in (1, 999, 75, 4)
    )
    stretches = [
        short.groupby(fleet.life.numpy()).transform(lambda x, k=k: x.shift(k).fillna(x.iloc[0]))
        for k in (4, 8, 12, 16)
    ]
    expected = np.column_stack(
        [baseline, *(mean - baseline for mean in (now, so_far, long, short, *stretches))]
    )
    channels = history_channels(z, fleet.age.float(), fleet.position, window=20)
    assert channels[:, :9].numpy() == approx(expected, abs=1e-5)


def test_the_last_unit_of_a_large_fleet_gets_the_values_that_it_gets_alone():
    z = 5 + torch.randn(1_000_000, 1)
    position = torch.arange(1_000_000) % 200
    together = history_channels(z, position.float(), position, 30)[-200:]
    torch.testing.assert_close(
        together, history_channels(z[-200:], position[:200].float(), position[:200], 30)
    )


def test_sensors_are_z_scored_within_each_condition():
    data = tiny_data()
    fleet = data.fleet.take(data.split.training)
    z = pd.DataFrame(
        data.default_request.preprocessor.prepare_fleet(fleet).fleet.readings.numpy()
    ).groupby(fleet.readings[:, 0].round(decimals=-1).numpy())
    assert len(data.default_request.preprocessor.centres) == len(z) == 3
    assert z.mean().to_numpy() == approx(0, abs=1e-3)
    assert z.std(ddof=0).to_numpy() == approx(1, abs=1e-3)


def test_a_sensor_that_is_constant_within_conditions_is_harmless_when_it_moves():
    mode = np.arange(300) % 2
    fleet = ramps(300, mode=mode, fixed=518.67, stepped=100.1 + 20 * mode)
    preprocessor = Preprocessor.fit(
        fleet, FeatureSpec(["fixed", "stepped"], ["mode"], 4, 125.0, [80, 30], False), None
    )
    assert not preprocessor.scale(torch.tensor([[600.0, 0.0, 1.0]]), torch.zeros(1).long()).any()


def test_wild_readings_do_not_set_the_scale_and_missing_ones_repeat_the_past():
    values = np.resize([-1.0, 1.0], 1000)
    values[[10, 11]] = 4e5, -3e5
    preprocessor = Preprocessor.fit(
        ramps(1000, x=values), FeatureSpec(["x"], [], 4, 125.0, [80, 30], False), None
    )
    z = preprocessor.scale(
        torch.tensor([[2.0], [np.nan], [4e5], [np.nan], [3.0]]), torch.tensor([0, 1, 2, 0, 1])
    )
    assert z[:, 0].tolist() == approx([2, 2, 6 + np.log(4e5 - 5), 0, 3], rel=1e-4)


def test_validation_units_neither_train_nor_scale():
    data = tiny_data()
    changed = tiny_data()
    training, validation = data.split
    assert sorted([*training.tolist(), *validation.tolist()]) == list(range(12))
    assert len(validation) == 2
    assert validation.tolist() != tiny_data(seed=1).split.validation.tolist()
    changed.fleet.readings[torch.isin(changed.fleet.life, validation)] *= 3
    assert_identical(
        changed.default_request.preprocessor.state_dict(),
        data.default_request.preprocessor.state_dict(),
    )
    assert_identical(next(iter(changed.train_dataloader())), next(iter(data.train_dataloader())))


def augmented(fleet, **settings):
    off = {"stretch": 0, "smoothing": 0, "noise": 0, "offset": 0, "cut": 0, "renumber": 0}
    return Augmentation(**off | settings)(
        fleet, torch.Generator().manual_seed(0), torch.Generator().manual_seed(1)
    )


def test_a_stretched_life_still_ends_in_its_failure_and_counts_whole_cycles():
    fleet = augmented(ramps(*[100] * 400), stretch=0.2, smoothing=8)
    assert fleet.lengths.float().log().std().item() == approx(0.2, abs=0.02)
    assert fleet.rul.numpy() == approx(
        (fleet.lengths[fleet.life] - 1 - fleet.position).numpy(), abs=1e-4
    )
    assert fleet.readings[:, 0].numpy() == approx(
        (99 * fleet.rul / fleet.end[fleet.life]).numpy(), abs=0.51
    )


def test_cut_lives_keep_their_labels_and_some_restart_their_age():
    fleet = augmented(ramps(*[100] * 2000), cut=0.35, renumber=0.3)
    cut = fleet.lengths < 100
    assert_identical(fleet.rul, fleet.readings[:, 0])
    assert cut.float().mean().item() == approx(0.35, abs=0.03)
    assert (fleet.age[fleet.first][cut] == 0).float().mean().item() == approx(0.3, abs=0.05)


def test_the_local_trend_is_the_least_squares_line():
    values = np.random.default_rng(0).normal(size=30)
    trend = local_trend(ramps(20, 9, 1, x=values), reach=4)[:, 1]
    for row, (start, stop) in {0: (0, 5), 10: (6, 15), 19: (15, 20), 21: (20, 26)}.items():
        assert trend[row].item() == approx(
            np.polyval(np.polyfit(range(start, stop), values[start:stop], 1), row), abs=1e-5
        )
    assert trend[29].item() == approx(values[29])


def test_lives_that_are_all_alike_are_hardly_stretched():
    alike = ramps(*[991, 1011] * 10)
    varied = ramps(*[200, 400] * 10)
    assert Augmentation().suited_to(alike, ages_known=True).stretch == approx(0.02, rel=0.05)
    assert Augmentation().suited_to(varied, ages_known=True) == Augmentation()


@pytest.mark.parametrize(("rows", "reach"), [(10, 1), (60, 3), (1000, 8)])
def test_a_short_life_is_smoothed_over_few_rows(rows, reach):
    assert Augmentation().suited_to(ramps(rows, rows), ages_known=True).smoothing == reach
