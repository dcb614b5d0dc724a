"""A name for all that a run's result depends on, so that no change finds an old result."""

import copy
import hashlib
import json
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.recipes.files import PACKAGE
from lightning_rul.recipes.recipe import Parts


def fingerprint(
    config: dict[str, Any], parts: Parts, rival: str | None = None, test_on: Sequence[str] = ()
) -> str:
    """A hash of the settings but for the seed and locations, of the data, and of the code."""
    config = copy.deepcopy(config)
    del config["seed_everything"]
    del config["trainer"]["default_root_dir"]
    config["data"].get("init_args", {}).pop("root", None)
    if rival:  # it reads none of the network's settings
        config = {"data": config["data"], "model": rival}

    parts.data.prepare_data()
    files = [*parts.data.files(), *PACKAGE.rglob("*.py"), *_source_files(config)]
    if parts.model.pretrained:
        files.append(Checkpoint.read(parts.model.pretrained).path)
    contents = {
        (path.name, _hash(path, path.stat().st_mtime_ns)) for path in files if path.is_file()
    }
    everything = json.dumps([config, sorted(contents), test_on], sort_keys=True)
    return hashlib.sha256(everything.encode()).hexdigest()[:12]


def _source_files(settings: Any) -> Iterator[Path]:
    """The files that define what `settings` name by import path. The parser has imported them."""
    if isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from _source_files(value)
    elif isinstance(settings, str):
        module, _, name = settings.rpartition(".")
        named = getattr(sys.modules.get(module), name, None)
        home = sys.modules.get(getattr(named, "__module__", module))
        if file := getattr(home, "__file__", None):
            yield Path(file)


@cache
def _hash(path: Path, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
