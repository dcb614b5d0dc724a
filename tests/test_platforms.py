"""Machines unlike this one: an old driver, SLURM's parameters, Windows, and `make gpu`."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import conftest
import pytest
import submitit
import throughput
import torch
from helpers import SMALL, TINY, finish, recipe, run, start, train, write_nasa_files

from lightning_rul.common.hardware import start_cuda
from lightning_rul.common.slurm import minutes, read_parameters
from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.study import Plan, launch, run_study
from lightning_rul.training.trainer import make_trainer

ROOT = Path(__file__).parents[1]
TOO_OLD = "The NVIDIA driver on your system is too old"


@pytest.fixture
def old_driver(monkeypatch):
    """A CUDA build of torch that counts three cards, as NVML does, and cannot start them."""

    def count():
        return len([name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name])

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    start_up = mock.Mock(side_effect=RuntimeError(TOO_OLD))
    monkeypatch.setattr(torch.cuda, "device_count", count)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: count() > 0)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start_up)
    monkeypatch.setattr(torch.cuda.random, "_lazy_init", start_up)
    monkeypatch.setattr(torch.cuda.random, "device_count", count)
    start_cuda.cache_clear()
    yield start_up
    start_cuda.cache_clear()


@pytest.mark.parametrize("accelerator", ["auto", "cpu"])
def test_with_an_old_driver_a_fit_uses_the_cpu(accelerator, old_driver, capsys, caplog):
    run(f"fit {TINY} --trainer.max_epochs 1 --trainer.accelerator {accelerator}")
    assert "1 x cpu, 32-true" in capsys.readouterr().out
    assert (TOO_OLD in caplog.text) == (accelerator == "auto")


def test_with_an_old_driver_a_plain_trainer_can_use_the_cpu(old_driver):
    assert train(max_steps=1, num_sanity_val_steps=1).global_step == 1


def test_with_an_old_driver_a_test_uses_the_cpu(tiny_run, old_driver, caplog):
    shutil.copytree(tiny_run, "run")
    run("test --ckpt_path run")
    assert TOO_OLD in caplog.text


def test_with_an_old_driver_asking_for_cuda_gives_the_cause(old_driver, refused):
    message = refused("fit --config demo.yaml --config multi_gpu.yaml")
    assert TOO_OLD in message
    assert "--trainer.accelerator cpu" in message


def test_cuda_is_not_started_before_ranks_are_forked(old_driver):
    make_trainer({"accelerator": "cpu", "devices": 2, "strategy": "ddp_fork"}, cpu_bf16=False)
    old_driver.assert_not_called()


@pytest.mark.parametrize(("works", "workers"), [(True, 3), (False, 8)])
def test_a_study_counts_only_gpus_that_work(works, workers, old_driver, monkeypatch, caplog):
    if works:
        old_driver.side_effect = None
    pool = mock.Mock()
    monkeypatch.setattr(launch, "ThreadPoolExecutor", pool)
    monkeypatch.setattr(launch, "_usable_cores", lambda: 8)
    list(launch.run_locally([], workers=None))
    pool.assert_called_once_with(workers)
    assert (TOO_OLD in caplog.text) != works


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        (90, 90),
        ("090", 90),
        ("30:01", 31),
        ("2:00:00", 120),
        ("02:00:00", 120),
        ("1-12", 36 * 60),
        ("1-00:30", 24 * 60 + 30),
        ("2-01:02:03", 49 * 60 + 3),
        ("UNLIMITED", 0),
    ],
)
def test_each_of_slurms_forms_of_time_gives_its_minutes(time, expected):
    assert minutes(time) == expected


@pytest.mark.parametrize("time", ["2h", "", "-5", "1:2:3:4", 1.5, None])
def test_what_is_no_time_is_refused(time):
    with pytest.raises(UserError, match="1:30:00"):
        minutes(time)


@pytest.fixture
def submitted(monkeypatch):
    """The script that would go to sbatch, and the limit that a requeue would calculate with."""
    seen = {}

    def keep(executor, *_):
        seen["script"] = executor._make_submission_file_text("run", "id").splitlines()
        seen["limit"] = executor.parameters["time"]
        raise RuntimeError("not submitted")

    monkeypatch.setattr(submitit.SlurmExecutor, "affinity", lambda *_: 2)
    monkeypatch.setattr(submitit.SlurmExecutor, "map_array", keep)
    Path("study.yaml").write_text("base: demo.yaml\nseeds: [0]")
    return seen


def test_a_studys_parameters_reach_sbatch_as_typed(submitted, refused):
    refused(
        "study --config study.yaml --output out --slurm time=2:00:00 partition=no account=010 "
        "qos=1e3 job_name=1.10 constraint=[a] gpus_per_node=1 exclusive=true "
        "'setup=[module load cuda]' 'additional_parameters={begin: 16:00, requeue: true}'"
    )
    flags = "time=120 partition=no account=010 qos=1e3 job-name=1.10 constraint='[a]' "
    flags += "gpus-per-node=1 exclusive begin=16:00 requeue"
    expected = {f"#SBATCH --{flag}" for flag in flags.split()} | {"module load cuda"}
    assert expected <= set(submitted["script"])
    assert submitted["limit"] == 120


def test_a_study_from_python_takes_slurms_time(submitted):
    with pytest.raises(UserError, match="not submitted"):
        run_study(Plan.read("study.yaml"), "out", slurm={"time": "02:00:00"})
    assert submitted["limit"] == 120


@pytest.mark.parametrize("pair", ["gpu", "setup=[a", "additional_parameters=nice"])
def test_a_malformed_slurm_parameter_is_refused(pair):
    with pytest.raises(UserError, match="--slurm"):
        read_parameters([pair])


def test_the_books_network_trains_on_two_cpus_with_the_overlay_for_gpus():
    data = f"--data.root {write_nasa_files(Path('nasa'), units=5)} --data.batch_size 4"
    short = "--data.steps_per_epoch 2 --trainer.max_epochs 1"
    command = f"fit --config book.yaml --config multi_gpu.yaml {SMALL} {data} {short}"
    assert "2 x cpu" in finish(start(f"{command} --trainer.devices 2 --trainer.strategy ddp_fork"))


def test_on_gpus_the_overlay_synchronises_batch_normalisation(old_driver, monkeypatch):
    old_driver.side_effect = None
    options = recipe("--config demo.yaml --config multi_gpu.yaml --trainer.precision 32").build()
    made = mock.Mock()
    monkeypatch.setattr("lightning_rul.training.trainer.Trainer", made)
    make_trainer(options.trainer_options, cpu_bf16=False)
    assert made.call_args.kwargs["sync_batchnorm"]


@pytest.mark.parametrize("command", ["inspect", f"fit {SMALL} --trainer.max_epochs 1"])
def test_a_name_that_the_console_cannot_encode_is_escaped(command, monkeypatch):
    simulate_fleet(8).assign(Δp=1).to_csv("pumps.csv", index=False)
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    run(f"{command} --config fleet.yaml --data.table pumps.csv")
    assert rb"\u0394p" in console.buffer.getvalue()


def test_a_config_is_read_as_utf_8_in_any_locale():
    simulate_fleet(8).eval("Δp = flow").to_csv("pumps.csv", index=False)
    config = "data: {class_path: FleetDataModule, init_args: {table: pumps.csv, sensors: [Δp]}}"
    Path("own.yaml").write_text(config, encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert r"\u0394p" in finish(start("inspect --config own.yaml", **ascii_only))


def make(*arguments):
    """`make` beside copies of the files that it reads, without a calling make's variables."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, name)
    environment = {"PATH": os.environ["PATH"]}
    done = subprocess.run(["make", *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_on_windows_make_finds_the_environments_programs():
    commands = make("--dry-run", "demo", "test", "gpu", "OS=Windows_NT")
    assert ".venv/Scripts/lightning-rul" in commands
    assert ".venv/bin" not in commands


def test_installing_tries_the_tested_torch_and_works_without_it():
    pip = Path(".venv/bin/pip")
    pip.parent.mkdir(parents=True)
    pip.write_text('#!/bin/sh\necho "$@" >> asked\ncase "$*" in *constraints.txt*) exit 1; esac\n')
    pip.chmod(0o755)
    make(".venv/installed")
    first, second = Path("asked").read_text().splitlines()
    assert "constraints.txt" in first
    assert "--editable ." in second


def test_make_gpu_installs_nothing_for_a_given_interpreter():
    commands = make("--dry-run", "gpu", "GPU_PYTHON=mine").splitlines()
    assert [command.split()[0] for command in commands] == ["mine", "mine"]
    assert "--require-gpu" in commands[0]


def test_the_gpu_tests_can_refuse_to_skip(monkeypatch):
    monkeypatch.setitem(conftest.NEEDS, "gpu", (False, "it has gone"))
    config = mock.Mock(getoption={"--require-gpu": True}.get)
    with pytest.raises(pytest.UsageError, match="it has gone"):
        conftest.pytest_configure(config)


def test_the_benchmark_writes_no_table_without_a_gpu(old_driver):
    with pytest.raises(SystemExit, match=TOO_OLD):
        throughput.main(["--output", "table.md"])
    assert not Path("table.md").exists()


def test_the_benchmark_writes_a_row_for_each_config(monkeypatch):
    monkeypatch.setattr(throughput, "TARGETS", {"amnl.yaml": 1000.0, "book.yaml": 0.0})
    monkeypatch.setattr(throughput, "find_spec", lambda _: None)
    data = f"--data.root {write_nasa_files(Path('nasa'), units=5)} --data.batch_size 4"
    short = "--data.steps_per_epoch 7 --trainer.max_epochs 1 --trainer.accelerator cpu"
    throughput.main(f"--output table.md --precisions 32-true {data} {short}".split())
    page = Path("table.md").read_text(encoding="utf-8")
    rows = [line.strip("| ").split("|") for line in page.splitlines() if line.startswith("| `")]
    amnl, book = ([cell.strip() for cell in row] for row in rows)
    assert amnl[:2] == ["`amnl.yaml`", "32-true"]
    assert float(amnl[2].replace(",", "")) > float(book[2].replace(",", "")) > 0
    assert amnl[4].endswith(" s")
    assert book[4] == "not reached"
    assert "1 x CPU" in page
    assert "rul-datasets is not installed" in page
