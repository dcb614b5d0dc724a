"""What it takes to read a checkpoint of an earlier release."""

from typing import Any

from lightning_rul.data.split import TRAINS_ALL
from lightning_rul.fleet.fingerprints import Checksum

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
    added = {"three_states": True, "band": True, "source": source | {"folds": folds}}
    return {"heads": {}} | stored | added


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
