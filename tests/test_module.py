"""`DualTaskModule` and its callbacks under a plain trainer."""

import copy
import math
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from helpers import Recorder, SaveEachEpoch, assert_identical, tiny_data, train, trainer, weights
from pytest import approx
from torch import nn
from torch.nn import functional

from lightning_rul import DualTaskModule, Predictor
from lightning_rul.backbones import PooledMLP
from lightning_rul.callbacks import GradientTail, OneThread, TaskGradients
from lightning_rul.data.batch import Batch
from lightning_rul.errors import UserError
from lightning_rul.heads import HealthHead
from lightning_rul.losses import (
    DWA,
    GABA,
    FocalError,
    GradNorm,
    NASAError,
    SquaredError,
    UncertaintyWeighting,
)
from lightning_rul.optim import FusedAdamW, WarmupPlateau


class Spy(pl.Callback):
    """Keeps each batch with each member's outputs for it."""

    def __init__(self):
        self.steps = []

    def on_train_batch_start(self, trainer, module, batch, index):
        with torch.no_grad(), trainer.precision_plugin.forward_context():
            self.steps.append((batch, *module.network(batch.windows)))


def single(**settings):
    """The book's two heads on one network."""
    return DualTaskModule(PooledMLP, health_head=HealthHead(), **settings)


def states(rul):
    return (rul <= 80).long() + (rul <= 30)


def test_the_loss_is_the_books_formula():
    spy = Spy()
    logged = train(model=single(weight_fn=lambda y: 1 + y / 50, lam_hs=0.2), callbacks=[spy]).logger
    rul = [((1 + b.rul / 50) * (pred - b.rul) ** 2).mean().item() for b, pred, _ in spy.steps]
    health = [functional.cross_entropy(z[0], states(b.rul)).item() for b, _, z in spy.steps]
    assert [step for step, _ in logged.points["train/loss"]] == list(range(20))
    assert logged.values("train/rul_loss") == approx(rul, rel=1e-5)
    assert logged.values("train/health_loss") == approx(health, rel=1e-5)
    assert logged.values("train/loss") == approx(
        0.8 * np.array(rul) + 0.2 * np.array(health), rel=1e-5
    )
    assert logged.values("train/lam_hs") == approx([0.2] * 20)
    assert logged.values("overshoot/peak_over_final")[-1] == approx(
        max(rul) / rul[-1] - 1, rel=1e-4
    )


def test_an_ensembles_loss_is_that_formula_over_the_members_that_learn_from_each_sample():
    spy = Spy()
    logged = train(model=DualTaskModule(lam_hs=0.2), callbacks=[spy], max_steps=3).logger
    for step, (batch, rul, _) in enumerate(spy.steps):
        losses = (2 - batch.rul / 125) * (rul - batch.rul) ** 2
        left_out = losses[batch.fold, range(32)]
        expected = ((losses.sum(0) - left_out) / 4).mean().item()
        assert logged.values("train/rul_loss")[step] == approx(expected, rel=1e-5)
        health = logged.values("train/health_loss")[step]
        assert logged.values("train/loss")[step] == approx(0.8 * expected + 0.2 * health, rel=1e-5)


def test_no_member_learns_from_its_own_fold():
    model = train(max_steps=1).lightning_module
    batch = next(iter(model.trainer.train_dataloader))._replace(fold=torch.full((32,), 3))
    model.zero_grad()
    model.training_step(batch)["loss"].backward()
    for weights_of_members in model.network.backbone.parameters():
        learns = weights_of_members.grad.flatten(1).any(1)
        assert learns.tolist() == [True, True, True, False, True]


