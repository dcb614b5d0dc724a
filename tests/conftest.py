import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY, run

from lightning_rul import Predictor
from lightning_rul.common.hardware import start_cuda
from lightning_rul.data.simulator import simulate_fleet

# Also for the processes that tests start, whose sums must match bit for bit.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

CUDA_FAILURE = start_cuda()
NEEDS = {
    "gpu": (torch.cuda.is_available(), CUDA_FAILURE or "there is no CUDA GPU"),
    "slurm": ("LIGHTNING_RUL_SLURM" in os.environ, "there is no test cluster: .ci/run starts one"),
    "browser": (
        shutil.which("chromium") and shutil.which("chromedriver"),
        "chromium or chromedriver is missing",
    ),
}


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="refuse to run without a GPU")


def pytest_configure(config):
    present, reason = NEEDS["gpu"]
    if config.getoption("--require-gpu") and not present:
        raise pytest.UsageError(f"These tests need a GPU: {reason}")


def pytest_runtest_setup(item):
    for marker, (present, reason) in NEEDS.items():
        if item.get_closest_marker(marker) and not present:
            pytest.skip(reason)


@pytest.fixture(autouse=True)
def _own_folder_and_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys, "path", [*sys.path])  # a command adds its working folder
    sys.modules.pop("mine", None)


def _real(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name the real data")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def cmapss():
    return _real("LIGHTNING_RUL_DATA")


@pytest.fixture(scope="session")
def tables():
    return _real("LIGHTNING_RUL_TABLES")


@pytest.fixture(scope="session")
def snapshots():
    return _real("LIGHTNING_RUL_SNAPSHOTS")


@pytest.fixture
def refused(capsys):
    """Runs a command that must end as a user's mistake, and gives its message."""

    def refused(command):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            run(command)
        message = capsys.readouterr().err
        assert stop.value.code == 2
        assert "Traceback" not in message
        return message

    return refused


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """The folder of a finished fit of 20 steps. Tests that write to it take a copy."""
    root = tmp_path_factory.mktemp("tiny")
    run(f"fit {TINY} --trainer.default_root_dir {root}")
    return root / "simulated_0"


@pytest.fixture(scope="session")
def pump_run(tmp_path_factory):
    """A fair model of a table of 60 simulated machines, which lies beside the run's folder."""
    root = tmp_path_factory.mktemp("pumps")
    simulate_fleet(60).to_csv(root / "pumps.csv", index=False)
    settings = (
        "--data.max_rul 125 --data.batch_size 128 --trainer.max_epochs 1 --trainer.accelerator cpu"
    )
    run(
        f"fit --config fleet.yaml --data.table {root}/pumps.csv {settings} "
        f"--trainer.default_root_dir {root}"
    )
    return root / "pumps_0"


@pytest.fixture(scope="session")
def predictor(pump_run):
    return Predictor.load(pump_run)


@pytest.fixture
def pumps():
    """Five machines that `predictor` has not seen, without their labels."""
    return (
        simulate_fleet(5, seed=7).query("cycle <= 60 + 15 * unit and rul > 0").drop(columns="rul")
    )


@pytest.fixture(scope="session")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "disable-background-networking", "window-size=1300,900"]
    for flag in flags + (["no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver
