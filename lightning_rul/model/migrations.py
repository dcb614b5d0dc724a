"""What it takes to read a checkpoint of an earlier release."""

from typing import Any

# The import paths that a release stored and that have changed since, with today's.
MOVED_CLASSES = {
    "lightning_rul.data.table.module.FleetDataModule": "lightning_rul.data.fleet.FleetDataModule",
}


def migrate(stored: Any) -> Any:
    """This package's entry of a checkpoint, or a part of it, as today's release would write it."""
    if not isinstance(stored, dict):
        return stored
    migrated = {key: migrate(value) for key, value in stored.items()}
    class_path = migrated.get("class_path")
    if isinstance(class_path, str):
        migrated["class_path"] = MOVED_CLASSES.get(class_path, class_path)
    return migrated
