"""A subclass of `DualTaskModule`, written as Lightning's users write one."""

import json
import threading
from functools import partial
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
from helpers import SMALL, TINY, assert_identical, recipe, run, tiny_data, train, trainer, weights
from pytest import approx
from torch import nn

from lightning_rul import DualTaskModule, Predictor, read_curves
from lightning_rul.backbones import PooledMLP
from lightning_rul.callbacks import WeightAverage
from lightning_rul.errors import UserError
from lightning_rul.losses import GABA, CostRatio, LinearDecay, NASAError, Step
from lightning_rul.metrics import MaintenanceRule
from lightning_rul.model.checkpoint import Checkpoint

MINE = """
import torch
from lightning_rul import DualTaskModule

class Sub(DualTaskModule):
    def __init__(self, target: float = 1.0, **kwargs):
        super().__init__(**kwargs)
        self.save_hyperparameters()
        self.extra = torch.nn.Parameter(torch.zeros(()))

    def training_step(self, batch, batch_idx):
        loss = super().training_step(batch, batch_idx)["loss"]
        return loss + 1000 * (self.extra - self.hparams.target) ** 2

    def on_test_epoch_end(self):
        open("extra.txt", "w").write(str(self.extra.item()))

class Closed(DualTaskModule):
    def __init__(self, share: float = 0.25):
        super().__init__(lam_hs=share)
"""


class Extra(DualTaskModule):
    def __init__(self, target=1.0, layer=None, **kwargs):
        super().__init__(**kwargs)
        self.target = target
        self.extra = layer or nn.Linear(1, 1)

    def training_step(self, batch, batch_idx):
        own = (self.extra(batch.rul[:, None] / 125) - self.target).square().mean()
        return super().training_step(batch, batch_idx)["loss"] + 1000 * own


@pytest.mark.parametrize("layer", [nn.Linear(1, 1), nn.LazyLinear(1)], ids=["made", "lazy"])
def test_an_extra_layer_is_trained_averaged_saved_and_loaded(layer):
    model = Extra(5.0, layer)
    biases = []
    watch = pl.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_: biases.append(model.extra.bias.item())
    )
    train(model=model, callbacks=[watch]).save_checkpoint("m.ckpt")
    assert biases[0] < model.extra.bias.item() < biases[-1]
    loaded = Extra.load_from_checkpoint("m.ckpt")
    assert loaded.target == 5
    assert_identical(dict(loaded.state_dict()), dict(model.state_dict()))
    assert_identical(
        DualTaskModule.load_from_checkpoint("m.ckpt").network.state_dict(),
        model.network.state_dict(),
    )
    assert len(Predictor.load("m.ckpt").predict(tiny_data().report_table())) == 7


class Wide(DualTaskModule):
    def on_network_built(self):
        self.extra = nn.Linear(self.network.width, 1)

    def training_step(self, batch, batch_idx):
        features = self.network.backbone(batch.windows)
        return super().training_step(batch)["loss"] + self.extra(features).square().mean()


def test_a_layer_of_the_networks_width_is_loaded_and_fine_tuned():
    model = Wide()
    train(model=model, max_steps=3).save_checkpoint("m.ckpt")
    tuned = Wide(pretrained="m.ckpt")
    tuned.build(tiny_data())
    for loaded in (Wide.load_from_checkpoint("m.ckpt"), tuned):
        assert_identical(loaded.extra.weight, model.extra.weight)


def test_a_resume_keeps_the_network_that_a_subclass_holds_and_its_own_optimiser():
    class Own(DualTaskModule):
        def __init__(self, lr=0.01):
            super().__init__()
            self.lr = lr
            self.config = self.targets = "mine"

        def setup(self, stage):
            self.trained = list(self.network.backbone.parameters())

        def configure_optimizers(self):
            return torch.optim.Adam(self.trained, self.lr)

    unbroken = train(model=Own()).lightning_module
    train(model=Own(), max_epochs=1).save_checkpoint("m.ckpt")
    resumed = train(model=Own(), ckpt_path="m.ckpt").lightning_module
    assert resumed.trained[0] is next(resumed.network.backbone.parameters())
    assert resumed.trainer.optimizers[0].state[resumed.trained[0]]["step"] == 20
    assert unbroken.config == "mine"
    assert [Own.load_from_checkpoint("m.ckpt", **given).lr for given in ({}, {"lr": 1})] == [
        0.01,
        1,
    ]


