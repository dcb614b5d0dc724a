"""A function as a command. Its parameters and docstring are its `--help`."""

from collections.abc import Callable

from jsonargparse import ArgumentError, auto_cli

from lightning_rul.cli.own_code import allow_own_code
from lightning_rul.errors import UserError
from lightning_rul.recipes.options import read_options


def command(function: Callable[..., None]) -> Callable[[list[str]], None]:
    """`function` as a command that takes its parameters as options."""

    def run(args: list[str]) -> None:
        allow_own_code(read_options(args))
        program = f"lightning-rul {function.__name__}"
        try:
            auto_cli(function, args, as_positional=False, prog=program, exit_on_error=False)
        except ArgumentError as error:
            raise UserError(str(error)) from error

    return run
