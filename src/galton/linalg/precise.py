"""Products with about 20 more bits than float64, from ordinary BLAS calls.

Each side is cut into a head on a coarse grid and a small tail. The heads multiply and add without any rounding, so
only the products with a tail are rounded. This is Ozaki's splitting; it needs no long double.
"""

import numpy as np

from galton.linalg.design import Design, with_values

Pair = tuple[np.ndarray, np.ndarray]  # a value as an unevaluated sum, the larger part first
HEAD = 2.0**-25


def two_sum(a: np.ndarray, b: np.ndarray) -> Pair:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def add(a: Pair, b: Pair) -> Pair:
    total, error = two_sum(a[0], b[0])
    return total, error + a[1] + b[1]


def _power_of_two_above(values: np.ndarray) -> np.ndarray:
    return np.ldexp(1.0, np.frexp(values)[1])


def _head(values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.rint(values / grid) * grid


class Split:
    def __init__(self, design: Design) -> None:
        self.design = design = design.with_explicit_ones()
        layout, sparse = design.layout, design.sparse
        self.norms = _power_of_two_above(np.sqrt(design.squares()))
        grids = layout.spread(self.norms * HEAD)
        grids[grids == 0] = 1.0
        self.head = Design(layout, _head(design.dense, grids[: layout.n_dense]))
        self.tail = Design(layout, design.dense - self.head.dense)
        if sparse is not None:
            heads = _head(sparse.data, grids[layout.n_dense :][sparse.indices])
            self.head.sparse, self.tail.sparse = with_values(sparse, heads), with_values(sparse, sparse.data - heads)

    def times(self, coef: np.ndarray) -> Pair:
        bound = _power_of_two_above(self.norms @ np.abs(coef))
        head = _head(coef, np.multiply.outer(1 / self.norms, bound * HEAD))
        return self.head.times(head), self.head.times(coef - head) + self.tail.times(coef)

    def transposed_times(self, rows: Pair) -> Pair:
        head = _head(rows[0], _power_of_two_above(np.sqrt(rows[0] @ rows[0])) * HEAD)
        rest = self.head.transposed_times(rows[0] - head + rows[1]) + self.tail.transposed_times(rows[0])
        return self.head.transposed_times(head), rest
