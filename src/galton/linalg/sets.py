"""Matched sets of rows.

A set's rows lie together with its cases first, and it has both cases and controls. So the response alone shows where
each set starts.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from galton.linalg.design import Design, csr


@dataclass(frozen=True, eq=False)
class Sets:
    starts: np.ndarray
    sizes: np.ndarray

    @staticmethod
    def starting(marks: np.ndarray, n_rows: int) -> Sets:
        """`marks` says of each row but the first whether it starts a set."""
        ends = np.concatenate([[0], np.flatnonzero(marks) + 1, [n_rows]]) if n_rows else np.zeros(1, np.intp)
        return Sets(ends[:-1], ends[1:] - ends[:-1])

    @staticmethod
    def of(y: np.ndarray) -> Sets:
        return Sets.starting(y[1:] > y[:-1], len(y))

    def __len__(self) -> int:
        return len(self.starts)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def largest(self, values: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(values, self.starts)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Each set's value, for each of its rows."""
        return values.repeat(self.sizes)

    def argmax(self, values: np.ndarray) -> np.ndarray:
        return self.largest(np.arange(len(values)) * (values == self.spread(self.largest(values))))

    def rows(self, chosen: np.ndarray) -> np.ndarray:
        """Those of the sets with these numbers."""
        sizes = self.sizes[chosen]
        return np.arange(sizes.sum()) + (self.starts[chosen] + sizes - sizes.cumsum()).repeat(sizes)

    def summed(self, design: Design, weights: np.ndarray) -> Design:
        """A row for each set: the weighted sum of its own."""
        dense = np.empty((design.dense.shape[1], len(self)))
        if len(self) and (size := self.sizes[0]) <= 8 and (self.sizes == size).all():  # `reduceat` is slow on these
            for sums, column in zip(dense, design.dense.T, strict=True):
                np.dot((column * weights).reshape(-1, size), np.ones(size), out=sums)
        else:
            for sums, column in zip(dense, design.dense.T, strict=True):
                sums[:] = self.sums(column * weights)
        if design.sparse is None:
            return Design(design.layout, dense.T)
        n_rows = len(weights)
        adding = csr(np.ascontiguousarray(weights), np.arange(n_rows), np.append(self.starts, n_rows), n_rows)
        return Design(design.layout, dense.T, (adding @ design.sparse).sorted_indices())


def differences(design: Design, rows: np.ndarray, others: np.ndarray) -> Design:
    """Some rows, each less another. Equal values leave an exact zero, which they wouldn't less their mean."""
    dense = np.empty((design.dense.shape[1], len(rows)))
    for new, column in zip(dense, design.dense.T, strict=True):
        column.take(rows, out=new, mode="clip")  # the default mode would go through a buffer
        new -= column.take(others, mode="clip")
    layout = replace(design.layout, indicators=False) if design.layout.indicators else design.layout
    if design.sparse is None:
        return Design(layout, dense.T)
    return Design(layout, dense.T, (design.sparse[rows] - design.sparse[others]).sorted_indices())