def test_an_own_validation_step_is_out_of_fold():
    class Own(DualTaskModule):
        def validation_step(self, batch, batch_idx):
            expected = self.network(batch.windows).rul[batch.fold, range(len(batch.fold))]
            agrees.append(self(batch.windows).rul.equal(expected))

    agrees = []
    train(model=Own(), max_epochs=1)
    assert set(agrees) == {True}


def test_a_network_whose_checkpoints_would_not_load_is_refused():
    model = DualTaskModule()
    model.build(tiny_data())
    model.network.rul_head = nn.Sequential(model.network.rul_head)
    with pytest.raises(UserError, match="replaced after it was built"):
        train(model=model, enable_checkpointing=True)


def test_a_layer_that_the_loaded_module_lacks_is_not_dropped():
    class Late(DualTaskModule):
        def setup(self, stage):
            self.late = nn.Linear(1, 1)

    train(model=Late(), max_steps=1).save_checkpoint("m.ckpt")
    with pytest.raises(RuntimeError, match=r"late\.weight"):
        Late.load_from_checkpoint("m.ckpt")


def test_the_logged_loss_is_the_one_that_the_subclass_returns():
    class Doubled(DualTaskModule):
        def training_step(self, batch, batch_idx):
            return 2 * super().training_step(batch, batch_idx)["loss"]

    plain, doubled = (
        train(model=cls(), max_steps=1, accumulate_grad_batches=2).logger
        for cls in (DualTaskModule, Doubled)
    )
    assert doubled.values("train/loss") == approx([2 * plain.values("train/loss")[0]])
    assert doubled.values("grad_tail/p99") == plain.values("grad_tail/p99")


def test_a_step_of_its_own_may_return_a_plain_loss_or_nothing():
    class Own(DualTaskModule):
        def training_step(self, batch, batch_idx):
            return (self(batch.windows).rul - batch.rul).abs().mean() if batch_idx else None

    logged = train(model=Own()).logger
    assert [step for step, _ in logged.points["train/loss"]] == [*range(1, 10), *range(11, 20)]
    assert "grad_tail/p99" not in logged.points
    assert len(logged.points["val/rmse"]) == 2


def test_hooks_that_do_not_call_super_lose_nothing():
    calls = []
    hooks = [name for name in dir(pl.core.hooks.ModelHooks) if name.startswith("on_")]
    hooks = [name for name in hooks if not name.endswith(("_eval", "_train", "_zero_grad"))]
    hooks += ["setup", "validation_step", "test_step", "on_save_checkpoint", "on_load_checkpoint"]
    methods = {name: lambda *_, name=name, **__: calls.append(name) for name in hooks}
    timer = pl.callbacks.Timer()
    mixin = type("Mixin", (), methods | {"configure_callbacks": lambda _: timer})
    silent = type("Silent", (mixin, DualTaskModule), {})
    plain, done = (train(model=cls(lam_hs=GABA(2))) for cls in (DualTaskModule, silent))
    assert done.logger.points == plain.logger.points
    assert timer in done.callbacks
    assert calls.count("on_validation_epoch_end") == 2
    done.save_checkpoint("m.ckpt")
    loaded = silent.load_from_checkpoint("m.ckpt")
    assert trainer().test(loaded, tiny_data()) == plain.test(plain.lightning_module, tiny_data())


def test_a_hook_that_calls_super_runs_once():
    class Polite(DualTaskModule):
        def configure_callbacks(self):
            return super().configure_callbacks()

    done = train(model=Polite(), max_steps=1)
    assert sum(isinstance(callback, WeightAverage) for callback in done.callbacks) == 1


def test_a_forward_that_predictions_would_ignore_is_refused():
    class Shifted(DualTaskModule):
        shift = 0

        def forward(self, windows):
            return super().forward(windows).rul + self.shift

    train(model=Shifted(), max_steps=10)
    Shifted.shift = 1
    with pytest.raises(UserError, match=r"Shifted\.forward changes the RUL"):
        train(model=Shifted(), max_steps=10)