def test_a_running_unit_is_never_taken_for_a_failure():
    data = tiny_data()
    data.has_running_units = True
    model = train(data, max_steps=1).lightning_module
    windows = torch.zeros(3, 1, model.network.spec.channels)
    known = torch.tensor([0.0, 100, 7])
    observed = torch.tensor([False, False, True])
    batch = Batch(windows, known, observed, torch.ones(3), *torch.full((4, 3), -1))
    # Failures come at a rate of 2 per cap and in no other way, so the mean is an exponential's.
    nn.init.zeros_(model.network.health_head.weight)
    model.network.health_head.bias.data = torch.tensor([99, 0, (math.log(2) + 4) / 2])
    step = model.training_step(batch)
    beyond = [62.5 * -math.expm1(-2 * left / 125) for left in (125, 25)]
    assert step["targets"].rul.tolist() == approx([beyond[0], 100 + beyond[1], 7], rel=0.011)
    nats = [0, 2 * 100 / 125, -math.log(math.exp(-2 * 0.051) - math.exp(-2 * 0.061))]
    assert step["task_losses"][1].item() == approx(100 * sum(nats) / 32, rel=1e-4)


@pytest.mark.parametrize(("lam_hs", "follower"), [(0, "health_head"), (1, "rul_head")])
def test_a_task_without_weight_trains_its_own_head_and_nothing_else(lam_hs, follower):
    model = train(model=DualTaskModule(lam_hs=lam_hs), max_steps=1).lightning_module
    model.zero_grad()
    model.training_step(next(iter(model.trainer.train_dataloader)))["loss"].backward(
        retain_graph=True
    )
    assert getattr(model.network, follower).weight.grad.any()
    assert not model.tasks.gradients[1 - lam_hs].any()
    assert model.tasks.gradients[lam_hs].any()


