"""A well-conditioned basis for a design: aliased columns left out, nearly dependent ones replaced by their residuals.

Every solver and statistic works in this basis, so none of them needs to know that a design was hard.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from galton.linalg.covariance import Covariance
from galton.linalg.design import Design
from galton.linalg.layout import Layout
from galton.linalg.precise import Split


@dataclass(frozen=True, eq=False)
class Alias:
    """A combination of columns that is zero on every training row. `column` is the one that was dropped."""

    column: int
    columns: np.ndarray
    weights: np.ndarray
    precision: float = 0.0  # of the combination, relative to its terms
    slack: float = 0.0  # and in absolute terms


def breaks_alias(design: Design, aliases: Sequence[Alias]) -> np.ndarray:
    """The rows whose prediction would depend on which column was dropped."""
    width, sizes = design.layout.width, design.apply(np.abs)
    empty = np.zeros(width)
    empty[[alias.column for alias in aliases if len(alias.columns) == 1]] = 1.0
    broken = sizes.times(empty) > 0
    for alias in (alias for alias in aliases if len(alias.columns) > 1):
        weights = np.zeros(width)
        weights[alias.columns] = alias.weights
        broken |= np.abs(design.times(weights)) > alias.precision * sizes.times(np.abs(weights)) + alias.slack
    return broken


@dataclass(frozen=True, eq=False)
class Basis:
    """Working column j is the design's column kept[j], except that working column mixed[i] is X @ mix[:, i].

    Coefficients hold one run of columns for each linear predictor, so a multinomial model has several.
    """

    layout: Layout
    kept: np.ndarray
    mixed: np.ndarray
    mix: np.ndarray
    aliases: tuple[Alias, ...] = ()

    @staticmethod
    def plain(layout: Layout) -> Basis:
        return Basis(layout, np.arange(layout.width), np.empty(0, int), np.empty((layout.width, 0)))

    @property
    def is_plain(self) -> bool:
        return len(self.kept) == self.layout.width and not len(self.mixed)

    @cached_property
    def working_layout(self) -> Layout:
        layout, n_mixed = self.layout, len(self.mixed)
        end = layout.ones + layout.n_dense
        take, layout = layout.stored[self.kept], layout.select(self.kept)
        take[take >= end] += n_mixed
        take[self.mixed] = end + np.arange(n_mixed)
        return replace(layout, n_dense=layout.n_dense + n_mixed, take=take)

    def mixed_columns(self, design: Design) -> np.ndarray:
        head, tail = Split(design).times(self.mix)
        return head + tail

    def working(self, design: Design, mixed_columns: np.ndarray | None = None) -> Design:
        if not len(self.mixed):
            return Design(self.working_layout, design.dense, design.sparse)
        columns = self.mixed_columns(design) if mixed_columns is None else mixed_columns
        return Design(self.working_layout, np.hstack([design.dense, columns]), design.sparse)

    def _runs(self, values: np.ndarray, length: int) -> Iterator[np.ndarray]:
        return (values[first : first + length] for first in range(0, max(len(values), 1), max(length, 1)))

    def to_original(self, working: np.ndarray) -> np.ndarray:
        """Coefficients, or the rows of a matrix, for the design's own columns. Aliased ones are zero."""
        if self.is_plain:
            return working
        runs = []
        for run in self._runs(working, len(self.kept)):
            original = np.zeros((self.layout.width, *run.shape[1:]))
            original[self.kept] = run
            original[self.kept[self.mixed]] = 0.0
            used = np.flatnonzero(run[self.mixed]) if run.ndim == 1 else slice(None)
            runs.append(original + self.mix[:, used] @ run[self.mixed[used]] if len(self.mixed) else original)
        return np.concatenate(runs) if runs[1:] else runs[0]

    def to_working(self, original: np.ndarray) -> np.ndarray:
        """The inverse of `to_original`, for coefficients that are zero on the aliased columns."""
        if self.is_plain:
            return original
        runs = []
        for run in self._runs(original, self.layout.width):
            own = self.kept[self.mixed]
            mixed = np.linalg.solve(self.mix[own], run[own])
            working = (run - self.mix @ mixed)[self.kept]
            working[self.mixed] = mixed
            runs.append(working)
        return np.concatenate(runs)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient, or the columns of a matrix of them, with respect to the working coefficients."""
        if self.is_plain:
            return gradient
        runs = []
        for run in self._runs(gradient, self.layout.width):
            working = run[self.kept]
            working[self.mixed] = self.mix.T @ run
            runs.append(working)
        return np.concatenate(runs)

    def covariance(self, working: Covariance) -> Covariance:
        if self.is_plain:
            return working

        def placed(values: np.ndarray | None) -> np.ndarray | None:
            if values is None:
                return None
            whole = np.zeros(self.layout.width, values.dtype)
            whole[self.kept] = values  # only absorbed columns have these, and they are never mixed
            return whole

        root, exact = self.to_original(working.root), working.exact and partial(self._pulled, working.exact)
        return Covariance(root, placed(working.extra), working.signs, placed(working.inexact), exact)

    def _pulled(self, exact: Callable[[np.ndarray], np.ndarray], combinations: np.ndarray) -> np.ndarray:
        return exact(self.pull_back(combinations.T).T)
