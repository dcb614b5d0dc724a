import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import PAUSE, SMALL, finish, recipe, run, start, wait_for
from pytest import approx
from scipy import stats

from lightning_rul.data.simulator import simulate_fleet
from lightning_rul.errors import UserError
from lightning_rul.recipes.files import PACKAGE, SHIPPED
from lightning_rul.recipes.recipe import Recipe
from lightning_rul.study import Plan, Results
from lightning_rul.study.fingerprint import fingerprint
from lightning_rul.study.output import write_results
from lightning_rul.study.results import read_result
from lightning_rul.study.statistics import influence, paired_interval
from lightning_rul.training.run_folder import read_curves

STUDY = "base: demo.yaml\ngrid: {model.weight_fn.w_max: [1, 5]}\nseeds: [0, 1]\n"
COMMAND = (
    "study --config study.yaml --output out --workers 2 --data.units 12 "
    f"--data.test_units 7 {SMALL}"
)


def finished():
    return {path: path.stat().st_mtime_ns for path in Path("out/runs").glob("*/result.json")}


def test_a_killed_study_resumes_repeats_nothing_and_writes_its_tables(tiny_run):
    Path("study.yaml").write_text(STUDY.replace("[1, 5]", "[1, 2]"))
    process = start(f"{COMMAND} --workers 1")
    wait_for(lambda: finished() or process.poll() is not None)
    os.killpg(process.pid, signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    before = finished()
    assert 0 < len(before) < 4
    run(COMMAND)
    assert len(finished()) == 4
    assert before.items() <= finished().items()

    scores = pd.read_csv("out/results.csv").set_index(["metric", "variant", "seed"])["value"]
    assert scores["val/rmse", "w_max=2", 0] == approx(read_curves(tiny_run)["val/rmse"].min())
    differences = pd.read_csv("out/differences.csv").set_index("metric")
    paired = scores["val/rmse", "w_max=2"] - scores["val/rmse", "w_max=1"]
    assert differences.loc["val/rmse", "difference"] == approx(paired.mean())
    assert pd.isna(differences.loc["test/rmse", "verdict"])
    cell = f"{scores['val/rmse', 'w_max=1'].mean():.2f} ± {scores['val/rmse', 'w_max=1'].std():.2f}"
    assert cell in Path("out/summary.md").read_text()
    assert all(
        text in Path("out/summary.tex").read_text()
        for text in (cell.replace("±", r"$\pm$"), r"w\_max=1")
    )
    assert all(
        Path("out", name).read_bytes()[1:4] == b"PNG" for name in ("means.png", "differences.png")
    )
    assert all("test/rmse" in read_curves(path.parent) for path in finished())
    result = json.loads(next(iter(finished())).read_text())
    for metric in ("val/rmse", "val/rmse_near_failure", "val/nasa_score", "test/rmse"):
        total, count = map(sum, result["units"][metric].values())
        assert result["scores"][metric] == approx(
            np.sqrt(total / count) if "rmse" in metric else total
        )


def test_a_failed_run_is_reported_and_spares_the_rest(capsys):
    Path("dying.py").write_text("import os\ndef weight(rul):\n    os._exit(9)\n")
    variants = (
        "good: , wild: {model.optimizer.lr: 1.0e+30}, typo: {model.lrr: 1}, "
        "dead: {model.weight_fn: dying.weight}"
    )
    Path("study.yaml").write_text(
        f"base: demo.yaml\nseeds: [0]\nvariants: {{{variants}, other: {{data.max_rul: 99}}}}"
    )
    with pytest.raises(SystemExit) as stop:
        run(COMMAND)
    assert stop.value.code == 1
    assert set(pd.read_csv("out/results.csv")["variant"]) == {"good", "other"}
    assert pd.read_csv("out/differences.csv").empty  # another cap is another task
    assert all(
        text in Path("out/summary.md").read_text()
        for text in ("not finite", "model.lr", "was killed")
    )


def test_a_result_of_format_1_still_makes_its_table():
    result = read_result(Path(__file__).parent / "formats/1")
    rmse = result["scores"]["val/rmse"]
    runs = {("simulated", "a", seed): result for seed in range(2)}
    for seed, worse in enumerate([1, 3]):
        runs["simulated", "b", seed] = result | {"scores": {"val/rmse": rmse + worse}}
    results = Results(runs, "a", [])
    assert results.summary.set_index(["variant", "metric"])["mean"]["a", "val/rmse"] == rmse
    (difference,) = results.differences.itertuples()
    assert (difference.difference, difference.high) == approx((2, 2 + stats.t.ppf(0.975, 1)))


def test_a_damaged_result_is_named():
    Path("result.json").write_bytes(bytes(100))
    with pytest.raises(UserError, match=r"result\.json is damaged"):
        read_result(Path())


def test_names_stay_text_in_the_markdown_table():
    result = read_result(Path(__file__).parent / "formats/1")
    write_results(Results({("007", "a|<b>", 0): result}, "a|<b>", []), Path())
    row = Path("summary.md").read_text(encoding="utf-8").splitlines()[-1]
    assert row.split()[:5] == ["|", "007", "|", r"a\|\<b\>", "|"]


def test_settings_data_and_code_each_change_the_fingerprint(monkeypatch, tmp_path):
    def key(options=""):
        read = recipe(f"--config fleet.yaml --data.table t.csv --model.weight_fn mine.w {options}")
        return fingerprint(read.config, read.build())

    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text("def w(rul):\n    return rul * 0 + 1\n")
    simulate_fleet(2).to_csv("t.csv")
    keys = [
        key(),
        key("--model.lam_hs 0.4"),
        key("--data.augmentation null"),
        key("--trainer.max_epochs 9"),
    ]
    assert key("--seed_everything 3 --trainer.default_root_dir elsewhere") == keys[0]
    simulate_fleet(3).to_csv("t.csv")
    keys.append(key())
    Path("mine.py").write_text("def w(rul):\n    return rul * 0 + 2\n")
    keys.append(key())
    monkeypatch.setattr(
        "lightning_rul.study.fingerprint.PACKAGE", shutil.copytree(PACKAGE, tmp_path / "copy")
    )
    assert key() == keys[-1]
    Path("copy/features/history.py").write_text("LONG_SPAN = 5")
    assert len({*keys, key()}) == 7


@pytest.mark.parametrize("study", sorted(path.name for path in (SHIPPED / "studies").iterdir()))
def test_each_shipped_study_has_distinct_variants_that_parse(study):
    variants = Plan.read(study).options().values()
    networks = [options for options in variants if "model" not in dict(options)]
    assert len({str(Recipe.read(options).config) for options in networks}) == len(networks)
    assert len(Plan.read(study).test_on or variants) > 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: [1]", "only the keys"),
        ("seeds: 3", "seeds must be a list"),
        ("grid: {model.lam_hs: 0.5}", "model.lam_hs must be a list"),
        ("variants: {a: , b: }\nbaseline: c", "none of the variants: a; b"),
        ("base: demo.yaml\noverrides: {model.lamhs: 1}", "lamhs"),
        ("grid: [", "not valid YAML"),
    ],
)
def test_a_bad_study_is_refused(text, message, refused):
    Path("study.yaml").write_text(text)
    assert message in refused("study --config study.yaml --output out")


