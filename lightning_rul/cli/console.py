"""What the commands print. Users' text is never read as markup."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lightning_rul.common.formatting import format_number


def say(*lines: str) -> None:
    """Print `lines` unbroken, so that a command can be copied."""
    Console(markup=False, highlight=False, emoji=False).print("\n".join(lines), soft_wrap=True)


def table(rows: list[list[str]], header: list[str] | None = None) -> None:
    """Print `rows` in columns."""
    grid = Table(*header or [], box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        grid.add_row(*map(Text, row))
    for column in grid.columns:
        column.overflow = "fold"
    Console().print(grid)


def facts(lines: dict[str, str]) -> None:
    """Print each name beside its text."""
    table([[name, text] for name, text in lines.items()])


def scores(title: str, values: dict[str, float]) -> None:
    """Print `values` by tag under `title`."""
    say("", title)
    facts({f"  {tag}": format_number(value) for tag, value in values.items()})
