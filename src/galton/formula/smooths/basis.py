"""Cubic regression splines and their tensor products, in columns whose roughness penalties are diagonal.

The columns of one variable are a constant, a line, and then ever rougher waves, which are orthogonal at the knots.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce

import numpy as np

from galton.formula.splines import Spline

MOST_VARIABLES = 4


@dataclass(frozen=True, eq=False)
class Cardinal:
    """The natural or periodic cubic splines that are one at a knot and zero at the others."""

    knots: np.ndarray
    cyclic: bool

    @staticmethod
    @lru_cache(maxsize=16)
    def on(knots: tuple[float, ...], cyclic: bool) -> Cardinal:
        return Cardinal(np.array(knots), cyclic)

    @property
    def span(self) -> float:
        return float(self.knots[-1] - self.knots[0])

    @cached_property
    def breaks(self) -> np.ndarray:
        """The knots, on a scale from 0 to 1. `Spline` describes the pieces that they make."""
        return (self.knots - self.knots[0]) / self.span

    @cached_property
    def _b_splines(self) -> np.ndarray:
        return Spline(tuple(self.breaks.tolist()), 3, False, True).pieces

    @cached_property
    def pieces(self) -> np.ndarray:
        """Of the B-splines, which go on as lines beyond the ends."""
        pieces = self._b_splines.copy()
        pieces[2:, [0, -1]] = 0.0
        return pieces

    @cached_property
    def weights(self) -> np.ndarray:
        """B-splines x cardinal splines."""
        pieces = self._b_splines
        values, ends = (
            (pieces[0, 1:-1], pieces[:3, 0] - pieces[:3, -1]) if self.cyclic else (pieces[0, 1:], pieces[2, [0, -1]])
        )
        conditions = np.vstack([values, ends / np.abs(ends).max(axis=1, keepdims=True)])
        return np.linalg.inv(conditions)[:, : len(values)]

    def waves(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's values at the knots, and the integral of its squared second derivative."""
        bends, gaps = 2 * self._b_splines[2, 1:] @ self.weights, np.sqrt(np.diff(self.breaks))[:, None]
        root = np.vstack([gaps * (bends[1:] + bends[:-1]) / 2, gaps * np.diff(bends, axis=0) / math.sqrt(12)])
        size, n_free = root.shape[1], 2 - self.cyclic
        free, rest = np.split(np.linalg.qr(np.vander(self.breaks[:size], n_free, True), "complete")[0], [n_free], 1)
        _, singular, turn = np.linalg.svd(root @ rest, full_matrices=False)
        values = np.hstack([free, rest @ turn[::-1].T]) * math.sqrt(size)
        values *= np.sign(np.exp(np.arange(size) * math.pi / size) @ values)  # which LAPACK leaves open
        values[:, 0] = 1.0
        return values, np.append(np.zeros(n_free), size * singular[::-1] ** 2)

    def scaled(self, x: np.ndarray) -> np.ndarray:
        position = (x - self.knots[0]) / self.span
        return position - np.floor(position) if self.cyclic else position

    @cached_property
    def centres(self) -> np.ndarray:
        return np.append(0.0, self.breaks)

    @cached_property
    def bands(self) -> tuple[np.ndarray, np.ndarray]:
        """The first of each piece's four B-splines, and their polynomials as pieces x powers x four."""
        firsts = np.clip(np.arange(len(self.centres)) - 1, 0, len(self.knots) - 2)
        return firsts, np.array([self.pieces[:, at, first : first + 4] for at, first in enumerate(firsts)])


@dataclass(frozen=True, eq=False)
class Margin:
    """One variable's columns."""

    cardinal: Cardinal
    values: np.ndarray  # knots x columns

    @cached_property
    def weights(self) -> np.ndarray:
        return self.cardinal.weights @ self.values

    @cached_property
    def pieces(self) -> np.ndarray:
        return self.cardinal.pieces @ self.weights

    def __call__(self, x: np.ndarray, slope: bool = False) -> np.ndarray:
        cardinal, position = self.cardinal, self.cardinal.scaled(x)
        pieces = self.pieces[1:] * np.arange(1, 4)[:, None, None] / cardinal.span if slope else self.pieces
        piece = np.searchsorted(cardinal.breaks, position, side="right")
        distance, values = (position - cardinal.centres[piece])[:, None], pieces[-1].take(piece, axis=0)
        for coefficients in pieces[-2::-1]:
            values *= distance
            values += coefficients.take(piece, axis=0)
        return values


@dataclass(frozen=True)
class Smooth:
    """Every product of one column from each variable, the last varying fastest. The first four fields are by variable.

    With `means`, the constant is left out and the other columns are centred.
    """

    knots: tuple[tuple[float, ...], ...]
    cyclic: tuple[bool, ...]
    values: tuple[tuple[float, ...], ...]  # knots x columns, flat
    roughness: tuple[tuple[float, ...], ...]
    means: tuple[float, ...] = ()

    @staticmethod
    def on(knots: Sequence[tuple[float, ...]], cyclic: Sequence[bool]) -> Smooth:
        waves = [Cardinal.on(*margin).waves() for margin in zip(knots, cyclic, strict=True)]
        values, roughness = (tuple(tuple(wave[part].ravel().tolist()) for wave in waves) for part in (0, 1))
        return Smooth(tuple(knots), tuple(cyclic), values, roughness)

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.roughness))

    @property
    def width(self) -> int:
        return math.prod(self.sizes) - bool(self.means)

    @cached_property
    def margins(self) -> list[Margin]:
        parts = zip(self.knots, self.cyclic, self.values, self.sizes, strict=True)
        return [Margin(Cardinal.on(knots, cyclic), np.reshape(own, (size, size))) for knots, cyclic, own, size in parts]

    @property
    def penalties(self) -> np.ndarray:
        """Variables x columns: the diagonal of the penalty on roughness along each."""
        grids = np.meshgrid(*self.roughness, indexing="ij")
        return np.reshape(grids, (len(grids), -1))[:, bool(self.means) :]

    @cached_property
    def centring(self) -> np.ndarray:
        """Products x columns."""
        return np.vstack([np.negative(self.means), np.eye(self.width)]) if self.means else np.eye(self.width)

    @property
    def weights(self) -> np.ndarray:
        """Products of B-splines x columns."""
        return reduce(np.kron, [margin.weights for margin in self.margins]) @ self.centring

    def __call__(self, *xs: np.ndarray) -> np.ndarray:
        products = self._products(xs)
        return products[:, 1:] - self.means if self.means else products

    def slope(self, *xs: np.ndarray, along: int = 0) -> np.ndarray:
        """Of each column, with respect to one of the variables."""
        return self._products(xs, along)[:, bool(self.means) :]

    def _products(self, xs: Sequence[np.ndarray], along: int | None = None) -> np.ndarray:
        products, *others = (
            margin(x, at == along) for at, (margin, x) in enumerate(zip(self.margins, xs, strict=True))
        )
        for other in others:
            products = (products[:, :, None] * other[:, None]).reshape(len(other), products.shape[1] * other.shape[1])
        return products