@pytest.mark.parametrize(
    ("error", "precision", "accumulate"),
    [
        (SquaredError(), "32-true", 1),
        (NASAError(), "bf16-mixed", 1),
        (FocalError(), "32-true", 2),
        (SquaredError(), "fp16", 2),
    ],
)
def test_the_gradient_tail_is_that_of_autograd(error, precision, accumulate):
    spy = Spy()
    # On a CPU Lightning turns 16-mixed into bf16, so only the plugin scales the loss there.
    setting = (
        {"plugins": pl.plugins.MixedPrecision("16-mixed", "cpu")}
        if precision == "fp16"
        else {"precision": precision}
    )
    model = DualTaskModule(PooledMLP, error=error, lam_hs=0.9)
    logged = train(
        model=model, callbacks=[spy], accumulate_grad_batches=accumulate, max_epochs=1, **setting
    ).logger
    assert len(logged.points["grad_tail/std"]) == 10 // accumulate
    for step in range(10 // accumulate):
        batches = spy.steps[step * accumulate : (step + 1) * accumulate]
        y = torch.cat([b.rul for b, *_ in batches])
        pred = torch.cat([p[0] for _, p, _ in batches]).requires_grad_()
        loss = ((2 - y / 125) * error(pred - y)).mean()
        g = torch.autograd.grad(loss, pred)[0].abs().numpy()
        below = g[y.numpy() < 125]
        expected = {
            "train/rul_loss": loss.item(),
            "grad_tail/std": g.std(),
            "grad_tail/p99": np.percentile(g, 99),
            "grad_tail/p99_over_median": np.percentile(g, 99) / np.median(g),
            "grad_tail/p99_over_median_below_cap": np.percentile(below, 99) / np.median(below),
        }
        assert {tag: logged.values(tag)[step] for tag in expected} == approx(expected, rel=1e-4)


def test_task_gradients_are_those_of_autograd():
    class Reference(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            rul, logits = module(batch.windows)
            losses = (
                ((2 - batch.rul / 125) * (rul - batch.rul) ** 2).mean(),
                functional.cross_entropy(logits, states(batch.rul)),
            )
            each = [
                torch.autograd.grad(loss, module.network.backbone.parameters(), retain_graph=True)
                for loss in losses
            ]
            a, b = map(torch.nn.utils.parameters_to_vector, each)
            self.values = [a.norm().item(), b.norm().item(), (a @ b / a.norm() / b.norm()).item()]

    reference = Reference()
    logged = train(
        model=single(lam_hs=0.9), callbacks=[reference, TaskGradients(2)], max_steps=5
    ).logger
    assert [step for step, _ in logged.points["task_grad/cosine"]] == [0, 2, 4]
    found = [
        logged.values(f"task_grad/{name}")[-1] for name in ("rul_norm", "health_norm", "cosine")
    ]
    assert found == approx(reference.values, rel=1e-3)


def test_steps_between_blocks_read_no_value_from_the_device():
    class Watch(pl.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 1:
                self.profile = torch.profiler.profile().__enter__()
            if trainer.global_step == 5:
                self.profile.__exit__(None, None, None)

    # The fused CPU kernel reads its step counters, which the GPU's does not.
    model = DualTaskModule(
        lam_hs=GABA(warmup_steps=0), optimizer=lambda p: torch.optim.SGD(p, 1e-5)
    )
    watch = Watch()
    train(model=model, callbacks=[watch], max_steps=6)
    operations = {event.name for event in watch.profile.events()}
    assert "aten::addmm" in operations
    assert not operations & {"aten::item", "aten::nonzero", "aten::sort"}


@pytest.mark.parametrize(
    ("weight_fn", "message"),
    [
        (lambda y: y[:, None], r"not shape \(1001, 1\)"),
        (lambda y: 2.0, "not a float"),
        (lambda y: 1 - y / 100, r"gives -0.0012\d* at a RUL of 100.125"),
        (lambda y: 1 / y, "gives inf at a RUL of 0"),
        (lambda y: 0 * y, "0 everywhere"),
        (lambda y: 2 if y < 50 else 1, "must take a tensor"),
    ],
)
def test_a_bad_weight_is_refused_before_training(weight_fn, message):
    plain = trainer()
    with pytest.raises(UserError, match=message):
        plain.fit(DualTaskModule(weight_fn=weight_fn), datamodule=tiny_data())
    assert plain.global_step == 0


def test_a_loss_that_is_not_finite_names_its_step_and_leaves_the_last_good_checkpoint():
    class Spoil(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            if trainer.global_step == 13:
                batch.windows[0] = math.nan

    with pytest.raises(UserError, match="loss is not finite at step 13"):
        train(callbacks=[Spoil(), SaveEachEpoch(".")], enable_checkpointing=True)
    assert [path.name for path in Path().glob("*.ckpt")] == ["0.ckpt"]
    assert all(value.isfinite().all() for value in weights("0.ckpt").values())


def test_weights_that_are_not_finite_are_never_saved():
    done = train(max_steps=1)
    done.lightning_module.network.rul_head.bias.data.fill_(math.inf)
    with pytest.raises(UserError, match="weights are not finite"):
        done.save_checkpoint("spoilt.ckpt")
    assert not Path("spoilt.ckpt").exists()


def test_a_crash_still_logs_the_steps_before_it():
    class Crash(pl.Callback):
        def on_train_batch_start(self, trainer, *_):
            if trainer.global_step == 7:
                raise RuntimeError("crash")

    logger = Recorder()
    with pytest.raises(RuntimeError, match="crash"):
        train(callbacks=[Crash()], logger=logger)
    assert all(
        len(logger.points[tag]) == 7 for tag in ("train/loss", "grad_tail/p99", "overshoot/rebound")
    )


def plateau(optimizer):
    return WarmupPlateau(optimizer, warmup_epochs=2, patience=0)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "lam_hs": GABA(warmup_steps=3),
            "backbone": lambda channels: PooledMLP(channels, dropout=0.3),
        },
        {"lam_hs": DWA(), "error": NASAError()},
        {"lam_hs": GradNorm(), "error": FocalError()},
        {"lam_hs": UncertaintyWeighting(), "scheduler": plateau},
    ],
)
def test_a_resumed_run_repeats_the_unbroken_one_bit_for_bit(settings):
    def fit(folder, ckpt_path=None):
        model = DualTaskModule(**copy.deepcopy(settings))
        saver = SaveEachEpoch(folder)
        return train(
            None, model, ckpt_path, max_epochs=4, callbacks=[saver], enable_checkpointing=True
        ).logger.points

    unbroken = fit("a")
    resumed = fit("b", "a/0.ckpt")
    assert_identical(weights("b/3.ckpt"), weights("a/3.ckpt"))
    for tag in (
        "train/loss",
        "train/lam_hs",
        "overshoot/rebound",
        "overshoot/peak_over_final",
        "grad_tail/p99",
    ):
        assert resumed[tag] == unbroken[tag][10:]
    assert len(set(dict(unbroken["train/lam_hs"]).values())) > 1


def rates(model, **settings):
    class Rates(pl.Callback):
        def on_train_batch_start(self, trainer, *_):
            seen.append(trainer.optimizers[0].param_groups[0]["lr"])

    seen = []
    train(model=model, callbacks=[Rates(), *settings.pop("callbacks", [])], **settings)
    return seen


def test_one_cycle_spans_the_run_also_when_it_is_made_longer():
    first = rates(DualTaskModule(), callbacks=[SaveEachEpoch(".")], enable_checkpointing=True)
    assert (first[0], first[3], first[-1]) == approx((5e-3 / 25, 5e-3, 0), abs=5e-5)
    longer = rates(DualTaskModule(), ckpt_path="1.ckpt", max_epochs=4)
    assert longer[3] == approx(5e-3 / 2)  # step 23 is halfway from the peak at 6 to the end at 40


def test_the_books_schedule_warms_up_and_then_halves_on_a_plateau():
    optimizer = FusedAdamW([torch.zeros(1, requires_grad=True)], lr=1.0)
    scheduler = plateau(optimizer)
    seen = []
    for score in (9, 8, 7, 7, 7):
        seen.append(optimizer.param_groups[0]["lr"])
        scheduler.step(score)
    assert seen == approx([0.1, 0.55, 1, 1, 0.5])
    assert rates(DualTaskModule(scheduler=plateau))[9:11] == approx([5e-4, 2.75e-3])


def test_validation_the_checkpoint_and_the_final_model_share_the_averaged_weights():
    class Average(pl.Callback):
        def on_train_start(self, trainer, module):
            self.value = module.network.rul_head.bias.item()

        def on_train_batch_end(self, trainer, module, *_):
            decay = (1 + trainer.global_step) / (10 + trainer.global_step)
            self.value = decay * self.value + (1 - decay) * module.network.rul_head.bias.item()

    average = Average()
    done = train(callbacks=[average, SaveEachEpoch(".")], enable_checkpointing=True)
    assert weights("1.ckpt")["network.rul_head.bias"].item() == approx(average.value, abs=1e-6)
    assert_identical(dict(done.lightning_module.state_dict()), dict(weights("1.ckpt")))
    again = trainer().validate(DualTaskModule(), tiny_data(), ckpt_path="1.ckpt", verbose=False)[0]
    assert again["val/rmse"] == done.logger.values("val/rmse")[-1]


def test_a_default_trainer_fits_a_lambda_and_its_checkpoint_predicts():
    model = DualTaskModule(weight_fn=lambda y: 2 - y / 125, lam_hs=GradNorm())
    data = tiny_data()
    plain = pl.Trainer(max_epochs=1, accelerator="cpu")
    plain.fit(model, data)
    path = plain.checkpoint_callback.best_model_path
    plain.test(ckpt_path="best", datamodule=data)
    assert_identical(
        DualTaskModule.load_from_checkpoint(path).network.state_dict(), model.network.state_dict()
    )
    predicted = Predictor.load(path).predict(data.report_table(), every_cycle=True)["rul"]
    assert predicted.to_numpy() == approx(model.outcomes.prediction.numpy(), abs=1e-3)


def test_diagnostics_can_be_switched_off_or_given_to_the_trainer():
    assert (
        "grad_tail/std"
        not in train(model=DualTaskModule(diagnostics=False), max_steps=2).logger.points
    )
    assert len(train(callbacks=[GradientTail()], max_steps=2).logger.points["grad_tail/std"]) == 2


@pytest.mark.parametrize(
    ("callbacks", "width", "chosen", "threads"),
    [
        ([], 64, False, 2),
        ([OneThread()], 64, False, 1),
        ([OneThread()], 1024, False, 2),
        ([OneThread()], 64, True, 2),
    ],
)
def test_the_thread_count_changes_only_on_request_for_a_small_step_and_comes_back(
    callbacks, width, chosen, threads, monkeypatch
):
    if not chosen:
        monkeypatch.delenv("OMP_NUM_THREADS")
    seen = []
    watch = pl.callbacks.LambdaCallback(
        on_train_batch_start=lambda *_: seen.append(torch.get_num_threads())
    )
    model = DualTaskModule(lambda channels: PooledMLP(channels, width))
    torch.set_num_threads(2)
    try:
        train(model=model, callbacks=[*callbacks, watch], max_steps=1)
        assert (seen, torch.get_num_threads()) == ([threads], 2)
    finally:
        torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("setting", "low", "high"), [(None, 0.999, 1.001), (3, 2.999, 3.001), (0, 10, math.inf)]
)
def test_gradients_are_clipped_at_1_unless_the_trainer_says_otherwise(setting, low, high):
    model = train(max_steps=1, gradient_clip_val=setting).lightning_module
    gradients = [parameter.grad.flatten() for parameter in model.predicting_parameters().values()]
    assert low < torch.cat(gradients).norm() < high