def test_saved_hyperparameters_may_hold_objects():
    class Saving(DualTaskModule):
        def __init__(self, size, backbone, weight_fn, token=None):
            super().__init__(backbone, weight_fn)
            self.save_hyperparameters(ignore="token")

    model = Saving(3, PooledMLP, Step(4), "not for others")
    train(model=model, max_steps=1).save_checkpoint("m.ckpt")
    assert isinstance(Predictor.load("m.ckpt").network.backbone, PooledMLP)
    assert b"not for others" not in Path("m.ckpt").read_bytes()
    assert "token" not in model.hyperparameters()
    loaded = Saving.load_from_checkpoint("m.ckpt")
    assert (loaded.hparams.size, loaded.hparams.weight_fn.w_max) == (3, 4)


def test_an_argument_that_cannot_be_stored_must_be_given_again():
    class Locked(DualTaskModule):
        def __init__(self, lock=None):
            super().__init__()

    train(model=Locked(threading.Lock()), max_steps=1).save_checkpoint("m.ckpt")
    with pytest.raises(UserError, match="could not store a lock"):
        Locked.load_from_checkpoint("m.ckpt")
    assert isinstance(Locked.load_from_checkpoint("m.ckpt", lock=None), Locked)


def test_loading_brings_back_every_setting_without_trust():
    model = DualTaskModule(
        None,
        CostRatio(6, 2),
        NASAError(late=7),
        0.2,
        optimizer=partial(torch.optim.Adam, lr=0.03),
        scheduler=None,
        rule=MaintenanceRule(act_below=9),
    )
    train(model=model, max_steps=1).save_checkpoint("m.ckpt")
    loaded = DualTaskModule.load_from_checkpoint("m.ckpt")
    assert loaded.describe() == model.describe()
    assert (loaded.weight_fn.w_max, loaded.balancer.lam_hs, loaded.rule.act_below) == (3, 0.2, 9)
    assert train(model=loaded, max_steps=1).optimizers[0].param_groups[0]["lr"] == 0.03
    assert DualTaskModule.load_from_checkpoint("m.ckpt", lam_hs=0.7).balancer.lam_hs == 0.7


def test_a_commands_checkpoint_loads_with_its_settings_and_its_balancers_state():
    options = "--model.lam_hs GABA --model.lam_hs.warmup_steps 0 --model.optimizer.lr 0.02"
    run(f"fit {TINY} {options} --model.weight_fn.w_max 4")
    path = "runs/simulated_0/checkpoints/last.ckpt"
    loaded = DualTaskModule.load_from_checkpoint(path)
    assert loaded.weight_fn.w_max == 4
    assert_identical(loaded.balancer.average, weights(path)["balancer.average"])
    assert train(model=loaded, max_steps=1).optimizers[0].defaults["lr"] == 0.02


def test_a_lambda_is_loaded_with_trust_and_is_never_replaced_without():
    train(model=DualTaskModule(weight_fn=lambda y: 3 + 0 * y), max_steps=1).save_checkpoint(
        "m.ckpt"
    )
    assert DualTaskModule.load_from_checkpoint("m.ckpt", trust=True).weight_fn(1) == 3
    loaded = DualTaskModule.load_from_checkpoint("m.ckpt")
    assert "val/loss" not in trainer().validate(loaded, tiny_data(), verbose=False)[0]
    with pytest.raises(UserError, match=r"trust=True.*weight_fn="):
        train(model=loaded)
    train(model=DualTaskModule.load_from_checkpoint("m.ckpt", weight_fn=LinearDecay()), max_steps=1)


def test_a_subclass_that_takes_no_trust_can_still_be_trusted():
    class Last(nn.Linear):
        def forward(self, windows):
            return super().forward(windows[:, -1])

    class Closed(DualTaskModule):
        def __init__(self):
            super().__init__()

    train(model=DualTaskModule(lambda channels: Last(channels, 4)), max_steps=1).save_checkpoint(
        "m.ckpt"
    )
    with pytest.raises(UserError, match="trust=True"):
        Closed.load_from_checkpoint("m.ckpt")
    assert Closed.load_from_checkpoint("m.ckpt", trust=True).network.backbone.out_features == 4


