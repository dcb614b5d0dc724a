"""What it takes to read a checkpoint of an earlier release."""

from typing import Any

# The import paths that a release stored, with the names that stand for them today.
MOVED_CLASSES = {
    "lightning_rul.data.cmapss.CMAPSSDataModule": "lightning_rul.CMAPSSDataModule",
    "lightning_rul.data.simulated.SimulatedDataModule": "lightning_rul.SimulatedDataModule",
    "lightning_rul.data.table.module.FleetDataModule": "lightning_rul.FleetDataModule",
}
# Callbacks that are gone, and that changed no result.
REMOVED_CALLBACKS = [{"class_path": "lightning_rul.callbacks.KeepMemory"}]


def migrate(stored: Any) -> Any:
    """This package's entry of a checkpoint, or a part of it, as today's release would write it."""
    if not isinstance(stored, dict):
        return stored
    migrated = {key: migrate(value) for key, value in stored.items()}
    class_path = migrated.get("class_path")
    if isinstance(class_path, str):
        migrated["class_path"] = MOVED_CLASSES.get(class_path, class_path)
    callbacks = migrated.get("callbacks")
    if isinstance(callbacks, list):
        migrated["callbacks"] = [each for each in callbacks if each not in REMOVED_CALLBACKS]
    return migrated
