"""A name for all that a run's result depends on, so that a changed setting never finds an old result."""

import hashlib
import json
import sys
from functools import cache
from pathlib import Path

import yaml

from lightning_rul.model.checkpoint import Checkpoint
from lightning_rul.recipes.files import PACKAGE
from lightning_rul.training.arguments import RunCLI
from lightning_rul.training.stored_config import texts


def fingerprint(cli: RunCLI) -> str:
    """A hash of every setting but the seed and locations, of the data, and of this package's and the user's code."""
    config = yaml.safe_load(cli.dump())
    del config["seed_everything"], config["trainer"]["default_root_dir"]
    config["data"]["init_args"].pop("root", None)
    cli.datamodule.prepare_data()
    files = [
        *cli.datamodule.files(),
        *PACKAGE.rglob("*.py"),
        *filter(None, map(_source, texts(config))),
    ]
    if cli.model.pretrained:
        files.append(Checkpoint.read(cli.model.pretrained).path)
    contents = sorted(
        {(path.name, _hash(path, path.stat().st_mtime_ns)) for path in files if path.is_file()}
    )
    return hashlib.sha256(json.dumps([config, contents], sort_keys=True).encode()).hexdigest()[:12]


def _source(text: str) -> Path | None:
    """The file that defines `text`, if that is the import path of something which the parser has imported."""
    module, _, name = text.rpartition(".")
    home = getattr(getattr(sys.modules.get(module), name, None), "__module__", module)
    file = getattr(sys.modules.get(home), "__file__", None)
    return Path(file) if file else None


@cache
def _hash(path: Path, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