def test_the_commands_train_resume_test_and_predict_with_a_subclass(refused):
    Path("mine.py").write_text(MINE)
    run(f"fit {TINY} --model mine.Sub --model.target -2 --model.lam_hs 0.3 --trainer.max_epochs 1")
    for command in ("fit", "test"):
        assert "mine.Sub" in refused(f"{command} --ckpt_path runs")
    run("fit --ckpt_path runs --trust true --trainer.max_epochs 2")
    assert read_curves("runs/simulated_0")["train/lam_hs"].tolist() == approx([0.3] * 20)
    run("test --ckpt_path runs --trust true")
    stored = Checkpoint.read("runs").content["state_dict"]["extra"].item()
    assert float(Path("extra.txt").read_text()) == stored < -0.01
    tiny_data().report_table().to_csv("now.csv", index=False)
    run("predict --ckpt_path runs --input now.csv --output rul.csv")
    assert recipe("--config runs/simulated_0/config.yaml").build().model.hparams.target == -2


@pytest.mark.parametrize(
    "options",
    [
        "--config own.yaml",
        "--model.class_path mine.Closed --model.init_args.share 0.1",
        """--model '{"class_path": "mine.Closed", "init_args": {"share": 0.1}}'""",
    ],
)
def test_a_subclass_is_named_in_any_of_lightnings_ways(options):
    Path("mine.py").write_text(MINE)
    Path("own.yaml").write_text("model: {class_path: mine.Closed, init_args: {share: 0.1}}")
    run(f"fit {TINY} {options} --trainer.max_epochs 1")
    assert read_curves("runs/simulated_0")["train/lam_hs"][0] == approx(0.1)
    run("validate --ckpt_path runs --trust true")


@pytest.mark.parametrize("name", ["mine.Missing", "torch.nn.Linear", "Sub"])
def test_a_class_that_is_no_module_is_refused(name, refused):
    assert "subclass of DualTaskModule" in refused(f"fit {TINY} --model {name}")


def test_a_study_compares_a_subclass():
    Path("mine.py").write_text(MINE)
    variants = {"plain": None, "sub": {"model": "mine.Sub", "model.target": 3}}
    Path("s.yaml").write_text(json.dumps({"base": "demo.yaml", "variants": variants, "seeds": [0]}))
    run(f"study --config s.yaml --output out --data.units 12 {SMALL} --workers 1")
    (folder,) = Path("out/runs").glob("*sub@*")
    stored = Checkpoint.read(folder).content["state_dict"]["extra"].item()
    assert float(Path("extra.txt").read_text()) == stored > 0.01


class Encoded(nn.Module):
    last_row_only = True

    def __init__(self, channels, in_eval):
        super().__init__()
        layers = nn.Linear(channels, 8), nn.BatchNorm1d(8), nn.Dropout(0.5)
        self.encoder = nn.Sequential(*layers).requires_grad_(False).train(not in_eval)
        self.top = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.1))

    def forward(self, windows):
        return self.top(self.encoder(windows[:, -1]))


@pytest.mark.parametrize("in_eval", [True, False])
def test_a_frozen_encoder_stays_in_evaluation_mode_also_after_loading(in_eval):
    modes = set()
    watch = pl.callbacks.LambdaCallback(
        on_train_batch_start=lambda _, module, *__: modes.add(
            (module.network.backbone.encoder[2].training, module.network.backbone.top[1].training)
        )
    )
    model = DualTaskModule(partial(Encoded, in_eval=in_eval))
    train(model=model, callbacks=[watch]).save_checkpoint("m.ckpt")
    tuned = DualTaskModule(pretrained="m.ckpt", trust=True)
    train(model=tuned, callbacks=[watch], max_steps=2)
    assert modes == {(False, True)}
    assert not tuned.network.backbone.encoder[1].running_mean.any()


def test_an_encoder_that_is_thawed_trains_again():
    def thaw(trainer, module):
        module.network.backbone.encoder.requires_grad_(True)

    model = DualTaskModule(partial(Encoded, in_eval=False))
    train(model=model, callbacks=[pl.callbacks.LambdaCallback(on_train_epoch_end=thaw)])
    assert model.network.backbone.encoder[1].num_batches_tracked == 10
