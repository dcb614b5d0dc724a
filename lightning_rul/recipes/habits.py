"""What `LightningCLI`'s users write, in the terms of this package's parser.

That parser takes the options of one module's class, so the class is found first.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lightning_rul.errors import UserError, require
from lightning_rul.recipes.options import Option
from lightning_rul.recipes.stacking import Rewritten, config_of, settings_in, value_of
from lightning_rul.training.module import DualTaskModule

# Lightning's names for two of the module's options.
MOVED = {"optimizer": "model.optimizer", "lr_scheduler": "model.scheduler"}
# Lightning has a class of this name too, so the parser would not know which is meant.
PLATEAU = "ReduceLROnPlateau"


def module_class(layers: Sequence[Option]) -> type[DualTaskModule]:
    """The last class that `layers` name for the model."""
    named = [settings_in(layer).get("model") for layer in layers]
    path = [DualTaskModule.__name__, *filter(_names_class, named)][-1]
    if path == DualTaskModule.__name__:
        return DualTaskModule
    advice = "Name a subclass of DualTaskModule like mine.MyModule, for mine.py in this folder."
    try:
        cls = resolve_name(str(path))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"--model cannot be {path}: {error}\n  {advice}") from error
    is_module = isinstance(cls, type) and issubclass(cls, DualTaskModule)
    require(is_module, f"--model cannot be {path}.\n  {advice}")
    return cls


def in_own_terms(layers: Sequence[Option]) -> list[Option]:
    """`layers` without the model's class, and with each moved option in its place."""
    rewritten = []
    for layer in layers:
        is_config = layer.name == "config"
        given = config_of(layer) if is_config else {layer.name: value_of(layer)}
        own = _rewrite(given)
        if own == given:
            rewritten.append(layer)
        elif not is_config:
            rewritten += [Option(*item) for item in own.items()]
        elif own:
            rewritten.append(Option("config", Rewritten(own, layer.value)))
    return rewritten


def _names_class(value: Any) -> bool:
    return isinstance(value, str) and not Path(value).is_file()


def _with_full_path(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_full_path(each) for key, each in value.items()}
    return f"torch.optim.lr_scheduler.{PLATEAU}" if value == PLATEAU else value


def _rewrite(settings: Mapping[str, Any]) -> dict[str, Any]:
    own = {}
    for name, value in settings.items():
        value = _with_full_path(value)
        first, dot, rest = str(name).replace("model.init_args", "model", 1).partition(".")
        name = MOVED.get(first, first) + dot + rest
        if name == "model" and isinstance(value, Mapping):
            options = {key: value[key] for key in value if key not in ("class_path", "init_args")}
            own[name] = options | (value.get("init_args") or {})
        elif name != "model.class_path" and not (name == "model" and _names_class(value)):
            own[name] = value
    return own
