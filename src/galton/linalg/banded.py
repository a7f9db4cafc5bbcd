"""A design whose columns are combinations of B-splines, of which a row has only a few runs of four."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from galton import plan
from galton.linalg.curvature import Dense
from galton.linalg.design import Csr, Design
from galton.linalg.layout import Layout


@dataclass(frozen=True, eq=False)
class Bands:
    starts: np.ndarray  # runs x rows: the first of four columns
    values: np.ndarray  # runs x rows x four
    width: int

    def __len__(self) -> int:
        return self.starts.shape[1]

    def __getitem__(self, rows: slice | np.ndarray) -> Bands:
        places = np.arange(len(self))[rows]
        return Bands(self.starts.take(places, axis=1), self.values.take(places, axis=1), self.width)

    def _filled(self, loop: str, given: np.ndarray, *shape: int) -> np.ndarray:
        from galton.linalg import band_loops

        getattr(band_loops, loop)(self.starts, self.values, np.ascontiguousarray(given, float), out := np.zeros(shape))
        return out

    def times(self, coef: np.ndarray) -> np.ndarray:
        return self._filled("times" if coef.ndim == 1 else "times_matrix", coef, len(self), *coef.shape[1:])

    def transposed_times(self, rows: np.ndarray) -> np.ndarray:
        if rows.ndim > 1:
            return np.reshape(list(map(self.transposed_times, rows.T)), (rows.shape[1], self.width)).T
        by_start = self._filled("transposed_times", rows, self.width, 4)
        return np.bincount((np.arange(self.width)[:, None] + np.arange(4)).ravel(), by_start.ravel())[: self.width]

    def gram(self, weights: np.ndarray) -> np.ndarray:
        half = self._filled("half_gram", weights, self.width, self.width)
        return half + half.T

    def quadratic_forms(self, matrix: np.ndarray) -> np.ndarray:
        return self._filled("quadratic_forms", matrix, len(self))

    @staticmethod
    def stack(parts: Sequence[Bands]) -> Bands:
        starts, values = np.hstack([part.starts for part in parts]), np.hstack([part.values for part in parts])
        return Bands(starts, values, parts[0].width)


@dataclass(frozen=True, eq=False)
class Full:
    """The same products, for a plain matrix."""

    matrix: np.ndarray

    def __getitem__(self, rows: slice | np.ndarray) -> Full:
        return Full(self.matrix[rows])

    def times(self, coef: np.ndarray) -> np.ndarray:
        return self.matrix @ coef

    def transposed_times(self, rows: np.ndarray) -> np.ndarray:
        return self.matrix.T @ rows

    def gram(self, weights: np.ndarray) -> np.ndarray:
        return (self.matrix.T * weights) @ self.matrix

    def quadratic_forms(self, matrix: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self.matrix @ matrix, self.matrix)

    @staticmethod
    def stack(parts: Sequence[Full]) -> Full:
        return Full(np.vstack([part.matrix for part in parts]))


class BandedLayout(Layout):
    """Of plain columns, which a training block stores in far less room."""

    @property
    def block_rows(self) -> int:
        return min(4 * super().block_rows, plan.PART_ROWS)


class Banded(Design):
    """The bands times `mix`. Its plain columns are made anew for whatever asks for them."""

    __slots__ = ("bands", "mix")

    def __init__(self, layout: Layout, bands: Bands, mix: Csr) -> None:
        self.layout, self.bands, self.mix, self.sparse = layout, bands, mix, None

    def __reduce__(self) -> tuple[Any, ...]:
        return Banded, (self.layout, self.bands, self.mix)

    @property
    def dense(self) -> np.ndarray:  # type: ignore[override]
        return self.bands.times(self.mix.toarray())

    def __len__(self) -> int:
        return len(self.bands)

    def __getitem__(self, rows: slice | np.ndarray) -> Banded:
        return Banded(self.layout, self.bands[rows], self.mix)

    def times(self, coef: np.ndarray) -> np.ndarray:
        return self.bands.times(self.mix @ coef)

    def transposed_times(self, rows: np.ndarray) -> np.ndarray:
        return self.mix.T @ self.bands.transposed_times(rows)

    def gram(self, weights: np.ndarray | None) -> Dense:
        return Dense(self.mix.T @ (self.mix.T @ self.bands.gram(np.ones(len(self)) if weights is None else weights)).T)
