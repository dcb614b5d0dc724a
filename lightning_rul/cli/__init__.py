"""The `lightning-rul` program. A command's code is imported only when it runs."""

import argparse
import io
import sys
from importlib import import_module
from typing import NamedTuple

from lightning_rul import __version__
from lightning_rul.errors import UserError


class Command(NamedTuple):
    """The module here that has the command's function, and a line for `--help`."""

    module: str
    purpose: str


COMMANDS = {
    "fit": Command("training", "train a model"),
    "inspect": Command("training", "show how the data is read, and train nothing"),
    "validate": Command("evaluation", "score a checkpoint on its validation units"),
    "test": Command("evaluation", "score a checkpoint on the test units"),
    "predict": Command("prediction", "write the RUL and health of each unit in a file"),
    "report": Command("prediction", "write an HTML page of units by urgency, with their errors"),
    "export": Command("prediction", "write the model as ONNX, from raw readings to RUL"),
    "features": Command("features", "turn folders of raw vibration snapshots into a table"),
    "study": Command("study", "compare variants over subsets and seeds"),
}
WRONG_PATH = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def main(args: list[str] | None = None) -> None:
    """Run the command in `args`. A user's mistake ends with status 2 and a message."""
    args = sys.argv[1:] if args is None else args
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Users' names may not fit its encoding, such as cp1252. Standard error does this already.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        "lightning-rul",
        description="Predict the remaining useful life (RUL) and health state of machines.",
        epilog="Start with: lightning-rul fit --config demo.yaml. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    for name, command in COMMANDS.items():
        commands.add_parser(name, help=command.purpose)
    name = parser.parse_args(args[:1]).command
    run = getattr(import_module(f"{__name__}.{COMMANDS[name].module}"), name)
    try:
        run(args[1:])
    except UserError as error:
        parser.exit(2, f"lightning-rul {name}: {error}\n")
    except OSError as error:
        parser.exit(2 if isinstance(error, WRONG_PATH) else 1, f"lightning-rul {name}: {error}\n")
