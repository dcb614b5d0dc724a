"""The `lightning-rul` program: arguments and dispatch. A command's code is imported only when it runs."""

import argparse
import gc
import os
import sys
from importlib import import_module

from lightning_rul import __version__
from lightning_rul.errors import UserError

COMMANDS = {
    "fit": ("training.fit:main", "train a model"),
    "inspect": ("training.fit:inspect", "show how the data is read, and train nothing"),
    "validate": ("training.evaluate:validate", "score a checkpoint on its validation units"),
    "test": ("training.evaluate:test", "score a checkpoint on the test units"),
    "predict": ("cli.prediction:predict", "write the RUL and health of each unit in a file"),
    "report": (
        "cli.prediction:report",
        "write an HTML page of units by urgency, with the model's errors",
    ),
    "export": ("cli.prediction:export", "write the model as ONNX, from raw readings to RUL"),
    "study": ("cli.study:main", "compare variants over subsets and seeds"),
}
WRONG_PATH = (
    FileNotFoundError,
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
)


def main(args: list[str] | None = None) -> None:
    """Run the command in `args`. A user's mistake exits with status 2 and a message, without a traceback."""
    args = sys.argv[1:] if args is None else args
    parser = argparse.ArgumentParser(
        "lightning-rul",
        description="Predict the remaining useful life (RUL) and health state of machines.",
        epilog="Start with: lightning-rul fit --config demo.yaml. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    for name, (_, purpose) in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(args[:1]).command
    module, function = COMMANDS[command][0].split(":")
    gc.disable()  # importing torch makes a million lasting objects, and searching them for garbage takes seconds
    run = getattr(import_module(f"lightning_rul.{module}"), function)
    gc.freeze()
    gc.enable()
    if os.getcwd() not in sys.path:  # for a user's own schedule or backbone in the working folder
        sys.path.append(os.getcwd())
    try:
        run(args[1:])
    except UserError as error:
        parser.exit(2, f"lightning-rul {command}: {error}\n")
    except OSError as error:
        parser.exit(
            2 if isinstance(error, WRONG_PATH) else 1, f"lightning-rul {command}: {error}\n"
        )
