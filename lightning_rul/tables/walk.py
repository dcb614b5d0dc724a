"""All that is in a folder, at any depth."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lightning_rul.tables.names import natural


@dataclass
class Tree:
    """Each folder's files in natural order, and what was passed over."""

    files: dict[Path, list[Path]] = field(default_factory=dict)
    hidden: list[Path] = field(default_factory=list)
    second_ways: list[Path] = field(default_factory=list)  # links to a folder that is there already


def walk(root: Path, is_hidden: Callable[[str], bool]) -> Tree:
    """What is in `root`. Links are followed, but each folder comes only once."""
    tree = Tree()
    seen = set()
    waiting = [root]
    links: list[Path] = []  # They go last, so that "latest" does not take its folder's place.
    while waiting or links:
        folder = (waiting or links).pop()
        if folder.resolve() in seen:
            tree.second_ways.append(folder)
            continue
        seen.add(folder.resolve())
        entries = sorted(folder.iterdir(), key=lambda path: natural(path.name))
        tree.hidden += [path for path in entries if is_hidden(path.name)]
        visible = [path for path in entries if not is_hidden(path.name)]
        for path in filter(Path.is_dir, reversed(visible)):
            (links if path.is_symlink() else waiting).append(path)
        tree.files[folder] = [path for path in visible if not path.is_dir()]
    return tree
