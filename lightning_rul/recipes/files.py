"""Finding a config, the user's or a shipped one, and reading it."""

from pathlib import Path
from typing import Any

import yaml

from lightning_rul.errors import UserError, require

PACKAGE = Path(__file__).parents[1]
# The repository's one copy, which the wheel carries inside the package.
SHIPPED = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """The file `name` in the folder `beside`, or else the shipped config or study of that name."""
    for folder in (beside, SHIPPED, SHIPPED / "studies"):
        path = folder / Path(name).expanduser()
        if path.exists() and not path.is_dir():
            return path
    shipped = ", ".join(sorted(path.name for path in SHIPPED.rglob("*.yaml")))
    raise UserError(
        f"There is no config {name}. Give the path of a YAML file, or one of {shipped}."
    )


class _Loader(yaml.SafeLoader):
    """Refuses a key that comes twice. PyYAML would drop the first without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for key, _ in reversed(node.value):
            if names.count(key.value) > 1:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} comes twice; join them", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def read_config(path: Path) -> dict[str, Any]:
    """The settings in the YAML file `path`."""
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _Loader) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    require(
        isinstance(content, dict), f"{path} must map names to settings, as the shipped configs do."
    )
    return content
