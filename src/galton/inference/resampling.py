"""Seeded resamples of rows, clusters or a survey's units, each as a multiplier of every row's weight."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton.errors import DataError
from galton.families.family import Family
from galton.inference.survey import SurveyDesign
from galton.linalg.block import Block
from galton.solvers.estimate import Estimate

ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Stratum:
    units: np.ndarray  # their places among the keys
    copies: np.ndarray  # of each: equal rows are one unit
    size: int  # all the copies, and any that a survey sampled but the fit doesn't use
    n_drawn: int

    def multipliers(self, random: np.random.Generator) -> np.ndarray:
        if self.size > 8 * len(self.units):
            counts = random.multinomial(self.n_drawn, np.append(self.copies / self.size, 0))[:-1]
        else:
            counts = np.bincount(random.integers(self.size, size=self.n_drawn), minlength=self.size)
            if self.size > len(self.units):
                ends = np.cumsum(self.copies)
                counts = np.add.reduceat(counts[: ends[-1]], ends - self.copies)
        return counts * (self.size / self.n_drawn) / self.copies


@dataclass(frozen=True, eq=False)
class Resampler:
    """A survey's strata each draw one unit fewer than they hold, and scale the weights up, as Rao and Wu proposed."""

    key_of: Callable[[Block], np.ndarray]
    keys: np.ndarray  # of the units, sorted
    strata: tuple[Stratum, ...]
    seed: int

    @staticmethod
    def of(estimate: Estimate, clustered: bool, survey: SurveyDesign | None, seed: int) -> Resampler:
        """Units are lined up by their loss, so that neither the order of rows nor any name affects the draws."""
        family, coef = estimate.likelihood.family, estimate.likelihood.family.shaped(estimate.working)
        key_of = partial(_cluster_keys, survey) if clustered else partial(_unit_keys, family)

        def describe(block: Block) -> tuple[np.ndarray, ...]:
            copies, starts = np.zeros(len(block)), family.unit_starts(block.y)
            copies[starts] = 1 if block.frequency is None else block.frequency[starts]
            return key_of(block), copies, survey.strata_of(block) if survey else np.zeros(len(block), int)

        keys, copies, strata = map(np.concatenate, zip(*estimate.likelihood.source.gather(describe), strict=True))
        losses = estimate.likelihood.blocks.gather(lambda b: b.weighted(family.deviances(b.y, b.predictor(coef))))
        keys, first, places = np.unique(keys, return_index=True, return_inverse=True)
        copies = np.ones(len(keys), int) if clustered else np.bincount(places, copies).round().astype(int)
        strata, loss = strata[first], np.bincount(places, np.concatenate(losses))
        order = np.lexsort((loss, strata, np.bincount(strata, loss)[strata]))
        found = []
        for units in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
            size = int(survey.sizes[strata[units[0]]] if survey else copies.sum())
            found.append(Stratum(units, copies[units], size, size - bool(survey)))
            if size < 2:
                raise DataError("The bootstrap needs at least two rows or clusters to draw from, in every stratum.")
        return Resampler(key_of, keys, tuple(found), seed)

    @property
    def n_units(self) -> int:
        return sum(stratum.size for stratum in self.strata)

    def units_of(self, block: Block) -> np.ndarray:
        units = np.searchsorted(self.keys, keys := self.key_of(block)).clip(max=len(self.keys) - 1)
        if (self.keys[units] != keys).any():
            raise DataError("The data has changed since this model was fitted. Fit it again, or fit on a copy.")
        return units

    def multipliers(self, replicate: int) -> np.ndarray:
        """For each unit."""
        random, multipliers = np.random.default_rng([self.seed, replicate]), np.empty(len(self.keys))
        for stratum in self.strata:
            multipliers[stratum.units] = stratum.multipliers(random)
        return multipliers


def reweighted(block: Block, multipliers: np.ndarray) -> Block:
    def times(values: np.ndarray | None) -> np.ndarray:
        return multipliers if values is None else values * multipliers

    scaled = times(block.weights), times(block.repeats), times(block.frequency)
    return replace(block, weights=scaled[0], repeats=scaled[1], frequency=scaled[2])


def _cluster_keys(survey: SurveyDesign | None, block: Block) -> np.ndarray:
    assert block.clusters is not None
    return survey.units_of(block) if survey else block.clusters[:, 0]


def _unit_keys(family: Family, block: Block) -> np.ndarray:
    """The rows of a matched set share one."""
    keys, starts = _row_keys(block), family.unit_starts(block.y)
    return np.repeat(np.add.reduceat(keys, starts), np.diff(starts, append=len(block)))


def _row_keys(block: Block) -> np.ndarray:
    """A hash of all that a row holds, since a block doesn't know its place in the data."""
    design, keys = block.design, np.zeros(len(block), np.uint64)
    vectors = block.y, block.offset, block.weighted_once(np.ones(len(block)))
    strata = () if block.clusters is None else block.clusters.T
    for column in (*design.dense.T, *strata, *(vector for vector in vectors if vector is not None)):
        keys = _mixed(keys, column)
    if (sparse := design.sparse) is not None:
        cells = _mixed(_mixed(np.zeros(1, np.uint64), sparse.indices), sparse.data)
        keys += np.diff(np.append(np.uint64(0), np.cumsum(cells))[sparse.indptr])
    return keys


def _mixed(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    keys = keys + np.add(values, 0.0, dtype=float).view(np.uint64) + ODD
    for _ in range(2):
        keys = (keys ^ (keys >> np.uint64(32))) * ODD
    return keys ^ (keys >> np.uint64(29))
