"""The covariance of random effects given the data: Λ (I + Λ' A Λ)⁻¹ Λ', where A is Z' W Z and Λ Λ' their own.

Columns run by grouping, then level, then effect. The first grouping is eliminated as small blocks, which are stored
effects x effects x levels; the rest are factorised whole. Nothing here divides by a variance, so any may be zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import scipy

from galton import plan
from galton.linalg.design import Csr
from galton.linalg.elimination import less_products, sampled_products
from galton.linalg.group_loops import blocks_times, entries_at, within_levels

Shapes = Sequence[tuple[int, int]]  # each grouping's levels and effects


def by_grouping(values: np.ndarray, shapes: Shapes) -> list[np.ndarray]:
    """Views, as levels x effects x whatever else."""
    ends = pairwise(accumulate((levels * effects for levels, effects in shapes), initial=0))
    return [
        values[start:end].reshape(*shape, *values.shape[1:]) for (start, end), shape in zip(ends, shapes, strict=True)
    ]


def each_times(matrices: Sequence[np.ndarray], values: np.ndarray, shapes: Shapes, spare: bool = False) -> np.ndarray:
    """Every level's effects, multiplied by its grouping's matrix. `spare` values may be overwritten."""
    if all(matrix.size == 1 for matrix in matrices):
        factors = np.repeat([matrix.item() for matrix in matrices], [levels for levels, _ in shapes])
        return np.multiply(values.T, factors, out=values.T if spare else None).T
    parts = zip(matrices, by_grouping(columns := values.reshape(len(values), -1), shapes), strict=True)
    products = [part[:, :, 0] @ matrix.T if values.ndim == 1 else matrix @ part for matrix, part in parts]
    return np.concatenate([each.reshape(-1, columns.shape[1]) for each in products]).reshape(values.shape)


class GroupGram:
    """A, taken apart once."""

    def __init__(self, own: np.ndarray, rest: Csr | None, shapes: Shapes, threads: int = 1) -> None:
        """From the parts that `Grouped.gram` gives."""
        (levels, effects), self.own, self.rest, self.shapes = shapes[0], own, rest, shapes
        self.end, self.threads = (end := levels * effects), threads
        if rest is not None:
            self.border, self.corner = rest[:end], rest[end:].toarray()
            self.pattern = self.border.tobsr((effects, 1))
            self.pattern.sort_indices()

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        first = _blocks_times(self.own, vectors[: self.end])
        if self.rest is None:
            return first
        return np.concatenate([first + self.border @ vectors[self.end :], self.rest.T @ vectors])


class Shrinkage:
    def __init__(self, gram: GroupGram, roots: Sequence[np.ndarray]) -> None:
        self.gram, self.roots, root = gram, roots, roots[0]
        inverse, self.log_determinant = _inverses(_between(root.T, gram.own) + np.eye(len(root))[:, :, None])
        self.alone = _between(root, inverse)  # the first grouping's covariance, were the others known
        if gram.shapes[1:]:
            rest = [root.T for root in roots[1:]]
            reduced = less_products(gram.corner, gram.pattern, self.alone, gram.threads)
            self.half = each_times(rest, reduced, gram.shapes[1:], spare=True)
            scaled = each_times(rest, self.half.T, gram.shapes[1:])
            scaled.flat[:: len(scaled) + 1] += 1.0
            self.upper, failed = scipy.linalg.lapack.dpotrf(
                scaled if scaled.flags.f_contiguous else scaled.T, overwrite_a=True
            )
            self.log_determinant += np.nan if failed else 2 * np.log(self.upper.diagonal()).sum()

    def times(self, vectors: np.ndarray) -> np.ndarray:
        gram, shapes = self.gram, self.gram.shapes[1:]
        first = _blocks_times(self.alone, vectors[: gram.end])
        if not shapes:
            return first
        rest = each_times([root.T for root in self.roots[1:]], vectors[gram.end :] - gram.border.T @ first, shapes)
        rest = each_times(self.roots[1:], scipy.linalg.lapack.dpotrs(self.upper, rest)[0], shapes)
        return np.concatenate([first - _blocks_times(self.alone, gram.border @ rest), rest])

    @cached_property
    def _inverse(self) -> np.ndarray:
        upper = scipy.linalg.lapack.dpotri(self.upper)[0]
        for top in range(0, len(upper), 64):  # in bands, which stay in cache
            band = slice(top, top + 64)
            upper[top + 64 :, band] = upper[band, top + 64 :].T
            upper[band, band] += np.triu(upper[band, band], 1).T
        return upper.T

    @cached_property
    def _rest(self) -> tuple[np.ndarray, ...]:
        """The other groupings' covariance C; the border B times it, where B has entries; and B C B' by level."""
        roots, shapes, pattern = self.roots[1:], self.gram.shapes[1:], self.gram.pattern
        rest = each_times(roots, each_times(roots, self._inverse, shapes).T, shapes, spare=True)
        rest = rest if rest.flags.c_contiguous else rest.T  # it is symmetric
        return rest, *sampled_products(rest, pattern, self.gram.threads)

    def log_determinant_slopes(self) -> list[np.ndarray]:
        """With respect to each root."""
        own, shapes = self.gram.own, self.gram.shapes[1:]
        left = np.eye(len(own))[:, :, None] - _products(own, self.alone)
        first = np.einsum("abg,bcg->ac", left, own)
        if not shapes:
            return [2 * first @ self.roots[0]]
        first -= np.einsum("abg,cbg->ac", _products(left, self._rest[2]), left)
        pairs = zip(by_grouping(self.half.T, shapes), by_grouping(self._inverse, shapes), strict=True)
        return [2 * first @ self.roots[0], *(2 * np.einsum("gaj,gbj->ab", half, inverse) for half, inverse in pairs)]

    @cached_property
    def blocks(self) -> np.ndarray:
        """The covariance within each level of the first grouping."""
        if not self.gram.shapes[1:]:
            return self.alone
        return self.alone + _products(_products(self.alone, self._rest[2]), self.alone)

    def variances(self) -> list[np.ndarray]:
        """Each level's covariance, as levels x effects x effects, for each grouping."""
        found, shapes = [self.blocks.transpose(2, 0, 1)], self.gram.shapes[1:]
        for places in by_grouping(np.arange(len(self.upper)), shapes) if shapes else ():
            found.append(self._rest[0][places[:, :, None], places[:, None, :]])
        return found

    @cached_property
    def _across(self) -> np.ndarray:
        """The covariance between the first grouping's effects and the others', where the border has entries."""
        levels = np.repeat(np.arange(self.gram.shapes[0][0]), np.diff(self.gram.pattern.indptr))
        return -np.einsum("abn,nb->an", self.alone.take(levels, axis=2), self._rest[1])

    def of_rows(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The variance of each row's sum of effects. Both arrays are entries x rows, the first grouping's leading."""
        total, effects = within_levels(columns, values, self.blocks), self.gram.shapes[0][1]
        for column, value in zip(rest := columns[effects:] - self.gram.end, values[effects:], strict=True):
            places = entries_at(self.gram.pattern.indptr, self.gram.pattern.indices, columns[0] // effects, column)
            across = (self._across.take(places, axis=1) * values[:effects]).sum(axis=0)
            total += value * (2 * across + (self._rest[0][column, rest] * values[effects:]).sum(axis=0))
        return total

    def of_sums(self, sums: Csr) -> np.ndarray:
        """The variance of any combination of effects in each row of a sparse matrix."""
        gram, (levels, _), first = self.gram, self.gram.shapes[0], sums[:, : self.gram.end]
        alone = scipy.sparse.bsr_array((self.alone.transpose(2, 0, 1), np.arange(levels), np.arange(levels + 1)))
        total = ((moved := first @ alone.tocsr()) * first).sum(axis=1)
        if gram.shapes[1:]:
            step = max(plan.TILE_CELLS // len(self.upper), 1)
            for rows in (slice(top, top + step) for top in range(0, len(total), step)):
                rest = sums[rows, gram.end :] - moved[rows] @ gram.border
                total[rows] += (rest * (rest @ self._rest[0])).sum(axis=1)
        return np.asarray(total)


def _blocks_times(blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return blocks_times(blocks, np.ascontiguousarray(vectors).reshape(len(vectors), -1)).reshape(vectors.shape)


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("abg,bcg->acg", left, right)


def _between(matrix: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    return (
        np.einsum("ab,cd->acbd", matrix, matrix).reshape(matrix.size, -1) @ blocks.reshape(matrix.size, -1)
    ).reshape(blocks.shape)


def _inverses(blocks: np.ndarray) -> tuple[np.ndarray, float]:
    """Of positive definite blocks, by sweeping them all at once, in place; and their summed log determinant."""
    log_determinant = 0.0
    for at in range(len(blocks)):
        pivot = blocks[at, at].copy()
        row = blocks[at] / pivot
        blocks -= blocks[:, at, None] * row
        blocks[at], blocks[:, at], blocks[at, at] = row, row, -1 / pivot
        log_determinant += np.log(pivot).sum()
    return -blocks, log_determinant
