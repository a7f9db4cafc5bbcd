"""The rows that an average runs over: as they were, within groups, or with some columns set to chosen values."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from galton.errors import DataError
from galton.formula.encoding import GROUP_EFFECTS, Encoding, Rows, total_offset
from galton.formula.functions import evaluate, evaluate_numbers
from galton.formula.levels import Levels, as_labels
from galton.formula.syntax import Name, Node, column_names, label
from galton.formula.vocabulary import unwrapped
from galton.inference.mean_function import MeanFunction, Predictions
from galton.inference.random_sums import Part, RandomSums, with_parts
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.sources.source import Source
from galton.tables.columns import Chunk, Column, Labels, Level, Numbers

Pairs = Source[tuple[Chunk, Block]]


@dataclass(frozen=True)
class Axis:
    """A column, and the values that it takes in turn. With no column, they are all those of a factor or a test."""

    name: str
    column: str | None
    variable: Node  # whose values these are
    values: tuple[Level, ...]
    shown: tuple[Level, ...] = ()  # where users know the values in another form, as with dates

    @property
    def labels(self) -> tuple[Level, ...]:
        return self.shown or self.values

    def filled(self, codes: np.ndarray) -> Column:
        if any(isinstance(value, str) for value in self.values):
            return Labels(codes, self.values)
        return Numbers(np.array(self.values, float)[codes])


Settings = Mapping[Axis, int | np.ndarray]  # which of its values each axis takes, in all the rows or in each


def random_keys(encoding: Encoding, columns: Sequence[str]) -> list[str]:
    """Those that name the groups of random effects, and are in no fixed term."""
    keys = {name for each in encoding.formula.groupings if each.random for key in each.by for name in column_names(key)}
    return [name for name in columns if name in keys and name not in encoding.inputs]


def require_settable(encoding: Encoding, columns: Sequence[str]) -> None:
    for name in random_keys(encoding, columns):
        raise DataError(f'{name} has random effects, so each row keeps its own. Group by it: by="{name}", over="rows".')
    for name in encoding.formula.absorbed_among(columns):
        raise DataError(
            f"{name} is absorbed, so each row keeps its own. Rows can be grouped by it, with by. To set it or compare "
            f"its levels, write C({name}) before the |."
        )


def set_rows(rows: Rows, settings: Settings) -> Rows:
    """Evaluates only the variables that change, and any that `rows` lacks."""
    encoding, chunk = rows.encoding, rows.chunk
    codes = {axis: np.full(chunk.n_rows, code, np.int32) for axis, code in settings.items()}
    columns = {axis.column: axis.filled(codes[axis]) for axis in codes if axis.column is not None}
    direct = {axis.variable: codes[axis] for axis in codes if axis.column is None}
    chunk = with_parts(rows, partial(_set_part, settings))
    chunk, values, offset = replace(chunk, columns=chunk.columns | columns), rows.values | direct, rows.all_offsets

    def checked(node: Node, value: np.ndarray, is_factor: bool = False) -> np.ndarray:
        if not (rows.kept(value) >= 0 if is_factor else np.isfinite(rows.kept(value))).all():
            used = (axis for axis in codes if axis.column in column_names(node))
            given = " and ".join(f"{axis.name} to {axis.labels[codes[axis][0]]!r}" for axis in used) or "the means"
            outcome = "a level that the model never saw" if is_factor else "no finite value"
            raise DataError(f"Setting {given} gives {label(node)} {outcome}.")
        return value

    for variable, shape in encoding.shapes.items():
        if variable not in values or (variable not in direct and columns.keys() & column_names(variable)):
            value = evaluate(variable, chunk, encoding.transforms)
            is_factor = isinstance(shape, Levels)
            coded = shape.codes(as_labels(value)) if isinstance(shape, Levels) else value
            values[variable] = checked(variable, coded, is_factor)
    offsets = encoding.formula.offsets
    if any(columns.keys() & column_names(node) for node in offsets):
        parts = [checked(node, evaluate_numbers(node, chunk, encoding.transforms)) for node in offsets]
        offset = total_offset(parts, chunk)
    elif isinstance(sums := chunk.columns.get(GROUP_EFFECTS), RandomSums) and offset is not None:
        offset = offset + (sums.values - rows.chunk.columns[GROUP_EFFECTS].values)  # type: ignore[union-attr]
    return replace(rows, chunk=chunk, values=values, all_offsets=offset)


def _set_part(settings: Settings, part: Part) -> Part:
    """A random term may read a factor's column in another way than the fixed terms do."""
    encoding, own = part.rows.encoding, {}
    for axis, code in settings.items():
        if axis.column is None and axis.variable not in encoding.shapes:
            axis = replace(axis, column=inner.name if isinstance(inner := unwrapped(axis.variable), Name) else None)
        if axis.column in encoding.inputs or axis.variable in encoding.shapes:
            own[axis] = code
    return part.at(set_rows(part.rows, own)) if own else part


