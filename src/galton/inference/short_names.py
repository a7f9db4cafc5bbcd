"""Other ways to write a coefficient's name, and names for the reference levels, whose coefficients are zero."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations, product

from galton.formula.coding import Shape
from galton.formula.encoding import Encoding
from galton.formula.levels import Levels
from galton.formula.syntax import Node, column_names, label

MOST_REORDERED = 4  # variables in an interaction


def short_names(encoding: Encoding, prefixes: Sequence[str], text: str) -> dict[str, set[str]]:
    """Those that `text` may hold, each with the full names that it could mean."""
    found = defaultdict(
        set, {f"{prefix}(Intercept)": {f"{prefix}Intercept"} for prefix in prefixes if encoding.intercept}
    )
    for term in encoding.terms:
        parts = zip(term.variables, term.shapes, term.all_levels, strict=True)
        for cell in product(*(list(_spelt(*part, text)) for part in parts)):
            for prefix, order in product(prefixes, permutations(cell) if len(cell) <= MOST_REORDERED else [cell]):
                lead = prefix + term.prefix
                if order:
                    found[lead + ":".join(short for short, _ in order)].add(lead + ":".join(full for _, full in cell))
    return dict(found)


def _spelt(variable: Node, shape: Shape, whole: bool, text: str) -> Iterator[tuple[str, str]]:
    name = label(variable)
    if not isinstance(shape, Levels):
        yield from ((full, full) for full in [f"{name}[{at + 1}]" for at in range(shape)] or [name])
        return
    columns = list(column_names(variable))
    for level in (level for level in map(str, shape.values) if level in text):
        shorts = [level] * level[:1].isalpha()
        for head in {name, *columns * (len(columns) == 1)}:
            shorts += [f"{head}[{level}]", f"{head}[T.{level}]", f"{head}{level}"]
        full = f"{name}[{level}]" if whole else f"{name}[T.{level}]"
        yield from ((short, full) for short in shorts if short.replace(" ", "") in text.replace(" ", ""))
