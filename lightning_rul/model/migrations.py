"""What it takes to read a checkpoint of an earlier release."""

from typing import Any

from lightning_rul.data.split import TRAINS_ALL
from lightning_rul.fleet.fingerprints import Checksum
from lightning_rul.model.arguments import OF_TRAINING, as_part
from lightning_rul.tables.condition import comparisons_in

# The import paths that a release stored, with the names that stand for them today.
MOVED_CLASSES = {
    "lightning_rul.data.cmapss.CMAPSSDataModule": "lightning_rul.CMAPSSDataModule",
    "lightning_rul.data.simulated.SimulatedDataModule": "lightning_rul.SimulatedDataModule",
    "lightning_rul.data.table.module.FleetDataModule": "lightning_rul.FleetDataModule",
}
# Callbacks that are gone, and that changed no result.
REMOVED_CALLBACKS = [{"class_path": "lightning_rul.callbacks.KeepMemory"}]


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """This package's entry of a checkpoint, as today's release would write it."""
    if stored["format"] == 1:
        stored = _from_format_1(stored)
    return _with_todays_names(stored)


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """One network with three health states and a band. Without spans, its history counts rows."""
    source = stored["source"]
    folds = [TRAINS_ALL] * (len(source["training"]) // len(Checksum))
    schema = dict(source["schema"])
    margin = schema.pop("new_margin")  # of the one limit that a condition could have
    limits = comparisons_in(schema["failed_when"])
    schema["new_margins"] = {str(limit): margin for limit in limits if margin}
    source = source | {"folds": folds, "schema": schema}
    added = {"three_states": True, "band": True, "source": source}
    arguments = {}
    if config := stored["config"]:  # every schedule counted steps
        model = config["model"] | {"scheduler_interval": "step"}
        added["config"] = config | {"model": model}
        arguments = _arguments_in(model)
    added["module"] = {"name": "DualTaskModule", "arguments": arguments, "scores": {}}
    return {"heads": {}} | stored | added


def _arguments_in(model: dict[str, Any]) -> dict[str, Any]:
    """The arguments of training, from the `model` section of a config."""
    arguments = {name: as_part(model[name]) for name in OF_TRAINING}
    arguments["rule"] = {
        "class_path": "lightning_rul.metrics.MaintenanceRule",
        "init_args": model["rule"],
    }
    plain = ("weight_average", "diagnostics", "scheduler_interval")
    return arguments | {name: model[name] for name in plain}


def _with_todays_names(stored: Any) -> Any:
    if not isinstance(stored, dict):
        return stored
    migrated = {key: _with_todays_names(value) for key, value in stored.items()}
    class_path = migrated.get("class_path")
    if isinstance(class_path, str):
        migrated["class_path"] = MOVED_CLASSES.get(class_path, class_path)
    callbacks = migrated.get("callbacks")
    if isinstance(callbacks, list):
        migrated["callbacks"] = [each for each in callbacks if each not in REMOVED_CALLBACKS]
    return migrated
