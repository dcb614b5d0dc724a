"""DuckDB, which reads text files and reduces what does not fit in memory.

Users' text never enters a query. Columns go by their positions, and values come as tables.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
import pyarrow as pa

from lightning_rul.errors import UserError
from lightning_rul.tables.files import File

if TYPE_CHECKING:
    import duckdb

Relation: TypeAlias = "duckdb.DuckDBPyRelation"
MEMORY = "1500MB"  # beyond which the engine works on the disk


class Engine(ExitStack):
    """A connection and a scratch folder. Each is made on first use, and gone after the `with`."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = count()

    @cached_property
    def scratch(self) -> Path:
        """A folder that only this user can read."""
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lightning-rul-")))

    @cached_property
    def connection(self) -> "duckdb.DuckDBPyConnection":
        """It fetches no extensions, and takes a time without a zone for UTC."""
        import duckdb

        settings: dict[str, Any] = {
            "memory_limit": MEMORY,
            "temp_directory": str(self.scratch / "spill"),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        self.enter_context(_as_user_error(duckdb.Error))
        connection = self.enter_context(duckdb.connect(config=settings))
        return connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")

    def sql(self, query: str, **tables: "Relation | pd.DataFrame") -> Relation:
        """The lazy result of `query`, in which `{name}` stands for each of the `tables`."""
        return self.connection.sql(query.format(**{k: self.view(v) for k, v in tables.items()}))

    def table(self, frame: pd.DataFrame) -> Relation:
        """The cells of `frame`, whose columns each have one type."""
        return self.connection.from_arrow(pa.Table.from_pandas(frame, preserve_index=False))

    def view(self, table: "Relation | pd.DataFrame") -> str:
        """A name by which queries can read `table`."""
        name = f"view_{next(self._numbers)}"
        self.connection.register(
            name, self.table(table) if isinstance(table, pd.DataFrame) else table
        )
        return name

    def stored(self, relation: Relation) -> Relation:
        """The rows of `relation`, worked out now and only once."""
        name = f"table_{next(self._numbers)}"
        relation.create(name)
        return self.connection.table(name)

    def new_path(self) -> Path:
        """A place for a scratch file."""
        return self.scratch / str(next(self._numbers))

    def unpacked(self, file: File) -> Path:
        """Where the content of `file` is on the disk, for a reader that jumps about in it."""
        if not file.is_packed:
            return file.path
        path = self.new_path()
        with file.open() as content, path.open("wb") as copy:
            shutil.copyfileobj(content, copy)
        return path


@contextmanager
def _as_user_error(kind: type[Exception]) -> Iterator[None]:
    """A file may be damaged beyond its start, or the disk may fill up."""
    try:
        yield
    except kind as error:
        raise UserError(f"The table cannot be read: {str(error).splitlines()[0]}") from error
