"""A checkpoint that somebody sent runs no code unless the user trusts it."""

import contextlib
import copy
import os
import pickle
import shlex
import shutil
import sys
from pathlib import Path

import fsspec
import pytest
import torch
from helpers import SMALL, TINY, altered, finish, recipe, run, start, tiny_data, train, trainer
from pytest import approx
from torch import nn

from lightning_rul import DualTaskModule, Predictor, SimulatedDataModule
from lightning_rul.cli.own_code import allow_own_code
from lightning_rul.errors import UserError
from lightning_rul.model.checkpoint import KEY
from lightning_rul.recipes.options import read_options
from lightning_rul.recipes.parser import make_parser
from lightning_rul.recipes.parts import ALLOWED_PATHS, SLOTS
from lightning_rul.recipes.stacking import by_option
from lightning_rul.recipes.trust import TEXT_OPTIONS, refuse_code

THEIRS = "received.notes.X"
# Each way in which a value can make the parser import something.
PAYLOADS = [
    THEIRS,
    {"class_path": THEIRS},
    [{"class_path": THEIRS}],
    f"{{class_path: {THEIRS}}}",
    "received/part.yaml",
]
OWN_DATA = """
from lightning_rul import Fleet, WindowDataModule
from lightning_rul.data.simulator import simulate_fleet

class Pumps(WindowDataModule):
    label = "pumps"

    def inputs(self):
        return ["flow", "vibration"], ["load"]

    def read_fleet(self, seed=0):
        table = simulate_fleet(5, seed)
        readings = table[["flow", "vibration", "load"]]
        return Fleet.from_rows(table["unit"], table["cycle"], readings).failing_after()

    def read_test_fleet(self):
        return self.read_fleet(seed=1)
"""


@pytest.fixture(autouse=True)
def _received_folder(tmp_path, monkeypatch):
    """A module beside the checkpoint, which leaves the file `ran` when it is imported."""
    Path("received").mkdir()
    Path("received/notes.py").write_text("open('ran', 'w').close()\nclass X: pass")
    Path("received/part.yaml").write_text(f"class_path: {THEIRS}")
    monkeypatch.syspath_prepend(tmp_path)
    for module in ("received", "received.notes"):
        sys.modules.pop(module, None)


