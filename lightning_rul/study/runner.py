"""From a plan to its results."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lightning_rul.errors import UserError, require
from lightning_rul.recipes.options import Option
from lightning_rul.recipes.recipe import Recipe
from lightning_rul.study.fingerprint import fingerprint
from lightning_rul.study.folds import pool_folds
from lightning_rul.study.launch import run_locally, run_on_slurm
from lightning_rul.study.output import write_results
from lightning_rul.study.plan import Plan
from lightning_rul.study.results import Results, RunResult, read_result
from lightning_rul.study.rivals import check_rival
from lightning_rul.study.worker import ERROR, LOG, Run, data_of_subset

SLURM_LOGS = "slurm"
LONGEST_LABEL = 150


def run_study(
    plan: Plan,
    output: str | Path,
    options: Sequence[tuple[str, Any]] = (),
    workers: int | None = None,
    slurm: dict[str, Any] | None = None,
    progress: Callable[[str], None] = print,
) -> Results:
    """Do the runs of `plan` that `output` does not yet hold, and write the tables and plots there.

    Args:
        plan: The study.
        output: Its folder.
        options: More options for every run, as pairs like ("data.root", "nasa").
        workers: Runs at a time on this machine. None: one for each GPU, else for each core.
        slurm: Parameters of submitit's `SlurmExecutor`, to run as a SLURM array instead.
        progress: Takes a line on each step of the study.
    """
    require(workers is None or workers > 0, f"workers must be above 0, not {workers}.")
    output = Path(output).expanduser().absolute()
    require(not output.is_file(), f"{output} is a file. A study's output is a folder.")
    runs, failures = _plan_runs(plan, [Option(*pair) for pair in options], output / "runs")
    for failure in failures:
        progress(f"Cannot run {failure}")

    # Variants with the same settings share a folder, and run once.
    waiting = list({run.folder: run for run in runs if not run.finished}.values())
    progress(f"{len(runs)} runs, {len(waiting)} of them still to do.")
    for run in waiting:
        (run.folder / ERROR).unlink(missing_ok=True)
    if waiting:
        if slurm is None:
            ending = run_locally(waiting, workers)
        else:
            ending = run_on_slurm(waiting, slurm, output / SLURM_LOGS)
        for number, run in enumerate(ending, 1):
            progress(f"{number}/{len(waiting)} {run}: {'done' if run.finished else _failure(run)}")

    failures += [f"{run}: {_failure(run)}" for run in runs if not run.finished]
    results = Results(_finished(runs), plan.reference, failures)
    write_results(results, output)
    return results


def _finished(runs: list[Run]) -> dict[tuple[str, str, int], RunResult]:
    """The results by subset, variant and seed. A cross-validation has one once all its folds do."""
    groups: dict[tuple[str, str, int], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.subset, run.variant, run.seed), []).append(run)
    finished = {}
    for key, group in groups.items():
        if all(run.finished for run in group):
            results = [read_result(run.folder) for run in group]
            finished[key] = results[0] if group[0].fold is None else pool_folds(results)
    return finished


def _plan_runs(plan: Plan, shared: list[Option], folder: Path) -> tuple[list[Run], list[str]]:
    """The runs, and what is wrong with each variant that cannot run.

    A run's folder is `label@identity`. Only the identity counts, so a variant may be renamed.
    """
    runs = []
    failures = []
    folds = range(plan.folds) if plan.folds else [None]
    by_identity = {path.name.partition("@")[2]: path for path in folder.glob("*@*")}
    for subset in plan.subsets or [""]:
        for variant, own in plan.options().items():
            rivals = [option for option in own if _names_rival(option)]
            rival = rivals[-1].value if rivals else None
            options = [option for option in [*own, *shared] if option not in rivals]
            if subset:
                options.append(Option("data.subset", subset))
            if plan.folds:
                options.append(Option("data.folds", plan.folds))
            try:
                if rival:
                    check_rival(rival)
                recipe = Recipe.read(options)
                parts = recipe.build()
                test_on = [] if rival else plan.test_on or []
                for other in test_on:
                    data_of_subset(options, other)  # a wrong one shows before any training
                key = fingerprint(recipe.config, parts, rival, test_on)
            except UserError as error:
                failures.append(f"{subset} {variant}: {error}".lstrip())
                continue
            label = re.sub(r"[^\w.=-]+", "_", f"{parts.data.label} {variant}")[:LONGEST_LABEL]
            for seed, fold in itertools.product(plan.seeds, folds):
                identity = f"{key}_seed{seed}" + ("" if fold is None else f"_fold{fold}")
                path = by_identity.setdefault(identity, folder / f"{label}@{identity}")
                runs.append(
                    Run(variant, parts.data.label, seed, options, path, fold, rival, test_on)
                )
    if not runs:
        raise UserError(failures[0])
    return runs, failures


def _names_rival(option: Option) -> bool:
    """Whether `option` gives the model as one word. A module's class has a dot in its path."""
    return option.name == "model" and isinstance(option.value, str) and "." not in option.value


def _failure(run: Run) -> str:
    log = run.folder / LOG
    if not log.exists():
        return f"failed: it never started. On SLURM, see {run.folder.parents[1] / SLURM_LOGS}"
    error = run.folder / ERROR
    cause = error.read_text(encoding="utf-8") if error.exists() else "it was killed."
    return f"failed: {cause} See {log}"
