"""A condition on a table's columns, such as 'edge_a > 100 or status == "broken"'.

It is never run as code or as a query. Only its "and", "or" and brackets go to Python's parser.
"""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from lightning_rul.errors import UserError
from lightning_rul.tables import names
from lightning_rul.tables.values import to_categories, to_numbers

COMPARISON = re.compile(
    r"""(?P<opens>[(\s]*)
    (?P<column>`[^`]+`|(?:[(\[][^()\[\]]*[<>=!][^()\[\]]*[)\]]|[^<>=!])+?)
    \s*(?P<operator>[<>=!]=|[<>=])\s*
    (?:(?P<number>[-+]?\d*\.?\d+(?:e[-+]?\d+)?)(?![^\s)])|(?P<text>"[^"]*"|'[^']*'|[^\s()"'<>=]+))
    (?P<closes>[)\s]*)(?:(?P<join>and|or)\b|$)""",
    re.VERBOSE | re.IGNORECASE,
)
UNKNOWN = 0.5  # between false and true, so that "and" is the least and "or" the greatest

Value = TypeVar("Value")


class Comparison(NamedTuple):
    """One column against a number or a text."""

    column: str
    operator: str
    value: float | str

    def __str__(self) -> str:
        if isinstance(self.value, str):
            value = f"'{self.value}'" if '"' in self.value else f'"{self.value}"'
        else:
            value = f"{self.value:.15g}"
        is_plain = re.fullmatch(r"\w[^<>=!]*", self.column)
        return f"{self.column if is_plain else f'`{self.column}`'} {self.operator} {value}"

    @property
    def is_limit(self) -> bool:
        """Whether it is about being above or below, and not about being equal."""
        return self.operator not in ("==", "!=")

    def readings(self, table: pd.DataFrame) -> np.ndarray:
        """The numbers in its column."""
        return to_numbers(table[names.need(self.column, table.columns)], table.attrs["decimal"])

    def margin(self, readings: np.ndarray) -> np.ndarray:
        """How far each of the `readings` still is from the limit; negative beyond it."""
        excess = readings - float(self.value)
        return excess if "<" in self.operator else -excess

    def is_met(self, margin: np.ndarray) -> np.ndarray:
        """Whether a limit is reached at each `margin`."""
        return margin <= 0 if "=" in self.operator else margin < 0

    def truth(self, table: pd.DataFrame) -> np.ndarray:
        """1 in the rows where it holds, 0 where it does not, and `UNKNOWN` at an empty cell."""
        column = table[names.need(self.column, table.columns)]
        # A column of codes like "007" has been read as numbers.
        is_number = pd.api.types.is_numeric_dtype(column) and str(self.value).isdecimal()
        if isinstance(self.value, str) and not is_number:
            cells = to_categories(column).to_numpy()
            value: object = to_categories(pd.Series([self.value])).iloc[0]
        else:
            cells = self.readings(table)
            value = float(self.value)
        if self.is_limit:
            holds = self.is_met(self.margin(cells))
        else:
            holds = (cells == value) == (self.operator == "==")
        return np.where(pd.isna(cells), UNKNOWN, holds)


@dataclass(frozen=True)
class Condition:
    """Comparisons, and how they are joined."""

    comparisons: list[Comparison]
    pattern: str  # with {} for each of them

    @classmethod
    def parse(cls, text: str, option: str = "failed_when") -> "Condition":
        """The condition in `text`, which was given as `option`."""
        mistake = UserError(
            f"data.{option} must be like 'capacity < 1.4' or "
            f"'(a > 100 and b >= 20) or status == \"broken\"', not {text!r}."
        )
        comparisons = []
        pattern = ""
        position = 0
        while match := COMPARISON.match(text, position):
            operator = "==" if match["operator"] == "=" else match["operator"]
            value = float(match["number"]) if match["number"] else _unquoted(match["text"])
            comparisons.append(Comparison(_unquoted(match["column"]), operator, value))
            if isinstance(value, str) and comparisons[-1].is_limit:
                raise mistake
            brackets = ["".join(match[side].split()) for side in ("opens", "closes")]
            pattern += "{}".join(brackets) + (f" {match['join'].lower()} " if match["join"] else "")
            position = match.end()
        condition = cls(comparisons, pattern)
        try:
            condition._tree()
        except (SyntaxError, RecursionError) as error:
            raise mistake from error
        if position < len(text):
            raise mistake
        return condition

    def __str__(self) -> str:
        return self.pattern.format(*self.comparisons)

    def combine(
        self,
        values: list[Value],
        all_of: Callable[[list[Value]], Value],
        any_of: Callable[[list[Value]], Value],
    ) -> Value:
        """Join the `values`, one for each comparison, as the comparisons are joined."""

        def value_of(node: ast.expr) -> Value:
            if isinstance(node, ast.BoolOp):
                join = all_of if isinstance(node.op, ast.And) else any_of
                return join([value_of(each) for each in node.values])
            return values[ast.literal_eval(node)]

        return value_of(self._tree())

    def truth(self, table: pd.DataFrame) -> np.ndarray:
        """1 in the rows where it holds, 0 where not, and NaN where empty cells leave that open."""
        truths = [comparison.truth(table) for comparison in self.comparisons]
        truth = self.combine(truths, partial(np.min, axis=0), partial(np.max, axis=0))
        return np.where(truth == UNKNOWN, np.nan, truth)

    def _tree(self) -> ast.expr:
        return ast.parse(self.pattern.format(*range(len(self.comparisons))), mode="eval").body


def comparisons_in(text: str | None) -> list[Comparison]:
    """Those of the condition `text`, if there is one."""
    return Condition.parse(text).comparisons if text else []


def _unquoted(text: str) -> str:
    return text[1:-1] if text[0] == text[-1] and text[0] in "\"'`" and len(text) > 1 else text
