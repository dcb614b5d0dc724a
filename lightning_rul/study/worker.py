"""One run of a study: train, score, and leave a result file."""

import contextlib
import json
import os
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock

from lightning_rul.callbacks import OneThread
from lightning_rul.common.files import write_text
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.errors import UserError
from lightning_rul.metrics import Outcomes
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.recipes.options import Option
from lightning_rul.recipes.recipe import Parts, Recipe
from lightning_rul.study.results import FORMAT, RESULT, RunResult, transfer_tag
from lightning_rul.study.rivals import RIVALS, tested_outcomes, validated_outcomes
from lightning_rul.training.evaluate import evaluate, log_test_scores
from lightning_rul.training.fit import fit
from lightning_rul.training.run_folder import holds_run, read_curves
from lightning_rul.training.scoring import tagged
from lightning_rul.training.trainer import quiet_lightning

ERROR = "error.txt"
LOG = "log.txt"
MEDIAN_TAGS = ("grad_tail/", "task_grad/", "train/lam_hs")


@dataclass(frozen=True)
class Run:
    """One variant on one subset with one seed and, in a cross-validation, one test fold."""

    variant: str
    subset: str
    seed: int
    options: list[Option]
    folder: Path
    fold: int | None = None
    rival: str | None = None  # what takes the network's place
    test_on: Sequence[str] = ()  # further subsets

    @property
    def finished(self) -> bool:
        """Whether the run has its result."""
        return (self.folder / RESULT).is_file()

    def __str__(self) -> str:
        fold = "" if self.fold is None else f" fold {self.fold}"
        return f"{self.subset} {self.variant} seed {self.seed}{fold}"


class Scored(NamedTuple):
    """What a run's model achieved, and on which task."""

    scores: dict[str, float]
    validated: Outcomes | None
    tested: Outcomes | None
    max_rul: float
    validation_lives: list[int]


def work(run: Run, threads: int | None = None, environment: dict[str, str] | None = None) -> None:
    """Finish `run` in this process, which is the run's own. A failure is left in its folder."""
    os.environ.update(environment or {})
    if threads:
        torch.set_num_threads(threads)
    quiet_lightning()
    run.folder.mkdir(parents=True, exist_ok=True)
    # A second study, or one whose earlier worker outlived it, waits here and finds the result.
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


def _train_and_score(run: Run) -> RunResult:
    own_options = [
        Option("seed_everything", run.seed),
        Option("trainer.devices", 1),
        Option("trainer.default_root_dir", run.folder.parent),
    ]
    if run.fold is not None:
        own_options.append(Option("data.test_fold", run.fold))
    recipe = Recipe.read([*run.options, *own_options])
    recipe.seed_everything()
    parts = recipe.build()
    data = parts.data
    scored = _score_rival(run, data) if run.rival else _score_network(run, recipe, parts)

    labels: dict[str, Any] = {
        "max_rul": scored.max_rul,
        "validation_lives": scored.validation_lives,
    }
    units: dict[str, Any] = {}
    if scored.validated is not None:
        units |= _totals_by_life("val", scored.validated, len(scored.validation_lives))
    if scored.tested is not None and run.fold is None:
        units |= _totals_by_life("test", scored.tested.last_windows())
    elif scored.tested is not None:
        labels["test_lives"] = data.in_test_fold.nonzero()[:, 0].tolist()
        units |= _totals_by_life("test/all_windows", scored.tested, len(labels["test_lives"]))
    return {"format": FORMAT, "scores": scored.scores, "units": units, "labels": labels}


def _score_rival(run: Run, data: WindowDataModule) -> Scored:
    assert run.rival is not None
    rival = RIVALS[run.rival]
    data.prepare_data()
    scores: dict[str, float] = {}
    validated = None
    tested = None
    if run.fold is None:
        validated = validated_outcomes(rival, data)
        scores |= tagged("val/", validated.window_scores())
    if data.has_test_units:
        tested = tested_outcomes(rival, data)
        scores |= tagged("test/", tested.last_windows().window_scores())
        scores |= tagged("test/all_windows/", tested.window_scores())
    return Scored(scores, validated, tested, data.spec.max_rul, data.split.validation.tolist())


def _score_network(run: Run, recipe: Recipe, parts: Parts) -> Scored:
    model, data, trainer_options = parts
    fit(
        model,
        data,
        trainer_options,
        run_name=run.folder.name,
        resume=run.folder if holds_run(run.folder) else None,
        cpu_bf16=recipe.settings.cpu_bf16,
        callbacks=[OneThread()],
        config=recipe.config,
        show_summary=_log_summary,
    )

    best = Checkpoint.read(run.folder)
    model.rescale = False  # fine-tuning has done that
    validation_lives = data.split_for(model.data_request).validation.tolist()
    scores: dict[str, float] = {}
    validated = None
    tested = None
    if validation_lives:
        evaluate(model, best, data, "validate", trainer_options)
        scores |= model.scores
        validated = model.outcomes
    if data.has_test_units:
        evaluate(model, best, data, "test", trainer_options)
        log_test_scores(best, model.scores)
        scores |= model.scores
        tested = model.outcomes
    scores |= _diagnostics(run.folder) | _transfer_scores(run, best, parts)
    return Scored(scores, validated, tested, model.network.spec.max_rul, validation_lives)


def data_of_subset(options: Sequence[Option], subset: str) -> WindowDataModule:
    """The data of a run with these `options`, but of another `subset`."""
    return Recipe.read([*options, Option("data.subset", subset)]).build().data


def _transfer_scores(run: Run, best: Checkpoint, parts: Parts) -> dict[str, float]:
    model, _, trainer_options = parts
    scores = {}
    for subset in run.test_on:
        data = data_of_subset(run.options, subset)
        for rescale in (False, True):
            model.rescale = rescale
            evaluate(model, best, data, "test", trainer_options)
            for name in ("rmse", "nasa_score"):
                scores[transfer_tag(subset, rescale, name)] = model.scores[f"test/{name}"]
    return scores


def _log_summary(summary: dict[str, str]) -> None:
    for heading, text in summary.items():
        print(f"{heading}: {text}")


def _totals_by_life(
    stage: str, outcomes: Outcomes, lives: int = 0
) -> dict[str, dict[str, list[float]]]:
    return {
        f"{stage}/{name}": {"sum": totals.sums.tolist(), "count": totals.counts.tolist()}
        for name, totals in outcomes.totals_by_life(lives).items()
    }


def _diagnostics(folder: Path) -> dict[str, float]:
    """Overshoot as the run ended, and the median over all steps of each other diagnostic."""
    curves = read_curves(folder)
    final = {tag: curve.iloc[-1] for tag, curve in curves.items() if tag.startswith("overshoot/")}
    medians = {tag: curve.median() for tag, curve in curves.items() if tag.startswith(MEDIAN_TAGS)}
    return {tag: float(value) for tag, value in (final | medians).items()}
