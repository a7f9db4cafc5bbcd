"""Rows that the effects fit perfectly whatever the coefficients, and that so say nothing about them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from galton.absorbed.levels import Levels, components, tally

SCANS = 20  # of all the rows, after which an index of each level's rows is quicker


def informative(levels: Levels, copies: np.ndarray | None, at_ends: Sequence[np.ndarray]) -> tuple[np.ndarray, int]:
    """Marks the rows that no one effect fits, and counts those of the others that are alone in a level.

    An effect fits a level of one row, or one whose rows are all at the same end of the response's range. Leaving those
    out can make more of them, down the whole length of a chain.
    """
    codes, sizes = levels.codes, levels.sizes
    keep, n_alone, n_rounds = np.ones(len(codes[0]), bool), 0, 0
    amounts = [copies, *(~end for end in at_ends)]  # of rows, and of those that are not at each end
    tallies = levels.each(lambda at: np.array([tally(codes[at], own, sizes[at]) for own in amounts]), range(len(codes)))
    touched = [np.arange(size) for size in sizes]

    @cache
    def index(at: int) -> Any:
        return sparse.csr_array((np.ones(len(keep), bool), (codes[at], np.arange(len(keep)))))

    while any(map(len, touched)):
        for at, own in enumerate(codes):
            counts, seen, touched[at] = tallies[at].take(touched[at], axis=1), touched[at], touched[at][:0]
            if not len(spent := seen[(counts[0] == 1) | ((counts[0] > 0) & (counts[1:] == 0).any(axis=0))]):
                continue
            n_rounds += 1
            rows = (
                np.flatnonzero((np.bincount(spent, minlength=sizes[at]) > 0).take(own))
                if n_rounds < SCANS
                else index(at)[np.unique(spent)].indices
            )
            keep[rows := rows[keep[rows]]] = False
            n_alone += int(tallies[at][1:, own[rows]].all(axis=0).sum())
            for other, each in enumerate(codes):
                touched[other] = np.append(touched[other], each[rows])
                for totals, amount in zip(tallies[other], amounts, strict=True):
                    np.subtract.at(totals, each[rows], 1.0 if amount is None else 1.0 * amount[rows])
    return keep, n_alone


def one_way(levels: Levels, at_ends: Sequence[np.ndarray]) -> np.ndarray:
    """Marks the rows that the effects of the first two factors can separate, as when only zeros join two sets.

    A row at one end of the range lets its two effects part one way only. They can't if a path of rows leads back.
    """
    from scipy.sparse.csgraph import connected_components

    down, across = levels.codes[:2]
    forth = sparse.csr_array(levels.cells[0, 1].table(~at_ends[0]))
    forth.eliminate_zeros()
    if len(at_ends) == 1 and not components(forth).any():  # the other rows alone connect every level
        return np.zeros(len(down), bool)
    back = sparse.csr_array(levels.cells[0, 1].table(~at_ends[1] if at_ends[1:] else None) > 0)
    count, labels = connected_components(sparse.block_array([[None, forth], [back.T, None]]), connection="strong")
    return labels[down] != labels[levels.sizes[0] :][across] if count > 1 else np.zeros(len(down), bool)
