"""Compiled loops over rows whose entries come in runs of four. `starts` is runs x rows, and `values` that by four."""

import numpy as np

from galton.linalg.compiled import add_four, compiled


@compiled
def fill_b_splines(
    x: np.ndarray, centres: np.ndarray, firsts: np.ndarray, pieces: np.ndarray, starts: np.ndarray, values: np.ndarray
) -> None:
    """Each piece but the first begins at its centre."""
    starts[:] = 0
    for top in range(0, len(x), 1024):  # counting runs in vectors and in cache; a search would mispredict its branches
        some, counts = x[top : top + 1024], starts[top : top + 1024]
        for edge in centres[1:]:
            for row in range(len(some)):
                counts[row] += np.int32(edge <= some[row])
    for row in range(len(x)):
        piece = np.uint64(starts[row])
        starts[row], distance = firsts[piece], x[row] - centres[piece]
        for j in range(4):
            upper = pieces[piece, 2, j] + distance * pieces[piece, 3, j]
            values[row, j] = pieces[piece, 0, j] + distance * (pieces[piece, 1, j] + distance * upper)


@compiled
def times(starts: np.ndarray, values: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    for run in range(len(starts)):
        for row in range(len(out)):
            total, start = 0.0, np.uint64(starts[run, row])
            for j in range(4):
                total += values[run, row, j] * coef[start + np.uint64(j)]
            out[row] += total


@compiled
def times_matrix(starts: np.ndarray, values: np.ndarray, coef: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        for run in range(len(starts)):
            (a, b, c, d), own = values[run, row], coef[starts[run, row] :]
            for at in range(out.shape[1]):
                out[row, at] += a * own[0, at] + b * own[1, at] + c * own[2, at] + d * own[3, at]


@compiled
def transposed_times(starts: np.ndarray, values: np.ndarray, rows: np.ndarray, by_start: np.ndarray) -> None:
    """Each start has its own four sums, since a load that straddles two recent stores would stall."""
    for row in range(len(rows)):
        for run in range(len(starts)):
            add_four(by_start, 4 * starts[run, row], values, 4 * (run * len(rows) + row), rows[row])


@compiled
def half_gram(starts: np.ndarray, values: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """The Gram matrix is this plus its transpose."""
    n_rows, width = len(weights), len(out)
    for row in range(n_rows):
        for a in range(len(starts)):
            top, weight = starts[a, row] * width, weights[row]
            w0, w1, w2, w3 = values[a, row, 0], values[a, row, 1], values[a, row, 2], values[a, row, 3]
            for b in range(a + 1):
                at, own, share = top + starts[b, row], 4 * (b * n_rows + row), weight / 2 if a == b else weight
                add_four(out, at, values, own, share * w0)
                add_four(out, at + width, values, own, share * w1)
                add_four(out, at + 2 * width, values, own, share * w2)
                add_four(out, at + 3 * width, values, own, share * w3)


@compiled
def quadratic_forms(starts: np.ndarray, values: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """x' M x for each row x, where M is symmetric."""
    for row in range(len(out)):
        total = 0.0
        for a in range(len(starts)):
            for b in range(a + 1):
                top, left, pair = np.uint64(starts[a, row]), np.uint64(starts[b, row]), 0.0
                for i in range(4):
                    inner = 0.0
                    for j in range(4):
                        inner += matrix[top + np.uint64(i), left + np.uint64(j)] * values[b, row, j]
                    pair += inner * values[a, row, i]
                total += pair if a == b else 2 * pair
        out[row] = total
