"""From a plan to its results."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning_rul.common import console
from lightning_rul.errors import UserError, require
from lightning_rul.study.fingerprint import fingerprint
from lightning_rul.study.launch import run_locally, run_on_slurm
from lightning_rul.study.output import write_results
from lightning_rul.study.plan import Plan
from lightning_rul.study.results import Results
from lightning_rul.study.worker import ERROR, FORMAT, LOG, RESULT, Run
from lightning_rul.training.arguments import RunCLI

SLURM_LOGS = "slurm"


def run_study(
    plan: Plan,
    output: str | Path,
    arguments: Sequence[str] = (),
    workers: int | None = None,
    slurm: dict[str, Any] | None = None,
) -> Results:
    """Do the runs of `plan` that `output` does not yet hold, and write the tables and plots there.

    Args:
        plan: The study.
        output: Its folder.
        arguments: More options of `fit`, for every run.
        workers: Runs at a time on this machine. Null: one for each GPU, else for each core.
        slurm: Parameters of submitit's `SlurmExecutor`, to run as a SLURM array instead.
    """
    require(workers is None or workers > 0, f"workers must be above 0, not {workers}.")
    output = Path(output).expanduser().absolute()
    require(not output.is_file(), f"{output} is a file. A study's output is a folder.")
    runs, failures = _runs(plan, list(arguments), output / "runs")
    waiting = list({run.folder: run for run in runs if not run.finished}.values())
    console.say(f"{len(runs)} runs, {len(waiting)} of them still to do.")
    for run in waiting:
        (run.folder / ERROR).unlink(missing_ok=True)
    if waiting:
        ending = (
            run_locally(waiting, workers)
            if slurm is None
            else run_on_slurm(waiting, slurm, output / SLURM_LOGS)
        )
        for number, run in enumerate(ending, 1):
            console.say(
                f"{number}/{len(waiting)} {_label(run)}: {'done' if run.finished else _failure(run)}"
            )
    failures += [f"{_label(run)}: {_failure(run)}" for run in runs if not run.finished]
    results = Results(
        {(r.subset, r.variant, r.seed): _read(r) for r in runs if r.finished},
        plan.reference,
        failures,
    )
    write_results(results, output)
    return results


def _runs(plan: Plan, arguments: list[str], folder: Path) -> tuple[list[Run], list[str]]:
    """The runs, each in the folder that its settings name, and what is wrong with the variants that cannot run."""
    runs, failures, named = (
        [],
        [],
        {path.name.partition("@")[2]: path for path in folder.glob("*@*")},
    )
    for subset in plan.subsets or [""]:
        for variant, own in plan.arguments().items():
            every = [*own, *arguments, *([f"--data.subset={subset}"] if subset else [])]
            try:
                cli = RunCLI("fit", every)
                key, name = fingerprint(cli), cli.datamodule.label
            except UserError as error:
                failures.append(f"{' '.join(filter(None, [subset, variant]))}: {error}")
                continue
            for seed in plan.seeds:
                label = re.sub(r"[^\w.=-]+", "_", f"{name} {variant}")[:150]
                path = named.setdefault(f"{key}_seed{seed}", folder / f"{label}@{key}_seed{seed}")
                runs.append(Run(variant, name, seed, every, path))
    if not runs:
        raise UserError(failures[0])
    for failure in failures:
        console.say(f"Cannot run {failure}")
    return runs, failures


def _read(run: Run) -> dict[str, Any]:
    result = json.loads((run.folder / RESULT).read_bytes())
    require(
        result["format"] <= FORMAT, f"{run.folder} is from a later release. Upgrade lightning-rul."
    )
    return result


def _label(run: Run) -> str:
    return f"{run.subset} {run.variant} seed {run.seed}"


def _failure(run: Run) -> str:
    error, log = run.folder / ERROR, run.folder / LOG
    if not log.exists():
        return f"failed: it never started. On SLURM, see {run.folder.parents[1] / SLURM_LOGS}"
    return f"failed: {error.read_text(encoding='utf-8') if error.exists() else 'it was killed.'} See {log}"
