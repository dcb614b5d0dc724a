"""`lightning-rul study`."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path

import yaml

from lightning_rul.common import console
from lightning_rul.errors import require
from lightning_rul.study import Plan, run_study
from lightning_rul.study.output import NOTE, difference_table, mean_table


def main(args: list[str]) -> None:
    """Run a study and print its validation results. Exits with status 1 if a run failed."""
    parser = argparse.ArgumentParser(
        "lightning-rul study",
        description="Compare variants over subsets and seeds. Run it again to finish an interrupted study.",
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
    parser.add_argument(
        "--workers", type=int, help="runs at a time (default: one for each GPU, else for each core)"
    )
    parser.add_argument(
        "--slurm",
        nargs="*",
        metavar="NAME=VALUE",
        help="run as a SLURM array, with submitit's parameters, such as partition=gpu gpus_per_node=1 time=60",
    )
    given, rest = parser.parse_known_args(args)
    plan = Plan.read(given.config)
    plan = replace(plan, subsets=given.subsets or plan.subsets, seeds=given.seeds or plan.seeds)
    slurm = None
    if given.slurm is not None:
        require(
            all("=" in pair for pair in given.slurm), "--slurm takes pairs such as partition=gpu."
        )
        slurm = {
            name: yaml.safe_load(value)
            for name, value in (pair.split("=", 1) for pair in given.slurm)
        }
    results = run_study(plan, given.output, rest, given.workers, slurm)
    for title, table in (
        ("Over seeds", mean_table(results)),
        (f"Less {plan.reference}", difference_table(results)),
    ):
        if len(table):
            table = table.filter(
                ["subset", "variant", "val/rmse", "val/rmse_near_failure", "test/rmse"]
            )
            console.say("", f"{title}:")
            console.table(table.to_numpy().tolist(), list(table.columns))
    runs = shlex.quote(str(given.output / "runs"))
    console.say(
        "",
        NOTE,
        "",
        f"All figures: {given.output / 'summary.md'}",
        f"Curves: tensorboard --logdir {runs}",
    )
    if results.failures:
        parser.exit(1, "\n".join([f"{len(results.failures)} failed:", *results.failures, ""]))
