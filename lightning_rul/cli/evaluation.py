"""`lightning-rul validate` and `lightning-rul test`."""

import json
import warnings

from lightning_rul.cli import console
from lightning_rul.cli.training import read_recipe
from lightning_rul.common.files import check_output, write_text
from lightning_rul.errors import DoubtfulScores, UserError, require
from lightning_rul.training.evaluate import Stage, evaluate, log_test_scores


def validate(args: list[str]) -> None:
    """Score a checkpoint on every window of its validation units."""
    _score("validate", args)


def test(args: list[str]) -> None:
    """Score a checkpoint on the test units."""
    _score("test", args)


def _score(stage: Stage, args: list[str]) -> None:
    recipe = read_recipe(args, stage)
    checkpoint = recipe.checkpoint
    if checkpoint is None:
        raise UserError(f"{stage} needs --ckpt_path: a checkpoint or a run.")
    recipe.seed_everything()
    model, data, trainer_options = recipe.build()
    warnings.simplefilter("ignore", DoubtfulScores)  # it is shown beside the scores
    output = recipe.settings.output
    if output:
        check_output(output, ".json", *checkpoint.files(), *data.files())
    if not evaluate(model, checkpoint, data, stage, trainer_options).is_global_zero:
        return

    require(model.scores, "Every unit here has trained the model, so none can validate it.")
    trained_on = checkpoint.provenance
    is_own_data = data.label == trained_on.name
    remark = "" if is_own_data else f", trained on {trained_on.name}"
    console.scores(f"{checkpoint.path}: {data.label}{remark}", model.scores)
    if model.doubt:
        console.say("", f"Warning: {model.doubt}")
    if stage == "test" and is_own_data and not model.rescale:
        log_test_scores(checkpoint, model.scores)
    if output:
        label = {"simulated": True} if data.simulated or trained_on.simulated else {}
        warning = {"warning": model.doubt} if model.doubt else {}
        write_text(output, json.dumps(model.scores | label | warning, indent=2) + "\n")