def test_a_trainer_that_once_loaded_a_checkpoint_still_scales_new_data_as_the_model_does():
    train(max_steps=5).save_checkpoint("model.ckpt")
    model = DualTaskModule()
    plain = trainer()
    first = plain.test(model, tiny_data(), ckpt_path="model.ckpt", verbose=False)
    assert plain.test(model, tiny_data(units=30, seed=3), verbose=False) == first


def test_a_compiled_network_that_reuses_its_outputs_logs_the_same():
    class Compile(pl.Callback):
        def on_fit_start(self, trainer, module):
            module.network.compile(backend="eager")

        def on_validation_start(self, trainer, module):
            buffers = torch.empty(5, 9999), torch.empty(5, 9999, 3)

            def reuse(_, __, outputs):  # as a CUDA graph does
                return type(outputs)(
                    [
                        buffer[:, : output.shape[1]].copy_(output)
                        for buffer, output in zip(buffers, outputs, strict=True)
                    ]
                )

            self.hook = module.network.register_forward_hook(reuse)

        def on_validation_end(self, *_):
            self.hook.remove()

    plain, compiled = (
        train(tiny_data(units=120), callbacks=each, max_epochs=1).logger
        for each in ([], [Compile()])
    )
    for tag in ("train/loss", "grad_tail/p99", "val/rmse"):
        assert compiled.values(tag) == approx(plain.values(tag))


def test_the_weight_average_leaves_buffers_alone():
    def backbone(channels):
        return nn.Sequential(nn.Flatten(), nn.Linear(30 * channels, 4), nn.BatchNorm1d(4))

    averaged, plain = (
        train(model=DualTaskModule(backbone, weight_average=decay)).lightning_module
        for decay in (0.9, None)
    )
    assert_identical(
        averaged.network.backbone[2].running_mean, plain.network.backbone[2].running_mean
    )
    assert not averaged.network.backbone[1].weight.equal(plain.network.backbone[1].weight)
