"""One run of a study: train, score, and leave a result file."""

import contextlib
import gc
import json
import os
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from lightning_rul.common.files import write_text
from lightning_rul.errors import UserError
from lightning_rul.metrics import Outcomes
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.training.arguments import RunCLI
from lightning_rul.training.evaluate import log_test, score
from lightning_rul.training.fit import fit
from lightning_rul.training.run_folder import CHECKPOINTS, read_curves

RESULT, ERROR, LOG = "result.json", "error.txt", "log.txt"
FORMAT = 1


@dataclass(frozen=True)
class Run:
    """One variant on one subset with one seed."""

    variant: str
    subset: str
    seed: int
    arguments: list[str]
    folder: Path

    @property
    def finished(self) -> bool:
        """Whether the run has its result."""
        return (self.folder / RESULT).is_file()


def work(run: Run, threads: int | None = None, environment: dict[str, str] | None = None) -> None:
    """Finish `run` in this process, from its last checkpoint if it has one. A failure is left in its folder."""
    gc.freeze()
    os.environ.update(environment or {})
    if threads:
        torch.set_num_threads(threads)
    run.folder.mkdir(parents=True, exist_ok=True)
    # The lock keeps a second study, or a worker that outlived a killed one, out of this run.
    with (
        FileLock(run.folder / ".lock"),
        (run.folder / LOG).open("a", encoding="utf-8") as log,
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
    ):
        try:
            if not run.finished:
                write_text(run.folder / RESULT, json.dumps(_train_and_score(run)))
        except Exception as error:  # whatever it is, the other runs go on
            traceback.print_exc()
            message = str(error) if isinstance(error, UserError) else repr(error)
            (run.folder / ERROR).write_text(message, encoding="utf-8")


def _train_and_score(run: Run) -> dict[str, Any]:
    last = run.folder / CHECKPOINTS / "last.ckpt"
    where = [f"--trainer.default_root_dir={run.folder.parent}", f"--run_name={run.folder.name}"]
    resume = [f"--ckpt_path={last}", "--trust=true"] if last.exists() else []
    cli = RunCLI(
        "fit",
        [*run.arguments, f"--seed_everything={run.seed}", "--trainer.devices=1", *where, *resume],
    )
    fit(cli)
    model, data, best = cli.model, cli.datamodule, Checkpoint.read(run.folder)
    model.network = best.network(trust=True)
    score(cli, "validate")
    scores, units = model.scores, _by_unit("val", model.outcomes)
    if data.has_test_units:
        score(cli, "test")
        log_test(best, model.scores)
        scores, units = (
            scores | model.scores,
            units | _by_unit("test", model.outcomes.last_windows()),
        )
    labels = {"max_rul": model.network.layout.max_rul, "validation_lives": data.split[1].tolist()}
    return {
        "format": FORMAT,
        "scores": scores | _diagnostics(run.folder),
        "units": units,
        "labels": labels,
    }


def _by_unit(stage: str, outcomes: Outcomes) -> dict[str, dict[str, list[float]]]:
    """For each metric that intervals cover, each life's sum of terms and its number of terms."""
    return {
        f"{stage}/{name}": {"sum": totals.sums.tolist(), "count": totals.counts.tolist()}
        for name, totals in outcomes.totals_by_life().items()
    }


def _diagnostics(folder: Path) -> dict[str, float]:
    """Overshoot as the run ended, and the median over all steps of each other diagnostic."""
    curves = read_curves(folder)
    medians = ("grad_tail/", "task_grad/", "train/lam_hs")
    values = {tag: curve.iloc[-1] for tag, curve in curves.items() if tag.startswith("overshoot/")}
    values |= {tag: curve.median() for tag, curve in curves.items() if tag.startswith(medians)}
    return {tag: float(value) for tag, value in values.items()}
