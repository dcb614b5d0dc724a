"""The configs that ship with the package."""

from pathlib import Path

from lightning_rul.errors import UserError

_PACKAGE = Path(__file__).parent
# The repository's one copy, which the wheel carries inside the package.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """The file `name`, relative to the folder `beside`, or else the shipped config or study of that name."""
    for folder in (beside, SHIPPED, SHIPPED / "studies"):
        if (path := folder / Path(name).expanduser()).exists() and not path.is_dir():
            return path
    shipped = ", ".join(sorted(path.name for path in SHIPPED.rglob("*.yaml")))
    raise UserError(f"There is no config {name}. Give the path of a YAML file, or one of {shipped}.")


def resolve_configs(args: list[str]) -> list[str]:
    """`args` with the name after each `--config` replaced by its file."""
    args = [part for arg in args for part in (arg.split("=", 1) if arg.startswith("--config=") else [arg])]
    previous = ["", *args]
    return [
        str(find_config(arg)) if flag in ("--config", "-c") else arg for flag, arg in zip(previous, args, strict=False)
    ]
