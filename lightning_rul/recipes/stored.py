"""The settings that a checkpoint brings back."""

from typing import Any

from jsonargparse import Namespace

from lightning_rul.errors import UserError, require
from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.recipes.trust import refuse_code

Settings = dict[str, Any]


def evaluation_settings(checkpoint: Checkpoint, trust: bool) -> Settings:
    """The data's settings and the maintenance rule, or all of a subclass's, which may need them."""
    checkpoint.refuse_plain_windows()
    settings = {"data": checkpoint.data_settings}
    if checkpoint.config:
        model = checkpoint.config["model"]
        if "class_path" in model:
            settings["model"] = _without(model, ["pretrained", "rescale"])
        else:
            settings["model"] = {"rule": model["rule"]}
    if not trust:
        refuse_code(settings, checkpoint.path)
    return settings


def resume_settings(checkpoint: Checkpoint, trust: bool) -> Settings:
    """The whole recipe, less what each launch decides."""
    config = _config_of(checkpoint)
    of_the_launch = ["default_root_dir"]
    if config["trainer"]["num_nodes"] != 1:  # a single process would wait for the others for ever
        of_the_launch += ["num_nodes", "devices"]
    settings = {
        "seed_everything": config["seed_everything"],
        "trainer": _without(config["trainer"], of_the_launch),
        "model": _without(config["model"], ["pretrained", "trust"]),
        "data": checkpoint.data_settings,
        "cpu_bf16": config["cpu_bf16"],
    }
    if not trust:
        refuse_code(settings, checkpoint.path)
    # After a fine-tuning, the backbone in the config is not the one that trains.
    if config["model"].get("pretrained"):
        settings["model"]["pretrained"] = str(checkpoint.path)
    return settings


def drop_repeats(settings: Namespace) -> None:
    """Keep one of each entry that a checkpoint has brought and that a `+` has added again.

    A requeued job gives the options of its first launch once more.
    """
    for option in ("trainer.callbacks", "trainer.logger", "model.extra_heads"):
        entries = settings.get(option)
        if isinstance(entries, list):
            distinct = [each for index, each in enumerate(entries) if each not in entries[:index]]
            settings[option] = distinct


def refuse_changes(checkpoint: Checkpoint, config: Settings) -> None:
    """Refuse a `config` that differs in a part whose stored state would overrule it."""
    stored = _stateful_parts(_config_of(checkpoint)["model"])
    for name, settings in _stateful_parts(config["model"]).items():
        require(
            settings == stored[name],
            f"A resume cannot change model.{name} in this way. Leave it as it was, or start a new "
            f"run from these weights: --config CONFIG --model.pretrained {checkpoint.path}",
        )


def _config_of(checkpoint: Checkpoint) -> Settings:
    if not checkpoint.config:
        raise UserError(
            f"{checkpoint.path} was trained from Python, so it holds no config. Resume it there, "
            "with trainer.fit(model, data, ckpt_path=...), or fine-tune it with --model.pretrained."
        )
    return checkpoint.config


def _stateful_parts(model: Settings) -> Settings:
    parts = {
        name: model.get(name) for name in ("optimizer", "lr", "scheduler", "scheduler_interval")
    }
    lam_hs = model.get("lam_hs")
    return parts | {"lam_hs": lam_hs["class_path"] if isinstance(lam_hs, dict) else None}


def _without(settings: Settings, names: list[str]) -> Settings:
    return {name: value for name, value in settings.items() if name not in names}
