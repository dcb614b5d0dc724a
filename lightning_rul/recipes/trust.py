"""Keeping a checkpoint's settings from running code.

The parser imports what a text names, reads a text as YAML, and loads a text that is a file's name,
wherever an option can take a class. So stored settings may hold only what is listed here.
"""

from pathlib import Path
from typing import Any, get_args

from pytorch_lightning.strategies import StrategyRegistry

from lightning_rul.errors import UserError
from lightning_rul.features.scaling import Scaling
from lightning_rul.model.parts import HOW_TO_TRUST
from lightning_rul.recipes.parts import ALLOWED_PATHS
from lightning_rul.tables.schema import Summary
from lightning_rul.training.network_module import PRECISIONS
from lightning_rul.training.optimising import Interval

# The options of the allowed classes that take text and never a class, so that any text is safe.
DATA_TEXT = (
    *("subset", "root", "table", "test_table", "sensors", "settings"),
    *("unit_column", "time_column", "rul_column", "failed_column", "overhaul_column"),
    *("fold_column", "censored_column", "tag_column", "value_column", "tag_pattern", "resample"),
    *("failures", "overhauls", "events", "attributes"),
    *("event_unit_column", "event_time_column", "event_kind_column", "time_zone"),
    *("failed_when", "running_when", "time_unit", "decimal", "sheet", "encoding"),
)
TEXT_OPTIONS = frozenset(
    [
        *DATA_TEXT,
        # the trainer
        *("devices", "max_time", "val_check_interval"),
        *("deterministic", "gradient_clip_algorithm"),
        # callbacks, optimisers and schedules
        *("monitor", "mode", "duration", "interval", "logging_interval", "log_key_prefix"),
        *("threshold_mode", "anneal_strategy", "scale_mode", "line_search_fn", "adjust_lr_fn"),
    ]
)
# The options whose other words import a class, or an optional package.
WORDS = {
    "steps_per_epoch": {"auto"},
    "scheduler_interval": set(get_args(Interval)),
    "resample_by": set(get_args(Summary)),
    "scaling": set(get_args(Scaling)),
    "accelerator": {"auto", "cpu", "cuda", "gpu"},
    "strategy": {"auto", *(name for name in StrategyRegistry if name.startswith("ddp"))},
    "precision": {*PRECISIONS, "32", "bf16", "16"},
    "profiler": {"simple", "advanced", "pytorch"},
}


def refuse_code(settings: Any, checkpoint: Path, option: str = "") -> None:
    """Refuse `settings`, the value of `option`, unless all that they hold is allowed."""
    if option == "resample_by" and isinstance(settings, dict):  # its keys are a table's columns
        for summary in settings.values():
            refuse_code(summary, checkpoint, option)
    elif isinstance(settings, dict):
        for key, value in settings.items():
            # A key with a dot or a plus would mean more to the parser than it does here.
            if not str(key).replace("_", "").isalnum() or str(key).startswith("_"):
                raise _untrusted(checkpoint, key)
            refuse_code(value, checkpoint, key)
    elif isinstance(settings, list):
        for value in settings:
            refuse_code(value, checkpoint, option)
    elif not _is_allowed(settings, option):
        raise _untrusted(checkpoint, settings)


def _is_allowed(value: Any, option: str) -> bool:
    if not isinstance(value, str):
        return isinstance(value, int | float | None)
    if option in TEXT_OPTIONS:
        return True
    is_listed = value in ALLOWED_PATHS or value in WORDS.get(option, ())
    return is_listed and not Path(value).is_file()


def _untrusted(checkpoint: Path, name: object) -> UserError:
    return UserError(
        f"The config in {checkpoint} names {name}, which is not part of this package. A class or "
        f"function of your own needs trust, because loading it runs its code. {HOW_TO_TRUST}"
    )
