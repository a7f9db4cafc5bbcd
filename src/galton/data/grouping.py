"""A table's rows in groups, by the values of some columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from galton.errors import FormulaError
from galton.formula.functions import evaluate, is_test
from galton.formula.levels import as_labels, in_order
from galton.formula.syntax import Name, Node
from galton.formula.transforms import Transform
from galton.tables import Chunk, Labels, Numbers
from galton.tables.columns import plain_level

Key = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Groups:
    """In the order of their keys. A row with a missing value in its key is in none."""

    keys: list[Key]
    order: np.ndarray | None  # the rows, group by group; None if they come so
    starts: np.ndarray  # of each group in that order, and then the end

    @staticmethod
    def of(nodes: Sequence[Node], chunk: Chunk, transforms: Mapping[str, Transform]) -> Groups:
        ways = [_coded(node, chunk, transforms) for node in nodes]
        codes, n_codes = ways[0][0], len(ways[0][1])
        for more, values in ways[1:]:
            crossed = np.where((codes < 0) | (more < 0), np.nan, codes * float(len(values)) + more)
            codes, n_codes = (labels := as_labels(crossed)).codes, len(labels.levels)
        codes, order = codes.astype(np.min_scalar_type(-n_codes - 1)), None  # NumPy sorts short integers by radix
        if (codes[1:] < codes[:-1]).any():
            codes = codes[order := np.argsort(codes, kind="stable")]
        starts = np.unique(np.searchsorted(codes, np.arange(n_codes + 1, dtype=codes.dtype)))
        firsts = starts[:-1] if order is None else order[starts[:-1]]
        columns = ([values[code] for code in codes[firsts].tolist()] for codes, values in ways)
        return Groups(list(zip(*columns, strict=True)), order, starts)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def rows(self, group: int) -> np.ndarray:
        places = np.arange(self.starts[group], self.starts[group + 1])
        return places if self.order is None else self.order[places]

    def padded_rows(self, groups: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray | None]:
        """Each group's rows in turn, with the last repeated to make them equally many; and which are not repeats."""
        first, sizes = self.starts[groups], self.sizes[groups]
        places: np.ndarray | slice = slice(first[0], first[-1] + sizes[-1])
        own = None
        if np.ptp(sizes) or (np.diff(groups) != 1).any():
            within = np.arange(sizes.max())
            places = (first[:, None] + np.minimum(within, sizes[:, None] - 1)).ravel()
            own = (within < sizes[:, None]).ravel()
        return places if self.order is None else self.order[places], own


def _coded(node: Node, chunk: Chunk, transforms: Mapping[str, Transform]) -> tuple[np.ndarray, list[Any]]:
    """Each row's place among the values, which are in order; -1 where it is missing."""
    value = evaluate(node, chunk, transforms)
    if isinstance(value, Labels):
        levels = list(value.levels) if value.declared else in_order(value.levels)
        if levels == list(value.levels):
            return value.codes, list(map(plain_level, levels))
        places = {level: at for at, level in enumerate(levels)}
        return np.array([*map(places.get, value.levels), -1])[value.codes], list(map(plain_level, levels))
    if np.ndim(value) != 1 or isinstance(value, list):
        raise FormulaError(f"by takes columns, and {node} is not a single column.")
    labels, column = as_labels(value), chunk.columns[node.name] if isinstance(node, Name) else None
    kind = column.kind if isinstance(column, Numbers) else "boolean" if is_test(node) else "float"
    values: list[Any] = list(map(bool, labels.levels) if kind == "boolean" else labels.levels)
    if kind == "date":
        moments = [datetime(1970, 1, 1) + timedelta(day) for day in values]
        values = moments if any(day % 1 for day in values) else [moment.date() for moment in moments]
    return labels.codes, values