@dataclass(frozen=True, eq=False)
class Population:
    """One block of it. Its variables are evaluated only if they are needed."""

    weights: np.ndarray
    evaluate: Callable[[], Rows]
    block: Block | None = None  # if its design still holds
    chunk: Chunk | None = None  # which made that

    @staticmethod
    def of(encoding: Encoding, chunk: Chunk, block: Block) -> Population:
        return Population(block.weighted(np.ones(len(block))), partial(encoding.rows, chunk, block.kept), block, chunk)

    @cached_property
    def rows(self) -> Rows:
        return self.evaluate()

    def rows_of(self, part: Encoding) -> Rows:
        if self.block is None or self.chunk is None or "rows" in vars(self):
            return replace(self.rows, encoding=part)
        return part.rows(self.chunk, self.block.kept)

    @property
    def design(self) -> Design:
        return self.rows.design() if self.block is None else self.block.design

    @property
    def offset(self) -> np.ndarray | None:
        return self.rows.offset if self.block is None else self.block.offset

    def predicted(self, function: MeanFunction) -> Predictions:
        at = function.at(self.design, self.offset)
        if function.by_level is None:
            return at
        return replace(at, by_level=function.by_level(self.rows.chunk, self.rows.complete))

    def setting(self, settings: Settings) -> Population:
        return Population(self.weights, partial(set_rows, self.rows, settings)) if settings else self


def each_setting(axes: Sequence[Axis]) -> Iterator[dict[Axis, int]]:
    """The last axis varies fastest."""
    return (dict(zip(axes, codes, strict=True)) for codes in product(*(range(len(axis.values)) for axis in axes)))


def n_settings(axes: Sequence[Axis]) -> int:
    return math.prod(len(axis.values) for axis in axes)


def cells_of(encoding: Encoding, axes: Sequence[Axis], chunk: Chunk, block: Block) -> np.ndarray:
    """Which setting each row has of itself."""
    cells = np.zeros(len(block), np.int64)
    for axis in axes:
        codes = Levels(axis.values).codes(as_labels(evaluate(axis.variable, chunk, encoding.transforms)))
        cells = cells * len(axis.values) + (codes if block.kept is None else codes[block.kept])
    return cells


@dataclass(frozen=True, eq=False)
class Scenarios:
    """The rows of each group in `by`, at each setting in `at`."""

    encoding: Encoding
    by: tuple[Axis, ...] = ()
    at: tuple[Axis, ...] = ()
    cells: tuple[int, ...] = (0,)  # the groups that have rows

    def __post_init__(self) -> None:
        for axis in self.at:
            require_settable(self.encoding, [axis.column] if axis.column else column_names(axis.variable))

    def __len__(self) -> int:
        return len(self.cells) * n_settings(self.at)

    @property
    def labels(self) -> list[tuple[str, list[Level]]]:
        axes, count = (*self.by, *self.at), n_settings(self.at)
        places = np.add.outer(np.array(self.cells) * count, np.arange(count)).ravel()
        codes = np.unravel_index(places, [len(axis.values) for axis in axes]) if axes else ()
        return [(axis.name, [axis.labels[code] for code in own]) for axis, own in zip(axes, codes, strict=True)]

    def populations(self, chunk: Chunk, block: Block) -> Iterator[Population]:
        for group in self._groups(chunk, block):
            yield from map(Population.of(self.encoding, *group).setting, each_setting(self.at))

    def _groups(self, chunk: Chunk, block: Block) -> Iterator[tuple[Chunk, Block]]:
        if not self.by:
            yield chunk, block
            return
        cells = cells_of(self.encoding, self.by, chunk, block)
        places = np.arange(len(block)) if block.kept is None else np.flatnonzero(block.kept)
        for cell in self.cells:
            rows = np.flatnonzero(cells == cell)
            columns = {name: column[places[rows]] for name, column in chunk.columns.items()}
            yield Chunk(columns, len(rows)), block[rows]
