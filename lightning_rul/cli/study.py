"""`lightning-rul study`."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

from lightning_rul.cli import console
from lightning_rul.cli.own_code import allow_own_code
from lightning_rul.common.slurm import read_parameters
from lightning_rul.recipes.options import Option, read_options
from lightning_rul.study import Plan, Results, run_study
from lightning_rul.study.summary import NOTE, difference_table, mean_table, transfer_tables

SHOWN = ["subset", "variant", "val/rmse", "val/rmse_near_failure", "test/rmse"]
SHOWN += ["cv/rmse", "cv/rmse_near_failure", "cv/coverage"]


def study(args: list[str]) -> None:
    """Run a study and print its validation results. Exits with status 1 if a run failed."""
    parser = _make_parser()
    given, for_every_run = parser.parse_known_args(args)
    plan = Plan.read(given.config)
    chosen = {name: getattr(given, name) for name in ("subsets", "seeds", "folds")}
    plan = replace(plan, **{name: value for name, value in chosen.items() if value is not None})
    slurm = None if given.slurm is None else read_parameters(given.slurm)
    options = read_options(for_every_run)
    allow_own_code([Option("config", given.config), *options])
    results = run_study(plan, given.output, options, given.workers, slurm, progress=console.say)
    _show(results, given.output)
    if results.failures:
        parser.exit(1, "\n".join([f"{len(results.failures)} failed:", *results.failures, ""]))


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "lightning-rul study",
        description="Compare variants over subsets and seeds. "
        "Run it again to finish an interrupted study.",
        epilog="Any other option, such as --data.root DIR, goes to every run of fit.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--config", required=True, help="the study's YAML file, or a shipped one such as w_max.yaml"
    )
    parser.add_argument(
        "--output", required=True, type=Path, help="the folder for the runs, tables and plots"
    )
    parser.add_argument("--subsets", nargs="+", help="in place of the file's")
    parser.add_argument("--seeds", nargs="+", type=int, help="in place of the file's")
    parser.add_argument("--folds", type=int, help="of a cross-validation, in place of the file's")
    parser.add_argument(
        "--workers", type=int, help="runs at a time (default: one for each GPU, else for each core)"
    )
    parser.add_argument(
        "--slurm",
        nargs="*",
        metavar="NAME=VALUE",
        help="run as a SLURM array, with submitit's parameters, "
        "such as partition=gpu gpus_per_node=1 time=2:00:00",
    )
    return parser


def _show(results: Results, folder: Path) -> None:
    tables = {
        "Over seeds": mean_table(results).filter(SHOWN),
        **transfer_tables(results),
        f"Less {results.baseline}": difference_table(results).filter(SHOWN),
    }
    for title, table in tables.items():
        if len(table):
            console.say("", f"{title}:")
            console.table(table.to_numpy().tolist(), list(table.columns))
    console.say("", NOTE, "", f"All figures: {folder / 'summary.md'}")
    console.say(f"Curves: tensorboard --logdir {shlex.quote(str(folder / 'runs'))}")
