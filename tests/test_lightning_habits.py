"""What Lightning's users do with any module and trainer."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from helpers import (
    SMALL,
    TINY,
    Recorder,
    assert_identical,
    recipe,
    run,
    tiny_data,
    train,
    trainer,
    write_nasa_files,
)
from pytest import approx
from pytorch_lightning.cli import ReduceLROnPlateau
from pytorch_lightning.tuner import Tuner
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, TensorDataset

from lightning_rul import DualTaskModule, Predictor, fit, read_curves
from lightning_rul.backbones import PooledMLP
from lightning_rul.errors import DoubtfulScores, UserError
from lightning_rul.features.augmentation import Augmentation
from lightning_rul.heads import HealthHead
from lightning_rul.losses import GABA, LinearDecay
from lightning_rul.model.checkpoint import Checkpoint

UNSTEADY = (
    "--model.optimizer.lr .05 --model.backbone PooledMLP --model.scheduler null "
    "--model.weight_average null"
)


def test_lr_find_sets_the_rate_and_leaves_the_run_as_it_would_be():
    torch.manual_seed(0)
    model, data, plain = DualTaskModule(), tiny_data(), trainer()
    found = Tuner(plain).lr_find(model, datamodule=data, max_lr=1e6, num_training=40).suggestion()
    assert model.lr == found
    plain.fit(model, data)
    expected = train(model=DualTaskModule(optimizer=partial(model.make_optimizer, lr=found)))
    assert plain.logger.values("train/loss") == expected.logger.values("train/loss")


def test_a_finder_within_a_fit_leaves_the_optimiser_its_network():
    finder = pl.callbacks.LearningRateFinder(num_training_steps=20, min_lr=1e-4, max_lr=0.1)
    done = train(callbacks=[finder])
    model = done.lightning_module
    assert done.optimizers[0].param_groups[0]["params"][0] is next(model.network.parameters())
    assert done.lr_scheduler_configs[0].scheduler.base_lrs == [model.lr]


def test_scale_batch_size_sets_the_datas():
    model, data, plain = DualTaskModule(), tiny_data(), trainer(max_epochs=1)
    size = Tuner(plain).scale_batch_size(model, datamodule=data, init_val=4, max_trials=3)
    plain.fit(model, data)
    assert data.batch_size == size == len(next(iter(plain.train_dataloader)).rul) > 4
    assert len(plain.logger.values("train/loss")) == 10


def test_trainer_predict_gives_the_predictors_numbers(tiny_run):
    data = tiny_data()
    batches = trainer().predict(DualTaskModule(pretrained=tiny_run), data)
    found = pd.concat(map(pd.DataFrame, batches))
    expected = Predictor.load(tiny_run).predict(data.report_table(), every_cycle=True)
    assert found["unit"].tolist() == expected["unit"].astype(str).tolist()
    assert found["age"].tolist() == expected["time"].tolist()
    for name in ("rul", "rul_low", "rul_high", "p_critical"):
        assert found[name].to_numpy() == approx(expected[name].to_numpy(), abs=1e-3)


def ramp_windows(count, seed=0):
    """Windows whose first channel tells the RUL, which is at most 200."""
    generator = torch.Generator().manual_seed(seed)
    rul = torch.linspace(0, 200, count)[torch.randperm(count, generator=generator)]
    windows = 0.1 * torch.randn(count, 12, 3, generator=generator)
    windows[:, :, 0] += rul[:, None] / 100 - 1
    return windows, rul


def loader(*tensors, **settings):
    return DataLoader(TensorDataset(*tensors), batch_size=32, **settings)


def test_a_plain_loader_trains_scores_saves_and_predicts():
    windows, rul = ramp_windows(100, seed=1)
    model, plain = DualTaskModule(), trainer(max_epochs=8, num_sanity_val_steps=1)
    plain.fit(model, loader(*ramp_windows(500), shuffle=True), loader(windows, rul[:, None]))
    assert model.network.spec.max_rul == 200
    plain.save_checkpoint("m.ckpt")
    loaded = DualTaskModule.load_from_checkpoint("m.ckpt")
    predicted = torch.cat([batch["rul"] for batch in trainer().predict(loaded, loader(windows))])
    rmse = (predicted - rul).square().mean().sqrt().item()
    assert rmse < 15
    assert plain.logger.values("val/rmse")[-1] == approx(rmse, rel=1e-4)
    assert trainer().test(loaded, loader(windows, rul))[0]["test/rmse"] == approx(rmse, rel=1e-4)
    with pytest.raises(UserError, match="plain DataLoader"):
        Predictor.load("m.ckpt")


def test_a_plain_loaders_short_batch_has_the_books_loss():
    windows, rul = ramp_windows(40)
    expected = []

    def note(_, module, batch, __):
        miss = (module(batch[0]).rul - batch[1]) * 125 / 200
        expected.append(((2 - batch[1] / 200) * miss**2).mean().item())

    plain = trainer(callbacks=[pl.callbacks.LambdaCallback(on_train_batch_start=note)])
    plain.fit(DualTaskModule(PooledMLP), loader(windows, rul))
    assert plain.logger.values("train/rul_loss") == approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda windows, rul: loader(windows[:, 0], rul),
        lambda windows, rul: loader(windows),
        lambda windows, rul: loader(windows, rul, rul),
        lambda windows, rul: loader(windows, torch.stack([rul, rul], 1)),
        lambda *_: tiny_data().train_dataloader(),
    ],
)
def test_a_loader_of_anything_else_is_told_what_to_give(make):
    with pytest.raises(UserError, match=r"windows \[B, T, C\] and RUL labels"):
        trainer().fit(DualTaskModule(), make(*ramp_windows(40)))


def test_a_checkpoint_of_weights_only_holds_the_model_that_was_scored():
    saver = pl.callbacks.ModelCheckpoint(".", monitor="val/rmse", save_weights_only=True)
    train(callbacks=[saver], enable_checkpointing=True)
    loaded = DualTaskModule.load_from_checkpoint(saver.best_model_path)
    assert trainer().validate(loaded, tiny_data())[0]["val/rmse"] == approx(saver.best_model_score)


def test_best_is_the_best_of_the_validations_within_an_epoch():
    run(f"fit {TINY} {UNSTEADY} --data.steps_per_epoch 35 --trainer.val_check_interval 5")
    curve = read_curves("runs/simulated_0")["val/rmse"]
    assert curve.idxmin() not in (34, 69)
    assert Checkpoint.read("runs").step == curve.idxmin() + 1
    run("validate --ckpt_path runs --output scores.json")
    assert json.loads(Path("scores.json").read_text())["val/rmse"] == approx(curve.min())


@pytest.mark.parametrize(
    "timing", [{"val_check_interval": 4}, {"check_val_every_n_epoch": 2, "max_epochs": 4}]
)
def test_a_plateau_is_watched_after_each_epoch_that_had_a_validation(timing):
    model = DualTaskModule(scheduler=torch.optim.lr_scheduler.ReduceLROnPlateau)
    done = train(model=model, **timing)
    assert done.lr_scheduler_configs[0].scheduler.last_epoch == 2


def test_overfit_batches_repeats_its_batches():
    seen = []
    note = pl.callbacks.LambdaCallback(on_train_batch_start=lambda *step: seen.append(step[2]))
    train(callbacks=[note], overfit_batches=2)
    assert_identical(seen[:2], seen[2:])
    assert not seen[0].rul.equal(seen[1].rul)


def test_a_test_on_unseen_conditions_warns_and_can_rescale(tmp_path, capsys):
    files = write_nasa_files(tmp_path / "files")
    for part in ("train", "test"):
        rows = np.loadtxt(files / f"{part}_FD001.txt")
        rows[:, 2:] += 500
        np.savetxt(files / f"{part}_FD002.txt", rows)
    (files / "RUL_FD002.txt").write_bytes((files / "RUL_FD001.txt").read_bytes())
    run(f"fit --config amnl.yaml --data.root files {SMALL}")

    def tested(options):
        capsys.readouterr()
        run(f"test --ckpt_path runs --output scores.json {options}")
        scores = json.loads(Path("scores.json").read_text())
        assert ("warning" in scores) == ("--model.rescale true" in capsys.readouterr().out)
        return scores

    own = tested("")
    assert "warning" not in own
    assert "100% of the rows" in tested("--data.subset FD002")["warning"]
    assert tested("--data.subset FD002 --model.rescale true") == approx(own, rel=0.02)
    other = recipe("--data.root files --data.subset FD002").build().data
    with pytest.warns(DoubtfulScores, match="rescale"):
        trainer().test(DualTaskModule(pretrained="runs"), other, verbose=False)


def test_every_logger_gets_the_settings_once():
    class Keeper(Recorder):
        def log_hyperparams(self, settings):
            self.settings = [*getattr(self, "settings", []), settings]

    class Sub(DualTaskModule):
        def __init__(self, size, **kwargs):
            super().__init__(**kwargs)
            self.save_hyperparameters()

    loggers = [Keeper(), Keeper()]
    train(model=Sub(7, weight_fn=LinearDecay(3), lam_hs=0.2), logger=loggers, max_steps=1)
    expected = {"size": 7, "w_max": 3, "lam_hs": 0.2, "lr": 0.005, "batch_size": 32}
    for logger in loggers:
        (settings,) = logger.settings
        assert settings.items() >= expected.items()


def test_val_loss_is_the_training_loss_of_the_held_out_windows():
    data = tiny_data(val_fraction=0.2)
    model = DualTaskModule(PooledMLP, lam_hs=0.2, health_head=HealthHead())
    done = train(data, model)
    whole = done.val_dataloaders.held_out.is_whole
    windows, rul = (
        torch.cat(each)[whole] for each in list(zip(*done.val_dataloaders, strict=True))[:2]
    )
    predicted, logits = model(windows)
    of_rul = ((2 - rul / 125) * (predicted - rul) ** 2).mean()
    of_health = torch.nn.functional.cross_entropy(logits, (rul <= 80).long() + (rul <= 30))
    assert done.callback_metrics["val/loss"] == approx(
        (0.8 * of_rul + 0.2 * of_health).item(), rel=1e-4
    )


@pytest.mark.parametrize(
    "options",
    [
        "--optimizer SGD --optimizer.lr 0.1 --lr_scheduler StepLR --lr_scheduler.step_size 1",
        "--config own.yaml",
    ],
)
def test_lightnings_names_set_the_optimiser_and_a_schedule_that_counts_epochs(options):
    Path("own.yaml").write_text(
        "optimizer: {class_path: torch.optim.SGD, init_args: {lr: 0.1}}\n"
        "lr_scheduler: {class_path: StepLR, init_args: {step_size: 1}}"
    )
    run(f"fit {TINY} {options}")
    (group,) = Checkpoint.read("runs", "last.ckpt").content["optimizer_states"][0]["param_groups"]
    assert (group["lr"], group["momentum"]) == approx((0.001, 0))


def test_a_schedule_counts_steps_if_asked():
    model = DualTaskModule(scheduler=partial(StepLR, step_size=10), scheduler_interval="step")
    assert train(model=model).optimizers[0].param_groups[0]["lr"] == approx(5e-3 / 100)


def test_the_hparams_tab_opens_with_numbers_and_the_scores_of_one_checkpoint():
    run(f"fit {TINY} {UNSTEADY} --trainer.max_epochs 6 --model.weight_fn.w_max 3")
    folder = Path("runs/simulated_0")
    content = EventAccumulator(str(folder)).Reload().PluginTagToContent("hparams")
    experiment = metadata.parse_experiment_plugin_data(content[metadata.EXPERIMENT_TAG])
    columns = sorted(experiment.hparam_infos, key=lambda each: (not each.differs, each.name))
    assert {"w_max", "lam_hs"} <= {column.name for column in columns[:5]}
    start = metadata.parse_session_start_info_plugin_data(content[metadata.SESSION_START_INFO_TAG])
    assert [start.hparams[name].number_value for name in ("w_max", "lam_hs")] == [3, 0.5]

    def row():
        curves = read_curves(folder)
        tags = [metric.name.tag for metric in experiment.metric_infos if "rmse" in metric.name.tag]
        return [curves[tag].iloc[-1] for tag in tags if tag in curves]

    curve = read_curves(folder)["val/rmse"]
    assert row() == [curve.min()] != [curve.iloc[-1]]
    for name, validated in (("best", curve.min()), ("last", curve.iloc[-1])):
        run(f"test --ckpt_path {folder}/checkpoints/{name}.ckpt --output scores.json")
        assert row() == approx(
            [validated, json.loads(Path("scores.json").read_text())["test/rmse"]]
        )
    run(f"fit --ckpt_path {folder} --trainer.max_epochs 7")
    assert row() == approx([read_curves(folder)["val/rmse"].min(), np.nan], nan_ok=True)


def test_a_plain_trainers_row_follows_a_balancer_and_the_latest_weights():
    logger = pl.loggers.TensorBoardLogger(".", default_hp_metric=False)
    train(model=DualTaskModule(lam_hs=GABA()), logger=logger)
    curves = read_curves(logger.log_dir)
    assert curves["checkpoint/val/rmse"].tolist() == curves["val/rmse"].tolist()


def test_a_requeue_with_the_same_options_adds_no_callback_twice():
    options = f"{TINY} --config grace.yaml --trainer.callbacks+ LearningRateMonitor"
    run(f"fit {options} --trainer.max_epochs 1")
    run(f"fit {options} --ckpt_path runs")
    stored = Checkpoint.read("runs", "last.ckpt").config["trainer"]["callbacks"]
    names = [entry["class_path"].rpartition(".")[2] for entry in stored]
    assert names == ["TaskGradients", "LearningRateMonitor"]


@pytest.mark.parametrize("rescale", [False, True])
def test_a_fit_of_a_loaded_module_is_a_fine_tuning(rescale, tiny_run):
    data = tiny_data()
    data.all_lives = replace(data.all_lives, readings=data.all_lives.readings + 500)
    path = tiny_run / "checkpoints/best.ckpt"
    model = DualTaskModule.load_from_checkpoint(path, rescale=rescale)
    if not rescale:
        with pytest.raises(UserError, match="rescale true"):
            train(data, model)
        return
    assert train(data, model).logger.values("val/rmse")[-1] < 40
    assert model.network.preprocessor.setting_mean.min() > 500


def test_a_data_module_loads_with_its_settings():
    data = tiny_data(augmentation=Augmentation(noise=0.3))
    train(data, max_steps=1).save_checkpoint("m.ckpt")
    loaded = type(data).load_from_checkpoint("m.ckpt", batch_size=5)
    assert (loaded.units, loaded.batch_size, loaded.augmentation.noise) == (12, 5, 0.3)


def test_lightnings_fine_tuning_thaws_the_backbone_at_its_own_rate(tiny_run):
    class Thaw(pl.callbacks.BaseFinetuning):
        def freeze_before_training(self, module):
            self.freeze(module.network.backbone)
            module.network.backbone.requires_grad_(False)

        def finetune_function(self, module, epoch, optimizer):
            if epoch == 1:
                module.network.backbone.requires_grad_(True)
                self.unfreeze_and_add_param_group(module.network.backbone, optimizer)

    done = train(model=DualTaskModule(pretrained=tiny_run, scheduler=None), callbacks=[Thaw()])
    assert [group["lr"] for group in done.optimizers[0].param_groups] == approx([5e-3, 5e-4])


def test_a_model_whose_weights_stayed_in_other_processes_is_not_scored_untrained(tiny_run):
    model = DualTaskModule()
    # This is how Lightning hands back the weights of forked or spawned ranks.
    model.load_state_dict(Checkpoint.read(tiny_run).content["state_dict"], strict=False)
    with pytest.raises(UserError, match=r"model\.build\(data\)"):
        trainer().validate(model, tiny_data())
    trainer().validate(model, tiny_data(), ckpt_path=tiny_run / "checkpoints/best.ckpt")


def test_a_plateau_goes_by_its_own_monitor_and_has_a_short_name():
    schedule = partial(ReduceLROnPlateau, monitor="val/health_f1", mode="max")
    done = train(model=DualTaskModule(scheduler=schedule))
    best = done.lr_scheduler_configs[0].scheduler.best
    assert best == approx(max(done.logger.values("val/health_f1")))
    assert "patience" in str(recipe("--lr_scheduler ReduceLROnPlateau").config["model"])


def test_a_plain_loaders_labels_beyond_the_cap_count_as_they_are():
    windows, rul = ramp_windows(40)
    model = DualTaskModule()
    trainer(max_epochs=1).fit(model, loader(windows, rul))
    assert trainer().test(model, loader(windows, rul + 1000))[0]["test/rmse"] > 900


def test_mps_is_refused_with_what_to_do():
    plain = trainer()
    plain.strategy._root_device = torch.device("mps")
    plain.strategy.setup_environment = lambda: None
    with pytest.raises(UserError, match='accelerator="cpu"'):
        plain.fit(DualTaskModule(), tiny_data())


def test_scores_are_taken_without_tf32_and_training_keeps_it():
    seen = set()
    model = DualTaskModule()
    model.build(tiny_data())
    model.network.register_forward_hook(
        lambda network, *_: seen.add((network.training, torch.backends.cudnn.rnn.fp32_precision))
    )
    fit(model, tiny_data(), {"max_epochs": 2, "accelerator": "cpu"})
    assert seen == {(True, "tf32"), (False, "ieee")}
    assert torch.backends.cudnn.allow_tf32
