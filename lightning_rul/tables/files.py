"""The files that a path stands for: itself, or those in a folder or an archive."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from lightning_rul.errors import UserError, require
from lightning_rul.tables.names import natural
from lightning_rul.tables.walk import walk

EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *EXCEL, *PARQUET)
PACKINGS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
OTHER_ARCHIVES = (".tar", ".tgz", ".7z", ".rar", ".zst")
DAMAGED = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
SAMPLE_BYTES = 4_000_000


class Sample(NamedTuple):
    """The start of a file, unpacked, and about how many bytes it has in all."""

    content: bytes
    size: float


@dataclass(frozen=True)
class File:
    """A file on the disk, or the `member` of a zip archive there. Either may be packed."""

    path: Path
    name: PurePosixPath  # within the folder that was given
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.member} in {self.path}" if self.member else str(self.path)

    @property
    def is_packed(self) -> bool:
        """Whether its content is not on the disk as it is."""
        return bool(self.member) or self.name.suffix.lower() in PACKINGS

    @cached_property
    def suffix(self) -> str:
        """The ending that shows what it holds, once unpacked. Hive gives its files none."""
        if not self.name.suffix and self.path.is_file():
            with self.open() as content:
                return ".parquet" if content.read(4) == b"PAR1" else ""
        return _unpacked(self.name).suffix.lower()

    @property
    def stem(self) -> str:
        """Its `name` without the endings."""
        return without_endings(self.name)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Its content, unpacked."""
        with self._stored() as (stored, _), self._unpack(stored) as content:
            yield content

    def sample(self) -> Sample:
        """Its first lines."""
        with self._stored() as (stored, size), self._unpack(stored) as content:
            start = content.read(SAMPLE_BYTES) + content.readline(SAMPLE_BYTES)
            return Sample(start, size * len(start) / max(stored.tell(), 1))

    def _unpack(self, stored: IO[bytes]) -> IO[bytes]:
        unpack = PACKINGS.get(self.name.suffix.lower())
        return unpack(stored) if unpack else stored

    @contextmanager
    def _stored(self) -> Iterator[tuple[IO[bytes], int]]:
        with ExitStack() as stack, _refusing_damage(self):
            if self.member is None:
                yield stack.enter_context(self.path.open("rb")), self.path.stat().st_size
                return
            archive = stack.enter_context(zipfile.ZipFile(self.path))
            entry = archive.getinfo(self.member)
            require(not entry.flag_bits & 1, f"{self} needs a password. Unpack it first.")
            yield stack.enter_context(archive.open(entry)), entry.file_size


class Listing(NamedTuple):
    """The tables under a path, and the names of the files beside them that are none."""

    files: list[File]
    skipped: list[str]
    is_folder: bool  # or an archive of several


def list_files(path: Path, besides: Collection[Path] = ()) -> Listing:
    """The tables at `path`, in the order of their names. Those `besides` have other uses."""
    require(path.exists(), f"{path} does not exist.")
    if path.is_dir():
        others = {other.resolve() for other in besides}
        found = [
            file
            for each in paths_under(path)
            if each.resolve() not in others
            for file in _in_folder(each, PurePosixPath(each.relative_to(path).as_posix()))
        ]
    else:
        found = _members(path, PurePosixPath()) or [File(path, PurePosixPath(path.name))]
    for file in found:
        require(
            file.suffix not in OTHER_ARCHIVES,
            f"{file} is an archive of a kind that is not read. Unpack it, or use zip or gzip.",
        )
    if len(found) == 1 and not path.is_dir():
        return Listing(found, [], is_folder=False)

    files = [file for file in found if file.suffix in SUFFIXES]
    require(files, f"{path} holds no tables: no file ends in {', '.join(SUFFIXES)}.")
    by_stem: dict[str, File] = {}
    for file in files:
        twin = by_stem.setdefault(file.stem, file)
        require(twin is file, f"{twin} and {file} differ only in their endings. Keep one of them.")
    skipped = [str(file.name) for file in found if file.suffix not in SUFFIXES]
    in_order = [by_stem[stem] for stem in sorted(by_stem, key=natural)]
    return Listing(in_order, skipped, is_folder=path.is_dir() or len(files) > 1)


def paths_under(path: Path) -> list[Path]:
    """The file `path`, or all that are in that folder at any depth and are not hidden."""
    if not path.is_dir():
        return [path]
    return [file for files in walk(path, _is_hidden).files.values() for file in files]


def without_endings(name: PurePosixPath) -> str:
    """`name` without endings such as ".csv" or ".csv.gz"."""
    return str(_unpacked(name).with_suffix(""))


def may_hold_tables(name: str) -> bool:
    """Whether a file in a folder is read, by its ending."""
    return _unpacked(PurePosixPath(name)).suffix.lower() in (*SUFFIXES, ".zip")


def _is_hidden(name: str) -> bool:
    """Office keeps a lock file, "~$name", and Spark has "_SUCCESS" and "_temporary"."""
    return name.startswith((".", "~")) or (name.startswith("_") and not may_hold_tables(name))


def _in_folder(path: Path, name: PurePosixPath) -> list[File]:
    members = _members(path, name.with_suffix("")) if path.suffix.lower() == ".zip" else []
    return members or [File(path, name)]


def _members(path: Path, folder: PurePosixPath) -> list[File]:
    """The files in `path`, as if unpacked into `folder`, if it is a zip archive and no workbook."""
    if path.suffix.lower() != ".zip":
        return []
    with _refusing_damage(path), zipfile.ZipFile(path) as archive:
        entries = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    names = {entry: PurePosixPath(entry.lstrip("/")) for entry in entries}
    names = {entry: name for entry, name in names.items() if not any(map(_is_hidden, name.parts))}
    require(names, f"{path} is an empty archive.")
    # An archive is usually called as the one folder or file in it.
    tops = {name.parts[0] for name in names.values()}
    if len(tops) == 1 and folder.name in (*tops, PurePosixPath(*tops).stem):
        folder = folder.parent
    elif len(tops) == 1 and not folder.name and all(len(n.parts) > 1 for n in names.values()):
        names = {entry: PurePosixPath(*name.parts[1:]) for entry, name in names.items()}
    return [File(path, folder / name, entry) for entry, name in names.items()]


def _unpacked(name: PurePosixPath) -> PurePosixPath:
    return name.with_suffix("") if name.suffix.lower() in PACKINGS else name


@contextmanager
def _refusing_damage(name: object) -> Iterator[None]:
    try:
        yield
    except DAMAGED as error:
        raise UserError(f"{name} is cut short or damaged ({error}). Copy it again.") from error
