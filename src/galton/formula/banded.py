"""A design with smooths, stored as each row's B-splines. Its other columns are stored in runs of four too."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from galton.formula.coding import CodedTerm
from galton.formula.encoding import Encoding, Rows
from galton.formula.functions import Value, evaluate, evaluate_numbers
from galton.formula.smooths.basis import Smooth
from galton.formula.smooths.terms import is_smooth
from galton.formula.syntax import Call, Node
from galton.formula.transforms import Transform
from galton.linalg.banded import Banded, Bands
from galton.linalg.design import Csr, Design
from galton.tables.columns import Chunk


def _n_stored(smooth: Smooth) -> int:
    return math.prod(len(knots) + 2 for knots in smooth.knots)


def _n_runs(smooth: Smooth) -> int:
    return 4 ** (len(smooth.knots) - 1)


def _empty(n_runs: int, n_rows: int, width: int) -> Bands:
    return Bands(np.empty((n_runs, n_rows), np.int32), np.empty((n_runs, n_rows, 4)), width)


def bands_of(smooth: Smooth, xs: Sequence[np.ndarray]) -> Bands:
    _fill(smooth, xs, (bands := _empty(_n_runs(smooth), len(xs[0]), _n_stored(smooth))).starts, bands.values)
    return bands


def _fill(smooth: Smooth, xs: Sequence[np.ndarray], starts: np.ndarray, values: np.ndarray) -> None:
    """The last variable's B-splines make a run, which each of the others' multiplies."""
    from galton.linalg.band_loops import fill_b_splines

    filled, stride = 0, 1
    for margin, x in zip(smooth.margins[::-1], xs[::-1], strict=True):
        cardinal = margin.cardinal
        first, own = (np.empty_like(starts[0]), np.empty_like(values[0])) if filled else (starts[0], values[0])
        fill_b_splines(cardinal.scaled(x), cardinal.centres, *cardinal.bands, first, own)
        for at in (3, 2, 1, 0) if filled else ():
            runs = slice(at * filled, (at + 1) * filled)
            starts[runs], values[runs] = starts[:filled] + (first + at) * stride, values[:filled] * own[:, at, None]
        filled, stride = 4 * filled or 1, stride * (len(cardinal.knots) + 2)


@dataclass(frozen=True, eq=False)
class Banding:
    """Storage runs through the smooths, level by level, and then the other terms' own."""

    encoding: Encoding

    @cached_property
    def _smooths(self) -> list[tuple[CodedTerm, Call, Smooth]]:
        return [(term, term.smooth, smooth) for term, smooth in self.encoding.smooths if term.smooth]

    @cached_property
    def _constant(self) -> int | None:
        """The smooth, if any, whose B-splines sum to one in every row, and so can stand for the intercept."""
        found = (at for at, (_, _, smooth) in enumerate(self._smooths) if smooth.means and self.encoding.intercept)
        return next(found, None)

    @cached_property
    def _plain(self) -> Encoding:
        intercept = self.encoding.intercept and self._constant is None
        return self.encoding.only([term for term in self.encoding.terms if not term.smooth], intercept)

    @cached_property
    def mix(self) -> Csr:
        """Stored columns x the design's."""
        encoding, parts, layout = self.encoding, [], self._plain.layout
        for at, (term, _, smooth) in enumerate(self._smooths):
            parts.append(part := np.zeros((term.n_cells * _n_stored(smooth), encoding.layout.width)))
            part[:, encoding.spans[term.name]] = np.kron(np.eye(term.n_cells), smooth.weights)
            part[:, 0] += at == self._constant
        columns = [0] * self._plain.intercept + [at for term in self._plain.terms for at in encoding.spans[term.name]]
        parts.append(part := np.zeros((layout.n_stored + 3 * bool(columns), encoding.layout.width)))
        part[layout.stored, columns] = 1.0
        return scipy.sparse.csr_array(np.vstack(parts))

    def rows(self, chunk: Chunk, usable: np.ndarray) -> Rows:
        """With each smooth's arguments in place of its columns."""
        return self.encoding.rows(chunk, usable, _arguments)

    def design(self, rows: Rows) -> Banded:
        plain = replace(rows, encoding=self._plain).design().with_explicit_ones()
        n_coded = sum(term.n_products for term in self._plain.terms if term.factors)
        others, n_runs = list(_runs(plain, n_coded)), sum(_n_runs(smooth) for *_, smooth in self._smooths)
        bands, run, start = _empty(n_runs + len(others), len(plain), self.mix.shape[0]), 0, 0
        for term, call, smooth in self._smooths:
            runs, size = slice(run, run := run + _n_runs(smooth)), _n_stored(smooth)
            _fill(smooth, list(rows.kept(rows.values[call]).T), bands.starts[runs], bands.values[runs])
            by = rows.kept(rows.values[term.variables[1]]) if term.variables[1:] else None
            bands.starts[runs] += start + size * by.astype(np.int32) if by is not None and term.factors else start
            if by is not None and not term.factors:
                bands.values[runs] *= by[:, None]
            start += size * term.n_cells
        bands.values[run:] = 0.0
        for at, (first, values) in enumerate(others, run):
            bands.starts[at], bands.values[at, :, : values.shape[1]] = start + first, values
        return Banded(self.encoding.layout, bands, self.mix)


def _arguments(node: Node, chunk: Chunk, transforms: Mapping[str, Transform]) -> Value:
    if not is_smooth(node):
        return evaluate(node, chunk, transforms)
    xs = [evaluate_numbers(argument, chunk, transforms) for argument in node.arguments]
    return np.array(xs).T if xs[1:] else xs[0][:, None]


def _runs(design: Design, n_coded: int) -> Iterator[tuple[int | np.ndarray, np.ndarray]]:
    """Dense columns go four at a time, and each of a row's coded entries alone."""
    n_dense = design.layout.n_dense
    yield from ((first, design.dense[:, first : first + 4]) for first in range(0, n_dense, 4))
    if design.sparse is not None:
        columns, values = (part.reshape(-1, n_coded).T for part in (design.sparse.indices, design.sparse.data))
        yield from ((n_dense + own, value[:, None]) for own, value in zip(columns, values, strict=True))
