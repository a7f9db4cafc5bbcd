"""Matching the names in a formula or an option to a table's columns."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property

from galton.errors import FormulaError
from galton.formula.parser import parse_expression, with_backticks
from galton.formula.syntax import (
    Constant,
    Name,
    Node,
    column_names,
    replace_names,
)
from galton.formula.vocabulary import require_known_functions

_LONGEST_TYPED = 10_000  # characters; a longer formula was written by a program, which can quote names


def expression(text: str, columns: Sequence[str], also: Sequence[str] = ()) -> Node:
    """An option's column or expression. `also` are functions that it may use besides a formula's."""
    return Names(columns, also).option(text)


class Spellings:
    """The columns that a name could mean, when none is spelled exactly so."""

    def __init__(self, columns: Iterable[str]) -> None:
        self.folded: dict[str, list[str]] = defaultdict(list)
        for column in columns:
            self.folded[column.strip().casefold()].append(column)

    def __getitem__(self, name: str) -> list[str]:
        return self.folded.get(name.strip().casefold(), [])


def unknown_column(name: str, columns: Sequence[str]) -> str:
    close = get_close_matches(name[:100], [column[:100] for column in columns[:5000]], 1)
    listed = ", ".join(map(repr, columns[:12])) + (f" and {len(columns) - 12:,} more" if len(columns) > 12 else "")
    hint = f" Did you mean {Name(close[0])}?" if close else ""
    return f"There is no column {name[:100]!r}.{hint} The columns are {listed}."


class Names:
    def __init__(self, columns: Sequence[str], also: Sequence[str] = ()) -> None:
        self.columns, self.exact, self.also = columns, set(columns), also

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.columns)

    def find(self, name: Name) -> Node:
        if name.name in self.exact:
            return name
        matches = self.spellings[name.name]
        if not matches and name.name == "pi":
            return Constant(math.pi)
        if len(matches) > 1:
            raise FormulaError(f"{name} could mean {' or '.join(map(repr, matches))}. Spell it as the data does.")
        if not matches:
            raise FormulaError(unknown_column(name.name, self.columns))
        return Name(matches[0])

    def option(self, text: str) -> Node:
        """An option names a column as it is, without backticks, or is an expression."""
        if text in self.exact or self.spellings[text]:
            return self.find(Name(text))
        return self.resolve(text, one_expression)[0]

    def resolve(self, text: str, parse: Callable[[str], Sequence[Node]]) -> list[Node]:
        """Text that has no meaning as it stands may name columns such as weight (kg) without their backticks."""
        try:
            return self._matched(parse(text))
        except FormulaError:
            if len(text) > _LONGEST_TYPED:
                raise
            quoted = with_backticks(text, {name for name in self.columns if self._needs_backticks(name)})
            if quoted == text:
                raise
        return self._matched(parse(quoted))

    def _matched(self, nodes: Sequence[Node]) -> list[Node]:
        for node in nodes:
            require_known_functions(node, self.also)
        return [replace_names(node, self.find) for node in nodes]

    def _needs_backticks(self, name: str) -> bool:
        """Not so a column called a-b beside the columns a and b, where the text keeps its usual meaning."""
        if name.isidentifier() or "~" in name or not any(map(str.isalpha, name)):
            return False
        try:
            node = parse_expression(name)
            require_known_functions(node)
        except FormulaError:
            return True
        return not all(part in self.exact or self.spellings[part] for part in column_names(node))


def one_expression(text: str) -> list[Node]:
    return [parse_expression(text)]
