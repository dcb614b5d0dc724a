"""From a fleet to batches: scaling, sampling, the split and the windows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import assert_identical, ramps, tiny_data
from pytest import approx

from lightning_rul.data import held_out, training_batches
from lightning_rul.data.batch import Batch, number_units
from lightning_rul.data.split import HELD_OUT
from lightning_rul.data.training_batches import TrainingBatches
from lightning_rul.data.windows import Placement
from lightning_rul.errors import UserError
from lightning_rul.features.augmentation import Augmentation, Augmenter
from lightning_rul.features.preprocessor import Preprocessor
from lightning_rul.features.spec import FeatureSpec
from lightning_rul.features.views import Past, Views
from lightning_rul.fleet.fleet import Fleet

CPU = torch.device("cpu")
READINGS_ALONE = FeatureSpec(["left"], [], 4, 125.0, [80, 30], history=False)


def batches(fleet, placement=Placement(), stride=1, step=0, steps=100, augmentation=None):
    augmenter = augmentation and Augmenter(augmentation, fleet, READINGS_ALONE, CPU)
    settings = {
        "window": 4,
        "batch_size": 9,
        "stride": stride,
        "steps_per_epoch": steps,
        "seed": 0,
        "step": step,
        "unit_numbers": number_units(fleet.units),
    }
    fleet = replace(fleet, condition=torch.zeros(len(fleet), dtype=torch.int64))
    fold = torch.arange(len(fleet.units))
    preprocessor = Preprocessor(READINGS_ALONE, 1)
    return list(TrainingBatches(fleet, fold, preprocessor, augmenter, placement, **settings))


def joined(batches):
    return Batch(*map(torch.cat, zip(*batches, strict=True)))


def test_windows_stay_within_their_unit_and_pad_with_its_first_row():
    fleet = ramps(5, 2)
    views = Views.whole(torch.tensor([4, 5, 6]), fleet.position)
    windows = Past(fleet.readings, fleet.age, fleet.position).windows(views, 3)
    assert windows[:, :, 0].tolist() == [[2, 1, 0], [1, 1, 1], [1, 1, 0]]


def test_labels_end_at_0_are_capped_and_give_the_health_state():
    batch = joined(batches(ramps(200, 3)))
    left = batch.windows[:, -1, 0].tolist()
    assert set(left) == set(range(200))
    assert batch.rul.tolist() == [min(value, 125) for value in left]
    assert READINGS_ALONE.health(batch.rul).tolist() == [
        0 if value > 80 else 1 if value > 30 else 2 for value in left
    ]
    assert batch.observed.all()
    assert (batch.weight == 1).all()


def test_a_running_unit_is_exact_only_where_it_ran_on_for_a_whole_cap():
    batch = joined(batches(replace(ramps(200), failed=torch.tensor([False]))))
    assert batch.observed.tolist() == (batch.windows[:, -1, 0] >= 125).tolist()


def test_rare_failures_are_drawn_more_often_and_weigh_as_little_as_they_are():
    fleet = replace(ramps(*[100] * 50), failed=torch.arange(50) == 0)
    batch = joined(batches(fleet))
    fails = batch.fold == 0
    assert fails.float().mean().item() == approx(0.3, abs=0.01)
    assert (fails * batch.weight).mean().item() == approx(1 / 50, rel=0.03)
    assert batch.weight.mean().item() == approx(1, rel=0.01)


def test_a_row_that_was_taken_because_the_unit_failed_neither_trains_nor_scores():
    ages = pd.Series([0, 30, 60, 67, 0, 30, 60, 90])
    readings = pd.DataFrame({"left": [67, 37, 7, -1, 90, 60, 30, 0]})
    fleet = Fleet.from_rows(pd.Series([0] * 4 + [1] * 4), ages, readings).failing_after()
    assert set(joined(batches(fleet)).windows[:, -1, 0].tolist()) == {67, 37, 7, 90, 60, 30, 0}
    assert held_out.sample_rows(fleet, 125)[0].tolist() == [0, 1, 2, 4, 5, 6, 7]


def test_a_large_fleet_trains_in_pools_of_lives_and_resumes_exactly(monkeypatch):
    monkeypatch.setattr(training_batches, "POOL_READINGS", 100)
    monkeypatch.setattr(training_batches, "STEPS_PER_POOL", 25)
    fleet = ramps(*[20] * 30)
    unbroken = batches(fleet, steps=1000)
    assert len(joined(unbroken[:25]).fold.unique()) == 5
    assert len(joined(unbroken).fold.unique()) == 30
    assert_identical(batches(fleet, step=70, steps=30), unbroken[70:100])


def test_a_sample_of_many_validation_rows_stands_for_all(monkeypatch):
    monkeypatch.setattr(held_out, "VALIDATION_ROWS", 1000)
    fleet = replace(ramps(*[10] * 3000), failed=torch.arange(3000) < 50)
    rows, stands_for = held_out.sample_rows(fleet, 125)
    fails = fleet.failed[fleet.life[rows]]
    assert stands_for[fails].tolist() == [1] * 500
    assert len(rows) <= 1500
    assert stands_for.sum().item() == approx(len(fleet), rel=0.01)
    assert fleet.position[rows[~fails]].float().mean().item() == approx(4.5, abs=0.3)


def test_a_stride_keeps_the_window_at_failure():
    assert set(torch.cat([batch.rul for batch in batches(ramps(12), stride=5)]).tolist()) == {
        0,
        5,
        10,
    }


def test_ranks_share_out_the_batch_of_a_single_rank():
    fleet = ramps(50, 60)
    parts = [
        batches(fleet, Placement(rank=rank, world_size=4), steps=1)[0].windows for rank in range(4)
    ]
    assert [len(part) for part in parts] == [3, 2, 2, 2]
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


def test_sensors_are_z_scored_within_each_condition():
    data = tiny_data()
    fleet = data.fleet.take(data.split.training)
    z = pd.DataFrame(
        data.default_request.preprocessor.prepare_fleet(fleet, 1).fleet.readings.numpy()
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
    judged = preprocessor.judge(torch.tensor([[600.0, 0.0, 1.0]]), torch.zeros(1).long())
    assert not judged.z.any()


def test_wild_readings_do_not_set_the_scale_and_missing_ones_repeat_the_past():
    values = np.resize([-1.0, 1.0], 1000)
    values[[10, 11]] = 4e5, -3e5
    preprocessor = Preprocessor.fit(
        ramps(1000, x=values), FeatureSpec(["x"], [], 4, 125.0, [80, 30], False), None
    )
    readings = torch.tensor([[2.0], [np.nan], [4e5], [np.nan], [3.0]])
    position = torch.tensor([0, 1, 2, 0, 1])
    rows = preprocessor.prepare(readings, position.double(), position, window=1)
    z = preprocessor.past(rows.z, rows.age, rows.position).z
    assert z[:, 0].tolist() == approx([2, 2, 6 + np.log(4e5 - 5), 0, 3], rel=1e-4)


def test_a_count_that_mostly_rests_is_scaled_by_its_usual_moves():
    errors = np.zeros(1000)
    errors[:5] = 2, 4, 8, 8, 6e9
    spec = FeatureSpec(["errors"], [], 4, 125.0, [80, 30], False)
    preprocessor = Preprocessor.fit(ramps(1000, errors=errors), spec, None)
    z = preprocessor.judge(torch.tensor([[0.0], [2.0], [8.0]]), torch.arange(3)).z
    assert z[:, 0].tolist() == [0, 0.25, 1]


def test_held_out_units_neither_train_nor_scale():
    data = tiny_data(val_fraction=0.2)
    changed = tiny_data(val_fraction=0.2)
    validation = data.split.validation
    assert sorted([*data.split.training.tolist(), *validation.tolist()]) == list(range(12))
    assert data.split.fold[validation].tolist() == [HELD_OUT] * 2
    assert validation.tolist() != tiny_data(val_fraction=0.2, seed=1).split.validation.tolist()
    changed.fleet.readings[torch.isin(changed.fleet.life, validation)] *= 3
    assert_identical(
        changed.default_request.preprocessor.state_dict(),
        data.default_request.preprocessor.state_dict(),
    )
    assert_identical(next(iter(changed.train_dataloader())), next(iter(data.train_dataloader())))
