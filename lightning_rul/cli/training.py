"""`lightning-rul fit` and `lightning-rul inspect`."""

import shlex
import signal
import sys
from pathlib import Path

import yaml
from pytorch_lightning.utilities.exceptions import SIGTERMException

from lightning_rul.callbacks import OneThread
from lightning_rul.cli import console
from lightning_rul.cli.own_code import allow_own_code
from lightning_rul.common.files import check_output, write_text
from lightning_rul.common.formatting import format_number
from lightning_rul.data.datamodule import WindowDataModule
from lightning_rul.data.fleet import FleetDataModule
from lightning_rul.errors import require
from lightning_rul.recipes.files import find_config
from lightning_rul.recipes.options import read_options
from lightning_rul.recipes.recipe import Recipe
from lightning_rul.recipes.stored import refuse_changes
from lightning_rul.tables.infer.summary import decisions_as_options
from lightning_rul.training.fit import fit as fit_model
from lightning_rul.training.trainer import quiet_lightning


def read_recipe(args: list[str], command: str) -> Recipe:
    """The recipe in the `args` of `command`, with this process set up to carry it out."""
    options = read_options(args)
    allow_own_code(options)
    quiet_lightning()
    return Recipe.read(options, command)


def fit(args: list[str]) -> None:
    """Train, then show the best validation results and the next commands."""
    recipe = read_recipe(args, "fit")
    recipe.seed_everything()
    model, data, trainer_options = recipe.build()
    if recipe.checkpoint:
        refuse_changes(recipe.checkpoint, recipe.config)
    try:
        result = fit_model(
            model,
            data,
            trainer_options,
            run_name=recipe.settings.run_name,
            resume=recipe.checkpoint,
            cpu_bf16=recipe.settings.cpu_bf16,
            callbacks=[OneThread()],
            config=recipe.config,
            show_summary=console.facts,
        )
    except SIGTERMException:  # Lightning's would exit with status 0
        sys.exit(128 + signal.SIGTERM)
    if result.folder and recipe.checkpoint and recipe.checkpoint.step == result.trainer.global_step:
        console.say(
            "", "This run had finished already. To train on, give more --trainer.max_epochs."
        )
    if result.best_scores:
        title = f"Validation of best.ckpt (epoch {result.best_epoch + 1}): {data.label}"
        console.scores(title, result.best_scores)
        console.say(*_verdict(result.best_scores))
    elif result.best_checkpoint:
        console.say("", "Nothing validated, so best.ckpt is the last, and is not calibrated.")
    if result.best_checkpoint:
        console.say(
            "Next:", *(f"  {line}" for line in _next_commands(result.best_checkpoint, data, recipe))
        )


def inspect(args: list[str]) -> None:
    """Show what `fit` with these arguments would make of the data, and a table's schema."""
    recipe = read_recipe(args, "inspect")
    recipe.seed_everything()
    data = recipe.build().data
    output = recipe.settings.output
    if output:
        require(isinstance(data, FleetDataModule), "Only a table has a schema for --output.")
        configs = [value for name, value in read_options(args) if name == "config"]
        check_output(output, ".yaml", *data.files(), *map(find_config, configs))
    console.facts(data.summary())
    if isinstance(data, FleetDataModule):
        schema = _schema_as_config(data)
        console.say(
            "", "# To change a decision, save this, edit it and give it as --config.", schema
        )
        if output:
            write_text(output, f"{schema}\n")


def _schema_as_config(data: FleetDataModule) -> str:
    options = decisions_as_options(data.training_table)
    config = {"data": {"class_path": "FleetDataModule", "init_args": options}}
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return text.rstrip()


def _verdict(scores: dict[str, float]) -> list[str]:
    """What the sensors add to age alone, if the run was validated."""
    if "val/sensor_share" not in scores:
        return []
    if scores["val/sensor_share"] == 0:
        return ["The sensors add nothing in validation, so the predictions are those of age alone."]
    with_sensors = format_number(scores["val/rmse"])
    by_age = format_number(scores["val/rmse_by_age"])
    return [f"With the sensors the RMSE is {with_sensors}, and by age alone {by_age}."]


def _next_commands(best: Path, data: WindowDataModule, recipe: Recipe) -> list[str]:
    """What a user can do with the checkpoint `best`."""
    checkpoint = f"--ckpt_path {shlex.quote(str(best))}"
    trust = " --trust true" if "class_path" in recipe.config["model"] else ""
    commands = [f"lightning-rul test {checkpoint}{trust}"] if data.has_test_units else []
    tables = "".join(f" --data.{option} FILE" for option in data.schema.joined)
    return [
        *commands,
        f"lightning-rul predict {checkpoint} --input FILE{tables} --output rul.csv",
        f"lightning-rul report {checkpoint} --output report.html",
        f"tensorboard --logdir {shlex.quote(str(best.parents[2]))}",
    ]
