"""Options: what a command line and a study both say about a run."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from lightning_rul.errors import UserError

SHORT_NAMES = {"-c": "config", "-h": "help"}


class Option(NamedTuple):
    """A dotted name without dashes, such as `model.lam_hs`, and its value as text or as data."""

    name: str
    value: Any

    @property
    def is_on(self) -> bool:
        """Whether it is a switch that is set, in any of YAML's spellings."""
        return str(self.value).lower() in ("true", "yes", "on")

    @property
    def only_prints(self) -> bool:
        """Whether it asks for a text in place of a run. Only such an option needs no value."""
        return self.name in ("help", "print_config") or self.name.endswith(".help")


def read_options(args: Sequence[str]) -> list[Option]:
    """The options in a command's `args`, each written as `--name value` or `--name=value`."""
    remaining = deque(args)
    options = []
    while remaining:
        argument = remaining.popleft()
        if not _is_name(argument):
            raise UserError(
                f"{argument} follows no option. Each value has one before it, as in "
                "--data.table FILE or --input FILE. A list goes in quotes: '[a, b]'."
            )
        flag, equals, value = argument.partition("=")
        option = Option(SHORT_NAMES.get(flag, flag.removeprefix("--")), value if equals else None)
        if not equals and remaining and not _is_name(remaining[0]):
            option = option._replace(value=remaining.popleft())
        if option.value is None and not option.only_prints:
            raise UserError(f"{flag} needs a value. A switch takes true or false.")
        options.append(option)
    return options


def _is_name(argument: str) -> bool:
    return argument.startswith("--") or argument.partition("=")[0] in SHORT_NAMES
