"""Compiled products with a tile: a few rows of dense columns, which stay in cache while a pass uses them.

Dense values lie in lines, which are rows or columns as the array has them. Products fetch the next tile too.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from galton.linalg.compiled import part, prefetch
from galton.linalg.lanes import WIDTH, add, item, load, load_first, present, put, repeated, store, total

PACKED_ROWS = 32


def n_lanes(width: int) -> int:
    """For so many columns and a column of ones."""
    return (width // WIDTH + 1) * WIDTH


def lined_zeros(*shape: int) -> np.ndarray:
    """They begin on a cache line, and have room for a vector after them."""
    memory = np.zeros(math.prod(shape) + 2 * 8)
    return memory[-memory.__array_interface__["data"][0] // 8 % 8 :][: math.prod(shape)].reshape(shape)


def in_lines(dense: np.ndarray) -> np.ndarray:
    return dense if 8 in dense.strides and dense.dtype == float else np.ascontiguousarray(dense, float)


class Packed(NamedTuple):
    """Rows of [dense, 1], padded to whole lanes."""

    width: int  # of dense
    plain: np.ndarray
    weighted: np.ndarray

    @staticmethod
    def zeros(width: int) -> Packed:
        return Packed(width, *lined_zeros(2, PACKED_ROWS, n_lanes(width)))


class Lines(NamedTuple):
    values: np.ndarray
    first: int  # these are counted in doubles
    stride: int
    count: int  # type: ignore[assignment]
    length: int
    ahead: int  # from here to the next tile


@part
def is_by_rows(dense: np.ndarray) -> bool:
    return dense.strides[0] != 8


@part
def lines_of(dense: np.ndarray, top: int, height: int) -> Lines:
    down, across = dense.strides[0] // 8, dense.strides[1] // 8
    if is_by_rows(dense):
        return Lines(dense, top * down, down, height, dense.shape[1], height * down)
    return Lines(dense, top, across, dense.shape[1], height, height)


@part
def _four(lines: Lines, line: int) -> tuple[int, int, int, int]:
    """Where four lines begin. Past the end, the last is repeated."""
    first, stride, last = lines.first, lines.stride, lines.count - 1
    a, b, c, d = line, min(line + 1, last), min(line + 2, last), min(line + 3, last)
    return first + a * stride, first + b * stride, first + c * stride, first + d * stride


@part
def add_dots(lines: Lines, vector: np.ndarray, sums: np.ndarray) -> None:
    """Each line's product with the vector. That is padded with zeros, and `sums` with room."""
    x, rest = lines.values, lines.length % WIDTH
    whole = lines.length - rest
    for line in range(0, lines.count, 4):
        a, b, c, d = _four(lines, line)
        v = load(vector, whole)
        p, q = load_first(x, a + whole, rest) * v, load_first(x, b + whole, rest) * v
        r, s = load_first(x, c + whole, rest) * v, load_first(x, d + whole, rest) * v
        for at in range(0, whole, WIDTH):
            v = load(vector, at)
            p, q = p + load(x, a + at) * v, q + load(x, b + at) * v
            r, s = r + load(x, c + at) * v, s + load(x, d + at) * v
            prefetch(x, a + at + lines.ahead)
            prefetch(x, b + at + lines.ahead)
        count = lines.count - line
        add(sums, line, total(p))
        add(sums, line + 1, total(q) if count > 1 else 0.0)
        add(sums, line + 2, total(r) if count > 2 else 0.0)
        add(sums, line + 3, total(s) if count > 3 else 0.0)


