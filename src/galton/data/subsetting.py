"""Some of a table's rows, as a table of their own that remembers where they were."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from galton.errors import DataError, FormulaError
from galton.formula.dates import require_dated_columns
from galton.formula.encoding import count
from galton.formula.functions import evaluate, evaluate_numbers, roles
from galton.formula.learning.discovery import kinds_in
from galton.formula.learning.transforms import learn_transforms
from galton.formula.levels import in_order
from galton.formula.names import expression
from galton.formula.syntax import Call, Chain, Node, Unary, children, column_names
from galton.formula.transforms import Transform
from galton.linalg.block import Block
from galton.model.model import Provenance
from galton.present.text import counted, listed
from galton.sources.source import Source
from galton.tables import Chunk, Labels, Origin, Role


@dataclass(frozen=True, eq=False)
class _Picked(Origin):
    parent: Chunk = field(default_factory=lambda: Chunk({}, 0))
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    def locate(self, row: int) -> str:
        return self.parent.locate(self.rows[row])


class _Subset(_Picked):
    """Picked rows whose results line up with the parent's."""


def picked(chunk: Chunk, names: Collection[str], rows: np.ndarray, origin: type[_Picked] = _Picked) -> Chunk:
    columns = {name: chunk.columns[name][rows] for name in names}
    return Chunk(columns, len(rows), 0, origin(chunk.origin.name, None, replace(chunk, columns={}), rows))


def among_input(pair: tuple[Chunk, Block]) -> Block:
    """The block, knowing its rows' places in the input. Rows outside a subset count with the piece that they follow."""
    chunk, block = pair
    if not isinstance(origin := chunk.origin, _Subset):
        return block
    rows, end = origin.rows, chunk.start + chunk.n_rows
    first, last = rows[chunk.start] if chunk.start else 0, rows[end] if end < len(rows) else origin.parent.n_rows
    kept = np.zeros(last - first, bool)
    kept[rows[chunk.start : end] - first] = True if block.kept is None else block.kept
    return replace(block, kept=kept)


def input_rows(chunk: Chunk) -> tuple[np.ndarray, int]:
    """Each row's place in the whole input, and a length that the input has at least."""
    rows = np.arange(chunk.start, chunk.start + chunk.n_rows)
    if not isinstance(origin := chunk.origin, _Subset):
        return rows, chunk.start + chunk.n_rows
    return origin.parent.start + origin.rows[rows], origin.parent.start + origin.parent.n_rows


@dataclass(frozen=True, eq=False)
class Condition:
    """In R's logic of three values: true, false, and NaN for unknown."""

    text: str
    node: Node
    transforms: Mapping[str, Transform] = field(default_factory=dict)

    @staticmethod
    def parse(text: str, columns: Sequence[str]) -> Condition:
        node = expression(text, columns, also=("is.na",))
        if not column_names(node):
            raise FormulaError(f'The subset {text[:80]!r} names no column. Write a condition, such as "age > 40".')
        return Condition(" ".join(text.split()), node)

    @property
    def roles(self) -> list[tuple[str, Role]]:
        return [use for test in _tests(self.node) for use in roles(test)]

    def learnt(self, chunks: Source[Chunk]) -> Condition:
        require_dated_columns(self.node, chunks.reduce(kinds_in, lambda left, right: right | left))
        return replace(self, transforms=learn_transforms(list(_tests(self.node)), chunks))

    def rows_of(self, names: Collection[str], chunk: Chunk) -> Chunk:
        return picked(chunk, names, np.flatnonzero(self._truth(self.node, chunk) == 1), _Subset)

    def described(self, provenance: Provenance, chunks: Source[Chunk]) -> Provenance:
        def tally(chunk: Chunk) -> tuple[int, int, int]:
            truth = self._truth(self.node, chunk)
            return chunk.n_rows, count(truth == 1), count(np.isnan(truth))

        n_rows, n_inside, n_unknown = chunks.reduce(tally)
        if n_rows and not n_inside:
            raise DataError(f"No row meets the subset {self.text}.{self._holdings(next(iter(chunks)))}")
        unknown = f"Whether {counted(n_unknown, 'row')} met the subset is unknown, for missing values. None is in it."
        notes = (*provenance.notes, *[unknown] * bool(n_unknown))
        return replace(provenance, subset=self.text, n_outside=n_rows - n_inside, notes=notes)

    def _holdings(self, chunk: Chunk) -> str:
        columns = ((name, chunk.columns[name]) for name in column_names(self.node))
        levels = ((name, in_order(column.levels)) for name, column in columns if isinstance(column, Labels))
        return "".join(f" {name} holds {listed(list(map(repr, values)))}." for name, values in levels)

    def _truth(self, node: Node, chunk: Chunk) -> np.ndarray:
        match node:
            case Unary(operator="!"):
                return 1 - self._truth(node.operand, chunk)
            case Chain() if (operator := node.rest[0][0]) in ("&", "|"):
                parts, decisive = [self._truth(part, chunk) for part in children(node)], float(operator == "|")
                unknown = np.isnan(reduce(np.add, parts))
                return np.where(np.equal(parts, decisive).any(0), decisive, np.where(unknown, np.nan, 1 - decisive))
            case Call(function="is.na", arguments=(argument,)):
                value = evaluate(argument, chunk, self.transforms)
                return np.broadcast_to(value.missing if isinstance(value, Labels) else np.isnan(value), chunk.n_rows)
        truth = evaluate_numbers(node, chunk, self.transforms)
        if (odd := (truth != 0) & (truth != 1) & ~np.isnan(truth)).any():
            raise DataError(
                f"In the subset, {node} is {truth[odd.argmax()]:g} in {chunk.locate(odd.argmax())}, where it should "
                "be true or false. Compare it with a value, as in age > 40."
            )
        return np.nan_to_num(truth) if isinstance(node, Chain) and node.rest[-1][0] == "%in%" else truth


def _tests(node: Node) -> Iterator[Node]:
    """What the logical operators join."""
    match node:
        case Unary(operator="!") | Chain(rest=(("&" | "|", _), *_)) | Call(function="is.na"):
            yield from (test for child in children(node) for test in _tests(child))
        case _:
            yield node
