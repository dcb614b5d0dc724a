"""What was skipped or looks wrong, gathered for the user."""

from collections import defaultdict
from collections.abc import Iterable

EXAMPLES = 5


class Notes:
    """For each remark, the files, columns or units that it is about."""

    def __init__(self) -> None:
        self.subjects: dict[str, list[str]] = defaultdict(list)

    def add(self, remark: str, subjects: Iterable[object]) -> None:
        """Record that `remark` holds for `subjects`, if there are any."""
        for subject in subjects:
            self.subjects[remark].append(str(subject))

    def include(self, other: "Notes") -> None:
        """Add all that `other` holds."""
        for remark, subjects in other.subjects.items():
            self.add(remark, subjects)

    def lines(self) -> list[str]:
        """A line for each remark."""
        return [f"{remark}: {some_of(subjects)}" for remark, subjects in self.subjects.items()]


def some_of(subjects: list[str]) -> str:
    """All of a few `subjects`, or the first of many and how many follow."""
    if len(subjects) <= EXAMPLES:
        return ", ".join(subjects)
    return f"{subjects[0]} and {len(subjects) - 1:,} more"