@part
def add_multiples(lines: Lines, factors: np.ndarray, sums: np.ndarray) -> None:
    """Each line times its factor. Those are padded with zeros, and `sums` with room."""
    x, rest = lines.values, lines.length % WIDTH
    whole = lines.length - rest
    for line in range(0, lines.count, 4):
        a, b, c, d = _four(lines, line)
        p, q, r, s = item(factors, line), item(factors, line + 1), item(factors, line + 2), item(factors, line + 3)
        for at in range(0, whole, WIDTH):
            more = load(x, a + at) * p + load(x, b + at) * q + load(x, c + at) * r + load(x, d + at) * s
            store(sums, at, load(sums, at) + more)
            prefetch(x, c + at + lines.ahead)
            prefetch(x, d + at + lines.ahead)
        if rest:
            more = load_first(x, a + whole, rest) * p + load_first(x, b + whole, rest) * q
            more = more + load_first(x, c + whole, rest) * r + load_first(x, d + whole, rest) * s
            store(sums, whole, load(sums, whole) + more)


@part
def keep_largest(lines: Lines, by_rows: bool, largest: np.ndarray) -> None:
    """Each column's absolute value, in a row of lanes if the lines are columns."""
    for line in range(lines.count):
        for at in range(0, lines.length, WIDTH):
            values = load_first(lines.values, lines.first + line * lines.stride + at, lines.length - at)
            place = at if by_rows else line * WIDTH
            store(largest, place, np.maximum(load(largest, place), abs(values)))


@part
def pack(dense: np.ndarray, top: int, height: int, weights: np.ndarray, packed: Packed) -> None:
    width, plain, weighted = packed
    n_lanes, lines = plain.shape[1], lines_of(dense, top, height)
    if not is_by_rows(dense):
        for column in range(width):
            for row in range(0, height - height % 2, 2):  # in pairs, or it becomes the machine's slow scatter
                put(plain, row * n_lanes + column, item(dense, top + column * lines.stride + row))
                put(plain, (row + 1) * n_lanes + column, item(dense, top + column * lines.stride + row + 1))
            put(plain, (height - 1) * n_lanes + column, item(dense, top + column * lines.stride + height - 1))
    source, first, stride = (dense, lines.first, lines.stride) if is_by_rows(dense) else (plain, 0, n_lanes)
    last = n_lanes - WIDTH
    one = present(width - last + 1) - present(width - last)
    for row in range(height):
        weight, place = item(weights, row), row * n_lanes
        for at in range(0, last, WIDTH):
            values = load(source, first + row * stride + at)
            store(plain, place + at, values)
            store(weighted, place + at, values * weight)
        values = load_first(source, first + row * stride + last, width - last) + one
        store(plain, place + last, values)
        store(weighted, place + last, values * weight)


@part
def add_gram(packed: Packed, height: int, gram: np.ndarray) -> None:
    """The lower triangle, in pieces that stay in registers. They spill over it, so `gram` and `plain` are padded."""
    width, plain, weighted = packed
    n_lanes, stride = plain.shape[1], gram.shape[1]
    for i in range(0, width + 1, 4):
        for j in range(0, i + 1, 2 * WIDTH):
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = repeated(0.0)
            for row in range(0, height * n_lanes, n_lanes):
                left, right = load(plain, row + j), load(plain, row + j + WIDTH)
                a, b = item(weighted, row + i), item(weighted, row + i + 1)
                c, d = item(weighted, row + i + 2), item(weighted, row + i + 3)
                a0, a1, b0, b1 = a0 + a * left, a1 + a * right, b0 + b * left, b1 + b * right
                c0, c1, d0, d1 = c0 + c * left, c1 + c * right, d0 + d * left, d1 + d * right
            _add_pair(gram, i * stride + j, a0, a1)
            _add_pair(gram, (i + 1) * stride + j, b0, b1)
            _add_pair(gram, (i + 2) * stride + j, c0, c1)
            _add_pair(gram, (i + 3) * stride + j, d0, d1)


@part
def _add_pair(sums: np.ndarray, at: int, left: float, right: float) -> None:
    store(sums, at, load(sums, at) + left)
    store(sums, at + WIDTH, load(sums, at + WIDTH) + right)
