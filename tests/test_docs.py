"""The commands and examples of the README and the manual, run on simulated data."""

import re
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import submitit
from helpers import SMALL, recipe, run, write_bearing, write_nasa_files

from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.study import Plan
from lightning_rul.study.launch import run_locally

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAUNCHED = r"(?:^lightning-rul|-m lightning_rul) (\w+ .*)|fit\.sbatch (.*)"


def blocks(page):
    return re.findall(
        r"^```(bash|python|yaml)\n(.*?)^```",
        page.read_text(encoding="utf-8"),
        re.DOTALL | re.MULTILINE,
    )


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """The files that the pages speak of, and the DataFrames by name."""
    write_nasa_files(write_nasa_files(tmp_path / "nasa", "FD001"), "FD003")
    monkeypatch.setenv("LIGHTNING_RUL_DATA", str(write_nasa_files(tmp_path / "nasa", "FD004")))
    monkeypatch.setattr(
        pl, "Trainer", partial(pl.Trainer, limit_train_batches=2, accelerator="cpu")
    )
    history = simulate_fleet(6).eval("broke = rul == 0")
    Path("cells").mkdir()
    for unit, rows in history.groupby("unit"):
        cell = rows[["cycle", "flow"]].assign(
            容量=1.39 + (rows["rul"] / len(rows)) ** 0.5 + rows["torque"] / 1e5
        )
        cell.rename(columns={"cycle": "循环次数"}).to_csv(f"cells/{unit}.csv", index=False)
    history = history.drop(columns="rul")
    today = history.query("cycle < 50").drop(columns="broke")
    history.to_csv("pumps.csv", index=False)
    history.to_excel("pumps.xlsx", index=False)
    today.to_csv("today.csv", index=False)
    write_plant(history)
    return {"history": history, "today": today, "table": history}


def write_plant(history):
    """The same machines with dates, as a plant's systems would hold them."""
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(history["cycle"], "D")
    rows = history.assign(cycle=dates).rename(columns={"unit": "pump", "cycle": "time"})
    events = rows[["pump", "time"]].assign(part=np.where(rows["pump"] % 2, "seal", "bearing"))
    events[rows.pop("broke")].to_csv("failures.csv", index=False)
    events[history["cycle"] == 20].to_csv("work_orders.csv", index=False)
    events.sample(30, random_state=0).to_csv("alarms.csv", index=False)
    pd.DataFrame({"pump": range(1, 7), "model": [*"aabbcc"]}).to_csv("machines.csv", index=False)
    rows.to_csv("telemetry.csv", index=False)
    rows.melt(["pump", "time"], var_name="tag").to_parquet("historian.parquet")
    rows.to_parquet("exports", partition_cols=["pump"])


def slurm_on_this_machine(runs, parameters, logs):
    """In place of a cluster: submitit must know the parameters, and the runs are done here."""
    with mock.patch.object(submitit.SlurmExecutor, "affinity", return_value=2):
        submitit.SlurmExecutor(logs).update_parameters(**parameters)
    return run_locally(runs, workers=1)


def follow(command):
    """Run `command`, shortened. One for several GPUs is only built: other tests launch those."""
    if "multi_gpu.yaml" in command:
        recipe(command.removeprefix("fit ")).build()
    elif command.startswith("study"):
        with mock.patch("lightning_rul.study.runner.run_on_slurm", slurm_on_this_machine):
            subsets = "" if "--data.table" in command else "--subsets FD001"
            run(f"{command} {SMALL} {subsets} --seeds 0 --model.diagnostics false")
        shutil.rmtree("out")  # or the page's next study would find its runs done
    elif command.startswith("fit --config"):
        run(f"{command} {SMALL}")
    else:
        run(command)


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("study --config nothing.yaml --output out --slurm time=5", SystemExit),
        ("study --config w_max.yaml --output out --slurm nothing=5", ValueError),
        ("fit --config nothing.yaml --config multi_gpu.yaml", UserError),
        ("fit --config book.yaml --config multi_gpu.yaml --model.nothing 1", UserError),
        ("fit --config book.yaml --config multi_gpu.yaml --model.lam_hs 2", UserError),
    ],
)
def test_a_wrong_command_for_a_cluster_would_be_noticed(command, error, stand_ins):
    with pytest.raises(error, match=r"2|nothing"):
        follow(command)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_a_page_works_from_top_to_bottom(page, stand_ins):
    if page.name == "predictions.md":
        run(f"fit --config fleet.yaml --data.table pumps.xlsx --data.failed_column broke {SMALL}")
    if page.name == "vibration.md":
        for seed, snapshots in enumerate((40, 55, 70)):
            write_bearing(f"bearings/Bearing3_{seed}", snapshots, seed)
        write_bearing("running/Bearing1_4", 3)
    done = 0
    for language, text in blocks(page):
        if language == "python":
            with Path("mine.py").open("a") as file:
                file.write(text)
            sys.modules.pop("mine", None)
            exec(text, stand_ins)
        elif language == "yaml":
            Path("mine.yaml").write_text(text)
            assert len(Plan.read("mine.yaml").options()) > 1
        else:
            for direct, batch in re.findall(LAUNCHED, text.replace("\\\n", ""), re.MULTILINE):
                follow(shlex.join(shlex.split(direct or f"fit {batch}", comments=True)))
                done += 1
    assert done


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / (file or page.name)
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]
