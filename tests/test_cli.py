"""`fit`, `validate` and `test`, through the real command line."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import (
    SMALL,
    TINY,
    assert_identical,
    finish,
    recipe,
    run,
    start,
    tiny_data,
    weights,
    write_nasa_files,
)
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from lightning_rul import Predictor
from lightning_rul.backbones import TCN
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.training.run_folder import read_curves

TAGS = [
    "train/loss",
    "train/rul_loss",
    "train/health_loss",
    "train/lam_hs",
    "grad_tail/std",
    "grad_tail/p99",
    "grad_tail/p99_over_median",
    "overshoot/peak_over_final",
    "overshoot/rebound",
]
BEST = "checkpoints/best.ckpt"
OWN_PARTS = """
import torch

class Mean(torch.nn.Linear):
    def __init__(self, channels: int, width: int = 4):
        super().__init__(channels, width)

    def forward(self, windows):
        return super().forward(windows.mean(1))

def triple(rul, max_rul=1.0):
    return torch.full_like(rul, 3.0 * max_rul / 125)
"""


def results(command):
    run(f"{command} --output metrics.json")
    return json.loads(Path("metrics.json").read_text())


def test_a_default_run_prints_its_results_and_no_noise():
    output = finish(start(f"fit {TINY}")) + finish(start("test --ckpt_path runs"))
    assert all(
        text in output
        for text in (
            "simulated",
            "val/rmse",
            "stable regime",
            f"test --ckpt_path runs/simulated_0/{BEST}",
        )
    )
    assert not any(
        noise in output.lower()
        for noise in ("warn", "tip", "deprecat", "site-packages", "seed set")
    )


def test_help_and_version_import_no_torch():
    code = (
        "from lightning_rul.cli import *\ntry: main(['--help'])\nfinally: assert "
        "'torch' not in sys.modules"
    )
    assert "predict" in finish(start("", [sys.executable, "-c", code]))
    assert finish(start("--version")).startswith("lightning-rul 0.")


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("fit --help", "The weight of the health task"),
        ("fit --data.help FleetDataModule", "A condition, such as"),
        ("fit --data.help CMAPSSDataModule", "Rows in a window"),
        ("fit --config book.yaml --print_config", "BookNetwork"),
        ("test --help", "keyed by tag"),
        ("predict --help", "at every row"),
        ("report --help", "HTML"),
        ("export --help", "ONNX"),
        ("study --help", "SLURM"),
    ],
)
def test_help_comes_from_the_docstrings(command, text, capsys):
    with pytest.raises(SystemExit) as stop:
        run(command)
    assert not stop.value.code
    assert text in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "shown"), [("fit", "--trainer.max_epochs"), ("test", "--model.rule.act_below")]
)
def test_help_fits_a_few_screens(command, shown, capsys):
    with pytest.raises(SystemExit):
        run(f"{command} --help")
    printed = capsys.readouterr().out
    assert shown in printed
    assert "class_path" not in printed
    assert len(printed.splitlines()) < 100


def test_tensorboard_gets_every_step_the_pictures_and_the_settings(tiny_run):
    folder = shutil.copytree(tiny_run, "run")
    scores = results("test --ckpt_path run")
    curves = read_curves(folder)
    events = EventAccumulator(folder).Reload()
    assert all(list(curves[tag].index) == list(range(20)) for tag in TAGS)
    assert list(curves["val/rmse"].index) == list(curves["val/nasa_score"].index) == [9, 19]
    assert [curves[tag].item() for tag in ("test/rmse", "test/nasa_score")] == approx(
        [scores["test/rmse"], scores["test/nasa_score"]]
    )
    assert events.Tags()["histograms"] == ["grad_tail/per_sample"]
    assert events.Tags()["images"] == ["weight_curve", "val/predicted_against_true"]
    content = events.PluginTagToContent("hparams")
    settings = metadata.parse_session_start_info_plugin_data(
        content[metadata.SESSION_START_INFO_TAG]
    ).hparams
    assert settings["weight_fn"].string_value == "LinearDecay(w_max=2.0)"
    metrics = metadata.parse_experiment_plugin_data(content[metadata.EXPERIMENT_TAG]).metric_infos
    listed = {metric.name.tag for metric in metrics}
    assert {"checkpoint/val/rmse", "checkpoint/test/rmse"} <= listed <= set(curves)
    assert scores["simulated"] is True


def test_fit_test_and_fit_again_overwrite_nothing_and_a_seed_fixes_the_weights(tiny_run):
    run(f"fit {TINY}")
    before = Path("runs/simulated_0", BEST).read_bytes()
    run("test --ckpt_path runs")
    run("fit --config runs/simulated_0/config.yaml --seed_everything 1")
    assert Path("runs/simulated_0", BEST).read_bytes() == before
    assert_identical(weights(f"runs/simulated_0/{BEST}"), weights(tiny_run / BEST))
    newest = Checkpoint.read("runs")
    assert newest.path.parts[1] == "simulated_1"
    assert newest.provenance.folds != Checkpoint.read(tiny_run).provenance.folds


def test_best_is_the_lowest_validation_and_last_is_the_last_step():
    run(
        f"fit {TINY} --trainer.max_epochs 6 --model.optimizer.lr .05 --model.backbone PooledMLP "
        "--model.scheduler null --model.weight_average null"
    )
    curve = read_curves("runs/simulated_0")["val/rmse"]
    assert curve.idxmin() < 59
    assert Checkpoint.read("runs").step == curve.idxmin() + 1
    assert Checkpoint.read("runs", "last.ckpt").step == 60
    assert results("validate --ckpt_path runs --seed_everything 5")["val/rmse"] == approx(
        curve.min()
    )


def test_test_follows_the_benchmark_protocol_and_agrees_with_predict(tmp_path):
    files = write_nasa_files(tmp_path / "files")
    run(f"fit --config amnl.yaml --data.root files --data.window 20 --data.max_rul 100 {SMALL}")
    scores = results("test --ckpt_path runs")
    run("predict --ckpt_path runs --input files/test_FD001.txt --output rul.csv")
    rul = pd.read_csv("rul.csv")["rul"]
    truth = np.loadtxt(files / "RUL_FD001.txt")
    assert scores["test/rmse"] == approx(
        np.sqrt(np.mean((rul - truth.clip(max=100)) ** 2)), rel=1e-5
    )
    assert scores["test/rmse_uncapped"] == approx(np.sqrt(np.mean((rul - truth) ** 2)), rel=1e-5)
    assert "simulated" not in scores


def test_a_checkpoint_is_tested_and_fine_tuned_on_another_subset_with_its_own_preprocessing(
    tmp_path, refused
):
    write_nasa_files(write_nasa_files(tmp_path / "files"), "FD003", units=10)
    run(f"fit --config amnl.yaml --data.root files --data.window 20 {SMALL}")
    Path("files/train_FD001.txt").unlink()
    assert results("test --ckpt_path runs --data.subset FD003") != results("test --ckpt_path runs")
    assert len(read_curves("runs/FD001_0")["test/rmse"]) == 1
    tune = (
        "fit --config amnl.yaml --data.root files --data.subset FD003 "
        f"--model.pretrained runs/FD001_0 {SMALL}"
    )
    run(f"{tune} --model.optimizer.lr 1e-6")
    base, tuned = (weights(f"runs/{name}_0/{BEST}") for name in ("FD001", "FD003"))
    assert_identical(tuned["network.preprocessor.mean"], base["network.preprocessor.mean"])
    assert (
        0 < (tuned["network.rul_head.weight"] - base["network.rul_head.weight"]).abs().max() < 1e-4
    )
    shutil.rmtree("runs/FD001_0")
    run("fit --ckpt_path runs --trainer.max_epochs 3")
    for window in (25, 30):
        assert "trained with 20" in refused(f"test --ckpt_path runs --data.window {window}")


def test_history_that_a_checkpoint_lacks_is_refused(refused):
    run(f"fit {TINY} --config window_only.yaml")
    assert "trained with False" in refused(
        f"fit {TINY} --model.pretrained runs --data.history true"
    )


def test_fine_tuning_on_unseen_conditions_needs_a_new_scaling(tmp_path, refused):
    files = write_nasa_files(tmp_path / "files")
    run(f"fit --config amnl.yaml --data.root files {SMALL}")
    rows = np.loadtxt(files / "train_FD001.txt")
    rows[:, 2] += 500
    np.savetxt(files / "train_FD002.txt", rows)
    tune = (
        "fit --config amnl.yaml --data.root files --data.subset FD002 "
        f"--model.pretrained runs {SMALL}"
    )
    assert "--model.rescale true" in refused(tune)
    run(f"{tune} --model.rescale true")
    assert weights(f"runs/FD002_0/{BEST}")["network.preprocessor.setting_mean"][0].item() == approx(
        570, abs=5
    )


def test_a_resume_brings_back_the_settings_and_what_is_typed_wins(tiny_run):
    shutil.copytree(tiny_run, "moved")
    run("fit --ckpt_path moved/checkpoints/last.ckpt --trainer.max_epochs 3 --model.lam_hs 0.25")
    assert read_curves("moved")["train/lam_hs"].tolist() == [0.5] * 20 + [0.25] * 10
    assert Path("moved/config.yaml").read_bytes() == (tiny_run / "config.yaml").read_bytes()
    assert (
        yaml.safe_load(Path("moved/config_from_step_20.yaml").read_text())["data"]["init_args"][
            "units"
        ]
        == 12
    )
    assert not Path("runs").exists()


def test_users_own_parts_work_from_yaml_and_load_only_when_trusted(refused, tiny_run):
    Path("own_parts.py").write_text(OWN_PARTS)
    run(
        f"fit {TINY} --model.backbone own_parts.Mean --model.backbone.width 6 "
        "--model.weight_fn own_parts.triple"
    )
    run(
        f"fit {TINY} --model.backbone own_parts.Mean --model.backbone.width 6 "
        "--model.weight_fn Constant"
    )
    tripled, plain = (
        read_curves(f"runs/simulated_{number}")["train/rul_loss"][0] for number in range(2)
    )
    assert tripled == approx(3 * plain)
    assert "--trust true" in refused("test --ckpt_path runs/simulated_0")
    assert "--trust true" in refused("fit --ckpt_path runs/simulated_0")
    table = tiny_data().report_table()
    predicted = Predictor.load("runs/simulated_0", trust=True).predict(table)["rul"]
    truth = table.groupby("unit", sort=False)["rul"].last().clip(upper=125).to_numpy()
    scores = results("test --ckpt_path runs/simulated_0 --trust true")
    assert scores["test/mae"] == approx(np.abs(predicted - truth).mean(), rel=1e-5)
    run("fit --ckpt_path runs/simulated_0 --trust true --trainer.max_epochs 3")


@pytest.mark.parametrize(
    "options",
    [
        "--config grace.yaml --model.lam_hs.warmup_steps 0 --model.backbone TCN "
        "--model.error NASAError",
        "--config window_only.yaml --model.backbone PlainLSTM --model.lam_hs DWA "
        "--model.weight_fn Flipped",
        "--model.backbone PlainTransformer --model.lam_hs GradNorm "
        "--model.error FocalError --model.error.gamma 1",
        "--model.weight_fn CostRatio --model.weight_fn.late_cost 4 "
        "--model.lam_hs UncertaintyWeighting",
        "--model.weight_fn lightning_rul.linear_decay_weight --model.optimizer torch.optim.Adam "
        "--model.scheduler StepLR --model.scheduler.step_size 5 "
        "--data.augmentation.noise 0.3 --data.stride 3"
        " --model.rule.act_below 10",
    ],
)
def test_parts_combine_from_the_command_line_and_resume(options):
    run(f"fit {TINY} {options} --trainer.max_epochs 1")
    run("fit --ckpt_path runs --trainer.max_epochs 2")
    loss = read_curves("runs/simulated_0")["train/loss"]
    assert list(loss.index) == list(range(20))
    assert np.isfinite(loss).all()


@pytest.mark.parametrize(
    "config", ["amnl.yaml", "book.yaml", "amnl.yaml --config grace.yaml --config window_only.yaml"]
)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "fp16"])
def test_shipped_configs_train_in_every_precision(config, precision, tmp_path):
    write_nasa_files(tmp_path / "files", units=3)
    plugin = {
        "class_path": "MixedPrecision",
        "init_args": {"precision": "16-mixed", "device": "cpu"},
    }
    setting = (
        f"--trainer.plugins '{json.dumps(plugin)}'"
        if precision == "fp16"
        else f"--trainer.precision {precision}"
    )
    size = (
        "--data.window 3 --data.batch_size 4 --data.steps_per_epoch 16 "
        "--trainer.max_epochs 1 --model.diagnostics false"
    )
    run(f"fit --config {config} --data.root files {SMALL} {size} {setting}")
    content = Checkpoint.read("runs").content
    assert content["optimizer_states"][0]["state"][0]["exp_avg"].abs().sum() > 0
    assert ("MixedPrecision" in content) == (precision == "fp16")
    assert {value.dtype for value in content["state_dict"].values()} <= {
        torch.float32,
        torch.float64,
        torch.int64,
        torch.bool,
    }


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit --config nothing.yaml", "amnl.yaml, backbones.yaml, book.yaml"),
        ("fit --config amnl.yaml --data.subset FD005", "FD001, FD002"),
        ("fit --config amnl.yaml --data.root nowhere", "nowhere does not exist"),
        ("fit --config amnl.yaml --data.sensors [2,22]", "1 to 21"),
        ("fit --config fleet.yaml", "--data.table"),
        (f"fit {TINY} --data.windw 5", "Did you mean --data.window?"),
        (f"fit {TINY} --data.window 0", "data.window must be above 0"),
        (f"fit {TINY} --data.val_fraction 1", "between 0 and 1"),
        (f"fit {TINY} --data.thresholds [30,80]", "two falling values"),
        (f"fit {TINY} --data.augmentation.cut 2", "augmentation.cut"),
        (f"fit {TINY} --data.units 1", "at least 2 lives"),
        (f"fit {TINY} --model.lam_hs 2", "lam_hs must lie between 0 and 1"),
        (f"fit {TINY} --model.weight_fn.w_max 0.5", "w_max must be 1 or more"),
        (f"fit {TINY} --model.weight_fn Constant --model.weight_fn.w0 -1", "not negative"),
        (f"fit {TINY} --model.weight_fn Linear", "Choose one of Constant, CostRatio"),
        (f"fit {TINY} --model.backbone.width 0", "backbone.width"),
        (f"fit {TINY} --model.optimizer.lr 1e30", "not finite at step 1"),
        (f"fit {TINY} --trainer.precision bf16-true", "bf16-mixed"),
        (f"fit {TINY} --trainer.max_epochs -3", "max_epochs"),
        (f"fit {TINY} --trainer.max_epochs 0", "max_epochs"),
        (f"fit {TINY} --seed_everything -1", "must be from 0"),
        (f"fit {TINY} --epochs 3", "--trainer.max_epochs?"),
        (f"fit {TINY} --data.thresholds 80 30", "'[a, b]'"),
        (f"fit {TINY} --trainer.epochs 3", "--trainer.max_epochs?"),
        (f"fit {TINY} --model.weight_fn.wmax 3", "Did you mean --model.weight_fn.w_max"),
        (f"fit {TINY} --model.weight_fn quadratic", "like mine.MyPart"),
        (f"fit {TINY} --model.backbone LSTM", "PlainLSTM"),
        (f"fit {TINY} --trainer.precision fp16", "Choose 32-true"),
        ("fit --config w_max.yaml", "lightning-rul study --config w_max.yaml"),
        ("inspect --data.table pumps.xlsx", "add --config fleet.yaml"),
        ("inspect pumps.xlsx", "--data.table FILE"),
        ("inspect --config fleet.yaml --data.table t.csv --data.sensors flow", "'[a, b]'"),
        ("predict --ckpt_path a --input b --output c --every_cycle", "true or false"),
        (f"fit {TINY} --data.window wide", "--data.window cannot be wide"),
        (f"fit {TINY} --model.lam_hs GABA --model.lam_hs.bet 0", "--model.lam_hs.beta"),
        (f"fit {TINY} --model.backbone missing.Net", "No module named 'missing'"),
        (f"fit {TINY} --model.weight_fn CostRatio", "late_cost"),
        (f"fit {TINY} --run_name", "--run_name needs a value"),
        ("test", "--ckpt_path"),
        ("test --ckpt_path .", "no best.ckpt"),
        ("predict --input rows.csv", "ckpt_path"),
    ],
)
def test_a_mistake_gets_one_short_message(command, message, refused):
    printed = refused(command)
    assert message in printed
    assert len(printed.splitlines()) <= 12


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_gpu_that_is_not_there_is_named(refused):
    assert "no CUDA GPU" in refused("fit --config demo.yaml --config multi_gpu.yaml")


def backbone_settings(options):
    return recipe(options).build().model.make_backbone(3).arguments


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {backbone: PooledMPL}", "Choose one of TCN"),
        ("model: {lam_hs: 0.2, lam_h: 1, diagnostics: false}", "Did you mean --model.lam_hs?"),
        ("data: {table: pumps.csv}", "add --config fleet.yaml"),
        ("data: {init_args: {units: x}, class_path: SimulatedDataModule}", "units cannot be x"),
        ("trainer: {max_epochs: ten}", "--trainer.max_epochs cannot be ten"),
    ],
)
def test_a_mistake_in_a_config_gets_the_message_of_its_option(text, message, refused):
    Path("bad.yaml").write_text(text)
    printed = refused("fit --config bad.yaml")
    assert "In bad.yaml: " in printed
    assert message in printed
    assert len(printed.splitlines()) <= 3


def test_a_name_that_looks_like_a_wrong_date_is_text():
    assert recipe("--run_name 2024-06-31").settings.run_name == "2024-06-31"


def test_print_config_refuses_a_misspelt_option(refused):
    assert "--model.lam_hs" in refused("fit --config amnl.yaml --model.lamhs 1 --print_config")


@pytest.mark.parametrize(("option", "weight_decay"), [("optimizer", 0), ("optimizer:keep", 1e-4)])
def test_another_optimizer_keeps_the_configs_settings_only_if_asked(option, weight_decay):
    config = recipe(f"--config book.yaml --model.{option} torch.optim.Adam").config
    assert config["model"]["optimizer"]["init_args"]["weight_decay"] == weight_decay


def test_another_backbone_brings_its_own_defaults(tiny_run):
    Path("tcn.yaml").write_text("model: {backbone: TCN}")
    Path("deep.yaml").write_text("model: {backbone: {class_path: TCN, init_args: {depth: 5}}}")
    changes = {"--config tcn.yaml": {}, "--model.backbone TCN": {}, "-c deep.yaml": {"depth": 5}}
    for base in ("amnl.yaml", f"{tiny_run}/config.yaml"):
        for change, depth in changes.items():
            assert backbone_settings(f"--config {base} {change}") == TCN(3, **depth).arguments
    assert backbone_settings("--model.backbone.depth 5")["depth"] == 5


@pytest.mark.parametrize(
    "change",
    [
        "--model.backbone.class_path=TCN",
        """--model.backbone '{"class_path": "TCN"}'""",
        """--model '{"backbone": "TCN"}'""",
        "-c flat.yaml",
    ],
)
def test_any_spelling_of_another_backbone_brings_its_defaults(change):
    Path("wide.yaml").write_text("model.backbone.width: 5")
    Path("flat.yaml").write_text("model.backbone: TCN")
    assert backbone_settings(f"-c wide.yaml {change}") == TCN(3).arguments


def test_every_slot_starts_afresh_with_another_class_and_the_data_keeps_what_classes_share():
    changes = "--model.optimizer SGD --model.weight_fn.w_max 5 --model.weight_fn Step"
    config = recipe(f"--config book.yaml {changes} --data SimulatedDataModule").config
    assert config["model"]["optimizer"]["init_args"]["weight_decay"] == 0
    assert config["model"]["weight_fn"]["init_args"]["w_max"] == 2
    assert config["data"]["init_args"]["batch_size"] == 256


def test_naming_the_same_backbone_again_keeps_its_settings():
    Path("empty.yaml").write_text("# nothing yet")
    run(f"fit {TINY} --model.backbone.dropout 0.3 --model.backbone.width 5")
    Path("own.yaml").write_text("model: {backbone: {init_args: {dropout: 0.3, width: 5}}}")
    again = "--config amnl.yaml --config empty.yaml --model.backbone EnsembleMLP"
    for first in ("--ckpt_path runs", "--config runs/simulated_0/config.yaml", "--config own.yaml"):
        settings = backbone_settings(f"{first} {again}")
        assert settings.items() >= {"dropout": 0.3, "width": 5}.items()


def test_book_yaml_is_the_books_recipe(tmp_path):
    write_nasa_files(tmp_path / "files")
    model, data, _ = recipe("--config book.yaml --data.root files").build()
    model.build(data)
    optimizer = model.make_optimizer(model.parameters())
    assert sum(parameter.numel() for parameter in model.parameters()) == 3_497_476
    assert model.network.backbone.arguments == {"dropout": 0.3}
    assert optimizer.defaults.items() >= {"lr": 1e-3, "weight_decay": 1e-4}.items()
    assert data.batch_size == 256


def test_one_device_trains_in_a_slurm_allocation_of_several_tasks(monkeypatch, refused):
    for name, value in {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": "1"}.items():
        monkeypatch.setenv(name, value)
    run(f"fit {TINY}")
    assert Checkpoint.read("runs", "last.ckpt").step == 20
    assert "--ntasks-per-node" in refused(f"fit {TINY} --trainer.devices 4")


@pytest.mark.parametrize(
    "change", ["optimizer.lr 1e-5", "optimizer SGD", "scheduler null", "lam_hs GABA"]
)
def test_a_resume_refuses_what_the_stored_state_would_overrule(change, tiny_run, refused):
    shutil.copytree(tiny_run, "run")
    assert "--model.pretrained" in refused(
        f"fit --ckpt_path run --trainer.max_epochs 3 --model.{change}"
    )
    assert not list(Path("run").glob("config_from*"))


def test_an_option_overrides_a_config_that_follows_it(capsys):
    with pytest.raises(SystemExit):
        run(
            "fit --data.subset FD003 --config=amnl.yaml --data.window 9 "
            "--config window_only.yaml --print_config"
        )
    data = yaml.safe_load(capsys.readouterr().out)["data"]["init_args"]
    assert (data["subset"], data["window"], data["history"]) == ("FD003", 9, False)


@pytest.mark.parametrize("command", ["fit", "study --output out"])
@pytest.mark.parametrize(
    ("text", "message"), [("a: {b: 1}\na: {c: 2}", "a comes twice"), ("a: [", "line 1")]
)
def test_a_broken_config_is_named(command, text, message, refused):
    Path("bad.yaml").write_text(text)
    printed = refused(f"{command} --config bad.yaml")
    assert "bad.yaml is not valid YAML" in printed
    assert message in printed


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("predict --input rows.csv", ".csv"),
        ("report", ".html"),
        ("export", ".onnx"),
        ("test", ".json"),
    ],
)
def test_an_output_never_replaces_another_kind_of_file(command, ending, tiny_run, refused):
    last = Path(shutil.copytree(tiny_run, "run"), "checkpoints/last.ckpt")
    assert f"must end in {ending}" in refused(f"{command} --ckpt_path run --output {last}")
    assert Checkpoint.read(last).step == 20