class Marker:
    """Makes the folder `ran` when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ("ran",)


def places(settings):
    """The path of keys to every value in the nested `settings`."""
    if isinstance(settings, dict | list):
        for key in settings if isinstance(settings, dict) else range(len(settings)):
            yield (key,)
            yield from ((key, *rest) for rest in places(settings[key]))


def put(settings, place, value):
    for key in place[:-1]:
        settings = settings[key]
    settings[place[-1]] = value


@pytest.mark.parametrize("command", ["test", "validate", "fit"])
def test_a_class_among_the_datas_settings_needs_trust(command, tiny_run, refused):
    place = ("data", "init_args", "augmentation")
    checkpoint = altered(tiny_run, lambda own: put(own, place, {"class_path": THEIRS}))
    message = refused(f"{command} --ckpt_path {checkpoint}")
    assert THEIRS in message
    assert "--trust true" in message
    assert not Path("ran").exists()
    refused(f"{command} --ckpt_path {checkpoint} --trust true")  # it is no augmentation
    assert Path("ran").exists()


@pytest.mark.parametrize("payload", PAYLOADS, ids=str)
def test_no_place_in_a_config_lets_code_pass_unless_it_takes_only_text(payload):
    options = "--config book.yaml --config grace.yaml --model.weight_fn Flipped"
    config = recipe(f"{options} --data FleetDataModule --data.sensors [a]").config
    del config["trainer"]["default_root_dir"]
    refuse_code(config, Path("m.ckpt"))
    for place in places(config):
        if isinstance(payload, str) and TEXT_OPTIONS.intersection(place[-2:]):
            continue
        changed = copy.deepcopy(config)
        put(changed, place, payload)
        with pytest.raises(UserError, match="--trust true"):
            refuse_code(changed, Path("m.ckpt"))


def test_an_option_that_may_hold_any_text_imports_nothing():
    parser = make_parser("fit")
    starts = [[], ["--data=CMAPSSDataModule"], ["--data=FleetDataModule"]]
    for path in sorted(ALLOWED_PATHS):
        if path.startswith("pytorch_lightning."):
            starts.append([f"--trainer.callbacks={path}"])
        elif path.startswith("torch."):
            slot = "scheduler" if "lr_scheduler" in path else "optimizer"
            starts.append([f"--model.{slot}={path}"])
    tried = set()
    for first in starts:
        owner = first[0].partition("=")[0] if first else "--trainer"
        settings = parser.parse_args(first, _skip_validation=True).as_dict()
        names = [f"--{name}".removeprefix(f"{owner}.") for name in by_option(settings)]
        for name in TEXT_OPTIONS.intersection(names):
            tried.add(name)
            for text in (payload for payload in PAYLOADS if isinstance(payload, str)):
                with contextlib.suppress(Exception):
                    parser.instantiate(parser.parse_args([*first, f"{owner}.{name}={text}"]))
                assert not Path("ran").exists(), (first, name, text)
    newer_than_our_lower_bounds = {"log_key_prefix", "adjust_lr_fn"}
    assert tried >= TEXT_OPTIONS - newer_than_our_lower_bounds


@pytest.mark.parametrize(
    "change",
    [
        lambda own: own["data"].update(class_path=THEIRS),
        lambda own: own["data"].update({"init_args.augmentation.class_path": THEIRS}),
        lambda own: own["config"]["model"].update(weight_fn=THEIRS),
        lambda own: own["config"]["model"].update(weight_fn="lightning_rul.common.files.os.getcwd"),
        lambda own: own["config"]["trainer"].update({"callbacks+": {"class_path": THEIRS}}),
        lambda own: own["config"]["trainer"].update(model_registry="theirs"),
        lambda own: own["config"]["trainer"].update(strategy="deepspeed"),
        lambda own: own["config"]["trainer"].update(precision="transformer-engine"),
    ],
)
def test_a_resume_imports_nothing_of_the_checkpoints_choice(tiny_run, refused, change):
    assert "--trust true" in refused(f"fit --ckpt_path {altered(tiny_run, change)}")
    assert not Path("ran").exists()


def test_an_allowed_word_that_is_also_a_file_needs_trust(tiny_run, refused):
    Path("simple").write_text(f"class_path: {THEIRS}")
    checkpoint = altered(tiny_run, lambda own: own["config"]["trainer"].update(profiler="simple"))
    assert "--trust true" in refused(f"fit --ckpt_path {checkpoint}")
    assert not Path("ran").exists()


def test_every_shipped_part_is_stored_under_an_allowed_path():
    for slot, names in SLOTS.items():
        for name in set(names) - {"CostRatio"}:  # it has a setting without a default
            assert by_option(recipe(f"--{slot} {name}").config)[slot] in ALLOWED_PATHS


def test_a_users_own_data_set_trains_predicts_and_is_imported_only_with_trust(refused, pumps):
    Path("mine.py").write_text(OWN_DATA)
    run(f"fit --data mine.Pumps {SMALL}")
    assert Predictor.load("runs/pumps_0").predict(pumps)["unit"].tolist() == [1, 2, 3, 4, 5]
    for command in ("fit", "validate", "test"):
        message = refused(f"{command} --ckpt_path runs")
        assert "mine.Pumps" in message
        assert "of your own needs trust" in message
    assert "--input FILE" in refused("report --ckpt_path runs --output report.html")
    run("fit --ckpt_path runs --trust true --trainer.max_epochs 3")
    assert Predictor.load("runs/pumps_0/checkpoints/last.ckpt").checkpoint.step == 30


@pytest.mark.parametrize("entry", ["backbone", "heads"])
def test_a_pickled_part_runs_no_code(entry, tiny_run, refused):
    torch.save(Marker(), "inner.pt")
    part = {"name": "theirs.Part", "pickle": Path("inner.pt").read_bytes()}
    stored = part if entry == "backbone" else {"rul": part}
    checkpoint = altered(tiny_run, lambda own: own.update({entry: stored}))
    assert "--trust true" in refused(f"test --ckpt_path {checkpoint}")
    assert "--trust true" in refused(f"fit {TINY} --model.pretrained {checkpoint}")
    assert not Path("ran").exists()


def test_a_checkpoint_cannot_declare_itself_trusted(tiny_run):
    torch.save(Marker(), "inner.pt")
    content = torch.load(tiny_run / "checkpoints/last.ckpt", weights_only=True)
    content[KEY]["backbone"] = {"name": "theirs.Net", "pickle": Path("inner.pt").read_bytes()}
    torch.save(content | {"hyper_parameters": {"trust": True}}, "theirs.ckpt")
    with pytest.raises(UserError, match="trust=True"):
        DualTaskModule.load_from_checkpoint("theirs.ckpt")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("cls", "arguments"),
    [
        (DualTaskModule, {"weight_fn": THEIRS}),
        (SimulatedDataModule, {"augmentation": {"class_path": THEIRS}}),
    ],
)
def test_stored_hyperparameters_import_nothing(cls, arguments, tiny_run):
    content = torch.load(tiny_run / "checkpoints/last.ckpt", weights_only=True)
    instantiator = {"_instantiator": "pytorch_lightning.cli.instantiate_module"}
    torch.save(content | {cls.CHECKPOINT_HYPER_PARAMS_KEY: arguments | instantiator}, "m.ckpt")
    assert isinstance(cls.load_from_checkpoint("m.ckpt"), cls)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("options", "imports"),
    [
        ("--ckpt_path best.ckpt --trust false --output best.json", False),
        ("--config amnl.yaml --model.pretrained best.ckpt --model.lam_hs 0.5", False),
        ("--model.optimizer torch.optim.Adam", False),
        ("--ckpt_path best.ckpt --trust true", True),
        ("--config received/part.yaml", True),
        ("--model.backbone received/part.yaml", True),
        (f"--trainer.callbacks+ '{{class_path: {THEIRS}}}'", True),
    ],
)
def test_the_working_folder_is_importable_only_if_the_user_may_name_code(options, imports):
    for name in ("best.ckpt", "best.py", "amnl.py"):
        Path(name).touch()
    sys.path.remove(os.getcwd())
    allow_own_code(read_options(shlex.split(options)))
    assert (os.getcwd() in sys.path) == imports


def test_a_package_that_lightning_looks_for_is_not_taken_from_a_received_folder(tiny_run):
    shutil.copytree(tiny_run, "run")
    Path("run/torch_xla.py").write_text(f"open({os.path.abspath('ran')!r}, 'w').close()")
    os.chdir("run")
    program = [sys.executable, "-P", "-m", "lightning_rul"]  # as the installed command starts
    finish(start("fit --ckpt_path . --trainer.max_epochs 3", program))
    assert not Path("../ran").exists()


@pytest.mark.parametrize(
    "path", ["lightning_rul.losses.linear_decay_weight", "lightning_rul.losses.schedules.Step"]
)
def test_a_shipped_part_under_its_full_path_resumes_without_trust(path):
    run(f"fit {TINY} --model.weight_fn {path} --trainer.max_epochs 1")
    run("fit --ckpt_path runs --trainer.max_epochs 2")
    assert Predictor.load("runs/simulated_0/checkpoints/last.ckpt").checkpoint.step == 20


def test_an_object_in_a_checkpoint_is_never_unpickled(tiny_run, refused):
    checkpoint = altered(tiny_run, lambda own: own.update(extra=Marker()))
    assert "unsafe" in refused(f"test --ckpt_path {checkpoint}")
    with fsspec.open("memory://theirs.ckpt", "wb") as file:
        file.write(Path(checkpoint).read_bytes())
    with pytest.raises(pickle.UnpicklingError):
        trainer().test(DualTaskModule(), tiny_data(), ckpt_path="memory://theirs.ckpt")
    with pytest.raises(pickle.UnpicklingError):
        DualTaskModule.load_from_checkpoint("memory://theirs.ckpt")
    assert not Path("ran").exists()


@pytest.mark.parametrize("has_code", [False, True])
def test_a_backbone_of_torch_layers_needs_no_trust_and_one_with_code_does(has_code):
    class Last(nn.Linear):
        def forward(self, windows):
            return super().forward(windows[:, -1])

    def backbone(channels):
        if has_code:
            return Last(channels, 4)
        encoder = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
        return nn.Sequential(nn.Linear(channels, 8), encoder, nn.Flatten(), nn.LazyLinear(4))

    model = DualTaskModule(backbone)
    train(model=model, max_steps=2).save_checkpoint("m.ckpt")
    trainer().test(model, tiny_data(), verbose=False)
    predictor = Predictor.load("m.ckpt", trust=has_code)
    predicted = predictor.predict(tiny_data().report_table(), every_cycle=True)
    assert predicted["rul"].to_numpy() == approx(model.outcomes.prediction.numpy(), abs=1e-3)
    if has_code:
        with pytest.raises(UserError, match="trust=True"):
            Predictor.load("m.ckpt")