def test_without_units_the_interval_is_students():
    differences = np.array([0.3, 0.1, 0.5, 0.2, 0.4])
    interval = paired_interval(differences)
    assert interval[1:] == approx(tuple(stats.ttest_1samp(differences, 0).confidence_interval()))
    verdicts = [
        paired_interval(each).verdict
        for each in (differences, -differences, differences - 0.2, differences[:1])
    ]
    assert verdicts == ["higher", "lower", "inconclusive", "inconclusive"]


@pytest.mark.parametrize("held_out", [20, 100])
@pytest.mark.parametrize(("by_unit", "by_seed"), [(0.3, 0.0), (0.0, 0.05), (0.2, 0.02)])
def test_the_interval_covers_the_truth_whether_units_or_seeds_make_the_noise(
    held_out, by_unit, by_seed
):
    rng = np.random.default_rng(0)
    covered = 0
    trials = 300
    for _ in range(trials):  # two variants that are equally good on the population of units
        luck = rng.normal(0, by_unit, (2, 100))
        differences = []
        influences = []
        for _ in range(5):
            units = rng.permutation(100)[:held_out]
            counts = np.ones(held_out)
            errors = np.exp(
                luck[:, units] + rng.normal(0, by_seed, (2, 1)) + rng.normal(0, 0.1, (2, held_out))
            )
            differences.append(np.sqrt(errors[0].mean()) - np.sqrt(errors[1].mean()))
            influences.append(np.full(100, np.nan))
            influences[-1][units] = influence(errors[0], counts, is_rmse=True) - influence(
                errors[1], counts, is_rmse=True
            )
        covered += (
            paired_interval(np.array(differences), pd.DataFrame(influences)).verdict
            == "inconclusive"
        )
    assert 0.91 <= covered / trials <= 0.995


@pytest.mark.slurm
def test_a_study_runs_as_a_slurm_array():
    Path("study.yaml").write_text(STUDY)
    run(f"{COMMAND} --seeds 0 --slurm time=5")
    assert len(finished()) == len(list(Path("out/slurm").glob("*_*_0_result.pkl"))) == 2


@pytest.mark.slurm
def test_a_task_at_its_time_limit_is_requeued_and_carries_on():
    Path("study.yaml").write_text("base: demo.yaml\nseeds: [0]")
    Path("pause.py").write_text(PAUSE)
    process = start(
        f"{COMMAND} --trainer.callbacks+ pause.Pause --trainer.callbacks.step 15 --slurm time=5"
    )
    wait_for(lambda: Path("paused").exists() or process.poll() is not None)
    job = next(Path("out/slurm").glob("*_log.out")).name.split("_")[0]
    subprocess.run(
        ["scancel", "--signal=USR2", job], check=True
    )  # what SLURM sends before the limit
    finish(process)
    (result,) = finished()
    assert (result.parent / "config_from_step_10.yaml").exists()
    assert list(read_curves(result.parent)["train/loss"].index) == list(range(20))
